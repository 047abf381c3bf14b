"""The Python side of a runner. The core calls these."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.random

from fanfold import _classes, _core, _imports, _initializer, _pickling, _unpacking
from fanfold._unpacking import Package


class Program(NamedTuple):
    function: Callable[..., Any]
    # Called before a task or a merge, unless the one before was this program's too.
    enter: Callable[[], None]
    directory: bytes = b""
    # Whether an item is a tuple of arguments.
    spreads: bool = False
    folds_numbers: bool = False
    merge: Callable[[Any, Any], Any] | None = None
    reseed: Callable[[int], None] | None = None


def main(keeps_own_path: bool = False) -> None:
    """Be a pool's keeper. Each runner is a fork, and returns from here at its end."""
    if keeps_own_path:
        _unpacking.own_path[:] = sys.path
    _pickling.become_runner()
    _classes.on_stand_ins = _unpacking.adopt_stand_ins
    _imports.take_over()
    gc.freeze()  # so that a collection in a runner does not copy the pages of all that is imported
    _core.serve()


def start(setup: tuple[list[str], bytes, tuple[Package, tuple[int, dict[int, bytes]]] | None]) -> None:
    sys.argv, directory, initializer = setup
    if devices := _core.own_devices():
        os.environ["CUDA_VISIBLE_DEVICES"] = devices
    os.environ.pop("FANFOLD_KEEPER_OF", None)  # the core has unset it, but this copy is older
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # or a crash would take the task's last lines with it
    np.random.seed()  # a fork would share the keeper's stream
    if initializer is None:
        return
    package, (edition, _imports.brought) = initializer
    _imports.use(edition, "")
    _unpacking.initialize = lambda: _initialize(package, directory)
    _initialize(package, directory)


def _initialize(package: Package, directory: bytes) -> None:
    _core.enter_directory(directory)
    code = _unpacking.unpack_initializer(package)
    initializer, arguments = code.content
    _initializer.call(
        lambda: initializer(*arguments), code.scopes, [version.kind for version in code.versions]
    )
    flush_streams()


def load(definition: tuple[Any, ...]) -> Program:
    """Make a job's program, from its kind and what that kind needs."""
    kind, *fields = definition
    program: Program = _LOADERS[kind](*fields)
    return program


def _load_calls() -> Program:
    return Program(_unpacking.call_function, _unpacking.leave, spreads=True)


def _load_map(package: Package, directory: bytes, spreads: bool) -> Program:
    _core.enter_directory(directory)
    call = _unpacking.map_call(package)
    return Program(call.content, call.enter, directory, spreads)


def _load_run(
    package: Package, sources: dict[str, bytes], directory: bytes, folds_numbers: bool, reseeds: bool
) -> Program:
    _core.enter_directory(directory)
    call = _unpacking.run_call(package, sources)
    function, merge = call.content
    return Program(function, call.enter, directory, False, folds_numbers, merge, _reseed if reseeds else None)


_LOADERS: dict[str, Callable[..., Program]] = {"calls": _load_calls, "map": _load_map, "run": _load_run}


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
