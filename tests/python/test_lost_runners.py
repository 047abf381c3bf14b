"""Runners and fork servers that die, hang or fall silent."""

import ctypes
import os
import signal
import subprocess

import numpy as np
import pytest
from cli_support import DEADLINE, is_running, lines_of, wait_until
from python_support import (
    closed_gate,
    die,
    first_time,
    gated,
    note,
    noted_pid,
    numbers_in,
    printed_by,
    wait_for,
)

import fanfold as ff

LIVENESS = 0.5


@pytest.fixture
def watchful_pool(monkeypatch):
    monkeypatch.setenv("FANFOLD_LIVENESS", str(LIVENESS))
    with ff.Pool(1) as pool:
        yield pool


def test_t1_runner_killed_while_idle(serial_pool):
    runner = serial_pool.submit(os.getpid).result(DEADLINE)
    os.kill(runner, signal.SIGKILL)
    assert list(serial_pool.map(abs, range(200), timeout=DEADLINE)) == list(range(200))
    assert serial_pool.submit(os.getpid).result(DEADLINE) != runner


def test_t1_runner_killed_in_mid_task(pool):
    with closed_gate():
        results = pool.map(lambda x: gated(x) if x == 300 else x, range(1000), timeout=DEADLINE)
        os.kill(noted_pid("started"), signal.SIGKILL)
    assert list(results) == list(range(1000))
    assert pool.submit(abs, -1).result(DEADLINE) == 1


@pytest.mark.parametrize("delay", [0, 0.02, 0.1])
def test_t1_runner_killed_while_it_sends_200_mb(serial_pool, delay):
    size = 200_000_000

    def large():
        result = np.full(size, 7, np.uint8)
        if first_time("armed"):
            note("victim", os.getpid())
            subprocess.Popen(["sh", "-c", f"sleep {delay}; kill -9 {os.getpid()}"])
        return result

    result = serial_pool.submit(large).result(DEADLINE)
    assert (result.size, result.min(), result.max()) == (size, 7, 7)
    wait_until(lambda: not is_running(noted_pid("victim")))
    assert list(serial_pool.map(abs, [-1, -2], timeout=DEADLINE)) == [1, 2]


def test_t4_task_that_blocks_in_c_and_ignores_sigterm(serial_pool):
    def task(x):
        if x == 10:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            note("blocked", os.getpid())
            ctypes.PyDLL(None).sleep(DEADLINE)
        return x

    # With one worker, every later task waits in the queue for longer than the limit.
    run = serial_pool.run(task, range(1000), timeout=1, on_error="skip")
    assert run.value == [None if x == 10 else x for x in range(1000)]
    assert [(failure.index, failure.kind) for failure in run.failures] == [(10, "timeout")]
    (blocked,) = numbers_in("blocked")
    assert not is_running(blocked)


def test_t5_task_that_holds_the_gil_runs_once(watchful_pool):
    def task(x):
        note("runs")
        ctypes.PyDLL(None).usleep(int(5 * LIVENESS * 1e6))
        return x

    assert watchful_pool.run(task, [3]).value == [3]
    assert len(lines_of("runs")) == 1


def test_t5_stopped_runner_is_replaced_and_not_counted_twice(watchful_pool):
    def task(x):
        if x == 50 and first_time("stopped"):
            note("sleeper", os.getpid())
            os.kill(os.getpid(), signal.SIGSTOP)
        elif x == 50:
            subprocess.run(["sh", "-c", f"kill -CONT {noted_pid('sleeper')}"], capture_output=True)
        return x

    run = watchful_pool.run(task, range(100), fold=ff.Sum())
    assert (run.value, run.done, run.failures) == (4950, 100, [])
    wait_until(lambda: not is_running(noted_pid("sleeper")))


def test_fork_server_killed_in_mid_run():
    def task(x):
        if x == 500 and first_time("killed"):
            note("orphan", os.getpid())
            os.kill(os.getppid(), signal.SIGKILL)
            wait_for("never")
        return x

    with ff.Pool(2) as pool:
        run = pool.run(task, range(1000), fold=ff.Sum())
        assert (run.value, run.done, run.failures) == (499500, 1000, [])
        wait_until(lambda: not is_running(noted_pid("orphan")))
        assert pool.submit(abs, -1).result(DEADLINE) == 1


def test_crashes_do_not_use_up_tries(pool):
    run = pool.run(lambda _: die() if ff.task().attempt < 2 else ff.task().attempt, [0], tries=1)
    assert run.value == [2]


def test_future_of_a_task_that_always_crashes(pool):
    def task():
        note("runs")
        die()

    with pytest.raises(ff.TaskCrashed, match="SIGKILL"):
        pool.submit(task).result(DEADLINE)
    assert len(lines_of("runs")) == 3
    assert pool.submit(abs, -1).result(DEADLINE) == 1


def test_lines_that_a_task_printed_outlive_its_crash(monkeypatch):
    source = """
        import ctypes
        from python_support import die

        def task(_):
            print("from Python")
            ctypes.CDLL(None).puts(b"from C")
            die()

        ff.run(task, [0], workers=1, on_error="skip")
    """
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    assert printed_by(source) == ["from Python", "from C"] * 3


def start_strays(path):
    """One in a session of its own, and one that has also lost its parent and its environment."""
    note(path, subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    subprocess.run(["env", "-i", "sh", "-c", f"sleep 600 & echo $! >> {path}"], start_new_session=True)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["crash", "timeout", "fork server"])
def test_strays_end_with_their_runner_while_the_pool_lives(ending):
    def task(_):
        if not first_time("once"):
            return
        start_strays("strays")
        if ending != "timeout":
            os.kill(os.getppid() if ending == "fork server" else os.getpid(), signal.SIGKILL)
        wait_for("never")

    with ff.Pool(1) as pool:
        pool.run(task, [0], timeout=2 if ending == "timeout" else None, tries=2)
        assert len(numbers_in("strays")) == 2
        wait_until(lambda: not any(map(is_running, numbers_in("strays"))))


def test_a_crash_spares_the_strays_of_other_runners():
    with ff.Pool(2) as pool, closed_gate():
        pool.submit(lambda: start_strays("spared") or gated())
        noted_pid("started")
        with pytest.raises(ff.TaskCrashed):
            pool.submit(lambda: start_strays("strays") or die()).result(DEADLINE)
        wait_until(lambda: not any(map(is_running, numbers_in("strays"))))
        assert [is_running(pid) for pid in numbers_in("spared")] == [True, True]
