"""Passwords and job keys reach the processes that need them, and appear nowhere else."""

from pathlib import Path

import pytest
from cli_support import fanfold
from launch_support import FOREVER, READY, launch, launched, parent_of, pid_in, sh

SECRET = "hun@t:er 2"
URL = f"redis://me:{SECRET}@127.0.0.1:1/2"
SECRET_FLAGS = ["-n", "1", "--engine", URL, "--env", f"FANFOLD_KEY={SECRET}"]


def test_no_command_line_of_a_launch_shows_them():
    with launched(*SECRET_FLAGS, *sh(f"{READY}; {FOREVER}")) as launcher:
        member = pid_in("pid-0")
        for process in launcher.pid, parent_of(member):
            shown = Path(f"/proc/{process}/cmdline").read_text()
            assert "@127.0.0.1:1/2" in shown and "hun" not in shown
        variables = Path(f"/proc/{member}/environ").read_text().split("\0")
    assert {f"FANFOLD_ENGINE={URL}", f"FANFOLD_KEY={SECRET}"} <= set(variables)


def test_a_dry_run_shows_stars():
    printed = launch(*SECRET_FLAGS, "--dry-run", "--", "true").stdout
    assert "FANFOLD_ENGINE='redis://me:***@127.0.0.1:1/2' " in printed and "FANFOLD_KEY='***' " in printed


@pytest.mark.parametrize(
    "words",
    [
        ["doctor", URL],
        ["status", "run", f"--engine={URL}"],
        ["launch", "-n", "1", f"--engin={URL}", "--", "true"],
        ["launch", "-n", "1", "--engine", URL.replace("redis", "reddis"), "--", "true"],
        ["map", f"--engin={URL}", "true"],
        ["worker", URL],
    ],
)
def test_no_refusal_quotes_them(words):
    done = fanfold(*words)
    assert done.returncode == 255 and "hun" not in done.stderr
