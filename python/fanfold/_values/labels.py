"""Spells and sorts the labels of pandas and xarray objects. The spelling is part of the stored format.

Equal labels get equal text whatever their index's type, so the core compares and reports labels as text.
"""

from __future__ import annotations

import datetime
import enum
import functools
import pickle
import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from fanfold._keys import content_digest, plain_twin

# The kind of label, what orders the labels of that kind, and the label's text.
_SortKey: TypeAlias = tuple[str, Any, str]


class Axis(NamedTuple):
    """The fields of `LabelledAxis` in fold/labels.hpp, and the positions of the sorted labels."""

    role: str
    name: str
    size: int
    labels: str
    order: npt.NDArray[np.intp]


def text_of(label: Any) -> str:
    return _sort_key(label)[2]


def _sort_key(label: Any) -> _SortKey:
    if type(label) is str:
        return "text", label, repr(label)
    if type(label) is int:
        return "number", label, str(label)
    pandas = sys.modules["pandas"]
    if pandas.isna(label) is True:
        return "value missing", 0, "nan"
    if type(label) is float:
        return "number", label, repr(int(label) if label.is_integer() else label)
    if type(label) is tuple:
        parts = tuple(map(_sort_key, label))
        return "tuple", parts, f"({', '.join(part[2] for part in parts)})"
    if isinstance(label, pandas.Interval):
        left = _sort_key(label.left)
        brackets = "(["[label.closed_left], ")]"[label.closed_right]
        return "interval", left, f"{brackets[0]}{left[2]}, {text_of(label.right)}{brackets[1]}"
    if isinstance(label, (bool, np.bool_)):
        return "other", 0, str(label)
    twin = plain_twin(label)
    return ("other", 0, _text_of_object(label, pandas)) if twin is label else _sort_key(twin)


def _text_of_object(label: Any, pandas: Any) -> str:
    if isinstance(label, (datetime.datetime, np.datetime64)):
        moment = pandas.Timestamp(label)
        return str((moment if moment.tz is None else moment.tz_convert("UTC")).isoformat())
    if isinstance(label, (datetime.timedelta, np.timedelta64)):
        return str(pandas.Timedelta(label))
    if isinstance(label, (datetime.date, datetime.time)):
        return label.isoformat()
    if isinstance(label, pandas.Period):
        return f"{label} ({label.freqstr})"
    if isinstance(label, enum.Enum) and label.name is not None:
        return f"{type(label).__name__}.{label.name}"
    if type(label) in (bytes, complex):
        return repr(label)
    # Another object's repr may hold an address, or omit fields.
    return f"<{type(label).__name__} {content_digest(label).hex()}>"


def axis_of(role: str, index: Any) -> Axis:
    """Sort a pandas index. Named levels are sorted too, since pandas matches them by name."""
    names = list(index.names)
    if len(names) > 1 and None not in names and len(set(names)) == len(names):
        names.sort(key=text_of)
        index = index.reorder_levels(names)
    name = "" if set(names) == {None} else text_of(names[0] if len(names) == 1 else tuple(names))
    is_costly = len(index) > 100 and index.dtype.kind in "iufmM"
    labels, order = _sorted_once(pickle.dumps(index)) if is_costly else _sorted(index)
    return Axis(role, name, len(index), labels, order)


@functools.lru_cache(maxsize=4)
def _sorted_once(pickled_index: bytes) -> tuple[str, npt.NDArray[np.intp]]:
    """Most studies give every result the same long axis."""
    return _sorted(pickle.loads(pickled_index))


def _sorted(index: Any) -> tuple[str, npt.NDArray[np.intp]]:
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iu" and index.is_unique:
        order = index.argsort()
        return "\n".join(map(str, index.to_numpy()[order].tolist())), order
    keys = list(map(_sort_key, index.tolist()))
    positions = list(range(len(keys)))
    # Repeated labels differ only in their position. So such labels keep their order, and results
    # that have them in another order do not match.
    if len({key[2] for key in keys}) == len(keys):
        positions.sort(key=keys.__getitem__)
    return "\n".join(keys[position][2] for position in positions), np.array(positions, np.intp)
