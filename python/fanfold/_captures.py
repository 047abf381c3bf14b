"""What a function takes with it when it is pickled."""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, cast

import cloudpickle

MISSING: Any = object()
# What `functools.lru_cache` and `functools.cache` make.
CachedFunction: Any = type(functools.cache(abs))
_DISPATCHER_CODE = cast(FunctionType, functools.singledispatch(abs)).__code__


def is_dispatcher(function: FunctionType) -> bool:
    """Tell whether `functools.singledispatch` made it."""
    return function.__code__ is _DISPATCHER_CODE


def is_importable(thing: Any) -> bool:
    """Tell whether a function or a class travels as its name."""
    module = getattr(thing, "__module__", None)
    if not isinstance(module, str) or module == "__main__":
        return False
    by_value = cloudpickle.list_registry_pickle_by_value()
    if any(module == name or module.startswith(f"{name}.") for name in by_value):
        return False
    found: Any = sys.modules.get(module)
    for part in getattr(thing, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is thing


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Go through a code object and those nested in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


@functools.lru_cache(maxsize=256)
def _global_names(code: CodeType) -> tuple[str, ...]:
    uses = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")
    return tuple(sorted({step.argval for step in instructions(code) if step.opname in uses}))


@functools.lru_cache(maxsize=256)
def imports_in(code: CodeType) -> tuple[str, ...]:
    """Name the modules that it imports when it runs, and what it takes from them."""
    module, names = "", []
    for step in instructions(code):
        if step.opname == "IMPORT_NAME":
            names.append(module := step.argval)
        elif step.opname == "IMPORT_FROM":
            names.append(f"{module}.{step.argval}")
    return tuple(names)


def captured_names(function: FunctionType) -> tuple[str, ...]:
    return _global_names(function.__code__) + function.__code__.co_freevars


def captured_values(function: FunctionType) -> list[Any]:
    """List what `captured_names` stand for now. A built-in or unset name gives MISSING."""
    scope = function.__globals__
    values = [scope.get(name, MISSING) for name in _global_names(function.__code__)]
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:
            values.append(MISSING)
    return values
