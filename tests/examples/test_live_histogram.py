"""The viewer follows workers that stall, leave, die and arrive, and ends on the exact total."""

import contextlib
import os
import signal
from pathlib import Path

import numpy as np
from cli_support import DEADLINE, lines_of, run
from examples_support import await_line, example, newcomer, running
from launch_support import READY, launch, pid_in, sh

HISTOGRAM = example("live_histogram", "--interval", "0.02")


def saved():
    return np.load("histogram.npy").tolist()


@contextlib.contextmanager
def feed(name):
    """A named pipe, whose reader waits for more until this side closes. Opening it both ways never blocks."""
    os.mkfifo(name)
    with open(name, "r+b", buffering=0) as pipe:
        yield pipe


def test_reference_case(launch_engine):
    done = launch("-n", "4", "--", *HISTOGRAM)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines()[-1] == "3 2 2 1 1 | 9 events, 0 active"
    assert saved() == [3, 2, 2, 1, 1]
    assert os.listdir() == ["histogram.npy"]


def test_total_of_many_events_is_exact():
    done = launch("-n", "4", "--", *HISTOGRAM, "--events=2000", "--bins=7")
    assert (done.returncode, done.stderr) == (0, "")
    assert saved() == np.bincount(np.r_[:2000, :4000] % 7).tolist()


def test_no_events_give_zeros():
    assert run(HISTOGRAM).stdout == "0 0 0 0 0 | 0 events, 0 active\n"
    assert saved() == [0] * 5


def test_viewer_outlasts_a_stalled_and_a_killed_worker(launch_engine):
    command = [*sh(f'{READY}; exec "$@"'), "sh", *HISTOGRAM, "--feed=feed-{rank}"]
    with (
        feed("feed-1") as early,
        feed("feed-2") as doomed,
        feed("feed-3") as late,
        running("-n", "4", "--keep-going", *command) as job,
    ):
        early.write(b"0\n0\n")
        doomed.write(b"1\n")
        await_line("2 1 0 0 0 | 3 events, 3 active")
        with open("histogram.npy", "rb") as earlier_file:
            early.close()
            os.kill(pid_in("pid-2"), signal.SIGKILL)
            await_line("2 1 0 0 0 | 3 events, 1 active, lost rank 2")
            late.write(b"4.5\n")
            await_line("2 1 0 0 1 | 4 events, 1 active, lost rank 2")
            late.close()
            assert job.wait(DEADLINE) == 128 + 9
            assert np.load(earlier_file).tolist() == [2, 1, 0, 0, 0], "the file was written in place"
    assert lines_of("out")[-1] == "2 1 0 0 1 | 4 events, 0 active, lost rank 2"
    assert saved() == [2, 1, 0, 0, 1]


def test_newcomer_outlasts_the_first_worker(launch_engine):
    command = [*HISTOGRAM, "--admit"]
    with (
        feed("first") as first,
        feed("second") as second,
        running("-n", "2", "--", *command, "--feed=first") as job,
        newcomer(job.job, [*command, "--feed=second"]) as worker,
    ):
        first.write(b"0\n")
        second.write(b"3\n")
        await_line("1 0 0 1 0 | 2 events, 2 active")
        first.close()
        await_line("1 0 0 1 0 | 2 events, 1 active")
        second.write(b"3\n")
        second.close()
        assert (worker.wait(DEADLINE), job.wait(DEADLINE)) == (0, 0)
    assert lines_of("err") == []
    assert saved() == [1, 0, 0, 2, 0]


def test_bad_event_is_named_and_those_before_it_count():
    Path("events").write_text("2\nthree\n")
    done = launch("-n", "2", "--keep-going", "--", *HISTOGRAM, "--feed=events")
    assert done.returncode == 1
    assert "events, line 2: an event must be a number, not 'three'" in done.stderr
    assert "rank 1" in done.stderr
    assert saved() == [0, 0, 1, 0, 0]
