"""Finds the user's own modules: those loaded from outside the standard library and site-packages."""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

# Stands among the names of modules for the script's arguments, which code reads through these names.
ARGV = "sys.argv"
ARGV_READERS = frozenset(["argv", "parse_args", "parse_known_args", "parse_intermixed_args"])


@functools.cache
def library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [paths["stdlib"], paths["platstdlib"], *site.getsitepackages(), site.getusersitepackages()]
    return tuple(f"{Path(folder).resolve()}/" for folder in (*folders, str(Path(__file__).parent)))


def _is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path or path.startswith(library_folders())


def find_spec(name: str) -> ModuleSpec | None:
    """Find a module without importing it or its packages."""
    spec: ModuleSpec | None = getattr(sys.modules.get(name), "__spec__", None)
    if spec is not None or name in ("", "__main__"):
        return None if name == "__main__" else spec
    package = name.rpartition(".")[0]
    try:
        if not package:
            return importlib.util.find_spec(name)
        parent = find_spec(package)
        folders = parent and parent.submodule_search_locations
        return PathFinder.find_spec(name, list(folders)) if folders else None
    except (ImportError, KeyError, ValueError):
        return None


def own_file(spec: ModuleSpec | None) -> Path | None:
    if spec is None or spec.origin is None or not spec.has_location:
        return None
    if _is_installed(spec.origin):  # as most are, which spares a runner's imports the look at the disk
        return None
    path = Path(spec.origin).resolve()
    return path if not _is_installed(str(path)) and path.is_file() else None


def file_name(name: str) -> str:
    """Give a module's file as it lies within the folder that it is imported from."""
    spec = find_spec(name)
    is_package = spec is not None and spec.submodule_search_locations is not None
    return (
        name.replace(".", "/")
        + ("/__init__" if is_package else "")
        + Path((spec and spec.origin) or "").suffix
    )


def is_own(name: str) -> bool:
    return own_file(find_spec(name)) is not None


def files_within(name: str, path: str) -> Iterator[tuple[str, str]]:
    """Give a module's name and file, and for a package those of all that is in it."""
    yield name, path
    folder, file = os.path.split(path)
    for entry in sorted(os.listdir(folder)) if file == "__init__.py" and os.path.isdir(folder) else ():
        stem = entry.removesuffix(".py")
        inner = f"{folder}/{entry}" if stem != entry else f"{folder}/{entry}/__init__.py"
        if stem.isidentifier() and stem != "__init__" and os.path.isfile(inner):
            yield from files_within(f"{name}.{stem}", inner)


def _is_entry_point(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return ast.unparse(statement.test) == "__name__ == '__main__'"
    return isinstance(statement, ast.FunctionDef) and statement.name == "main"


def _reads_argv(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Attribute) and node.attr in ARGV_READERS for node in ast.walk(statement))


def _imports(source: bytes, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    if any(_reads_argv(statement) for statement in tree.body if not _is_entry_point(statement)):
        yield ARGV
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(part for part in (base, node.module) if part)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def source_digests(names: Iterable[str]) -> dict[str, bytes]:
    """Digest the files of the user's modules among these, all that they import, and their whole packages.

    The script's arguments are included as `ARGV`, if that is among the names or the modules read them.
    """
    digests: dict[str, bytes] = {}
    seen: set[str] = set()
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        spec = find_spec(name)
        path = own_file(spec)
        if spec is not None and path is not None:
            source = path.read_bytes()
            digests[name] = hashlib.sha256(source).digest()
            if path.suffix == ".py":
                waiting.extend(_imports(source, spec.parent or ""))
            for inner, file in files_within(name, str(path)):  # which it may import by a computed name
                if inner not in digests:
                    digests[inner] = hashlib.sha256(Path(file).read_bytes()).digest()
    if ARGV in seen:
        digests[ARGV] = hashlib.sha256(ascii(sys.argv[1:]).encode()).digest()
    return dict(sorted(digests.items()))
