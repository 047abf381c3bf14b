"""Real tmux and real Chromium, and a run for them to look at."""

import contextlib
import shutil
import subprocess
import urllib.request
import uuid
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from cli_support import (
    DEADLINE,
    lines_of,
    needs_full_suite,
    run,
    started,
    until_exists,
    wait_until,
    write_program,
)
from selenium import webdriver

MARKUP = "</script><img src=x onerror=\"document.title='run'\">&amp;"
# Task 3 fails. The run stands still before tasks 20 and 40, until files of those names appear.
CURVE = f"""#!/bin/sh
[ $1 = 3 ] && {{ cat complaint >&2; exit 4; }}
[ $1 -lt 20 ] || {until_exists("20")}
[ $1 -lt 40 ] || {until_exists("40")}
echo 't a<b>&c'
for t in 1 2 3 4 5; do echo $t $((t * t + $1 % 7)); done
"""


@contextlib.contextmanager
def paused_run():
    write_program("curve", CURVE)
    Path("complaint").write_text(MARKUP)
    command = [
        "-j2",
        "--count",
        "60",
        "--fold",
        "mean",
        "--run-dir",
        "run",
        "-o",
        "map.svg",
        "./curve {} '\x1b[2J<i>'",
    ]
    with started(*command) as process:
        wait_until(lambda: '  "done": 19,' in lines_of("run/fanfold-status.json"))
        yield process


@contextlib.contextmanager
def viewer(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["fanfold", "watch", *arguments], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=DEADLINE) as response:
        return response.read()


def words_in(svg):
    return [element.text for element in ET.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@contextlib.contextmanager
def open_browser():
    """It can resolve no name, so it reaches nothing but loopback."""
    needs_full_suite("a browser")
    if not shutil.which("chromedriver"):
        pytest.skip("the page's tests need Debian's chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        "headless",
        "no-sandbox",
        "disable-gpu",
        "disable-dev-shm-usage",
        "no-proxy-server",
        "disable-background-networking",
        "window-size=860,1000",
    ):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.set_page_load_timeout(DEADLINE)
        yield browser


class Terminal:
    def __init__(self):
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-L", uuid.uuid4().hex]
        self.tell("new-session", "-d", "-x", "100", "-y", "36", "env LC_ALL=C.UTF-8 PS1=ready: sh")

    def tell(self, *words):
        done = run([*self._tmux, *words])
        assert done.returncode == 0, done.stderr
        return done.stdout

    def await_text(self, *parts):
        """Returns the screen that has them all."""
        screens = [""]

        def has_them():
            screens[0] = self.tell("capture-pane", "-p")
            return all(part in screens[0] for part in parts)

        try:
            wait_until(has_them)
        except AssertionError:
            pytest.fail(f"{parts} are not on this screen:\n{screens[0]}")
        return screens[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tell("kill-server")
