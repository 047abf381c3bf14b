"""Runs the examples as their READMEs do."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

from cli_support import lines_of, run, wait_until
from launch_support import launched

CHECKOUT = Path(__file__).resolve().parents[2]


def blocks_of(page, language):
    """Each block's code, and the output that follows it. Only whole programs have any."""
    manual = (CHECKOUT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n([^`]+)```\n(?:\n```text\n([^`]+)```)?", manual)


def compile_program(code):
    Path("program.cpp").write_text(code)
    build = Path(shutil.which("fanfold")).resolve().parents[1]
    flags = ["-std=c++20", f"-I{CHECKOUT}/include", f"-L{build}", f"-Wl,-rpath,{build}"]
    compiled = run([os.environ.get("CXX") or "c++", "program.cpp", *flags, "-lfanfold", "-o", "program"])
    assert compiled.returncode == 0, compiled.stderr
    return "./program"


def example(name, *options):
    return [sys.executable, "-B", str(CHECKOUT / "examples" / name / f"{name}.py"), *options]


@contextlib.contextmanager
def running(*arguments, **options):
    """A launch with a fresh name in `.job`, which prints to the files `out` and `err`."""
    job = uuid.uuid4().hex
    with (
        open("out", "w") as out,
        open("err", "w") as err,
        launched("--job", job, *arguments, stdout=out, stderr=err, **options) as process,
    ):
        process.job = job
        yield process


@contextlib.contextmanager
def newcomer(job, command):
    with subprocess.Popen(command, env={**os.environ, "FANFOLD_JOB": job}) as process:
        try:
            yield process
        finally:
            process.kill()


def await_line(start):
    wait_until(lambda: any(line.startswith(start) for line in lines_of("out")))
