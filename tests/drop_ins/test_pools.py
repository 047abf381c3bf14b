"""Libraries that take a pool or a back end, against their serial answers."""

import asyncio
import multiprocessing
import os
import time

import dask.array
import emcee
import joblib
import numpy as np
import pytest
import scipy.optimize
from cli_support import lines_of, wait_until
from python_support import closed_gate, die, first_time, gated
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import fanfold as ff
import fanfold.joblib


@pytest.fixture(scope="module")
def pool():
    with ff.Pool(2) as made:
        yield made


def test_emcee_also_sees_data_that_has_changed(pool):
    centre = np.zeros(2)

    def chain(**where):
        sampler = emcee.EnsembleSampler(
            8, 2, lambda x, at: (-np.sum((x - at) ** 2), x[0]), args=[centre], **where
        )
        sampler.random_state = np.random.RandomState(1).get_state()
        for centre[0] in (0, 3):
            sampler.run_mcmc(np.random.default_rng(2).normal(size=(8, 2)), 15)
        return sampler.get_chain().tobytes(), sampler.get_blobs().tobytes()

    assert chain(pool=pool) == chain()


def test_scipy(pool):
    options = {"bounds": [(-2, 2)] * 2, "seed": 1, "updating": "deferred", "maxiter": 10}
    serial, ours = (
        scipy.optimize.differential_evolution(scipy.optimize.rosen, workers=workers, **options)
        for workers in (1, pool.map)
    )
    assert (ours.x.tolist(), ours.nfev) == (serial.x.tolist(), serial.nfev)


def test_dask(pool):
    total = dask.array.arange(1000.0, chunks=100).map_blocks(lambda block: np.sin(block)).sum()
    assert total.compute(scheduler=pool) == total.compute(scheduler="synchronous")


def test_asyncio(pool):
    async def main():
        calls = (asyncio.get_running_loop().run_in_executor(pool, divmod, 7, n) for n in (2, 0))
        return await asyncio.gather(*calls, return_exceptions=True)

    result, error = asyncio.run(main())
    assert result == (3, 1) and isinstance(error, ZeroDivisionError)


@pytest.mark.slow
def test_scikit_learn():
    data = make_classification(random_state=0)
    with joblib.parallel_config(backend="fanfold"):
        scores = cross_val_score(LogisticRegression(), *data, scoring="neg_log_loss")
        where = cross_val_score(LogisticRegression(), *data, scoring=lambda *_: os.getpid())
    assert scores.tolist() == cross_val_score(LogisticRegression(), *data, scoring="neg_log_loss").tolist()
    assert os.getpid() not in where


def test_joblib_outlives_crashes_errors_and_time_limits(tmp_path):
    def each(function, items, **options):
        return list(joblib.Parallel(2, backend="fanfold", **options)(map(joblib.delayed(function), items)))

    assert each(lambda n: die() if first_time(tmp_path / "died") else n, range(500)) == [*range(500)]
    with pytest.raises(ZeroDivisionError):
        each(lambda n: time.sleep(600) if n else 1 / n, [0, 1])
    with pytest.raises(multiprocessing.TimeoutError):
        each(time.sleep, [600], timeout=0.1)
    assert each(abs, [-1, -2], return_as="generator") == [1, 2]
    with joblib.parallel_config(backend="fanfold", inner_max_num_threads=3, n_jobs=2):
        assert joblib.Parallel()([joblib.delayed(os.getenv)("OMP_NUM_THREADS")]) == ["3"]


def test_joblib_shares_a_memmap_and_runs_an_initializer(tmp_path):
    def put(parts, index):
        parts["out"][index] = int(os.environ["OFFSET"]) + index

    out = np.memmap(tmp_path / "out", float, "w+", shape=5)
    setup = {"initializer": lambda offset: os.environ.update(OFFSET=offset), "initargs": ["10"]}
    joblib.Parallel(2, backend="fanfold", **setup)(
        joblib.delayed(put)({"out": out[1:]}, index) for index in range(4)
    )
    assert out.tolist() == [0, 10, 11, 12, 13]


def test_joblib_call_that_is_aborted_does_not_fail_another_on_the_same_pool():
    def parallel(tasks):
        return joblib.Parallel(3, backend="fanfold", return_as="generator")(tasks)

    with closed_gate():
        kept, dropped = parallel([joblib.delayed(gated)(1)]), parallel([joblib.delayed(gated)(2)])
        wait_until(lambda: len(lines_of("started")) == 2)
        with pytest.warns(UserWarning, match="cancelled"):
            dropped.close()
    assert list(kept) == [1]


def test_joblib_accepts_more_threads_than_cores():
    with joblib.parallel_config("fanfold", inner_max_num_threads=joblib.cpu_count() + 1):
        threads = joblib.Parallel(-1)([joblib.delayed(os.getenv)("OMP_NUM_THREADS")])
    assert threads == [str(joblib.cpu_count() + 1)]
