"""A reduction keeps the meaning of its values, or fails on every member."""

import collections

import numpy as np
import pytest
from group_support import assert_recovers, assert_same, both_loss_modes

import fanfold as ff


def assert_fails(g, error, words, call, *arguments, **options):
    with pytest.raises(error, match=words):
        call(*arguments, **options)
    assert_recovers(g)


@both_loss_modes
@pytest.mark.parametrize("size", [2, 4])
def test_an_integer_that_overflows_fails_on_every_member(job, size, on_loss):
    def member(g):
        # The lengths take each algorithm. Only the last element overflows, and only in the last merge.
        for length in (1, 3000, 300_000):
            for dtype, op, last in [("i4", "sum", 2**31 // size), ("u8", "prod", 2 ** (64 // size))]:
                x = np.ones(length, dtype)
                x[-1] = last
                words = f"does not fit {x.dtype}"
                assert_fails(g, ff.FoldFailed, words, g.allreduce, x, op, out=np.empty_like(x))
                assert_fails(g, ff.FoldFailed, words, g.reduce, x, op, root=1)
                x[-1] -= 1
                assert int(g.allreduce(x, op)[-1]) == (
                    (last - 1) * size if op == "sum" else (last - 1) ** size
                )
        x = np.array([-100], np.int8)
        for wrapped in ({"a": [x]}, collections.OrderedDict(a=x), np.ma.array(x)):
            assert_fails(g, ff.FoldFailed, "does not fit int8", g.reduce, wrapped)

    job.crew(size, on_loss=on_loss).run(member)


def test_a_tally_whose_members_overflow_together_fails_every_read(job):
    def member(g):
        tally = g.tally("t")
        tally.add(2**62)
        tally.flush()
        g.barrier()
        with pytest.raises(ff.FoldFailed, match="does not fit"):
            tally.read()

    job.crew(2).run(member)


@pytest.mark.parametrize("size", [1, 3])
def test_min_and_max_of_tuples_are_refused(job, size):
    Best = collections.namedtuple("Best", "value rank")

    def member(g):
        mine = (-g.rank, g.rank)
        for op in ("min", "max"):
            for x in (mine, Best(*mine), {"best": [mine]}, collections.OrderedDict(best=mine)):
                assert_fails(g, ff.InvalidInput, f"op={op} of tuples is ambiguous", g.allreduce, x, op)
        assert g.allreduce(mine, max) == (0, 0)
        assert g.allreduce(list(mine), "max") == [0, size - 1]

    job.crew(size).run(member)


def test_labelled_objects_align_or_fail(job):
    def member(g):
        import pandas as pd
        import xarray as xr

        def own(*values):
            return values[g.rank]

        spins = pd.Series({"u": 1, "d": 2})
        assert g.allreduce(own(spins, spins[::-1])).to_dict() == {"u": 2, "d": 4}
        pairs = pd.Series([1, 2], pd.MultiIndex.from_tuples([(0, 1), (1, 0)], names=list(own("xy", "yx"))))
        assert g.allreduce(pairs).tolist() == [3, 3]
        grid = xr.DataArray(np.arange(6).reshape(2, 3), {"x": [5, 6]}, ("x", "y"))
        assert g.allreduce(own(grid, grid.T)).equals(2 * grid)
        for first, second, words in [
            (spins, spins.rename({"d": "s"}), "labels 'd', 's'"),
            (spins, spins.to_frame(), "Series.*DataFrame"),
            (spins, 1, "Series.*int"),
            (grid, grid.assign_coords(x=[6, 7]), "labels 5, 7"),
            (grid, grid.rename(y="z"), "'y'.*'z'"),
            (grid, grid.assign_attrs(units="m"), "units"),
            (grid.to_dataset(name="a"), grid.to_dataset(name="b"), "key 'a'"),
            (collections.namedtuple("Row", "a")(1), 2, "Row.*int"),
        ]:
            assert_fails(g, ff.Mismatch, words, g.allreduce, own(first, second), "prod")
        frame = pd.DataFrame({"x": [0.5], "n": np.int8([100])})
        for x in (frame["n"], frame.iloc[:, :: own(1, -1)], frame.to_xarray(), spins > 0):
            assert_fails(g, ff.FoldFailed, "sum does not fit", g.allreduce, x)
        assert g.allreduce(pd.Series([own(2**62 + 1, -(2**62))])).tolist() == [1]
        assert_fails(g, ff.FoldFailed, "cannot join the type Series", g.allreduce, spins, "concat")

        tally = g.tally("t")
        tally.add(own(spins, spins[::-1]))
        with pytest.raises(ff.Mismatch, match="label 'u'"):
            tally.add(spins[1:])
        *_, last = tally.watch(0.01)
        assert_same(last.value.to_dict(), {"u": 2, "d": 4})

    job.crew(2).run(member)


def test_extremes_go_by_element_and_what_has_no_order_or_does_not_fit_is_refused(job):
    def member(g):
        import pandas as pd

        series = pd.Series([g.rank, 10 - g.rank], ["a", "b"]).iloc[:: (-1) ** g.rank]
        assert g.allreduce(series, "max").to_dict() == {"a": 1, "b": 10}
        assert g.allreduce(series.to_frame("x"), "min").x.to_dict() == {"a": 0, "b": 9}
        assert_fails(g, ff.Error, "cannot order sets", g.allreduce, {g.rank}, "max")
        assert g.allreduce(np.array([2**61, "NaT"], "m8[ns]")).view("i8")[0] == 2**62
        for length in (2**62, 2**62 + 5):
            assert_fails(g, ff.FoldFailed, "does not fit", g.allreduce, np.array([length], "m8[ns]"))

    job.crew(2).run(member)
