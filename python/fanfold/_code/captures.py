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
# The functions that import a module whose name is computed.
IMPORTERS = frozenset(["import_module", "__import__"])
# What `functools.lru_cache` and `functools.cache` make.
CachedFunction: Any = type(functools.cache(abs))
_DISPATCHER_CODE = cast(FunctionType, functools.singledispatch(abs)).__code__


def is_dispatcher(function: FunctionType) -> bool:
    """Tell whether `functools.singledispatch` made it."""
    return function.__code__ is _DISPATCHER_CODE


def is_sent_by_value(module: str) -> bool:
    """Tell whether it is the script, or has been registered with cloudpickle to travel like the script."""
    registered = cloudpickle.list_registry_pickle_by_value()
    if not registered:
        return module == "__main__"
    return module == "__main__" or any(module == name or module.startswith(f"{name}.") for name in registered)


def is_importable(thing: Any) -> bool:
    """Tell whether a function or a class travels as its name."""
    module, name = getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)
    if not isinstance(module, str) or not isinstance(name, str) or is_sent_by_value(module):
        return False
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found is thing


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Go through a code object and those nested in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


@functools.lru_cache(maxsize=8192)
def global_uses(code: CodeType) -> tuple[tuple[str, ...], ...]:
    """List each use of a global name, with the attributes that follow: `a.b.c` is ("a", "b", "c")."""
    uses: list[list[str]] = []
    is_in_use = False
    for step in instructions(code):
        if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"):
            uses.append([step.argval])
            is_in_use = step.opname.startswith("LOAD")
        elif is_in_use and step.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
            uses[-1].append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            is_in_use = False
    return tuple(dict.fromkeys(map(tuple, uses)))


@functools.lru_cache(maxsize=8192)
def assigned_globals(code: CodeType) -> frozenset[str]:
    return frozenset(step.argval for step in instructions(code) if step.opname == "STORE_GLOBAL")


@functools.lru_cache(maxsize=8192)
def global_names(code: CodeType) -> tuple[str, ...]:
    return tuple(sorted({use[0] for use in global_uses(code)}))


@functools.lru_cache(maxsize=8192)
def _import_statements(code: CodeType) -> tuple[tuple[int, str, tuple[str, ...]], ...]:
    """The two steps before an import load its level and the names that it takes."""
    steps = [step for step in instructions(code) if step.opname != "EXTENDED_ARG"]
    return tuple(
        (steps[at - 2].argval, step.argval, steps[at - 1].argval or ())
        for at, step in enumerate(steps)
        if step.opname == "IMPORT_NAME"
    )


def absolute_name(module: str, level: int, package: str) -> str:
    """Resolve `from ..module import`, which has the level 2."""
    base = package.rsplit(".", level - 1)[0] if level else ""
    return ".".join(part for part in (base, module) if part)


def import_statements(function: FunctionType) -> list[tuple[str, tuple[str, ...]]]:
    """List the modules that it imports when it runs, each with the names that it takes from there."""
    package = function.__globals__.get("__package__") or ""
    return [
        (absolute_name(module, level, package), names)
        for level, module, names in _import_statements(function.__code__)
    ]


def imports_in(function: FunctionType) -> Iterator[str]:
    """Name the modules that it may import when it runs. A name that it takes from one may be a module too."""
    for module, names in import_statements(function):
        yield module
        yield from (f"{module}.{name}" for name in names)


def imports_by_computed_name(function: FunctionType) -> bool:
    uses = global_uses(function.__code__)
    return any(use[:2] == ("sys", "modules") for use in uses) or _names_an_importer(function.__code__)


def _names_an_importer(code: CodeType) -> bool:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return not IMPORTERS.isdisjoint(code.co_names) or any(map(_names_an_importer, nested))


def captured_names(function: FunctionType) -> tuple[str, ...]:
    return global_names(function.__code__) + function.__code__.co_freevars


def captured_values(function: FunctionType) -> list[Any]:
    """List what `captured_names` stand for now. A built-in or unset name gives MISSING."""
    scope = function.__globals__
    values = [scope.get(name, MISSING) for name in global_names(function.__code__)]
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:
            values.append(MISSING)
    return values
