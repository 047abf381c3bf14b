"""Histograms as other libraries have them: the UHI plottable protocol, and boost-histogram's objects."""

from __future__ import annotations

import io
import pickle
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from fanfold._errors import InvalidInput

# The first part of the key under which a boost-histogram's bins are folded. Journals store it, and
# view/plain_value.cpp reads it.
MARK = "boost-histogram"


class Counts(np.ndarray[Any, np.dtype[np.int64]]):
    """`counts` is an array in Fanfold and a method in UHI, so this array can be called."""

    def __call__(self) -> npt.NDArray[np.float64]:
        return np.array(self, dtype=np.float64)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return array[()] if array.ndim == 0 else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


@dataclass(frozen=True)
class Traits:
    circular: bool = False
    discrete: bool = False


@dataclass(frozen=True, eq=False)
class Axis:
    """A sequence of each bin's two edges."""

    edges: npt.NDArray[np.float64]
    traits: ClassVar[Traits] = Traits()

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, index: int) -> tuple[float, float]:
        return float(self.edges[:-1][index]), float(self.edges[1:][index])

    def __iter__(self) -> Iterator[tuple[float, float]]:
        return zip(self.edges[:-1].tolist(), self.edges[1:].tolist(), strict=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and np.array_equal(self.edges, other.edges)


def is_boost(thing: object) -> bool:
    library = sys.modules.get("boost_histogram")
    return library is not None and isinstance(thing, library.Histogram)


def take_apart(histogram: Any) -> dict[Any, Any]:
    """Give its bins under a key that describes the rest, so that only like histograms have the same shape."""
    bins = np.asarray(histogram.view(flow=True))
    if bins.dtype.names not in (None, ("value", "variance")) or any(
        axis.traits.growth for axis in histogram.axes
    ):
        raise InvalidInput("a histogram of means, or with an axis that grows, needs fold=operator.add")
    attributes = {
        name: value for name, value in sorted(vars(histogram).items()) if name != "axes" and name[0] != "_"
    }
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, protocol=4)
    pickler.fast = True  # no memo, so that it does not matter which labels are one object
    pickler.dump((type(histogram), tuple(histogram.axes), histogram.storage_type, attributes))
    parts = {name: np.ascontiguousarray(bins[name]) for name in bins.dtype.names or ()} or {"value": bins}
    # After a weighted fill, plain bins no longer tell their variances.
    is_weighted = bins.dtype.names is None and histogram.variances() is None
    key = (MARK, zlib.compress(stream.getvalue()), _edges_with_flow(histogram))
    return {key: {**parts, "weighted": int(is_weighted)}}


def _edges_with_flow(histogram: Any) -> bytes:
    """Give what a plot needs of a histogram with one axis. A flow bin reaches to infinity."""
    if len(histogram.axes) != 1:
        return b""
    (axis,) = histogram.axes
    edges = [[-np.inf] * axis.traits.underflow, axis.edges, [np.inf] * axis.traits.overflow]
    return np.concatenate(edges, dtype=np.float64).tobytes()


def put_together(key: tuple[Any, ...], parts: dict[str, Any], is_sum: bool) -> Any:
    """Make a histogram again of a sum. Of any other fold, give the bins."""
    if not is_sum:
        return parts["value"]
    kind, axes, storage, attributes = pickle.loads(zlib.decompress(key[1]))
    histogram = kind(*axes, storage=storage())
    vars(histogram).update(attributes)
    bins = histogram.view(flow=True)
    for name in bins.dtype.names or ():
        bins[name] = parts[name]
    if bins.dtype.names is None:
        bins[...] = parts["value"]
    if parts["weighted"]:
        histogram._variance_known = False
    return histogram
