"""Initializers, and the ways in which a pool ends."""

import concurrent.futures as cf
import os
import threading

import pytest
from cli_support import DEADLINE, is_running, lines_of, wait_until
from python_support import closed_gate, die, gated, note, noted_pid, numbers_in, occupied, printed_by

import fanfold as ff


def test_leaving_with_waits_for_tasks_and_processes():
    with ff.Pool(2) as pool:
        futures = [pool.submit(lambda: (os.getpid(), os.getppid())) for _ in range(50)]
        results = pool.map(abs, range(50))
    assert all(future.done() for future in futures)
    assert list(results) == list(range(50))
    assert not any(is_running(pid) for future in futures for pid in future.result())


def test_shutdown_is_repeatable_and_refuses_later_work():
    pool = ff.Pool(1)
    pool.shutdown()
    pool.shutdown(wait=False, cancel_futures=True)
    pool.shutdown()
    for use in (pool.submit, pool.map, pool.run):
        with pytest.raises(RuntimeError, match="shutdown"):
            use(len, "a")


def test_shutdown_without_waiting_still_finishes_the_tasks():
    pool = ff.Pool(1)
    with occupied(pool):
        futures = [pool.submit(abs, x) for x in range(10)]
        results = pool.map(abs, range(10), timeout=DEADLINE)
        pool.shutdown(wait=False)
        assert not any(future.done() for future in futures)
    assert [future.result(DEADLINE) for future in futures] == list(results) == list(range(10))
    wait_until(lambda: not is_running(noted_pid("started")))


@pytest.mark.parametrize("wait", [False, True])
def test_shutdown_cancels_only_unstarted_work(wait):
    pool = ff.Pool(1)
    with occupied(pool) as (running,):
        futures = [pool.submit(note, "runs") for _ in range(20)]
        results = pool.map(note, ["runs"] * 20, timeout=DEADLINE)
        closer = threading.Thread(target=pool.shutdown, args=[wait], kwargs={"cancel_futures": True})
        closer.start()
        wait_until(lambda: all(future.cancelled() for future in futures))
        assert running.running()
    closer.join(DEADLINE)
    pool.shutdown()
    with pytest.raises(cf.CancelledError):
        next(results)
    assert lines_of("runs") == []


def test_shutdown_from_a_callback():
    pool = ff.Pool(1)
    returned = threading.Event()
    with closed_gate():
        pool.submit(gated).add_done_callback(lambda _: (pool.shutdown(), returned.set()))
    assert returned.wait(DEADLINE)
    wait_until(lambda: not is_running(noted_pid("started")))


def test_dropped_pool_finishes_its_tasks_and_ends():
    with closed_gate():
        future = ff.Pool(1).submit(gated, 1)
        results = ff.Pool(1).map(gated, [2, 3], timeout=DEADLINE)
    assert [future.result(DEADLINE), *results] == [1, 2, 3]
    wait_until(lambda: not any(map(is_running, numbers_in("started"))))


@pytest.mark.parametrize("ending", ["", "pool.shutdown(wait=False)"])
def test_exit_waits_for_submitted_tasks(ending):
    source = f"""
        import os

        pool = ff.Pool(1)
        pool.submit(print, "from a task")
        pool.submit(os.getppid).add_done_callback(lambda done: print(done.result()))
        {ending}
    """
    fork_server, printed = sorted(printed_by(source))
    assert printed == "from a task"
    assert not is_running(fork_server)


def test_initializer_runs_once_in_each_runner_and_its_replacement():
    def task(x):
        if x == 20 and ff.task().attempt == 0:
            die()
        return os.getpid()

    with ff.Pool(1, initializer=lambda path: note(path, os.getpid()), initargs=["prepared"]) as pool:
        last = pool.run(task, range(40)).value[-1]
    first, second = numbers_in("prepared")
    assert first != second == last


@pytest.mark.parametrize(("initializer", "cause"), [(lambda: 1 / 0, "ZeroDivisionError"), (die, "SIGKILL")])
def test_failing_initializer_breaks_the_pool(initializer, cause):
    with ff.Pool(2, initializer=initializer) as pool:
        with pytest.raises(cf.BrokenExecutor, match=cause):
            pool.submit(abs, 1).result(DEADLINE)
        with pytest.raises(ff.PoolBroken, match=cause):
            pool.submit(abs, 1)
        with pytest.raises(ff.PoolBroken, match=cause):
            list(pool.map(abs, [1], timeout=DEADLINE))
        with pytest.raises(ff.PoolBroken, match=cause):
            pool.run(abs, [1])


def test_initializer_sets_globals_of_a_script():
    source = """
        rebound = None
        filled = {}

        def prepare(value):
            global rebound, created
            rebound, created = value, value + 1
            filled["key"] = value + 2

        def read(_):
            return rebound, created, filled["key"]

        with ff.Pool(2, initializer=prepare, initargs=(1,)) as pool:
            print(pool.submit(read, 0).result(), *pool.map(read, [0]), *pool.run(read, [0]).value, sep="\\n")
        print(rebound, filled)
    """
    assert printed_by(source) == ["(1, 2, 3)"] * 3 + ["None {}"]
