"""Tells cheaply that functions and classes would still pickle as they did."""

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
from typing import Any, TypeAlias

import cloudpickle
import numpy as np

from fanfold._captures import MISSING, CachedFunction, captured_values, is_importable
from fanfold._generators import global_owner

Reader: TypeAlias = Callable[[Any], list[Any]]

_MOST_WATCHED = 200
_CONSTANT_TYPES = frozenset(
    [
        *(type(None), bool, int, float, complex, str, bytes, range, np.ufunc),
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


def _function_state(function: FunctionType) -> list[Any]:
    state = [function.__code__, function.__defaults__, *captured_values(function)]
    for extras in (function.__kwdefaults__, function.__dict__):
        if extras:
            state += [*extras, *extras.values()]
    return state


def _class_state(kind: type) -> list[Any]:
    members = vars(kind)
    names = [name for name in members if name not in _FIXED_MEMBERS]
    return [*names, *map(members.__getitem__, names)]


def _dict_state(entries: dict[Any, Any]) -> list[Any]:
    return [*entries, *entries.values()]


def _attributes(thing: object) -> list[Any]:
    return _dict_state(vars(thing))


_CONTAINER_READERS: dict[type, Reader] = {dict: _dict_state, list: list, set: list}


class Bindings:
    """The bindings that decide a pickle, as they were when it was made."""

    def __init__(self) -> None:
        self._states: dict[int, tuple[Reader, object, list[Any]]] = {}

    def is_unchanged(self) -> bool:
        for read, thing, before in self._states.values():
            now = read(thing)
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return False
        return True

    def add_all(self, things: Iterable[Any]) -> bool:
        """Record their bindings. False if one of them could change unseen."""
        return all(map(self._add, things))

    def _add(self, thing: Any) -> bool:
        kind = type(thing)
        if thing is MISSING or kind in _CONSTANT_TYPES or isinstance(thing, np.number):
            return True
        if id(thing) in self._states or global_owner(thing):
            return True
        if kind is tuple or kind is frozenset:
            return len(thing) < _MOST_WATCHED and self.add_all(thing)
        if kind in _CONTAINER_READERS:
            return len(thing) < _MOST_WATCHED and self._record(_CONTAINER_READERS[kind], thing)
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
        if isinstance(thing, enum.Enum):
            return self._record(_attributes, thing)
        if callable(thing) and is_importable(thing):
            return True
        if kind is FunctionType:
            return self._record(_function_state, thing, skipped=1)
        if kind is CachedFunction:
            return self._record(_attributes, thing)
        if isinstance(thing, type):
            return self._record(_class_state, thing)
        return kind.__module__ in _CLASS_MAKERS and not isinstance(thing, Iterable)

    def _record(self, read: Reader, thing: object, skipped: int = 0) -> bool:
        state = read(thing)
        self._states[id(thing)] = (read, thing, state)
        return len(self._states) < _MOST_WATCHED and self.add_all(state[skipped:])
