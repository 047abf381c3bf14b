"""What a module's source says about one of its globals or class attributes."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from typing import Any

from fanfold._code.captures import MISSING

_VOLATILE = frozenset(
    [
        *("time_ns", "perf_counter", "monotonic", "now", "getpid", "uuid1", "uuid4", "mkdtemp", "mkstemp"),
        *("time", "empty", "empty_like"),
    ]
)
_HOST_FACTS = frozenset(["gethostname", "cpu_count", "__file__"])
_MUTATORS = ("append", "clear", "extend", "fill", "pop", "remove", "setdefault", "update")


def _bound_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.alias):
        yield (node.asname or node.name).partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _bound_by(child)


def _changed_by(statement: ast.stmt) -> Iterator[str]:
    """Also give `table` for `table["a"] = 1` and `table.update(...)`."""
    yield from _bound_by(statement)
    for node in getattr(statement, "targets", [statement] if isinstance(statement, ast.Expr) else []):
        while isinstance(node, (ast.Expr, ast.Subscript, ast.Attribute, ast.Call)):
            node = node.func if isinstance(node, ast.Call) else node.value
        if isinstance(node, ast.Name):
            yield node.id


@functools.lru_cache(maxsize=64)
def _parse(source: bytes) -> list[ast.stmt]:
    try:
        return ast.parse(source).body
    except (SyntaxError, ValueError):
        return []


@functools.lru_cache(maxsize=4096)
def _statements(source: bytes, steps: tuple[object, ...]) -> list[ast.stmt]:
    """Find the statements that give a slot its value at import."""
    body = _parse(source)
    for depth, step in enumerate(steps, 1):
        found = [statement for statement in body if step in {*_changed_by(statement)}]
        if depth == len(steps) or len(found) != 1 or not isinstance(found[0], ast.ClassDef):
            break
        body = found[0].body
    return found


@functools.lru_cache(maxsize=4096)
def count_definitions(source: bytes, name: str) -> int:
    """Count the `def` statements of this name, if any of them depends on an `if` or a `try`."""
    branches = [each for each in _statements(source, (name,)) if not isinstance(each, ast.FunctionDef)]
    nodes = (node for statement in _statements(source, (name,)) for node in ast.walk(statement))
    return sum(isinstance(node, ast.FunctionDef) and node.name == name for node in nodes) if branches else 0


@functools.lru_cache(maxsize=4096)
def assigned_in(source: bytes, steps: tuple[object, ...]) -> list[str]:
    """Name what a class's body assigns, or with no steps, the module's."""
    classes = [each for each in _statements(source, steps) if isinstance(each, ast.ClassDef)] if steps else []
    bodies = [each.body for each in classes] if steps else [_parse(source)]
    assigned = [each for body in bodies for each in body if isinstance(each, ast.Assign)]
    return [name for statement in assigned for target in statement.targets for name in _bound_by(target)]


def _names_used_for(source: bytes, steps: tuple[object, ...]) -> set[str]:
    """Name what the statements that give a slot its value call, and `__file__` if they use that."""
    nodes = [node for statement in _statements(source, steps) for node in ast.walk(statement)]
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    files = [node for node in nodes if getattr(node, "id", "") == "__file__"]
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in (*called, *files)}


def is_volatile(source: bytes, steps: tuple[object, ...]) -> bool:
    """Tell whether a slot's value comes from the clock or the like, and so differs in each process."""
    statements = _statements(source, steps)
    is_assigned_once = len(statements) == 1 and isinstance(statements[0], (ast.Assign, ast.AnnAssign))
    return is_assigned_once and not _VOLATILE.isdisjoint(_names_used_for(source, steps))


def describes_host(source: bytes, steps: tuple[object, ...]) -> bool:
    return not _HOST_FACTS.isdisjoint(_names_used_for(source, steps))


@functools.lru_cache(maxsize=256)
def writes_in(source: bytes) -> dict[str, set[str]]:
    """Give the names that each function or class of a module may change, and under "" its other code."""
    writes: dict[str, set[str]] = {}
    for statement in _parse(source):
        owner = getattr(statement, "name", "")
        names = writes.setdefault(owner, set())
        for node in ast.walk(statement):
            if isinstance(node, ast.Global):
                names.update(node.names)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):  # as for `setattr`
                names.add(node.value.rpartition(".")[2])
            elif isinstance(node, (ast.Attribute, ast.Subscript)) and (
                not isinstance(node.ctx, ast.Load) or getattr(node, "attr", "") in _MUTATORS
            ):
                names.update(each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute))
                names.update(each.id for each in ast.walk(node) if isinstance(each, ast.Name) and owner)
    return writes


def is_edited(old: bytes, new: bytes, steps: tuple[object, ...]) -> bool:
    return list(map(ast.dump, _statements(old, steps))) != list(map(ast.dump, _statements(new, steps)))


def literal_in(source: bytes, steps: tuple[object, ...]) -> Any:
    """Give the literal that the source assigns: MISSING for none, and ... if it computes the value."""
    found = _statements(source, steps)
    if not found:
        return MISSING
    assigned = (
        found[0].value if len(found) == 1 and isinstance(found[0], (ast.Assign, ast.AnnAssign)) else None
    )
    try:
        return ... if assigned is None else ast.literal_eval(assigned)
    except (ValueError, TypeError):
        return ...
