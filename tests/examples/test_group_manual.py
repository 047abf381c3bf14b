"""The code in the manual's pages on groups runs, and prints what they show."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from cli_support import run
from examples_support import CHECKOUT
from launch_support import printed_lines


def blocks_of(page, language):
    """Each block's code, and the output that follows it. Only whole programs have any."""
    manual = (CHECKOUT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n([^`]+)```\n(?:\n```text\n([^`]+)```)?", manual)


def printed_by_four(*command):
    return printed_lines("-n", "4", "--", *command)


def test_python_fragments_hold():
    blocks = blocks_of("groups.md", "python") + blocks_of("boards.md", "python")
    fragments = [code for code, output in blocks if not output]
    assert fragments and all("assert " in code for code in fragments)
    opening = "import numpy as np\nimport fanfold as ff\ng = ff.join()\n"
    Path("fragments.py").write_text("".join([opening, *fragments, "print(g.rank)\n"]))
    assert printed_by_four(sys.executable, "fragments.py") == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("code", "output"), [block for block in blocks_of("groups.md", "python") if block[1]], ids=["sum", "loss"]
)
def test_python_program_prints_what_is_shown(code, output):
    Path("program.py").write_text(code)
    assert printed_by_four(sys.executable, "program.py") == output.splitlines()


def test_cpp_program_prints_what_is_shown():
    ((code, output),) = blocks_of("groups.md", "cpp")
    Path("program.cpp").write_text(code)
    build = Path(shutil.which("fanfold")).resolve().parents[1]
    flags = ["-std=c++20", f"-I{CHECKOUT}/include", f"-L{build}", f"-Wl,-rpath,{build}"]
    compiled = run([os.environ.get("CXX") or "c++", "program.cpp", *flags, "-lfanfold", "-o", "program"])
    assert compiled.returncode == 0, compiled.stderr
    assert printed_by_four("./program") == output.splitlines()
