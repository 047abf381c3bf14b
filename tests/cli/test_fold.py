"""Folding what commands print, and task files."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from cli_support import fanfold_map, lines_of, output_of

TABLE = "printf '# a note\\nt y\\n0 %s\\n1 0.5\\n' {}"


def cells(printed):
    return [line.split() for line in printed.splitlines()]


@pytest.mark.parametrize(
    ("fold", "command", "expected"),
    [
        ("sum", "echo", "4"),
        ("min", "echo {} -{}", "1 \n -3"),
        ("max", "echo a b; echo {} -{}", "a b \n 3 -1"),
        ("sum", TABLE, "t y \n 0.0 4.0 \n 2.0 1.0"),
        ("mean", "echo", "mean stderr \n 2.0 1.0"),
        ("mean", TABLE, "t t_stderr y y_stderr \n 0.0 0.0 2.0 1.0 \n 1.0 0.0 0.5 0.0"),
        ("hist:2:0:4", "seq", "lo hi count \n 0.0 2.0 2 \n 2.0 4.0 2"),
    ],
)
def test_the_value_prints_as_a_table(fold, command, expected):
    assert cells(output_of("--fold", fold, command, ":::", "1", "3")) == cells(expected)


def test_floats_read_back_exactly():
    assert float(output_of("--fold", "sum", "echo", ":::", "0.1", "0.2")) == 0.1 + 0.2


def test_result_files():
    files = ["-o", "m.json", "-o", "m.csv", "-o", "m.npy"]
    done = fanfold_map("--fold", "mean", "--seed", "5", *files, TABLE + "; echo note >&2", ":::", "1", "3")
    assert done.stderr == "note\nnote\nfanfold: 2 tasks done, complete, seed 5\n"
    mean, spread = [[0, 2], [1, 0.5]], [[0, 1], [0, 0]]
    assert json.loads(Path("m.json").read_text()) == {
        "done": 2,
        "stop_reason": "complete",
        "seed": 5,
        "failures": [],
        "value": {"count": 2, "mean": mean, "variance": [[0, 2], [0, 0]], "stderr": spread},
    }
    assert np.load("m.npy").tolist() == mean
    assert next(csv.DictReader(lines_of("m.csv")))["y_stderr"] == "1.0"


def test_the_value_is_printed_although_its_file_cannot_be_written():
    Path("out").mkdir()
    done = fanfold_map("--fold", "sum", "-o", "out/x.json", "-o", "y.json", "rmdir out; echo", ":::", "7")
    assert (done.stdout, done.returncode) == ("7\n", 255)
    assert "cannot write out/x.json" in done.stderr and Path("y.json").exists()


def test_bad_output_fails_its_task_alone():
    done = fanfold_map("--fold", "sum", "--joblog", "log", "printf", ":::", "1", "2\\noops", "3 4", "5")
    assert (done.stdout, done.returncode) == ("6\n", 2)
    assert "task 1 failed" in done.stderr and "line 2" in done.stderr and "oops" in done.stderr
    assert "task 2 failed" in done.stderr
    assert len(lines_of("log")) == 5


def test_a_hopeless_fold_stops():
    done = fanfold_map("--fold", "sum", "--count", "1000000", "/bin/false")
    assert (done.stdout, done.returncode) == ("", 101)
    assert "halted" in done.stderr


def test_a_target_error_stops_at_the_same_task_for_any_worker_count():
    flags = [
        "--fold",
        "mean",
        "--seed",
        "1",
        "--until-stderr",
        "0.2",
        "--min-tasks",
        "10",
        "--count",
        "99999",
    ]
    one, three = (fanfold_map(jobs, *flags, "echo $(({seed} % 7))") for jobs in ("-j1", "-j3"))
    assert (one.stdout, one.stderr) == (three.stdout, three.stderr)
    assert "target reached" in one.stderr and float(cells(one.stdout)[1][1]) <= 0.2


@pytest.mark.parametrize(
    "kill", ["kill -9 $$", "sh -c 'kill -9 $$' || exit", "{ kill -9 $PPID; sleep 600; }"]
)
def test_a_killed_command_runs_again(kill):
    command = f"if mkdir once{{}} 2>/dev/null; then echo 100; {kill}; fi; echo {{}}"
    assert output_of("--fold", "sum", command, ":::", "1", "2") == "3\n"


def test_a_command_that_always_crashes_runs_three_times():
    done = fanfold_map("--fold", "sum", "-o", "x.json", "echo {} >>tries; kill -9 $$", ":::", "1")
    assert (done.returncode, len(lines_of("tries"))) == (1, 3)
    assert json.loads(Path("x.json").read_text())["failures"][0]["kind"] == "crash"


CLEAN = "name,rate\na,0.5\nb é,1.25\n"
TASK_FILES = {
    "clean.csv": CLEAN.encode(),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "crlf.csv": CLEAN.replace("\n", "\r\n").encode(),
    "utf16.csv": CLEAN.encode("utf-16"),
    "semicolons.csv": "name;rate\na;0,5\nb é;1,25\n".encode(),
    "title.csv": ("Rates of March\n\n" + CLEAN).encode(),
    "blank.csv": CLEAN.replace("\n", "\n\n").encode(),
    "tabs.tsv": CLEAN.replace(",", "\t").encode(),
    "list.json": '[{"name": "a", "rate": 0.5}, {"rate": 1.25, "name": "b é"}]'.encode(),
    "lines.jsonl": '{"name": "a", "rate": 0.5}\n{"name": "b é", "rate": 1.25}\n'.encode(),
}


@pytest.mark.parametrize("name", TASK_FILES)
def test_t16_task_files_give_the_clean_result(name):
    Path(name).write_bytes(TASK_FILES[name])
    assert output_of("-k", "--tasks", name, "echo {rate} {name}") == "0.5 a\n1.25 b é\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_t16_lines_from_windows(encoding):
    assert output_of("-k", "echo {}.", stdin="a\r\nb\r\n".encode(encoding)) == "a.\nb.\n"


def test_t16_fortran_and_non_finite_output():
    sums = [
        float(line) for line in output_of("--fold", "sum", "echo 1.0D-3 nan inf", ":::", "1", "2").split()
    ]
    assert sums[0] == 0.002 and math.isnan(sums[1]) and sums[2:] == [math.inf, 3]


def test_t16_a_malformed_file_is_refused_with_its_line():
    Path("t.csv").write_text('name,rate\na,1\n"b,2\n')
    done = fanfold_map("--tasks", "t.csv", "touch {name}")
    assert done.returncode == 255 and "t.csv:3" in done.stderr
    assert not Path("a").exists()
