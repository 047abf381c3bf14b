"""`Executor.map`."""

import concurrent.futures as cf
import itertools
import os
import time

import numpy as np
import pytest
from cli_support import DEADLINE, is_running, lines_of, wait_until
from python_support import closed_gate, gated, hold_gil_until, note, noted_pid, numbers_in, occupied

import fanfold as ff


@pytest.mark.parametrize("chunksize", [1, 7, 1000])
def test_results_are_in_order_and_end_with_the_shortest_iterable(pool, chunksize):
    results = pool.map(pow, range(100), itertools.repeat(2), timeout=DEADLINE, chunksize=chunksize)
    assert list(results) == [x * x for x in range(100)]


def test_items_of_any_iterable(pool):
    assert list(pool.map(sum, np.arange(6).reshape(3, 2))) == [1, 5, 9]
    assert list(pool.map(len, ((x,) * x for x in range(3)))) == [0, 1, 2]
    assert list(pool.map(abs, [])) == list(pool.map(abs)) == []


def test_tasks_are_submitted_at_the_call(pool):
    items = iter(range(30))
    results = pool.map(lambda x: note("runs", x), items)
    assert next(items, None) is None
    wait_until(lambda: len(lines_of("runs")) == 30)
    assert list(results) == [None] * 30


def test_error_is_raised_at_its_position(pool):
    results = pool.map(lambda x: 12 // x, [1, 2, 0, 3, "a"], timeout=DEADLINE)
    assert [next(results), next(results)] == [12, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert list(results) == []


def test_timeout_ends_the_wait_and_cancels_the_rest(serial_pool):
    with occupied(serial_pool):
        results = serial_pool.map(lambda x: note("runs", x), range(5), timeout=0.05)
        with pytest.raises(cf.TimeoutError):
            next(results)
    serial_pool.submit(abs, 1).result(DEADLINE)
    assert lines_of("runs") == []


def test_timeout_counts_from_the_call_and_not_from_the_last_result(serial_pool):
    with pytest.raises(cf.TimeoutError):
        list(serial_pool.map(time.sleep, [0.02] * 100, timeout=0.3))


def test_closing_cancels_the_rest(serial_pool):
    def task(x):
        note("runs", x)
        return gated(x) if x == 1 else x

    with closed_gate():
        results = serial_pool.map(task, range(1000), timeout=DEADLINE)
        assert next(results) == 0
        noted_pid("started")
        results.close()
    assert list(serial_pool.map(abs, [1], timeout=DEADLINE)) == [1]
    assert numbers_in("runs") == [0, 1]


@pytest.mark.parametrize(
    ("option", "error"),
    [
        ({"buffersize": 2.0}, TypeError),
        ({"buffersize": "2"}, TypeError),
        ({"buffersize": 0}, ValueError),
        ({"buffersize": -1}, ValueError),
        ({"chunksize": 0}, ValueError),
    ],
)
def test_bad_sizes_are_refused_at_the_call(pool, option, error):
    with pytest.raises(error, match=next(iter(option))):
        pool.map(abs, [1], **option)


@pytest.mark.parametrize("buffersize", [1, 3, 50])
def test_buffersize_draws_that_many_at_the_call(pool, buffersize):
    items = iter(range(100))
    results = pool.map(abs, items, buffersize=buffersize, timeout=DEADLINE)
    assert next(items) == buffersize
    assert list(results) == [x for x in range(100) if x != buffersize]


@pytest.mark.parametrize("cancel", [False, True])
def test_shutdown_before_all_items_are_drawn_raises_after_the_drawn_ones(cancel):
    pool = ff.Pool(1)
    results = pool.map(lambda x: note("runs") or x, range(100), buffersize=4, timeout=DEADLINE)
    wait_until(lambda: len(lines_of("runs")) == 4)
    pool.shutdown(cancel_futures=cancel)
    assert list(itertools.islice(results, 4)) == [0, 1, 2, 3]
    with pytest.raises(ff.PoolBroken, match=r"shut down.*4 items"):
        next(results)


def test_shutdown_spares_a_map_whose_buffer_holds_all_its_items():
    with ff.Pool(1) as pool:
        results = pool.map(abs, range(4), buffersize=4, timeout=DEADLINE)
    assert list(results) == [0, 1, 2, 3]


def test_map_with_items_to_draw_keeps_its_pool_open():
    results = ff.Pool(1).map(lambda _: os.getpid(), range(100), buffersize=4, timeout=DEADLINE)
    runners = list(results)
    assert len(runners) == 100
    wait_until(lambda: not is_running(runners[0]))


def test_t9_endless_generator_with_buffersize(serial_pool):
    def task(x):
        note("runs", x)
        return gated(x) if x == 20 else x

    items = itertools.count()
    with closed_gate():
        results = serial_pool.map(task, items, buffersize=8, timeout=DEADLINE)
        assert list(itertools.islice(results, 20)) == list(range(20))
        noted_pid("started")
        results.close()
    assert 27 <= next(items) <= 29
    assert list(serial_pool.map(abs, [1], timeout=DEADLINE)) == [1]
    assert numbers_in("runs") == list(range(21))


def test_results_leave_a_runner_while_its_next_task_holds_the_gil(serial_pool):
    def task(x):
        if x == 5000:
            hold_gil_until("gate")
        return x

    with closed_gate():
        results = serial_pool.map(task, range(10_000), timeout=DEADLINE / 2)
        assert list(itertools.islice(results, 5000)) == list(range(5000))
    assert list(results) == list(range(5000, 10_000))


def test_idle_runner_takes_over_the_tasks_behind_a_blocked_one(pool):
    def task(x):
        if x == 1000:
            hold_gil_until("gate")
        note("runs", x)

    with closed_gate():
        results = pool.map(task, range(2000), timeout=DEADLINE / 2)
        wait_until(lambda: len(set(lines_of("runs"))) == 1999)
    assert len(list(results)) == 2000
