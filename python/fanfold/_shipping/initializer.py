"""Keeps what a runner's initializer sets. Each pickle has its own copy of a script's globals and classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any, TypeAlias

from fanfold import _classes, _core

# Each name's value, and the digest of its content.
Snapshot: TypeAlias = dict[str, tuple[Any, int | None]]

# By the caller's id of the globals that they were set in.
_initialized_globals: dict[int, dict[str, Any]] = {}


def restore_function(function: FunctionType, sent: tuple[int, Callable[[Any, Any], object], Any]) -> None:
    scope_id, set_state, state = sent
    set_state(function, state)
    function.__globals__.update(_initialized_globals.get(scope_id, ()))


def is_initialized_global(value: object) -> bool:
    return any(value is other for scope in _initialized_globals.values() for other in scope.values())


def call(
    initialize: Callable[[], object], scopes: dict[int, dict[str, Any]], classes: Iterable[type]
) -> None:
    """Call the initializer, and keep its changes to these globals and classes."""
    scopes_before = {key: _snapshot(scope) for key, scope in scopes.items()}
    classes_before = {kind: _snapshot(vars(kind)) for kind in classes}
    initialize()
    for key, before in scopes_before.items():
        _initialized_globals[key] = _changes(before, scopes[key])
    for kind, before in classes_before.items():
        _classes.initialized_members[kind] = _changes(before, vars(kind))


def _snapshot(names: Mapping[str, Any]) -> Snapshot:
    return {name: (value, _digest(value)) for name, value in list(names.items())}


def _changes(before: Snapshot, names: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in list(names.items())
        if name not in before or before[name][0] is not value or before[name][1] != _digest(value)
    }


def _digest(value: object) -> int | None:
    if isinstance(value, type) or hasattr(type(value), "__get__"):
        return 0  # code, whose pickle would differ whenever its globals do
    try:
        return _core.digest(value)
    except Exception:
        return None
