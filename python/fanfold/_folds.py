"""The built-in folds, and their values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from fanfold import _arguments, _core, _histograms, _notebook
from fanfold._errors import InvalidInput
from fanfold._values import foldable


@dataclass(frozen=True)
class Sum:
    """Adds numbers, arrays, tensors, pandas and xarray objects, and containers of them, by label."""


@dataclass(frozen=True)
class Min:
    """The least of the results that `Sum` takes, element by element."""


@dataclass(frozen=True)
class Max:
    """The greatest of the results that `Sum` takes, element by element."""


@dataclass(frozen=True)
class Mean:
    """Averages the results that `Sum` takes into a `MeanValue`."""


@dataclass(frozen=True)
class Histogram:
    """Counts any number of samples per result into a `HistogramValue`. The last bin includes `hi`."""

    bins: int
    lo: float
    hi: float

    def __post_init__(self) -> None:
        _core.check_fold(fields_of(self))


@dataclass(frozen=True)
class MeanValue:
    """Each field but `count` is shaped like a task's result. `variance` is over n - 1."""

    count: int
    mean: Any
    variance: Any
    stderr: Any

    def _repr_svg_(self) -> str | None:
        return _notebook.plot("mean", self, self.count)


@dataclass(frozen=True)
class HistogramValue:
    """The samples in each bin, and those below `lo`, above `hi` and NaN. It is a UHI plottable histogram."""

    counts: _histograms.Counts
    edges: npt.NDArray[np.float64]
    underflow: int
    overflow: int
    nan: int

    def __post_init__(self) -> None:
        vars(self)["counts"] = np.asarray(self.counts).view(_histograms.Counts)

    @property
    def kind(self) -> str:
        return "COUNT"

    @property
    def axes(self) -> tuple[_histograms.Axis]:
        return (_histograms.Axis(self.edges),)

    def values(self) -> npt.NDArray[np.float64]:
        return self.counts()

    def variances(self) -> npt.NDArray[np.float64]:
        return self.counts()

    def _repr_svg_(self) -> str | None:
        return _notebook.plot(
            "hist", self, int(self.counts.sum()) + self.underflow + self.overflow + self.nan
        )


Fold: TypeAlias = Sum | Min | Max | Mean | Histogram | Callable[[Any, Any], Any]
FoldFields: TypeAlias = tuple[str] | tuple[str, int, float, float]

_NAMES = {Sum: "sum", Min: "min", Max: "max", Mean: "mean"}


def fields_of(fold: Fold | None) -> FoldFields:
    """Describe a fold to the core."""
    if fold is None:
        return ("none",)
    if isinstance(fold, Histogram):
        bins = _arguments.integer("bins", fold.bins)
        return ("hist", bins, _arguments.real("lo", fold.lo), _arguments.real("hi", fold.hi))
    if type(fold) in _NAMES:
        return (_NAMES[type(fold)],)
    if isinstance(fold, type) and fold in (*_NAMES, Histogram):
        raise InvalidInput(f"fold must be an instance: write {fold.__name__}(...), with the parentheses")
    if not callable(fold):
        raise InvalidInput(
            f"fold must be Sum(), Min(), Max(), Mean(), a Histogram or a function, not {fold!r}"
        )
    return ("custom",)


def value_of(fold: Fold | None, folded: Any) -> Any:
    """Turn the core's value of a fold into the public type."""
    if folded is not None and isinstance(fold, Mean):
        # A variance is in the square of the results' units.
        return MeanValue(
            **{
                name: foldable.put_together(part, keeps_units=name != "variance")
                for name, part in folded.items()
            }
        )
    if folded is not None and isinstance(fold, Histogram):
        return HistogramValue(**folded)
    return foldable.put_together(folded, is_sum=isinstance(fold, Sum)) if type(fold) in _NAMES else folded
