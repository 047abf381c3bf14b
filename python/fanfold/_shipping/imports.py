"""Has a runner import the user's own modules from the snapshot that came with its present call."""

from __future__ import annotations

import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from fanfold import _core
from fanfold._code.installed import library_folders
from fanfold._code.own_modules import own_file
from fanfold._errors import Error

Hook: TypeAlias = Callable[[ModuleType], AbstractContextManager[None]]

# The blobs that came with the pool's initializer.
brought: dict[int, bytes] = {}

# The present snapshot, the caller's directory, and the folder that holds the sent files on this host.
_using = (0, "", "")
_units: dict[str, int] = {}
# The path and the digest of each own module as it was imported, and the digests that the call's journal has.
_imported: dict[str, tuple[str, bytes]] = {}
_expected: Mapping[str, bytes] = {}


@functools.lru_cache(maxsize=256)
def _blob(digest: int) -> Any:
    return pickle.loads(brought.get(digest) or _core.shared_blob(digest))


def _sent(name: str) -> tuple[str, bytes] | None:
    """Give a module's path on this host, where it need not exist, and its text."""
    unit = name
    while unit and unit not in _units:
        unit = unit.rpartition(".")[0]
    if not unit or name not in _blob(_units[unit]):
        return None
    path, source = _blob(_units[unit])[name]
    _, home, staged = _using
    return staged + path[len(home) :] if staged and path.startswith(f"{home}/") else path, source


def use(snapshot: int, home: str) -> bool:
    """Tell whether a module that was imported has changed. All are then forgotten, to be imported anew."""
    global _using, _units
    staged = os.fsdecode(_core.staged_directory())
    using = (snapshot, home if staged else "", staged)
    if using != _using:
        _units = _blob(snapshot) if snapshot else {}
        _using = using
    names = [
        name for name, (path, _) in _imported.items() if path.endswith(".py")
    ]  # no other can be reloaded
    if all(map(_is_current, names)):
        return False
    for name in names:
        sys.modules.pop(name, None)
        package, _, attribute = name.rpartition(".")
        if package in sys.modules and package not in names:
            vars(sys.modules[package]).pop(attribute, None)
        del _imported[name]
    return True


def _is_current(name: str) -> bool:
    """One that was not sent came from this host's own files."""
    path, digest = _imported[name]
    sent = _sent(name)
    try:
        return (
            (sent[0], _digest(sent[1])) == (path, digest)
            if sent
            else _digest(Path(path).read_bytes()) == digest
        )
    except OSError:
        return False


@functools.lru_cache(maxsize=4096)
def _digest(source: bytes) -> bytes:
    return hashlib.sha256(source).digest()


def expect(sources: Mapping[str, bytes]) -> None:
    global _expected
    for name, digest in sources.items():
        if name in sys.modules and name in _imported and _imported[name][1] != digest:
            raise Error(
                f"the module {name} has changed since this pool imported it, so the run folder would record "
                "other code than what runs; make a new pool"
            )
    _expected = sources


class _SentLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_data(self, path: str) -> bytes:
        return self._source if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> Mapping[str, Any]:
        raise OSError  # which tells `get_code` to compile the source


def _may_use_bytecode(spec: ModuleSpec, source: bytes) -> bool:
    """Python misses an edit that keeps the size and falls within the same second."""
    path = Path(spec.origin or "")
    try:
        cached = Path(spec.cached or "")
        is_stale = cached.is_file() and cached.stat().st_mtime_ns <= path.stat().st_mtime_ns
        return not is_stale and path.read_bytes() == source
    except OSError:
        return False


def _record(spec: ModuleSpec, source: bytes) -> ModuleSpec:
    name, path, digest = spec.name, spec.origin or "", hashlib.sha256(source).digest()
    if _expected.get(name, digest) != digest:
        raise Error(f"the module {name} ({path}) has changed since the run began; call the run again")
    _imported[name] = (path, digest)
    if type(spec.loader) is SourceFileLoader and not _may_use_bytecode(spec, source):
        spec.loader = _SentLoader(name, path, source)
    return spec


class _Finder:
    """Finds a module in the snapshot, or else asks the other finders and records what they find."""

    def __init__(self, libraries: Container[str], around: Hook) -> None:
        self._libraries = libraries
        self._around = around

    def _hooked(self, spec: ModuleSpec) -> ModuleSpec:
        loader = spec.loader
        if isinstance(loader, SourceFileLoader):  # which serves this module alone

            def execute(module: ModuleType) -> None:
                vars(loader).pop("exec_module", None)
                with self._around(module):
                    loader.exec_module(module)

            vars(loader)["exec_module"] = execute
        return spec

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        sent = _sent(name)
        spec = sent and spec_from_file_location(name, sent[0])
        if sent and spec:
            return self._hooked(_record(spec, sent[1]))
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if not hasattr(finder, "find_spec"):
                return None
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                file = own_file(spec)
                if file is not None:
                    return self._hooked(_record(spec, file.read_bytes()))
                return self._hooked(spec) if name in self._libraries else spec
        is_folder_of_units = any(unit.startswith(f"{name}.") for unit in _units)
        return ModuleSpec(name, None, is_package=True) if is_folder_of_units else None


def take_over(libraries: Container[str], around: Hook) -> None:
    """From now on, the code of the user's modules and of these libraries runs within `around(module)`."""
    library_folders()  # finding them imports modules, which would ask for them again
    sys.meta_path.insert(0, _Finder(libraries, around))
