"""What makes two keys of a folded dict the same. It is part of the stored format."""

import cmath
import numbers
from fractions import Fraction
from typing import Any

import numpy as np

from fanfold._fingerprint import item_digest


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


def content_digest(key: object) -> bytes:
    return item_digest(key).to_bytes(8, "little")
