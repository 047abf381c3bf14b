"""Checks cheaply whether anything that went into a pickle has changed since.

Pickling takes longer than a small task. So a `Watch` records what a pickle depended on, and the core checks
those records in well under a microsecond.
"""

from __future__ import annotations

import enum
import operator
import sys
from collections.abc import Callable, Iterable
from types import (
    BuiltinFunctionType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import cloudpickle
import numpy as np

from fanfold import _core
from fanfold._code.captures import MISSING, CachedFunction, captured_values, global_names, is_importable
from fanfold._generators import global_owner

# As `Probe` in the core.
_MEMBERS, _ENTRY, _RESULT, _ENVIRONMENT = range(4)

# Beyond this many objects, one value is cheaper to pickle again than to watch.
_MAX_WATCHED = 200
_CONSTANT_TYPES = frozenset(
    [
        *(type(None), bool, int, float, complex, str, bytes, range, np.ufunc, object),
        *(GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType),
    ]
)
# The descriptors, sentinels and annotations that these modules put into classes do not change.
_CLASS_MAKERS = ("collections", "dataclasses", "enum", "typing")
# These describe a class once and for all.
_FIXED_MEMBERS = frozenset(
    [
        *("__annotations__", "__dataclass_fields__", "__dataclass_params__", "__orig_bases__"),
        *("__annotate_func__", "__annotations_cache__", "__parameters__", "__slotnames__", "_abc_impl"),
    ]
)


def is_constant(thing: object) -> bool:
    return thing is MISSING or type(thing) in _CONSTANT_TYPES or isinstance(thing, np.number)


class Watch:
    """Records of how objects are now. Each holds its objects, so that their addresses are not reused."""

    def __init__(self, takes_large: bool = False) -> None:
        """With `takes_large`, it also watches read-only arrays and long containers, which it then holds."""
        self._takes_large = takes_large
        self.records: list[tuple[int, object, object, object]] = []
        self._seen: set[int] = set()

    def is_unchanged(self) -> bool:
        return _core.is_unchanged(self.records)

    def include(self, other: Watch) -> None:
        self.records += other.records

    def members(self, subject: object) -> list[Any]:
        """Watch which objects a container, class, cell or function holds directly, and list them."""
        members = _core.members_of(subject)
        self.records.append((_MEMBERS, subject, None, members))
        return members

    def entry(self, entries: dict[Any, Any], key: object) -> None:
        """Watch which object a key has, or that it has none."""
        self.records.append((_ENTRY, entries, key, entries.get(key, ...)))

    def result(self, function: Callable[..., object], *arguments: object, equals: object = MISSING) -> None:
        """Watch that a call keeps giving an equal result."""
        expected = function(*arguments) if equals is MISSING else equals
        self.records.append((_RESULT, function, arguments, expected))

    def environment(self) -> None:
        self.records.append((_ENVIRONMENT, None, None, _core.environment_pointers()))

    def add_all(self, things: Iterable[Any]) -> bool:
        """Watch all that decides their pickles. False if one of them could change unseen."""
        return all(map(self._add, things))

    def _add(self, thing: Any) -> bool:
        kind = type(thing)
        if is_constant(thing) or id(thing) in self._seen or global_owner(thing):
            return True
        if kind is tuple or kind is frozenset:
            return len(thing) < _MAX_WATCHED and self.add_all(thing)
        if kind is dict or kind is list or kind is set:
            if len(thing) >= _MAX_WATCHED:
                return self._takes_large and _CONSTANT_TYPES.issuperset(map(type, self.members(thing)))
            return self._admit(thing) and self.add_all(self.members(thing))
        if kind is np.ndarray and self._takes_large and thing.base is None and not thing.dtype.hasobject:
            self.result(operator.attrgetter("flags.writeable", "shape", "dtype"), thing)
            return not thing.flags.writeable
        if kind is BuiltinFunctionType:
            return isinstance(thing.__self__, ModuleType) or self._add(thing.__self__)
        if kind is MethodType:
            return bool(global_owner(thing.__self__)) or self.add_all([thing.__self__, thing.__func__])
        if kind is staticmethod or kind is classmethod:
            return self._add(thing.__func__)
        if kind is property:
            return self.add_all([thing.fget, thing.fset, thing.fdel])
        if isinstance(thing, ModuleType):
            by_value = cloudpickle.list_registry_pickle_by_value()
            return sys.modules.get(thing.__name__) is thing and not by_value
        if callable(thing) and not isinstance(thing, enum.Enum) and is_importable(thing):
            return True
        if kind is CachedFunction or isinstance(thing, enum.Enum):
            return self._admit(thing) and self._add(vars(thing))
        if kind is FunctionType:
            return self._admit(thing) and self._add_function(thing)
        if isinstance(thing, type):
            self.members(thing)
            members = [member for name, member in vars(thing).items() if name not in _FIXED_MEMBERS]
            return self._admit(thing) and self.add_all(members)
        return kind.__module__ in _CLASS_MAKERS and not isinstance(thing, Iterable)

    def _admit(self, thing: object) -> bool:
        self._seen.add(id(thing))
        return len(self._seen) < 2 * _MAX_WATCHED

    def _add_function(self, function: FunctionType) -> bool:
        for subject in (function, *(function.__closure__ or ())):
            self.members(subject)
        for name in global_names(function.__code__):
            self.entry(function.__globals__, name)
        own = [function.__defaults__, function.__kwdefaults__, vars(function)]
        return self.add_all([*own, *captured_values(function)])
