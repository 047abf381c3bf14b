"""Keeps a runner from running other versions of the user's modules than the ones that a journal records."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from fanfold._errors import Error
from fanfold._own_modules import library_folders, own_file

# The digests of modules' files: as they were imported, and as the present call's journal has them.
_imported: dict[str, bytes] = {}
_expected: Mapping[str, bytes] = {}


def expect(sources: Mapping[str, bytes]) -> None:
    global _expected
    for name, digest in sources.items():
        if name in sys.modules and _imported.get(name, digest) != digest:
            raise Error(
                f"the module {name} has changed since this pool imported it, so the run folder would record "
                "other code than what runs; make a new pool"
            )
    _expected = sources


class _UncachedLoader(SourceFileLoader):
    def path_stats(self, path: str) -> Mapping[str, Any]:
        raise OSError  # which tells `get_code` to compile the source


def _has_older_bytecode(spec: ModuleSpec) -> bool:
    """Python misses an edit that keeps the size and falls within the same second."""
    try:
        return os.stat(spec.cached or "").st_mtime_ns <= os.stat(spec.origin or "").st_mtime_ns
    except OSError:
        return False


class _Recorder:
    """Asks the other finders, and notes what they find."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if not hasattr(finder, "find_spec"):
                return None
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                _record(name, spec)
                return spec
        return None


def _record(name: str, spec: ModuleSpec) -> None:
    file = own_file(spec)
    if file is None:
        return
    digest = hashlib.sha256(file.read_bytes()).digest()
    if _expected.get(name, digest) != digest:
        raise Error(f"the module {name} ({file}) has changed since the run began; call the run again")
    _imported[name] = digest
    if type(spec.loader) is SourceFileLoader and _has_older_bytecode(spec):
        spec.loader = _UncachedLoader(name, spec.loader.path)


def start_recording() -> None:
    library_folders()  # finding them imports modules, which would ask for them again
    sys.meta_path.insert(0, _Recorder())
