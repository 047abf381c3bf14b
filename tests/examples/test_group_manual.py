"""The code in the manual's pages on groups runs, and prints what they show."""

import sys
from pathlib import Path

import pytest
from examples_support import blocks_of, compile_program
from launch_support import printed_lines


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
    assert printed_by_four(compile_program(code)) == output.splitlines()
