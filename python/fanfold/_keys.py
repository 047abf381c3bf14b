"""What makes two keys of a folded dict the same. It is part of the stored format."""

import cmath
import hashlib
import io
import numbers
import pickle
from fractions import Fraction
from types import FunctionType
from typing import Any

import numpy as np

from fanfold._fingerprints.digests import item_digest


class Layout:
    """The part of a key that restores a result's form, such as the order of its labels.

    It does not affect whether two keys are the same. Stored pickles name this class.
    """

    def __init__(self, *fields: Any) -> None:
        self.fields = fields


def plain_twin(key: Any) -> Any:
    """Give an equal key of a built-in type, or the key itself if it is one or has none."""
    twin = _as_plain(key)
    return twin if type(twin) is not type(key) and twin == key else key


def _as_plain(key: Any) -> Any:
    if isinstance(key, str):
        return str.__str__(key)  # an enum's own would give its name
    if isinstance(key, bytes):
        return bytes(key)
    if isinstance(key, tuple):
        return tuple(key)
    if isinstance(key, np.timedelta64):  # it counts as an integer
        return key
    if isinstance(key, np.generic) and key.dtype.kind in "biufc":
        return key.item()
    return _plain_number(key) if isinstance(key, numbers.Number) else key


def _plain_number(number: Any) -> Any:
    if not isinstance(number, numbers.Rational):
        if number.imag or not cmath.isfinite(number):
            return complex(number)
        number = number.real
    exact = Fraction(number)
    if exact.denominator == 1 and -(2**63) <= exact < 2**63:
        return int(exact)
    if abs(exact) < 2**1023 and float(exact) == exact:
        return float(exact)
    return exact


class _ContentPickler(pickle.Pickler):
    """Writes the same for equal fields. It names a class, whose content may change as a runner uses it."""

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, type):
            return f"class {obj.__module__}.{obj.__qualname__}"
        if isinstance(obj, FunctionType):
            return f"function {item_digest(obj)}"
        if isinstance(obj, (set, frozenset)):
            return sorted(map(content_digest, obj))
        twin = plain_twin(obj)
        return twin if type(twin) in (str, bytes, int, float, complex, tuple, Fraction) else None


def content_digest(key: object) -> bytes:
    if isinstance(key, Layout):
        return b""
    stream = io.BytesIO()
    pickler = _ContentPickler(stream, protocol=4)
    pickler.fast = True  # no memo, so that it does not matter which fields are one object
    try:
        pickler.dump(key)
    except Exception:  # it refers to itself, or only cloudpickle can write it
        return item_digest(key).to_bytes(16, "little")
    return hashlib.sha256(stream.getvalue()).digest()[:16]
