import functools
import operator
import pickle

import boost_histogram as bh
import numpy as np
import pytest
from python_support import printed_by
from uhi.numpy_plottable import ensure_plottable_histogram
from uhi.typing.plottable import PlottableHistogram

import fanfold as ff


@pytest.fixture(scope="module")
def pool():
    with ff.Pool(2) as made:
        yield made


def test_a_value_is_plottable_and_its_counts_stay_an_array(pool):
    value = pickle.loads(pickle.dumps(pool.run(float, [0, 1, 1, 9], fold=ff.Histogram(2, 0, 2)).value))
    assert isinstance(value, PlottableHistogram) and ensure_plottable_histogram(value) is value
    assert [each().tolist() for each in (value.values, value.variances, value.counts)] == [[1, 2]] * 3
    (axis,) = value.axes
    assert ([*axis], axis[-1], axis == value.axes[0], axis.traits.discrete) == (
        [(0, 1), (1, 2)],
        (1, 2),
        True,
        False,
    )
    assert (repr(value.counts), type(value.counts * 2), type(value.counts.sum())) == (
        "array([1, 2])",
        np.ndarray,
        np.int64,
    )


@pytest.mark.parametrize(
    "storage", [bh.storage.Double, bh.storage.Int64, bh.storage.Weight, bh.storage.Unlimited]
)
@pytest.mark.parametrize("weight", [None, 2])
def test_boost_histograms_add_up(pool, storage, weight):
    def fill(index):
        axes = bh.axis.Regular(4, -1, 1, metadata="x"), bh.axis.StrCategory(["a", "b"])
        histogram = bh.Histogram(*axes, storage=storage(), metadata={"unit": "GeV"})
        return histogram.fill(np.random.default_rng(index).normal(size=9), "abc"[index % 3], weight=weight)

    serial = functools.reduce(operator.add, map(fill, range(20)))
    folded = pool.run(lambda index: {"pt": fill(index), "n": 1}, range(20), fold=ff.Sum()).value
    assert folded == {"pt": serial, "n": 20} and folded["pt"].metadata == {"unit": "GeV"}
    # The library's own sum forgets that counts are their own variances.
    np.testing.assert_equal(folded["pt"].variances(), serial.variances() if weight else serial.values())
    assert pool.run(fill, range(20), fold=ff.Sum()).value == serial


def test_histograms_that_cannot_be_added_bin_by_bin_fail(pool):
    run = pool.run(
        lambda hi: bh.Histogram(bh.axis.Regular(2, 0, hi)), [1, 2, 1], fold=ff.Sum(), on_error="skip"
    )
    assert [failure.index for failure in run.failures] == [1]
    with pytest.raises(ff.TasksFailed, match=r"operator\.add"):
        pool.run(
            lambda _: bh.Histogram(bh.axis.Regular(2, 0, 1), storage=bh.storage.Mean()), [1], fold=ff.Sum()
        )


def test_fanfold_imports_none_of_these_libraries():
    source = """
        import sys
        ff.run(abs, [1], fold=ff.Histogram(1, 0, 1), workers=1)
        print({"qutip", "joblib", "boost_histogram", "uhi", "IPython", "scipy"} & sys.modules.keys())
    """
    assert printed_by(source) == ["set()"]


def test_a_histogram_of_many_bins_folds(pool):
    def fill(x):
        return bh.Histogram(bh.axis.Regular(20_000, 0, 1)).fill([x])

    assert pool.run(fill, [0.1, 0.7], fold=ff.Sum()).value == fill(0.1) + fill(0.7)
