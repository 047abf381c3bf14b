"""The user's own modules as they are now, packed for runners.

A *unit* is a module outside any package, or a whole package. A *snapshot* is one version of every unit that
this process has imported or that its code names. Each unit is a blob, which a pool sends to a host only once.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from typing import NamedTuple, TypeAlias

from fanfold import _core
from fanfold._code.own_modules import files_within, find_spec, imports_so_far, own_file, spec_of

# A module's path and its text, by its name.
Sources: TypeAlias = dict[str, tuple[str, bytes]]

# Parsing would take a hundred times as long, and a false match costs only a search for that module.
_IMPORT = re.compile(rb"(?:\bfrom[ \t]+(\.*)([\w.]*)[ \t]+)?\bimport[ \t]+(\([^)]*|(?:\\\r?\n|[^\n#;])+)")
# Timestamps are coarse, so a file that was changed this recently may change again and keep its timestamp.
_UNSETTLED_NS = 20_000_000
# In seconds. No edit fits between two calls that are this close.
_SHORTEST_EDIT = 60e-6


class ModuleSnapshot(NamedTuple):
    # Of the blob that lists the units' digests. It is 0 if there is no unit.
    digest: int
    blobs: dict[int, bytes]


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size, status.st_ino


def _imported_names(source: bytes, package: str) -> Iterator[str]:
    for dots, module, listed in _IMPORT.findall(source):
        start = [package.rsplit(".", len(dots) - 1)[0] if dots else "", module.decode()]
        for name in re.findall(rb"(?:^|[(,])[\s\\]*(\w[\w.]*)", re.sub(rb"#.*", b"", listed)):
            yield ".".join(filter(None, [*start, name.decode()]))


class _Unit:
    def __init__(self, name: str, origin: str) -> None:
        self.origin = origin
        self.sources: Sources = {}
        self.mentions: set[str] = set()
        self._stamps: dict[str, tuple[int, int, int] | None] = {}
        for inner, path in files_within(name, origin):
            self._read(inner, path)
        self.blob = pickle.dumps(self.sources)
        self.digest = _core.hash_bytes(self.blob)

    def _record_stamp(self, path: str) -> None:
        stamp = _stamp(path)
        self._stamps[path] = stamp if stamp and abs(time.time_ns() - stamp[0]) > _UNSETTLED_NS else (0, 0, 0)

    def _read(self, name: str, path: str) -> None:
        is_package = path.endswith("/__init__.py")
        self._record_stamp(path)
        if is_package:
            self._record_stamp(os.path.dirname(path))
        with contextlib.suppress(OSError), open(path, "rb") as file:
            self.sources[name] = (path, file.read())
            self.mentions.update(
                _imported_names(self.sources[name][1], name if is_package else name.rpartition(".")[0])
            )

    def is_current(self) -> bool:
        return all(_stamp(path) == stamp for path, stamp in self._stamps.items())


def _own_source(spec: ModuleSpec | None) -> str | None:
    if spec is None or not (spec.origin or "").endswith(".py") or own_file(spec) is None:
        return None
    return os.path.abspath(spec.origin or "")


def _units_along(name: str) -> Iterator[tuple[str, str]]:
    """Give the units that importing a name goes through. A folder with no `__init__.py` is in none."""
    parts = name.split(".")
    is_in_unit = False
    for count in range(1, len(parts) + 1):
        spec = find_spec(".".join(parts[:count]))
        origin = _own_source(spec)
        if spec is None or (origin is None and spec.origin is not None):
            return
        if origin is not None and not is_in_unit:
            yield ".".join(parts[:count]), origin
        is_in_unit = origin is not None


def _loaded_names() -> Iterator[str]:
    for name, module in list(sys.modules.items()):
        spec = spec_of(module)
        if spec is not None and spec.name == name and _own_source(spec):
            yield name


class _SourceIndex:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.units: dict[str, _Unit] = {}
        # Each imported module's source as it was first seen. A reload gives the module a new spec.
        self._first_seen: dict[str, tuple[ModuleSpec, bytes]] = {}
        # The ids of its globals at that time.
        self.first_ids: dict[str, dict[str, int]] = {}
        self.sources: dict[str, bytes] = {}
        # The modules whose files differ from that now, with both texts.
        self.edited: dict[str, tuple[bytes, bytes]] = {}
        self._mentioned: set[str] = set()
        self._snapshot = ModuleSnapshot(0, {})
        self._imports: tuple[int, int] | None = None
        self._last_call = self._last_scan = self._scan_time = 0.0

    def snapshot(self, mentions: Iterable[str]) -> ModuleSnapshot:
        for name in mentions:
            if name not in sys.modules and any(unit not in self.units for unit, _ in _units_along(name)):
                self._mentioned.add(name)
                self._imports = None
        imports = imports_so_far()
        if imports != self._imports or (self.units and self._finds_edit()):
            self._gather()
            self._imports = imports
        return self._snapshot

    def snapshot_in_burst(self) -> ModuleSnapshot:
        """Checking each file costs more than a whole `submit`, so calls in a burst share one check."""
        now = time.perf_counter()
        pause, self._last_call = now - self._last_call, now
        is_burst = pause < _SHORTEST_EDIT or pause < 2 * self._scan_time
        if is_burst and now - self._last_scan < 200 * self._scan_time:
            return self._snapshot
        return current()

    def _finds_edit(self) -> bool:
        now = time.perf_counter()
        is_edited = not all(unit.is_current() for unit in self.units.values())
        self._last_call = self._last_scan = time.perf_counter()
        self._scan_time = min(self._last_scan - now, 2 * self._scan_time or 1)
        return is_edited

    def _gather(self) -> None:
        units: dict[str, _Unit] = {}
        waiting = {*_loaded_names(), *self._mentioned}
        seen = set(waiting)
        while waiting:
            for name, origin in _units_along(waiting.pop()):
                if name in units:
                    continue
                known = self.units.get(name)
                is_same = known is not None and known.origin == origin and known.is_current()
                units[name] = known if known is not None and is_same else _Unit(name, origin)
                waiting |= units[name].mentions - seen
                seen |= waiting
        self.units = units
        listing = pickle.dumps({name: units[name].digest for name in sorted(units)})
        digest = _core.hash_bytes(listing)
        blobs = {digest: listing} | {unit.digest: unit.blob for unit in units.values()}
        self._snapshot = ModuleSnapshot(digest, blobs) if units else ModuleSnapshot(0, {})
        self.sources = {name: text for unit in units.values() for name, (_, text) in unit.sources.items()}
        self._find_edited()

    def _find_edited(self) -> None:
        edited = {}
        for unit in self.units.values():
            for name, (_, source) in unit.sources.items():
                spec = spec_of(sys.modules.get(name))
                if spec is None:
                    continue
                if name not in self._first_seen or self._first_seen[name][0] is not spec:
                    self._first_seen[name] = (spec, source)
                    self.first_ids[name] = {
                        key: id(each) for key, each in vars(sys.modules[name]).copy().items()
                    }
                elif self._first_seen[name][1] != source:
                    edited[name] = (self._first_seen[name][1], source)
        self.edited = edited

    def edits(self) -> dict[str, tuple[bytes, bytes]]:
        if self.edited:
            self._find_edited()  # a reload changes no file
        return self.edited


_index = _SourceIndex()
os.register_at_fork(after_in_child=_index.__init__)  # type: ignore[misc]
current_in_burst = _index.snapshot_in_burst


def current(mentions: Iterable[str] = ()) -> ModuleSnapshot:
    """`mentions` are what a function imports only when it runs."""
    with _index.lock:
        return _index.snapshot(mentions)


def current_sources(mentions: Iterable[str]) -> Sources:
    with _index.lock:
        current(mentions)
        return {name: source for unit in _index.units.values() for name, source in unit.sources.items()}


def edits() -> dict[str, tuple[bytes, bytes]]:
    """Give the old and the new source of each module that has been edited since this process imported it."""
    with _index.lock:
        return _index.edits()


def source_of(module: str) -> bytes:
    """Give the text of one of the user's modules as of the latest call, or nothing."""
    return _index.sources.get(module) or b""


def is_as_first_seen(module: str, name: str, value: object) -> bool:
    """Tell whether a global is still the object that it was at the first call after its module's import."""
    return _index.first_ids.get(module, {}).get(name) == id(value)
