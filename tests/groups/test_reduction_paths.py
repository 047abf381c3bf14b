"""The core and the Python package each have the rules of reduction, and must agree.

The core merges the values of a plain dict itself. It sees an OrderedDict only as a pickle, so it hands
that to Python, which merges the values by its own rules.
"""

import collections
import itertools
import math

import numpy as np
import pytest
from group_support import assert_same

import fanfold as ff

NUMBERS = [True, False, 3, -7, 2**62, -(2**63), 2**70, 0.1, -0.0, 0.0, math.inf, math.nan, np.float32(1.5)]

ARRAYS = [
    np.array([True, False]),
    np.array([100, -100], np.int8),
    np.array([1, 2], np.int8),
    np.array([3, 2**63], np.uint64),
    np.array([0.1, math.nan], np.float32),
    np.array([0.1, -1e300]),
    np.array([1.0, 2.0, 3.0]),
    np.array([1 + 2j, -3j]),
    np.array(2.5),
    np.arange(6).reshape(2, 3),
    np.arange(6).reshape(3, 2).T,
    np.zeros((0, 3)),
]

CONTAINERS = [
    [],
    [1, 2.5],
    [True, 2**62],
    [1, 2, 3],
    (4, 0.5),
    {"a": 1, "b": [2.0]},
    {"b": [0.5], "a": True},
    {"a": 1},
    "text",
    b"bytes",
    None,
]

PAIRS = [
    *itertools.product([*NUMBERS, 1 - 2j], repeat=2),
    *itertools.product(ARRAYS, repeat=2),
    *itertools.product(CONTAINERS, repeat=2),
    *itertools.permutations([2, np.array([1, 2]), [1, 2], {"a": 1}], 2),
]


def outcome(g, wrapped, op):
    """The reduced value, or the type of the error. The two paths word their errors differently."""
    try:
        return g.allreduce(wrapped, op)["x"]
    except (ff.Mismatch, ff.InvalidInput, ff.FoldFailed) as error:
        g.regroup()
        return type(error)


def is_known_difference(op, pair, in_core, in_python):
    """All of these concern operands of different kinds, or operands that the op is not defined for."""
    types = set(map(type, pair))
    if isinstance(in_core, type) and isinstance(in_python, type):
        # Both refuse. Python reports an operator's TypeError as FoldFailed, and a 0-d array as a Mismatch.
        has_0d_array = any(isinstance(x, np.ndarray) and x.ndim == 0 for x in pair)
        return in_python is ff.FoldFailed or (op == "concat" and has_0d_array)
    if op in ("min", "max") and np.ndarray not in types:
        # Only the core orders complex numbers, and only the core promotes mixed numbers to one type.
        is_mixed = len(types) > 1 or (types <= {list, dict} and pair[0] is not pair[1])
        return complex in types or (is_mixed and in_core == in_python)
    # Only the core joins a list with a tuple.
    return op == "concat" and types == {list, tuple} and in_python is ff.FoldFailed


@pytest.mark.slow
@pytest.mark.needs("shared_memory")
@pytest.mark.parametrize("op", ["sum", "prod", "min", "max", "concat"])
def test_the_core_and_python_reduce_alike(job, op):
    def member(g):
        with np.errstate(all="ignore"):
            return [
                [outcome(g, wrap(x=pair[g.rank]), op) for wrap in (dict, collections.OrderedDict)]
                for pair in PAIRS
            ]

    outcomes, _ = job.crew(2).run(member)
    differences = []
    for pair, (in_core, in_python) in zip(PAIRS, outcomes, strict=True):
        try:
            assert_same(in_core, in_python)
        except AssertionError:
            if not is_known_difference(op, pair, in_core, in_python):
                differences.append(f"{pair!r}: the core gives {in_core!r}, and Python {in_python!r}")
    assert not differences, "\n".join(differences)
