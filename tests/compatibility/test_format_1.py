"""Run folders and job handles that release 0.1.0 wrote."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from cli_support import fanfold_map, lines_of, output_of
from python_support import printed_by, run_script

STORED = Path(__file__).with_name("format-1")
MEAN = ["--file", "scale.txt", "--fold", "mean", "--seed", "3", "--count", "40", ". ./sim.sh {} {seed} $RATE"]
STUDY = """
    import sys
    import study

    print(ff.run(study.task, range(40), fold=ff.Mean(), seed=3, workers=2, run_dir=sys.argv[1]).value)
"""


def restore(name):
    shutil.copytree(STORED / name, ".", dirs_exist_ok=True)
    Path("go").touch()


def stored_format():
    return int.from_bytes(Path("run/fanfold-journal.sqlite").read_bytes()[60:64], "big")


def assert_only_the_missing_tasks_ran():
    assert sorted(map(int, lines_of("ran"))) == list(range(20, 40))
    assert json.loads(Path("run/fanfold-status.json").read_text())["resumed"] == 20


def append_to(path, line):
    Path(path).write_text(f"{Path(path).read_text()}{line}\n")


def test_a_commands_folder_resumes_and_then_compares_all_that_a_new_one_does(monkeypatch):
    restore("command")
    monkeypatch.setenv("RATE", "1")
    resumed = output_of("--run-dir", "run", *MEAN)
    assert_only_the_missing_tasks_ran()
    assert resumed == output_of(*MEAN) == output_of("--run-dir", "run", *MEAN)
    assert stored_format() == 2
    monkeypatch.setenv("RATE", "2")
    assert "the variable RATE changed" in fanfold_map("--run-dir", "run", *MEAN).stderr


@pytest.mark.parametrize(
    ("file", "named"), [("sim.sh", "file ./sim.sh"), ("scale.txt", "input file scale.txt")]
)
def test_what_format_1_compared_of_a_command_is_still_compared(file, named):
    restore("command")
    append_to(file, "true")
    refused = fanfold_map("--run-dir", "run", *MEAN)
    assert refused.returncode == 255 and f"the {named} changed" in refused.stderr
    assert (stored_format(), lines_of("ran")) == (1, [])


def test_a_python_folder_resumes():
    restore("python")
    resumed = printed_by(STUDY, "run")
    assert_only_the_missing_tasks_ran()
    assert resumed == printed_by(STUDY, "fresh") == printed_by(STUDY, "run")
    assert stored_format() == 2


@pytest.mark.slow
def test_named_tuples_go_on_as_the_one_array_that_format_1_made_of_them():
    restore("named-tuples")
    for count in (30, 40, 40):
        (mean,) = printed_by(STUDY.replace("40", str(count)).replace(".value", ".value.mean.tolist()"), "run")
    assert mean == "[26.47435871737941, 1309.0186067377308]"  # as release 0.1.0 gives for all 40


def test_what_format_1_compared_of_python_is_still_compared():
    restore("python")
    append_to("study.py", "RATE = 2")
    assert "the module study.py changed" in run_script(STUDY, "run").stderr


def test_the_names_of_pythons_fingerprint_fields_are_those_that_users_have_stored():
    Path("model.py").write_text("RATE = 1\ndef rate(): return RATE\n")
    source = """
        import enum, sys, numpy, model

        class Item(enum.Enum): A = 1

        def task(item, scale=1): return model.rate() + len(sys.argv) + numpy.pi

        task.note = model.RATE = 2
        ff.run(task, [Item.A], fold=max, initializer=int, workers=1, run_dir="run")
    """
    printed_by(source)
    with contextlib.closing(sqlite3.connect("run/fanfold-journal.sqlite")) as journal:
        names = {name.decode() for (name,) in journal.execute("select name from ingredients")}
    parts = [
        "code",
        "default arguments",
        "attribute note",
        "value of model",
        "value of numpy",
        "value of sys",
    ]
    assert names == {
        *("the language", "reseed", "the fold", "the merge", "the initializer", "sys.argv"),
        *(f"the function's {part}" for part in parts),
        *("the items' class Item", "the values of Item", "the module model.py", "the value of model.RATE"),
        "the version of numpy",
    }
