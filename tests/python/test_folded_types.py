"""A built-in fold keeps the meaning of each type of result, or refuses the type by name."""

import array
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions

import numpy as np
import pandas as pd
import pint
import pytest
import scipy.sparse
import xarray as xr
from cli_support import fanfold
from python_support import printed_by, torch_python

import fanfold as ff

Stats = collections.namedtuple("Stats", "hits energy")


class Level(enum.IntEnum):
    LOW = 1


class Metres(float):
    pass


class WithUnit(np.ndarray):
    unit = "km"


@dataclasses.dataclass
class Point:
    x: float


class Exporter:
    """An array of another library, as JAX's are."""

    def __dlpack__(self, **options):
        return np.arange(2).__dlpack__(**options)


def total_of(pool, results):
    return pool.run(lambda result: result, results, fold=ff.Sum()).value


REFUSED = [
    (lambda: pint.Quantity(1, "km"), "Quantity", "magnitude"),
    (lambda: pint.Quantity(np.ones(2), "km"), "Quantity", "magnitude"),
    (lambda: xr.DataArray(pint.Quantity(np.ones(2), "km")), "Quantity inside a DataArray", "magnitude"),
    (lambda: np.ones(2).view(WithUnit), "WithUnit", "magnitude"),
    (lambda: np.ma.array([1, 2], mask=[0, 1]), "MaskedArray", "filled()"),
    (lambda: np.ma.masked, "MaskedConstant", "filled()"),
    (lambda: scipy.sparse.csr_array(np.eye(2)), "csr_array", "toarray()"),
    (lambda: np.datetime64("2024-01-01"), "datetime64", "seconds"),
    (lambda: np.timedelta64(1, "h"), "timedelta64", "seconds"),
    (lambda: np.ones(2, "m8[s]"), "array of timedelta64[s]", "seconds"),
    (lambda: datetime.timedelta(1), "timedelta", "return numbers"),
    (lambda: decimal.Decimal("0.1"), "Decimal", "float()"),
    (lambda: fractions.Fraction(1, 3), "Fraction", "float()"),
    (lambda: Level.LOW, "Level", "int()"),
    (lambda: Metres(2), "Metres", "float()"),
    (lambda: Point(1), "Point", "asdict"),
    (lambda: pd.Index([1, 2]), "Index", "asarray"),
    (lambda: {1, 2}, "set", "return numbers"),
]


@pytest.mark.parametrize(("make", "name", "cure"), REFUSED, ids=[case[1] for case in REFUSED])
def test_a_type_whose_meaning_would_be_lost_is_refused_at_any_depth(pool, make, name, cure):
    def task(place):
        x = make()
        return [x, [x, x], (1.0, x), {"a": [[x]]}, Stats(1, x)][place]

    for fold in (ff.Sum(), ff.Histogram(2, 0, 1)):
        run = pool.run(task, range(5), fold=fold, on_error="skip")
        assert len(run.failures) == 5
        assert all(f"the type {name};" in each.message and cure in each.message for each in run.failures)


def test_plain_sequences_fold_to_an_array(pool):
    np.save("row.npy", [1, 2])

    def task(kind):
        rows = [[1, 2], (True, np.int8(2)), range(1, 3), array.array("i", [1, 2]), collections.deque([1, 2])]
        return [*rows, np.load("row.npy", mmap_mode="r"), np.ma.array([1, 2]), Exporter()][kind]

    assert repr(pool.run(task, range(8), fold=ff.Sum()).value) == repr(np.array([7, 15]))
    assert repr(total_of(pool, [[np.ones(2), [1, 2]]] * 2)) == repr(np.array([[2.0, 2], [2, 4]]))


def test_other_sequences_fold_by_item_and_keep_their_type(pool):
    def result(series):
        return (1, [series, {"x": 0.5}], Stats(2**60 + 1, 0.25), np.ones(2))

    spins = pd.Series({"u": 1, "d": 2})
    total = total_of(pool, [result(spins), result(spins[::-1])])
    assert [type(each) for each in (total, *total)] == [tuple, int, list, Stats, np.ndarray]
    count, (series, inner), stats, ones = total
    assert (count, series.to_dict(), inner) == (2, {"u": 2, "d": 4}, {"x": 1})
    assert (stats, ones.tolist()) == ((2**61 + 2, 0.5), [2, 2])


def test_named_tuples_match_by_field(pool):
    swapped = collections.namedtuple("Stats", "energy hits")
    assert total_of(pool, [Stats(1, 10), swapped(20, 2)]) == Stats(3, 30)


def test_a_list_that_holds_itself_fails_its_task(pool):
    def task(_):
        loop = [1]
        loop.append(loop)
        return loop

    assert "too deeply" in pool.run(task, [0], fold=ff.Sum(), on_error="skip").failures[0].message


@pytest.mark.slow
def test_tensors_come_back_as_tensors():
    script = """
        import numpy as np
        import torch

        def task(kind):
            row = torch.tensor([1.0, 2.0])
            if kind == "sparse": return row.to_sparse()
            if kind == "meta": return row.to("meta")
            if kind == "nested": return {"loss": row.sum(), "rows": [row, row.long()]}
            return [row.bfloat16(), torch.nn.Parameter(row) * 1, torch.nn.Parameter(row), row.numpy()][kind]

        with ff.Pool(1) as pool:
            print(pool.run(task, range(4), fold=ff.Sum(), run_dir="study").value)
            print(pool.run(task, ["nested"] * 2, fold=ff.Sum()).value)
            run = pool.run(lambda n: task(0) * (n % 2), range(200), fold=ff.Mean(), until_stderr=np.ones(2))
            print(run.value.mean, run.stop_reason, run._repr_svg_()[:4])
            print(pool.run(task, range(4), fold=ff.Histogram(2, 0, 3)).value.counts)
            for failure in pool.run(task, ["sparse", "meta"], fold=ff.Sum(), on_error="skip").failures:
                print(failure.message.rpartition("; ")[2])
    """
    wide = "dtype=torch.float64"
    assert printed_by(script, python=torch_python()) == [
        f"tensor([4., 8.], {wide})",
        f"{{'loss': tensor(6., {wide}), 'rows': [tensor([2., 4.], {wide}), tensor([2, 4])]}}",
        f"tensor([0.5000, 1.0000], {wide}) target_reached <svg",
        "[4 4]",
        "return a dense one",
        "return its cpu()",
    ]
    assert fanfold("watch", "study", "-o", "sum.npy").returncode == 0
    assert np.load("sum.npy").tolist() == [4, 8]
