"""Bad arguments are refused by name, before any work."""

import concurrent.futures
import math
import os
import pickle

import pytest
from python_support import note

import fanfold as ff


def test_errors_share_one_base():
    errors = [ff.InvalidInput, ff.RunMismatch, ff.JournalError, ff.FoldFailed, ff.TasksFailed]
    errors += [ff.TaskError, ff.TaskCrashed, ff.PoolBroken, ff.Timeout]
    assert all(issubclass(error, ff.Error) for error in errors)
    assert issubclass(ff.InvalidInput, ValueError)
    assert issubclass(ff.PoolBroken, concurrent.futures.BrokenExecutor)


def test_failed_run_survives_pickling(pool):
    with pytest.raises(ff.TasksFailed) as caught:
        pool.run(float, ["1", "2", "x"], fold=ff.Mean())
    assert pickle.loads(pickle.dumps(caught.value)).run == caught.value.run


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("workers", value) for value in (0, -1, 1.5, "2", 2**70)],
        *[("threads", value) for value in (0, "1")],
        *[("engine", value) for value in ("carrier pigeon", 3)],
        ("job", ""),
    ],
)
def test_bad_pool_argument(name, value):
    with pytest.raises(ff.InvalidInput, match=name):
        ff.Pool(**{name: value})


def test_initializer_that_is_not_callable():
    with pytest.raises(TypeError, match="initializer"):
        ff.Pool(1, initializer="setup")


@pytest.mark.parametrize(
    ("name", "named"), [("FANFOLD_LIVENESS", "FANFOLD_LIVENESS"), ("FANFOLD_ENGINE", "engine")]
)
def test_bad_setting(monkeypatch, name, named):
    monkeypatch.setenv(name, "nonsense")
    with pytest.raises(ff.InvalidInput, match=named):
        ff.Pool(1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("fold", value) for value in (ff.Mean, "sum")],
        *[("seed", value) for value in (-1, 2**64, 1.5)],
        *[("until_stderr", value) for value in (0, -1, math.nan, "small", 1j)],
        *[("min_tasks", value) for value in (-1, 2.5)],
        *[("tries", value) for value in (0, -1, None)],
        *[("timeout", value) for value in (0, -1, math.nan, "1")],
        ("on_error", "ignore"),
        *[("run_dir", value) for value in ("", 3, "a\0b")],
        ("progress", "yes"),
    ],
)
def test_bad_run_argument(pool, name, value):
    with pytest.raises(ff.InvalidInput, match=name):
        pool.run(note, ["runs"], **{"fold": ff.Mean(), "run_dir": "run", name: value})
    assert os.listdir() == []


@pytest.mark.parametrize("fold", [None, ff.Sum()])
def test_until_stderr_needs_a_mean(pool, fold):
    with pytest.raises(ff.InvalidInput, match=r"until_stderr.*[Mm]ean"):
        pool.run(abs, [1], fold=fold, until_stderr=0.1)


def test_function_and_items_in_the_wrong_order(pool):
    with pytest.raises(ff.InvalidInput, match="function"):
        pool.run([1, 2], abs)


@pytest.mark.parametrize(("items", "advice"), [(100, r"range\(100\)"), (None, "iterable.*NoneType")])
def test_items_that_are_not_iterable(pool, items, advice):
    with pytest.raises(ff.InvalidInput, match=advice):
        pool.run(abs, items)


@pytest.mark.parametrize("count", [2**31, 2**70])
def test_too_many_items(pool, count):
    with pytest.raises(ff.InvalidInput, match=r"2147483647|2,147,483,647|2\^31"):
        pool.run(abs, range(count), fold=ff.Sum())


@pytest.mark.parametrize(
    "layout", [(0, 0, 1), (2.5, 0, 1), (4, 1, 1), (4, 1, 0), (4, 0, math.inf), (4, "0", 1)]
)
def test_bad_histogram(layout):
    with pytest.raises(ff.InvalidInput, match=r"bins|\blo\b|\bhi\b"):
        ff.Histogram(*layout)
