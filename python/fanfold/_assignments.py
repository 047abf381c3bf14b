"""What a module's source says about one of its globals or class attributes."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from typing import Any

from fanfold._captures import MISSING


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
