"""-o never passes a partial result for a whole one, and writes where its path leads."""

import json
import os
import signal
import stat
from pathlib import Path

import pytest
from cli_support import DEADLINE, fanfold, fanfold_map, lines_of, output_of, started, until_exists, wait_until

SUM = ["--fold", "sum", "-o", "x.csv"]
TASKS = ["echo", ":::", "3", "4"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_earlier_result_alone(ending):
    command = f"[ {{}} = 3 ] || {{ touch waiting; {until_exists('go')}; }}; echo {{}}"
    arguments = ["-j1", *SUM, "-o", "x.json", "--joblog", "log", command, ":::", "3", "4"]
    Path("x.csv").write_text("earlier\n")
    with started(*arguments) as process:
        wait_until(lambda: Path("waiting").exists() and len(lines_of("log")) == 2)
        process.send_signal(ending)
        assert b"the partial result is in x.partial.csv" in process.communicate(timeout=DEADLINE)[1]
    assert (lines_of("x.csv"), lines_of("x.partial.csv")) == (["earlier"], ["3"])
    assert json.loads(Path("x.partial.json").read_text())["stop_reason"] == "interrupted"
    assert not Path("x.json").exists()

    Path("go").touch()
    output_of(*arguments)
    assert lines_of("x.csv") == ["7"] and not list(Path().glob("*.partial.*"))


def test_a_halted_run_is_partial_but_a_finished_one_with_failures_is_not():
    tasks = ["echo", ":::", "3", "oops", "4"]
    assert fanfold_map("-j1", "--halt=soon,fail=1", *SUM, *tasks).returncode == 1
    assert os.listdir() == ["x.partial.csv"]
    assert fanfold_map(*SUM, *tasks).returncode == 1
    assert os.listdir() == ["x.csv"] and lines_of("x.csv") == ["7"]


@pytest.mark.parametrize("exists", [True, False])
def test_links_are_written_through(exists):
    Path("project").mkdir()
    Path("x.csv").symlink_to("project/link")
    Path("project/link").symlink_to("target")
    Path("log").symlink_to("project/log")
    if exists:
        Path("project/target").touch(0o640)
    output_of(*SUM, "--joblog", "log", "--run-dir", "run", *TASKS)
    assert lines_of("project/target") == ["7"] and len(lines_of("project/log")) == 3
    assert not exists or stat.S_IMODE(Path("project/target").stat().st_mode) == 0o640

    Path("project/target").write_text("stale")
    assert fanfold("watch", "run", "--once", "-o", "x.csv").returncode == 0
    assert lines_of("project/target") == ["7"]
    assert all(Path(name).is_symlink() for name in ("x.csv", "project/link", "log"))


@pytest.mark.parametrize("target", ["x.csv", "absent/x.csv", "in"])
def test_a_link_that_leads_nowhere_or_to_the_input_is_refused_at_once(target):
    Path("in").write_text("1\n")
    Path("x.csv").symlink_to(target)
    done = fanfold_map(*SUM, "touch ran; echo", "::::", "in")
    assert done.returncode == 255 and "x.csv" in done.stderr and not Path("ran").exists()


def test_a_fifo_is_written_into():
    os.mkfifo("x.csv")
    with open(os.open("x.csv", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        output_of(*SUM, *TASKS)
        assert reader.read() == "7\n" and Path("x.csv").is_fifo()


def test_a_link_to_standard_output_adds_to_it():
    Path("x.csv").symlink_to("/dev/stdout")
    with open("printed", "w") as printed, started(*SUM, *TASKS, stdout=printed) as process:
        assert process.wait(DEADLINE) == 0
    assert lines_of("printed") == ["7", "7"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner_and_group():
    Path("x.csv").touch()
    os.chown("x.csv", 1234, 5678)
    output_of(*SUM, *TASKS)
    assert (Path("x.csv").stat().st_uid, Path("x.csv").stat().st_gid) == (1234, 5678)
