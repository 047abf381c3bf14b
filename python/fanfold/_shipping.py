"""Packs functions for runners, and knows when the last package is still right."""

from __future__ import annotations

import operator
import sys
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, TypeAlias

import cloudpickle
import numpy as np

from fanfold import _core, _pickling
from fanfold._captures import MISSING, captured_values, is_importable

# A digest, then pickled parts. A runner unpickles each version once.
Package: TypeAlias = tuple[Any, ...]

_CONSTANT_TYPES = (type(None), bool, int, float, complex, str, bytes, range, np.ufunc)
_MOST_CACHED = 32
_MOST_CAPTURED = 200


def pack(content: object) -> Package:
    """Pickle the import path, then `content` with the stand-ins for its functions' globals."""
    pickler, stream, buffers = _pickling.start_pickle()
    pickler.dump([str(entry) for entry in sys.path])
    pickler.clear_memo()
    pickler.dump((content, pickler.globals_ref))  # the second is filled while the first is pickled
    parts = (stream.getvalue(), *(np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers))
    return (_core.digest(parts), *parts)


def pack_or_fail_later(content: object) -> Package:
    """Like `pack`, but an error is raised by each task that needs the package."""
    try:
        return pack(content)
    except Exception as error:
        return pack(_pickling.Unsendable(error))


def _state(function: FunctionType) -> list[Any]:
    state = [function.__code__, function.__defaults__, *captured_values(function)]
    for extras in (function.__kwdefaults__, function.__dict__):
        if extras:
            state += [*extras, *extras.values()]
    return state


@dataclass
class _Entry:
    function: object
    package: Package
    import_path: list[str]
    states: dict[FunctionType, list[Any]]

    def is_current(self) -> bool:
        for function, before in self.states.items():
            now = _state(function)
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return False
        return self.import_path == sys.path


def _is_watchable(thing: Any, states: dict[FunctionType, list[Any]]) -> bool:
    """Tell whether its pickle can change only if a name is rebound, and record those bindings."""
    kind = type(thing)
    if thing is MISSING or kind in _CONSTANT_TYPES or isinstance(thing, np.number):
        return True
    if kind is tuple or kind is frozenset:
        return len(thing) < _MOST_CAPTURED and all(_is_watchable(part, states) for part in thing)
    if kind is BuiltinFunctionType:
        return thing.__self__ is None or isinstance(thing.__self__, ModuleType)
    if isinstance(thing, ModuleType):
        return sys.modules.get(thing.__name__) is thing and not cloudpickle.list_registry_pickle_by_value()
    if kind is not FunctionType:
        return callable(thing) and is_importable(thing)
    if thing in states or is_importable(thing):
        return True
    states[thing] = _state(thing)
    return len(states) < _MOST_CAPTURED and all(_is_watchable(part, states) for part in states[thing][1:])


class Packages:
    """Pickling a function takes longer than a whole task, so one that cannot have changed is packed once."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}

    def get(self, function: object) -> Package:
        entry = self._entries.get(id(function))
        if entry is not None and entry.is_current():
            return entry.package
        states: dict[FunctionType, list[Any]] = {}
        watchable = _is_watchable(function, states)
        package = pack_or_fail_later(function)
        if len(self._entries) >= _MOST_CACHED:
            self._entries.clear()
        if watchable:
            self._entries[id(function)] = _Entry(function, package, list(sys.path), states)
        return package
