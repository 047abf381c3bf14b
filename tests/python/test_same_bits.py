"""The fold's bits depend on the tasks alone."""

import contextlib
import math
import operator
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from python_support import die, first_time, note
from serial_fold import tree_fold

import fanfold as ff


@pytest.fixture
def pools(serial_pool, pool, wide_pool):
    return {each.workers: each for each in (serial_pool, pool, wide_pool)}


def spread_values(seed, count):
    """From 1e-16 to 1e16. Unlike a power of ten, `ldexp` gives the same bits on every processor."""
    rng = random.Random(seed)
    return [math.ldexp(2 * rng.random() - 1, int(107 * rng.random()) - 53) for _ in range(count)]


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_t13_sum_of_spread_values_with_delays_and_kills(pools, workers):
    victims = random.sample(range(10_000), 4)

    def task(value):
        if ff.task().index in victims and first_time(f"killed-{ff.task().index}"):
            die()
        if random.random() < 0.01:
            time.sleep(random.random() / 500)
        return value

    values = spread_values(13, 10_000)
    expected = tree_fold(operator.add, values)
    assert expected != np.cumsum(values)[-1], "these values would not show a change of order"
    run = pools[workers].run(task, values, fold=ff.Sum())
    assert (run.value.hex(), run.done) == (expected.hex(), 10_000)


def merge_moments(left, right):
    """Of count, mean and summed squared deviations. The formula is part of the stored format."""
    (m, a, squares_a), (n, b, squares_b) = left, right
    return m + n, a + (b - a) * (n / (m + n)), squares_a + squares_b + (b - a) * (b - a) * (m * (n / (m + n)))


@st.composite
def schedules(draw):
    count = draw(st.integers(1, 90))
    indices = st.integers(0, count - 1)
    return {
        "values": spread_values(draw(st.integers(0, 1000)), count),
        "slow": draw(st.sets(indices, max_size=6)),
        "crashing": draw(st.sets(indices, max_size=2)),
        "failing": draw(st.sets(indices, max_size=3)),
        "workers": draw(st.tuples(*[st.sampled_from([1, 2, 7])] * 2)),
        "break": draw(st.sampled_from([None, "halt", "fewer items"])),
        "at": draw(indices),
    }


def run_as_scheduled(pools, schedule, fold):
    folder = Path(tempfile.mkdtemp(dir="."))
    values, (first, second) = schedule["values"], schedule["workers"]

    def task(value):
        index = ff.task().index
        if index in schedule["slow"]:
            time.sleep(0.003)
        if index in schedule["crashing"] and first_time(folder / f"crashed-{index}"):
            die()
        halts = schedule["break"] == "halt" and index == schedule["at"] and not (folder / "resumed").exists()
        if halts or index in schedule["failing"]:
            raise RuntimeError("planned")
        return value

    options = {"fold": fold, "run_dir": schedule["break"] and folder / "run"}
    if schedule["break"] == "halt":
        with contextlib.suppress(ff.TasksFailed):
            pools[first].run(task, values, on_error="halt", **options)
    elif schedule["break"] == "fewer items":
        pools[first].run(task, values[: schedule["at"]], on_error="skip", **options)
    note(folder / "resumed")
    return pools[second].run(task, values, on_error="skip", **options)


@pytest.mark.slow
@settings(
    max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck), print_blob=True
)
@given(schedule=schedules(), fold=st.sampled_from(["sum", "mean", "pairs"]))
def test_same_bits_as_the_serial_tree_for_any_schedule(pools, schedule, fold):
    values = [None if index in schedule["failing"] else x for index, x in enumerate(schedule["values"])]

    def pair(left, right):
        return left, right

    run = run_as_scheduled(pools, schedule, {"sum": ff.Sum(), "mean": ff.Mean(), "pairs": pair}[fold])
    assert [failure.index for failure in run.failures] == sorted(schedule["failing"])
    assert run.done == len(values) - len(schedule["failing"])
    if fold == "mean":
        moments = tree_fold(merge_moments, [None if x is None else (1, x, 0.0) for x in values])
        expected = moments and (moments[1], moments[2] / (run.done - 1) if run.done > 1 else float("nan"))
        assert repr(run.value and (run.value.mean, run.value.variance)) == repr(expected)
    else:
        assert repr(run.value) == repr(tree_fold(operator.add if fold == "sum" else pair, values))
