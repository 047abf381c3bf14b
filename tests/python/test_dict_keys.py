"""The keys of folded dicts match as they do in Python."""

import collections
import dataclasses
import datetime
import enum
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from python_support import printed_by

import fanfold as ff

Site = collections.namedtuple("Site", "row column")


class Spin(str, enum.Enum):
    UP = "up"


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@dataclasses.dataclass(frozen=True)
class Pair:
    first: object
    second: object


class Node:
    pass


WORD = "".join(["ga", "uge"])

EQUAL = [
    ["up", np.str_("up"), Spin.UP],
    [Spin.UP, "up"],
    [b"up", np.bytes_(b"up")],
    [0.5, np.float64(0.5), np.float32(0.5), Fraction(1, 2), Decimal("0.5"), 0.5 + 0j],
    [1.0, 1, True, np.True_, np.int8(1), np.float64(1), Fraction(1)],
    [True, 1.0],
    [0.0, -0.0, 0, False],
    [1j, np.complex64(1j), complex(-0.0, 1)],
    [2**70, 2.0**70],
    [2**63 + 1, np.uint64(2**63 + 1), Fraction(2**63 + 1)],
    [Fraction(3, 10), Decimal("0.30")],
    [math.inf, np.float32("inf"), Decimal("inf")],
    [(1, "a"), (np.int64(1), np.str_("a")), Site(1.0, "a")],
    [Site(1, 2), (1, 2)],
    [frozenset([0, 8]), frozenset([8, 0]), frozenset([8.0, np.int64(0)])],
    [("a", frozenset([0, 8])), ("a", frozenset([8, 0]))],
    [Pair(WORD, WORD), Pair(WORD, "gauge")],
    [Pair("a", 1), Pair(np.str_("a"), 1.0)],
    [Pair(frozenset([0, 8]), (1, 2)), Pair(frozenset([8, 0]), Site(1, 2))],
    [Colour.RED, Colour.RED],
    ["\udcff", np.str_("\udcff")],
]

UNEQUAL = [
    ["1", 1],
    ["a", b"a"],
    [0.1, np.float32(0.1)],
    [2**53 + 1, 2.0**53],
    [2**70 + 1, 2.0**70],
    [10**400, 10**400 + 1],
    [Fraction(1, 3), 1 / 3],
    [(0, 8), frozenset([0, 8])],
    [frozenset([0, 8]), frozenset([0, 9])],
    [Colour.RED, Colour.BLUE],
    [Pair(1, 2), Pair(2, 1)],
    [Pair(1j, None), Pair(2j, None)],
    [datetime.date(2000, 1, 1), datetime.date(2000, 1, 2)],
    [np.datetime64(1, "ns"), 1],
]


@pytest.mark.parametrize("keys", EQUAL, ids=ascii)
def test_equal_keys_fold_together_under_the_first_tasks_key(pool, keys):
    # The other keys would sort on either side of one, depending on its type.
    run = pool.run(lambda key: {key: 1, 7: 10, 0.25: 100, "z": {key: 2}}, keys, fold=ff.Sum())
    count, first = len(keys), keys[0]
    assert run.value == {first: count, 7: 10 * count, 0.25: 100 * count, "z": {first: 2 * count}}
    assert type(next(iter(run.value))) is type(first)


@pytest.mark.parametrize("keys", UNEQUAL, ids=lambda keys: ascii(keys)[:60])
def test_unequal_keys_stay_apart(pool, keys):
    run = pool.run(lambda key: {key: 1}, keys, fold=ff.Sum(), on_error="skip")
    assert (run.value, [failure.index for failure in run.failures]) == ({keys[0]: 1}, [1])


def test_equal_keys_do_not_excuse_another_shape(pool):
    run = pool.run(lambda result: result, [{1: [1, 2]}, {1.0: [1, 2, 3]}], fold=ff.Sum(), on_error="skip")
    assert [failure.index for failure in run.failures] == [1]


def test_target_names_a_key_by_an_equal_one(pool):
    results = [{np.str_("x"): x % 2, 2.0: x, 1.5: x % 3} for x in range(200)]
    run = pool.run(dict, results, fold=ff.Mean(), until_stderr={"x": 0.1, 2: math.inf, 1.5: 0.1})
    assert (run.done, run.stop_reason) == (104, "target_reached")


@pytest.mark.slow
def test_key_of_a_scripts_class_matches_across_runners_and_resumes():
    source = """
        import enum, sys

        class Mode(enum.Flag):
            A, B, C, D = 1, 2, 4, 8

        def task(x):
            Mode(x)  # the class keeps each new combination
            return {Mode.A: 1, Mode.B: x}

        total = ff.run(task, range(int(sys.argv[1])), workers=2, fold=ff.Sum(), run_dir="run").value
        print(total[Mode.A], total[Mode.B])
    """
    assert printed_by(source, 8) == ["8 28"]
    assert printed_by(source, 16) == ["16 120"]


def test_key_that_refers_to_itself(pool):
    def task(_):
        key = Node()
        key.next = key
        return {key: 1}

    assert list(pool.run(task, range(3), fold=ff.Sum()).value.values()) == [3]
