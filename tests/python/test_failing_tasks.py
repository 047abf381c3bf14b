"""Tasks that fail, and what the caller is told."""

import os
import resource
import signal
import sys
import threading
import traceback

import pytest
from cli_support import DEADLINE
from python_support import note, numbers_in, wait_for

import fanfold as ff


def failing_at(*indices):
    def task(x):
        note("runs", x)
        if x in indices:
            raise KeyError(f"bad item {x}")
        return x

    return task


def test_t2_raise_exit_and_segfault_fail_those_tasks_alone(pool):
    def troubled(x):
        if x == 100:
            raise ValueError("no good")
        if x == 200:
            sys.exit(3)
        if x == 300:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGSEGV)
        return x

    run = pool.run(troubled, range(500), on_error="skip")
    assert run.value == [None if x in (100, 200, 300) else x for x in range(500)]
    raised, exited, crashed = run.failures
    assert (raised.index, raised.kind, raised.message) == (100, "error", "ValueError: no good")
    assert "in troubled" in raised.traceback
    assert (exited.index, exited.kind, exited.message) == (200, "error", "SystemExit: 3")
    assert "in troubled" in exited.traceback
    assert (crashed.index, crashed.kind) == (300, "crash")
    assert "SIGSEGV" in crashed.message
    assert list(pool.map(abs, range(500), timeout=DEADLINE)) == list(range(500))


def test_t3_exception_that_cannot_be_rebuilt(pool):
    class Picky(Exception):
        def __init__(self, what, where):
            super().__init__(f"{what} at {where}")

    def task(x):
        if x == 1:
            raise Picky("overflow", "step 9")
        return x

    futures = [pool.submit(task, x) for x in range(3)]
    with pytest.raises(ff.TaskError, match="Picky: overflow at step 9"):
        futures[1].result(DEADLINE)
    assert [futures[0].result(DEADLINE), futures[2].result(DEADLINE)] == [0, 2]
    run = pool.run(task, range(3), on_error="skip")
    assert run.value == [0, None, 2]
    assert run.failures[0].message == "Picky: overflow at step 9"


def test_t3_exception_that_cannot_be_pickled(pool):
    def task():
        error = OSError("disk on fire")
        error.lock = threading.Lock()
        raise error

    with pytest.raises(ff.TaskError, match="OSError: disk on fire"):
        pool.submit(task).result(DEADLINE)


@pytest.mark.parametrize("culprit", ["argument", "result"])
@pytest.mark.parametrize("stage", ["pickle", "unpickle"])
def test_t3_value_that_cannot_travel(pool, culprit, stage):
    class Awkward:
        def __reduce__(self):
            if stage == "pickle":
                raise ValueError("not a number")
            return int, ("not a number",)

    def task(x):
        return Awkward() if x == 50 else x

    items = [Awkward() if x == 50 and culprit == "argument" else x for x in range(100)]
    run = pool.run(task, items, on_error="skip")
    assert run.value == [None if x == 50 else x for x in range(100)]
    assert run.done == 99
    (failure,) = run.failures
    assert (failure.index, failure.kind) == (50, "error")
    assert "ValueError" in failure.message
    assert "not a number" in failure.message

    bad, good = pool.submit(task, items[50]), pool.submit(task, 1)
    with pytest.raises(ValueError, match="not a number"):
        bad.result(DEADLINE)
    assert good.result(DEADLINE) == 1


def test_t3_function_that_cannot_be_pickled(pool):
    lock = threading.Lock()
    with pytest.raises(TypeError, match="pickle"):
        pool.submit(lambda: lock.locked()).result(DEADLINE)
    with pytest.raises(ff.InvalidInput, match="pickle"):
        pool.run(lambda _: lock.locked(), range(3))


def test_future_raises_the_tasks_own_exception_with_the_remote_traceback(pool):
    def deep_inside():
        raise FileNotFoundError(2, "no such thing", "data.txt")

    error = pool.submit(deep_inside).exception(DEADLINE)
    assert (type(error), error.errno, error.filename) == (FileNotFoundError, 2, "data.txt")
    assert "in deep_inside" in "".join(traceback.format_exception(error))


def test_tries_count_every_try(pool):
    def task(needed):
        note("runs", needed)
        if ff.task().attempt + 1 < needed:
            raise RuntimeError(f"attempt {ff.task().attempt}")
        return ff.task().attempt

    run = pool.run(task, [1, 2, 3, 4], tries=3, on_error="skip")
    assert run.value == [0, 1, 2, None]
    assert [failure.message for failure in run.failures] == ["RuntimeError: attempt 2"]
    assert sorted(numbers_in("runs")) == [1, 2, 2, 3, 3, 3, 4, 4, 4]


def test_a_time_out_uses_a_try(pool):
    def task(_):
        note("attempts", ff.task().attempt)
        wait_for("never")

    run = pool.run(task, [0], tries=2, timeout=0.7, on_error="skip")
    assert [failure.kind for failure in run.failures] == ["timeout"]
    assert numbers_in("attempts") == [0, 1]


def test_raise_finishes_the_rest_first(pool):
    with pytest.raises(ff.TasksFailed, match="bad item 3") as caught:
        pool.run(failing_at(3, 7), range(300), fold=ff.Sum())
    run = caught.value.run
    assert (run.value, run.done, run.stop_reason) == (sum(range(300)) - 10, 298, "complete")
    assert [failure.index for failure in run.failures] == [3, 7]


def test_raise_stops_early_if_the_first_100_all_fail(pool):
    with pytest.raises(ff.TasksFailed, match="ZeroDivisionError") as caught:
        pool.run(lambda x: x / 0, range(10**9), fold=ff.Sum())
    run = caught.value.run
    assert (run.value, run.done, run.stop_reason) == (None, 0, "halted")
    assert [failure.index for failure in run.failures[:100]] == list(range(100))


def test_raise_goes_on_if_one_of_the_first_100_succeeds(pool):
    with pytest.raises(ff.TasksFailed) as caught:
        pool.run(failing_at(*range(99), *range(100, 200)), range(300))
    assert (caught.value.run.done, caught.value.run.stop_reason) == (101, "complete")


def test_skip_goes_on_whatever_fails(pool):
    run = pool.run(failing_at(*range(150)), range(151), on_error="skip")
    assert (run.value, run.done, len(run.failures)) == ([None] * 150 + [150], 1, 150)


def test_halt_starts_no_more_tasks(serial_pool):
    with pytest.raises(ff.TasksFailed, match="bad item 40") as caught:
        serial_pool.run(failing_at(40), range(10_000), fold=ff.Sum(), on_error="halt")
    run = caught.value.run
    assert (run.value, run.done, run.stop_reason) == (sum(range(40)), 40, "halted")
    assert numbers_in("runs") == list(range(41))


def test_error_from_lazy_items_reaches_the_caller(pool):
    def items():
        yield from range(10)
        raise EOFError("the source ran dry")

    with pytest.raises(EOFError, match="ran dry"):
        pool.run(abs, items())
    assert pool.run(abs, [-1]).value == [1]


def test_error_of_the_items_carries_the_run(pool):
    def items():
        yield from range(10)
        raise OSError("the disk has gone")

    with pytest.raises(OSError, match="the disk has gone") as caught:
        pool.run(lambda _: 1, items(), fold=ff.Sum(), seed=5)
    run = caught.value.run
    assert (run.value or 0, run.stop_reason, run.seed) == (run.done, "interrupted", 5)
