"""Unpacks code in a runner, and sets the runner up for the call that it is serving."""

from __future__ import annotations

import importlib
import io
import pickle
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from fanfold import _classes, _core, _imports
from fanfold._classes import Version

# A digest, the tokens of the classes within, then pickled parts.
Package: TypeAlias = tuple[Any, ...]
# The caller's `sys.path` and `sys.argv`, the edition of its modules if it names one, and a run's directory.
Surroundings: TypeAlias = tuple[list[str], list[str], int | None, str]

_MOST_LOADED = 64
_MOST_LOADED_BYTES = 256 * 2**20


class Unpacked(NamedTuple):
    content: Any
    versions: list[Version]
    # The stand-ins for its functions' globals, by the caller's id of those.
    scopes: dict[int, dict[str, Any]]
    surroundings: Surroundings
    size: int


# Comes before the caller's path in another installation than the caller's.
own_path: list[str] = []
_surroundings: Surroundings | None = None
_initializer_versions: list[Version] = []
# What it has set up in the user's modules goes with them, so it is due again after an edit.
initialize: Callable[[], None] | None = None
_is_initializer_due = False


def _surround(surroundings: Surroundings) -> None:
    global _surroundings, _is_initializer_due
    path, argv, edition, home = surroundings
    if edition is not None:
        if _imports.use(edition, home):
            _shared_cache.clear()
            _is_initializer_due = True
        if _is_initializer_due and initialize is not None:
            initialize()
        _is_initializer_due = False
    # Otherwise, what imported modules have added to the path stays.
    if _surroundings is None or (path, argv) != _surroundings[:2]:
        sys.path[:], sys.argv[:] = own_path + path, argv
    _surroundings = surroundings


def unpack(
    package: Package, is_everywhere: bool = True, sources: Mapping[str, bytes] | None = None
) -> Unpacked:
    stream = io.BytesIO(package[2])
    surroundings = pickle.load(stream)
    _surround(surroundings)
    if sources is not None:
        _imports.expect(sources)
    importlib.invalidate_caches()
    content, labels, scopes = pickle.load(stream, buffers=package[3:])
    versions = [_classes.claim(kind, label, is_everywhere) for kind, label in labels.items()]
    return Unpacked(content, versions, scopes, surroundings, sum(map(len, package[2:])))


def unpack_initializer(package: Package) -> Unpacked:
    unpacked = unpack(package)
    _initializer_versions[:] = unpacked.versions
    return unpacked


class _Cache:
    def __init__(self, is_everywhere: bool = True) -> None:
        self._is_everywhere = is_everywhere
        self._loaded: dict[int, Unpacked] = {}

    def clear(self) -> None:
        self._loaded.clear()

    def get(self, package: Package) -> Unpacked:
        loaded = self._loaded
        if package[0] not in loaded:
            while (
                len(loaded) >= _MOST_LOADED or sum(old.size for old in loaded.values()) > _MOST_LOADED_BYTES
            ):
                del loaded[next(iter(loaded))]
            loaded[package[0]] = unpack(package, self._is_everywhere)
        return loaded[package[0]]


_shared_cache = _Cache()


class Call:
    """A `submit`, `map` or `run`, as a runner knows it."""

    def __init__(self, code: Unpacked, cache: _Cache, sources: Mapping[str, bytes] | None = None) -> None:
        self.content = code.content
        self._surroundings = code.surroundings
        self._cache = cache
        self._sources = dict(sources or {})
        self._versions = {version.kind: version for version in (*_initializer_versions, *code.versions)}
        self._labelled = {version.label: kind for kind, version in self._versions.items() if version.label}

    def enter(self) -> None:
        """Put away what other calls have brought."""
        global _serving
        leave()
        _surround(self._surroundings)
        for version in self._versions.values():
            version.install()
        _classes.labelled.set(self._labelled)
        _imports.expect(self._sources)
        _serving = self

    def bring(self, package: Package) -> Any:
        unpacked = self._cache.get(package)
        for version in unpacked.versions:
            self._adopt(version)
        return unpacked.content

    def adopt_stand_ins(self, labels: dict[type, str]) -> None:
        for kind, label in labels.items():
            own = self._versions.get(kind)
            if own is not None:
                own.install()
            elif label not in self._labelled:
                self._adopt(_classes.claim(kind, label, is_everywhere=False))

    def expect(self, sources: Mapping[str, bytes]) -> None:
        _imports.expect({**self._sources, **sources})
        self._sources.update(sources)

    def _adopt(self, version: Version) -> None:
        version.install()
        self._versions[version.kind] = version
        if version.label:
            self._labelled[version.label] = version.kind


# None between jobs, and in a `submit` whose function and initializer have no classes.
_serving: Call | None = None
# The digest and the function of the latest `submit`, while nothing else has touched the runner.
_submitted_digest: int | None = None
_submitted_function: Callable[..., Any] = abs


def leave() -> None:
    global _serving, _submitted_digest
    _serving = _submitted_digest = None
    _classes.labelled.set(None)
    _imports.expect({})


def map_call(package: Package) -> Call:
    leave()
    return Call(_shared_cache.get(package), _shared_cache)


def run_call(package: Package, sources: Mapping[str, bytes]) -> Call:
    """Nothing of it is cached: an earlier run's tasks may have changed their data."""
    leave()
    code = unpack(package, sources=sources)
    has_merge = code.content[1] is not None  # which may run where no item has brought a class
    return Call(code, _Cache(is_everywhere=not has_merge), sources)


def begin_call(package: Package, directory: bytes) -> None:
    """Enter a `submit`, before its arguments are unpickled."""
    global _submitted_digest, _submitted_function
    _core.enter_directory(directory)
    if package[0] == _submitted_digest:
        return
    if _serving is not None:
        leave()
    _submitted_digest = None
    code = _shared_cache.get(package)
    if code.versions or _initializer_versions:
        Call(code, _shared_cache).enter()
    else:
        _surround(code.surroundings)
    _submitted_digest, _submitted_function = package[0], code.content


def call_function(
    package: Package | None, directory: bytes, arguments: tuple[Any, ...], keywords: dict[str, Any] | None
) -> Any:
    """Run a `submit`. Its package is None after `begin_call`."""
    _core.enter_directory(directory)
    if package is not None and package[0] != _submitted_digest:
        begin_call(package, directory)
    return _submitted_function(*arguments, **keywords) if keywords else _submitted_function(*arguments)


def bring_class(*package: Any) -> Any:
    global _submitted_digest
    _submitted_digest = None  # the next `submit` must not see these members
    if _serving is not None:
        return _serving.bring(package)
    unpacked = _shared_cache.get(package)
    for version in unpacked.versions:
        version.install()
    return unpacked.content


def expect_sources(item: object, sources: Mapping[str, bytes]) -> object:
    """Give an item, if the modules that it uses are the ones that the journal knows."""
    assert _serving is not None
    _serving.expect(sources)
    return item


def adopt_stand_ins(labels: dict[type, str]) -> None:
    if _serving is not None:
        _serving.adopt_stand_ins(labels)
