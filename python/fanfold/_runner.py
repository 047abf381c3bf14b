"""The Python side of a runner. The core calls these."""

from __future__ import annotations

import contextlib
import gc
import importlib
import io
import os
import pickle
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.random

from fanfold import _core, _pickling
from fanfold._shipping import Package

_MOST_LOADED = 16
_MOST_LOADED_BYTES = 256 * 2**20

# Each package's content and size, by its digest.
_loaded: dict[int, tuple[Any, int]] = {}
# What the initializer has set, by the caller's id of the globals that it set them in.
_initialized: dict[int, dict[str, Any]] = {}


class Program(NamedTuple):
    function: Callable[..., Any]
    directory: bytes = b""
    # Whether an item is a tuple of arguments.
    spreads: bool = False
    folds_numbers: bool = False
    merge: Callable[[Any, Any], Any] | None = None
    reseed: Callable[[int], None] | None = None


def main() -> None:
    """Be a pool's keeper. Each runner is a fork, and returns from here at its end."""
    _pickling.become_runner()
    gc.freeze()  # so that a collection in a runner does not copy the pages of all that is imported
    _core.serve()


def start(setup: tuple[list[str], bytes, Package | None]) -> None:
    sys.argv, directory, package = setup
    os.environ.pop("FANFOLD_KEEPER_OF", None)  # the core has unset it, but this copy is older
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # or a crash would take the task's last lines with it
    np.random.seed()  # a fork would share the keeper's stream
    if package is None:
        return
    _core.enter_directory(directory)
    (initializer, arguments), scopes = _unpack(package)
    before = {
        key: {name: (value, _snapshot(value)) for name, value in scope.items()}
        for key, scope in scopes.items()
    }
    initializer(*arguments)
    # Each package has its own copy of a script's globals, so these are carried over by hand.
    for key, scope in scopes.items():
        _initialized[key] = {
            name: value
            for name, value in scope.items()
            if name not in before[key]
            or before[key][name][0] is not value
            or before[key][name][1] != _snapshot(value)
        }
    flush_streams()


def _snapshot(value: object) -> int | None:
    if callable(value):
        return 0
    try:
        return _core.digest(value)
    except Exception:
        return None


def load(definition: tuple[Any, ...]) -> Program:
    """Make a job's program, from its kind and what that kind needs."""
    kind, *fields = definition
    program: Program = _LOADERS[kind](*fields)
    return program


def _load_calls() -> Program:
    return Program(_call, spreads=True)


def _load_map(package: Package, directory: bytes, spreads: bool) -> Program:
    _core.enter_directory(directory)
    return Program(_cached_content(package), directory, spreads)


def _load_run(package: Package, directory: bytes, folds_numbers: bool, reseeds: bool) -> Program:
    _core.enter_directory(directory)
    function, merge = _content(package)  # never cached: an earlier run's tasks may have changed its data
    return Program(function, directory, False, folds_numbers, merge, _reseed if reseeds else None)


_LOADERS: dict[str, Callable[..., Program]] = {"calls": _load_calls, "map": _load_map, "run": _load_run}


def _call(
    package: Package, directory: bytes, arguments: tuple[Any, ...], keywords: dict[str, Any] | None
) -> Any:
    _core.enter_directory(directory)
    function = _cached_content(package)
    return function(*arguments, **keywords) if keywords else function(*arguments)


def _cached_content(package: Package) -> Any:
    digest = package[0]
    if digest not in _loaded:
        while len(_loaded) >= _MOST_LOADED or sum(size for _, size in _loaded.values()) > _MOST_LOADED_BYTES:
            del _loaded[next(iter(_loaded))]
        _loaded[digest] = (_content(package), sum(map(len, package[1:])))
    return _loaded[digest][0]


def _content(package: Package) -> Any:
    content, scopes = _unpack(package)
    for key, scope in scopes.items():
        scope.update(_initialized.get(key, ()))
    return content


def _unpack(package: Package) -> tuple[Any, dict[int, dict[str, Any]]]:
    stream = io.BytesIO(package[1])
    sys.path[:] = pickle.load(stream)
    importlib.invalidate_caches()
    content, scopes = pickle.load(stream, buffers=package[2:])
    return content, scopes


def _reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)


def describe(error: BaseException) -> tuple[bytes, bytes, bytes]:
    message, traceback, pickled = _pickling.describe(error)
    return message.encode(), traceback.encode(), pickled


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # a task may have closed or replaced it
            stream.flush()
