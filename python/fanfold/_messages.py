"""What the core needs of Python for the values that members exchange."""

from __future__ import annotations

import copy
import functools
import math
import operator
import pickle
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import cloudpickle
import numpy as np
import numpy.typing as npt

from fanfold import _pickling
from fanfold._errors import InvalidInput, Mismatch

# A class whose methods capture more than this travels by its name alone, since it goes with every message.
_LARGEST_DEFINITION = 1 << 16
_definitions: weakref.WeakKeyDictionary[type, bytes] = weakref.WeakKeyDictionary()


class _Pickler(_pickling.Pickler):
    """Members mostly run one script, and each expects instances of its own classes, not of copies."""

    def reduce_class(self, kind: type) -> Any:
        if kind.__module__ != "__main__" or "<locals>" in kind.__qualname__:
            return cloudpickle.Pickler.reducer_override(self, kind)
        if kind not in _definitions:
            _definitions[kind] = _definition_of(kind)
        return script_class, (kind.__qualname__, _definitions[kind])


def _definition_of(kind: type) -> bytes:
    try:
        definition: bytes = cloudpickle.dumps(kind)
    except Exception:  # it matters only to a member that lacks the class, which will say so
        return b""
    return definition if len(definition) <= _LARGEST_DEFINITION else b""


def script_class(name: str, definition: bytes) -> Any:
    own: Any = sys.modules["__main__"]
    for part in name.split("."):
        own = getattr(own, part, None)
    if isinstance(own, type):
        return own
    if not definition:
        raise InvalidInput(f"another member sent a {name}, which this script lacks; define it in a module")
    return _defined(definition)


@functools.lru_cache(maxsize=256)
def _defined(definition: bytes) -> Any:
    return pickle.loads(definition)


def dumps(obj: object) -> _pickling.Parts:
    return _Pickler().parts_of(obj)


def simplified(obj: Any) -> Any:
    """Give a NumPy scalar's number, or a strided array's row-major copy. Anything else stays as it is."""
    if isinstance(obj, np.generic) and obj.dtype.kind in "biufc":
        return obj.item() if type(obj.item()) is not type(obj) else obj
    if (
        type(obj) is np.ndarray
        and obj.dtype.kind in "biufc"
        and not (obj.flags.c_contiguous and obj.dtype.isnative)
    ):
        return obj.astype(obj.dtype.newbyteorder("="), order="C")
    return obj


def as_counts(mask: npt.NDArray[np.bool_]) -> npt.NDArray[np.int64]:
    return mask.astype(np.int64)


def shares_of(shares: Any) -> Iterable[Any]:
    if isinstance(shares, (Mapping, Set)) or not np.iterable(shares):
        raise InvalidInput(
            f"the root scatters a sequence with an item for each rank, not {type(shares).__name__}"
        )
    return list(shares)


def check_out(out: Any) -> None:
    if not isinstance(out, np.ndarray):
        raise InvalidInput(f"out must be a NumPy array, not {type(out).__name__}")
    if not out.flags.writeable:
        raise InvalidInput("out must be writable")


def places_in(out: Any, ranks: int) -> list[Any]:
    if not isinstance(out, (list, tuple)):
        check_out(out)
        if out.shape[:1] != (ranks,):
            raise InvalidInput(
                f"out must have a row for each of the {ranks} ranks, but its shape is {out.shape}"
            )
        return [out[rank, ...] for rank in range(ranks)]
    if len(out) != ranks:
        raise InvalidInput(f"out must have an array for each of the {ranks} ranks, not {len(out)}")
    for place in out:
        check_out(place)
    return list(out)


def _described(obj: Any) -> str:
    if isinstance(obj, np.ndarray):
        return f"an array of {obj.dtype} with shape {obj.shape}"
    return f"a value of type {type(obj).__name__}"


def _are_alike(a: Any, b: Any) -> bool:
    return (
        isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and (a.dtype, a.shape) == (b.dtype, b.shape)
    )


def fill(out: npt.NDArray[Any], value: Any) -> None:
    if not _are_alike(out, value):
        raise Mismatch(f"the result is {_described(value)}, but out has room for {_described(out)}")
    out[...] = value


_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "sum": operator.add,
    "prod": operator.mul,
    "min": min,
    "max": max,
    "concat": operator.concat,
}
_ARRAY_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {**_OPERATORS, "min": np.minimum, "max": np.maximum}
_METHODS = {"sum": "__add__", "prod": "__mul__", "min": "__lt__", "max": "__lt__", "concat": "__add__"}


def merged(op: str | Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if callable(op):
        result = op(a, b)
        if result is None and a is not None and b is not None:
            raise TypeError("it returned None; one that changes its first argument must return it")
        return result
    if _goes_as(dict, op, a) and _goes_as(dict, op, b):
        return _merged_by_key(op, a, b)
    if op != "concat" and all(_goes_as(list, op, x) or _goes_as(tuple, op, x) for x in (a, b)):
        return _merged_by_item(op, a, b)
    a, b = _operand(op, a), _operand(op, b)
    if not isinstance(a, np.ndarray) and not isinstance(b, np.ndarray):
        if op in ("min", "max") and isinstance(b, float) and math.isnan(b):
            return b  # Python's own keep a NaN only if it comes first
        return _OPERATORS[op](a, b)
    if op == "concat":
        return _concatenated(a, b)
    if not _are_alike(a, b):
        raise Mismatch(f"op={op} cannot merge {_described(a)} with {_described(b)}")
    result = _ARRAY_OPERATORS[op](a, b)
    return np.array(result, a.dtype) if a.ndim == 0 else result


def _goes_as(base: type, op: str, obj: Any) -> bool:
    """A subclass, such as a named tuple, merges as its base does unless it has an operator of its own."""
    method = _METHODS[op]
    return isinstance(obj, base) and getattr(type(obj), method, None) is getattr(base, method, None)


def _merged_by_key(op: str, a: dict[Any, Any], b: dict[Any, Any]) -> Any:
    if odd := [key for key in (*a, *b) if (key in a) != (key in b)]:
        raise Mismatch(f"op={op} cannot merge two dicts of which only one has the key {odd[0]!r}")
    result = copy.copy(a)
    for key in a:
        result[key] = merged(op, a[key], b[key])
    return result


def _merged_by_item(op: str, a: Any, b: Any) -> Any:
    if len(a) != len(b):
        raise Mismatch(f"op={op} cannot merge a {type(a).__name__} of {len(a)} items with one of {len(b)}")
    items = [merged(op, x, y) for x, y in zip(a, b, strict=True)]
    if isinstance(a, tuple):
        return getattr(a, "_make", type(a))(items)
    result = copy.copy(a)
    result[:] = items
    return result


def _operand(op: str, obj: Any) -> Any:
    is_mask = isinstance(obj, np.ndarray) and obj.dtype.kind == "b"
    return as_counts(obj) if is_mask and op == "sum" else simplified(obj)


def _concatenated(a: Any, b: Any) -> Any:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.ndim > 0 and b.ndim > 0:
        # A member with nothing to give cannot always know the type of the others' rows.
        if len(a) == 0 or len(b) == 0:
            return a if len(b) == 0 else b
        is_text = a.dtype.kind == b.dtype.kind and a.dtype.kind in "SU"
        if a.shape[1:] == b.shape[1:] and (a.dtype == b.dtype or is_text):
            is_masked = np.ma.isMaskedArray(a) or np.ma.isMaskedArray(b)
            return (np.ma if is_masked else np).concatenate([a, b])
    raise Mismatch(f"op=concat cannot merge {_described(a)} with {_described(b)}")


def are_equal(a: Any, b: Any) -> bool:
    """Compare as `==` does, but with arrays as whole values."""
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    if type(a) is type(b) is dict:
        return bool(a.keys() == b.keys()) and all(are_equal(a[key], b[key]) for key in a)
    if type(a) is type(b) and type(a) in (list, tuple):
        return len(a) == len(b) and all(map(are_equal, a, b))
    return bool(a == b)
