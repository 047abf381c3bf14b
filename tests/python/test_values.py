"""Arguments and results arrive unchanged, and belong to whoever receives them."""

import collections
import decimal
import os

import numpy as np
import pytest
from cli_support import DEADLINE
from numpy.testing import assert_array_equal
from python_support import occupied

import fanfold as ff

SIZES = [3, 1_000_000]

VALUES = [
    *(
        None,
        True,
        0,
        -(2**63),
        2**63,
        10**30,
        -0.0,
        float("nan"),
        1j,
        "",
        "é\0\udc80",
        b"\0",
        bytearray(b"a"),
    ),
    *(
        (),
        (1, [2.0]),
        {},
        {"b": 1, "a": 2},
        {1: 2},
        {3},
        collections.OrderedDict(a=1),
        decimal.Decimal("0.1"),
    ),
    *(np.float64(1.5), np.float32(1.5), np.int8(3), np.bool_(True), np.array(2.0), np.zeros((0, 3))),
    *(np.arange(6, dtype=">i2"), np.arange(6.0).reshape(2, 3).T, np.arange(9)[::-2], np.array(["a", "bc"])),
    *(
        np.array([None, 1]),
        np.zeros(2, "i4,f8"),
        np.array(["2020"], "M8[D]"),
        np.ma.array([1, 2], mask=[0, 1]),
    ),
]


def test_values_keep_their_type_and_content(pool):
    def described(values):
        return [(type(value), repr(value)) for value in values]

    def echo(value):
        return value

    assert described(pool.submit(echo, value).result(DEADLINE) for value in VALUES) == described(VALUES)
    assert described(pool.map(echo, VALUES)) == described(VALUES)
    for _ in range(2):  # the second time from the journal
        assert described(pool.run(echo, VALUES, run_dir="run").value) == described(VALUES)


@pytest.mark.parametrize("size", SIZES)
def test_call_is_done_with_its_arguments_when_it_returns(serial_pool, size):
    data = np.ones(size)
    with occupied(serial_pool):
        future = serial_pool.submit(np.sum, data)
        results = serial_pool.map(np.sum, [data], timeout=DEADLINE)
        captured = serial_pool.submit(lambda: data.sum())
        data[:] = 0
    assert [future.result(DEADLINE), *results, captured.result(DEADLINE)] == [size] * 3


@pytest.mark.parametrize("size", SIZES)
def test_lazy_items_may_reuse_one_buffer(pool, size):
    def refilled():
        buffer = np.empty(size)
        for x in range(10):
            buffer[:] = x
            yield buffer

    assert list(pool.map(np.max, refilled())) == pool.run(np.max, refilled()).value == list(range(10))


@pytest.mark.parametrize("size", SIZES)
def test_argument_is_writable_and_private_even_on_a_retry(pool, size):
    def task(data):
        data += 1
        if ff.task().attempt == 0:
            raise RuntimeError("once")
        return data.sum()

    data = np.zeros(size)
    data.flags.writeable = False
    assert pool.run(task, [data] * 4, tries=2).value == [size] * 4
    assert not data.any()


@pytest.mark.parametrize("size", SIZES)
def test_runner_may_return_one_buffer_again_and_again(serial_pool, size):
    buffer = np.empty(size)

    def task(x):
        buffer[:] = x
        return buffer

    assert [(result.min(), result.max()) for result in serial_pool.map(task, range(10))] == [
        (x, x) for x in range(10)
    ]


def test_results_are_writable_and_private_and_outlive_the_pool():
    results = []
    with ff.Pool(2) as pool:
        for size in SIZES:
            results.append(pool.submit(np.ones, size).result(DEADLINE))
            results += pool.map(np.ones, [size] * 3)
            results += pool.run(np.ones, [size] * 3).value
            results += pool.map(lambda n: np.broadcast_to(1.0, n), [size])
            results.append(pool.run(np.ones, [size] * 3, fold=ff.Max()).value)
            results.append(pool.run(np.ones, [size] * 3, fold=ff.Mean()).value.mean)
    for number, result in enumerate(results):
        result += number
    for number, result in enumerate(results):
        assert_array_equal(result, number + 1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_result_is_not_shared_with_a_fork(pool):
    result = pool.submit(np.ones, 5_000_000).result(DEADLINE)
    child = os.fork()
    if child == 0:
        result[:] = 0
        os._exit(0)
    assert os.waitpid(child, 0) == (child, 0)
    assert result.all()
