"""Finds the user's own modules: those loaded from outside the standard library and site-packages."""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


@functools.cache
def _library_folders() -> list[Path]:
    paths = sysconfig.get_paths()
    folders = [paths["stdlib"], paths["platstdlib"], *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in (*folders, str(Path(__file__).parent))]


def _find(name: str) -> ModuleSpec | None:
    """Find a module without importing it or its packages."""
    spec: ModuleSpec | None = getattr(sys.modules.get(name), "__spec__", None)
    if spec is not None or name in ("", "__main__"):
        return None if name == "__main__" else spec
    package = name.rpartition(".")[0]
    try:
        if not package:
            return importlib.util.find_spec(name)
        parent = _find(package)
        folders = parent and parent.submodule_search_locations
        return PathFinder.find_spec(name, list(folders)) if folders else None
    except (ImportError, KeyError, ValueError):
        return None


def _own_file(spec: ModuleSpec | None) -> Path | None:
    if spec is None or spec.origin is None or not spec.has_location:
        return None
    path = Path(spec.origin).resolve()
    installed = {"site-packages", "dist-packages"} & set(path.parts) or any(
        path.is_relative_to(folder) for folder in _library_folders()
    )
    return path if not installed and path.is_file() else None


def is_own(name: str) -> bool:
    return _own_file(_find(name)) is not None


def _imports(source: bytes, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(part for part in (base, node.module) if part)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def source_digests(names: Iterable[str]) -> dict[str, bytes]:
    """Digest the files of the user's modules among these, their packages, and all that they import."""
    digests: dict[str, bytes] = {}
    seen: set[str] = set()
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        spec = _find(name)
        path = _own_file(spec)
        if spec is not None and path is not None:
            source = path.read_bytes()
            digests[name] = hashlib.sha256(source).digest()
            if path.suffix == ".py":
                waiting.extend(_imports(source, spec.parent or ""))
    return dict(sorted(digests.items()))
