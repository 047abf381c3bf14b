"""Under --fold, columns are matched by name, and numbers have decimal points."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli_support import fanfold, fanfold_map, lines_of, output_of, run

# Made by Fanfold 0.1.0, in which tasks 0 to 4 of this command were finished.
OLD_FOLDER = Path(__file__).with_name("folded-header-0.1")
OLD_COMMAND = r"printf 'y x\n0.{} {seed}\n1e-{} 3\n'"
OLD_FLAGS = ["--fold", "mean", "--seed", "7"]


def fold(kind, *outputs, flags=()):
    done = fanfold_map("--fold", kind, *flags, "printf", ":::", *outputs)
    return done, [line.split() for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("kind", "outputs", "expected"),
    [
        ("sum", [r"y x\n1 20", r"x y\n300 4000"], "y x / 4001 320"),
        ("max", [r"# b a c\n1 2 3\n4 5 6", r"c,b,a\n0,9,0.5\n7,0,0"], "b a c / 9.0 2.0 3.0 / 4.0 5.0 7.0"),
        ("mean", [r"y x\n1 10", r"x y\n30 3"], "y y_stderr x x_stderr / 2.0 1.0 20.0 10.0"),
        ("sum", [r"x\n1\n2", r"x\n3\n4"], "x / 4 / 6"),
        ("sum", [r"x e y e\n1 2 3 4"] * 2, "x e y e / 2 4 6 8"),
        ("sum", [r"# seed=1\n1", r"# seed=2\n2"], "3"),
    ],
)
def test_columns_are_matched_by_name_in_the_first_tasks_order(kind, outputs, expected):
    done, table = fold(kind, *outputs)
    assert (done.returncode, table) == (0, [row.split() for row in expected.split("/")])


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (r"x y\n1 2", r"x z\n1 2"),
        (r"x y\n1 2", "1 2"),
        ("1 2", r"x y\n1 2"),
        (r"x\n1", r"y\n1"),
        (r"x e y e\n1 2 3 4", r"y e x e\n1 2 3 4"),
    ],
)
def test_a_task_with_other_names_fails_alone(usual, odd):
    done, table = fold("sum", usual, odd, usual)
    assert done.returncode == 1 and table == fold("sum", usual, usual)[1]
    assert "task 1 failed" in done.stderr and "the same column names" in done.stderr


def test_any_order_of_columns_any_workers_and_a_resume_give_the_same_bits():
    mixed = r"if (({} % 3)); then printf 'x y\n0.{seed} 1e-{}'; else printf 'y x\n1e-{} 0.{seed}'; fi"
    flags = ["--fold", "mean", "--seed", "1"]
    expected = output_of(*flags, "--count=21", "echo y x; echo 1e-{} 0.{seed}")
    assert output_of(*flags, "-j3", "--count=21", mixed) == expected
    output_of(*flags, "-j1", "--count=5", "--run-dir", "run", mixed)
    assert output_of(*flags, "-j2", "--count=21", "--run-dir", "run", "-o", "run.csv", mixed) == expected
    assert fanfold("watch", "run", "--once", "-o", "seen.csv").returncode == 0
    assert lines_of("seen.csv") == lines_of("run.csv")


@pytest.mark.parametrize("has_preview", [True, False])
def test_a_folder_of_format_1_resumes_to_the_same_bits(has_preview):
    shutil.copytree(OLD_FOLDER / "run", "run")
    if not has_preview:
        Path("run/fanfold-preview").unlink()
    done = fanfold_map(*OLD_FLAGS, "--run-dir", "run", "--count=11", OLD_COMMAND)
    assert done.returncode == 0 and "(5 resumed)" in done.stderr
    assert done.stdout == (OLD_FOLDER / "all-11-tasks.txt").read_text()
    assert done.stdout == output_of(*OLD_FLAGS, "--count=11", OLD_COMMAND)
    assert "(11 resumed)" in fanfold_map(*OLD_FLAGS, "--run-dir", "run", "--count=12", OLD_COMMAND).stderr


def test_a_folder_of_format_1_matches_new_tasks_by_name():
    shutil.copytree(OLD_FOLDER / "run", "run")
    flags = [*OLD_FLAGS, "--run-dir", "run", "--force"]
    swapped = output_of(*flags, "--count=11", r"printf 'x y\n{seed} 0.{}\n3 1e-{}\n'")
    assert swapped == (OLD_FOLDER / "all-11-tasks.txt").read_text()
    done = fanfold_map(*flags, "--count=12", r"printf 'y z\n1 2\n3 {}\n'")
    assert (done.returncode, done.stdout) == (1, swapped) and "columns are 'y x'" in done.stderr


def sweep(*outputs, files=()):
    Path("t.json").write_text(json.dumps([{"k": key, "out": out} for key, out in enumerate(outputs)]))
    done = fanfold_map(
        "--fold", "sum", "--tasks", "t.json", "--by", "k", "-o", "s.csv", *files, "printf {out}"
    )
    return done, [line.split(",", 3)[3] for line in lines_of("s.csv")]


def test_the_points_of_a_sweep_share_one_order():
    assert sweep(r"y x\n1 2", r"x y\n3 4", files=["-o", "s.npy"])[1] == ["y,x", "1,2", "4,3"]
    assert np.load("s.npy").tolist() == [[1, 2], [4, 3]]
    assert sweep(r"a\n1", r"b\n2", "3")[1] == ["sum", "1", "2", "3"]


def test_points_with_other_names_get_columns_of_their_own():
    done, rows = sweep(r"x y\n1 2", r"z x\n3 4", "5 6", files=["-o", "s.json", "-o", "s.npy", "-o", "s.svg"])
    assert rows == ["x,y,z,sum_1,sum_2", "1,2,,,", "4,,3,,", ",,,5,6"]
    value = json.loads(Path("s.json").read_text())["value"]
    assert value == {"0": {"x": 1, "y": 2}, "1": {"z": 3, "x": 4}, "2": [5, 6]}
    assert "make no .npy array" in done.stderr and Path("s.svg").exists()


@pytest.mark.parametrize("output", [r"t,x\n#N/A,4\n2,5", r"1,#DIV/0!\n2,#DIV/0!"])
def test_a_spreadsheets_error_value_fails_the_task(output):
    done, table = fold("sum", output)
    assert (done.returncode, table) == (1, []) and "is not a number" in done.stderr


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    if not Path("/usr/share/i18n/locales/de_DE").exists():
        pytest.skip("needs the sources of locales")
    run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", folder / "de_DE"], check=True)
    others = {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))}
    return others | {"LOCPATH": str(folder)}


@pytest.mark.parametrize("variables", ["LANG", "LC_ALL", "LC_NUMERIC LC_TIME"])
def test_a_folded_command_prints_decimal_points_and_keeps_the_rest_of_its_locale(german, variables):
    environment = german | dict.fromkeys(variables.split(), "de_DE")
    command = ["date -d 2020-03-01 +%B >month; printf %.1f {}e-1", ":::", "15"]
    assert output_of(*command, env=environment) == "1,5"
    assert output_of("--fold", "sum", *command, env=environment) == "1.5\n"
    assert Path("month").read_text("latin1") == "März\n"
