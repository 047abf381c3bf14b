"""Packs functions and items for runners."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from fanfold import _classes, _core, _editions, _generators, _initializer, _pickling, _unpacking
from fanfold._bindings import Bindings
from fanfold._captures import imports_in, is_importable
from fanfold._editions import Supplier
from fanfold._pickling import Parts, Recipe
from fanfold._unpacking import Package

Labeller: TypeAlias = Callable[[type], str]

_MOST_CACHED = 32
# From this size, a class's pickle is kept out of its items', so that they share it.
_LARGE_DEFINITION = 16 * 2**10


class _Sender(_pickling.Pickler):
    """Pickles for a runner that already has the classes with these tokens."""

    def __init__(self, tokens: tuple[str, ...]) -> None:
        super().__init__()
        self._tokens = tokens
        self.functions: list[FunctionType] = []

    def reduce_function(self, function: FunctionType) -> Any:
        recipe = super().reduce_function(function)
        if not _pickling.is_by_value(recipe):
            return recipe
        self.functions.append(function)
        make, arguments, state, _, _, set_state = recipe
        sent = (id(function.__globals__), set_state, state)
        return make, arguments, sent, None, None, _initializer.restore_function

    def reference_to(self, kind: type) -> Recipe | None:
        token = _classes.token_of(kind)
        return (_classes.find, ("", token, b"")) if token in self._tokens else None


class _Packer(_Sender):
    """Pickles code, and notes what it holds."""

    def __init__(self, tokens: tuple[str, ...] = (), label: Labeller = _classes.script_label) -> None:
        super().__init__(tokens)
        self._label = label
        self.labels: dict[type, str] = {}
        self.generators: list[object] = []
        self.edition: int | None = None

    def reduce_class(self, kind: type) -> Any:
        recipe = self.reference_to(kind) or self.define_class(kind)
        if _pickling.is_by_value(recipe):
            self.labels[kind] = self._label(kind)
        return recipe

    def reduce_instance(self, obj: object) -> Any:
        recipe = super().reduce_instance(obj)
        if recipe is NotImplemented and _generators.is_generator(obj):
            self.generators.append(obj)
        return recipe

    def mentions(self) -> set[str]:
        """Name the modules that the functions so far import only when they run."""
        return {name for function in self.functions for name in imports_in(function.__code__)}

    def pack(self, content: object, supplier: Supplier | None = None, home: str = "") -> Package:
        """Without a supplier, a runner keeps the edition of the user's modules that it has."""
        self.dump((content, self.labels, self.globals_ref))  # these are filled while the first is pickled
        self.edition = None if supplier is None else supplier(self.mentions())
        head = pickle.dumps(([str(entry) for entry in sys.path], list(sys.argv), self.edition, home))
        parts = (
            head + self.stream.getvalue(),
            *(np.frombuffer(part.raw(), np.uint8) for part in self.buffers),
        )
        return (_core.digest(parts), tuple(map(_classes.token_of, self.labels)), *parts)


def _failing_package(error: Exception) -> Package:
    return _Packer().pack(_pickling.Unsendable(error))


def pack_initializer(content: object) -> tuple[Package, tuple[int, dict[int, bytes]]]:
    """It runs before a pool is supplied, so it brings its own edition. Each runner raises any error."""
    packer = _Packer()
    try:
        package = packer.pack(content)
    except Exception as error:
        package = _failing_package(error)
    digest, parcels = _editions.current(packer.mentions())
    return package, (digest, parcels)


def pack_run(
    function: object, merge: object, label: Labeller, supplier: Supplier | None
) -> tuple[Package, list[object]]:
    """Pack a run's functions, and list the random generators that they capture."""
    packer = _Packer(label=label)
    return packer.pack((function, merge), supplier, os.fsdecode(_core.current_directory())), packer.generators


@dataclass
class _Entry:
    content: object
    package: Package
    import_path: list[str]
    argv: list[str]
    bindings: Bindings
    edition: int | None


class Packages:
    """Pickling code takes longer than a whole task, so what cannot have changed is packed once."""

    def __init__(
        self,
        tokens: tuple[str, ...] = (),
        label: Labeller = _classes.script_label,
        supplier: Supplier | None = None,
    ) -> None:
        self._tokens = tokens
        self._label = label
        self._supplier = supplier
        self._entries: dict[int, _Entry] = {}

    def get(self, content: object, may_be_burst: bool = False) -> Package:
        """Pack a function or a class. An error is raised by each task that needs the package."""
        entry = self._entries.get(id(content))
        if (
            entry
            and entry.bindings.is_unchanged()
            and entry.import_path == sys.path
            and entry.argv == sys.argv
            and (self._supplier is None or entry.edition == self._supplier((), may_be_burst))
        ):
            return entry.package
        bindings = Bindings()
        is_watched = bindings.add_all(
            [content]
        )  # first, so that a change by another thread is seen next time
        packer = _Packer(self._tokens, self._label)
        try:
            package = packer.pack(content, self._supplier)
        except Exception as error:
            return _failing_package(error)
        _generators.warn_of_copies(packer.generators, content)
        if len(self._entries) >= _MOST_CACHED:
            self._entries.clear()
        # Annotations and base classes bring code along too.
        if is_watched and bindings.add_all([*packer.labels, *packer.functions]):
            self._entries[id(content)] = _Entry(
                content, package, list(sys.path), list(sys.argv), bindings, packer.edition
            )
        return package


class _ItemSender(_Sender):
    def __init__(self, tokens: tuple[str, ...], packages: Packages, recipes: dict[type, Any]) -> None:
        super().__init__(tokens)
        self._packages = packages
        self._recipes = recipes

    def reduce_class(self, kind: type) -> Any:
        if kind not in self._recipes:
            self._recipes[kind] = self.reference_to(kind) or self._bring(kind)
        return self._recipes[kind]

    def _bring(self, kind: type) -> Any:
        if is_importable(kind):
            return self.define_class(kind)
        digest, tokens, pickled, *buffers = self._packages.get(kind)
        if len(pickled) >= _LARGE_DEFINITION:
            pickled = np.frombuffer(pickled, np.uint8).copy()
        return _unpacking.bring_class, (digest, tokens, pickled, *(buffer.copy() for buffer in buffers))


class ItemPickler:
    """Pickles the items of one `map` or `run`. A class is pickled once, or never if `package` has it."""

    def __init__(self, package: Package, label: Labeller = _classes.script_label) -> None:
        self._tokens = package[1]
        self._packages = Packages(self._tokens, label)
        self._recipes: dict[type, Any] = {}

    def __call__(self, item: object) -> Parts:
        return _ItemSender(self._tokens, self._packages, self._recipes).parts_of(item)


class Invocation:
    """Is unpickled as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._recipe = (function, arguments)

    def __reduce__(self) -> Recipe:
        return self._recipe


class CallPickler:
    """Pickles what `submit` sends, if its arguments are not plain."""

    def __init__(self) -> None:
        self._packages: dict[tuple[str, ...], Packages] = {}

    def __call__(self, call: tuple[Any, ...]) -> Parts:
        package, directory, arguments, keywords = call
        tokens = package[1]
        packages = self._packages.get(tokens)
        if packages is None:
            if len(self._packages) >= _MOST_CACHED:
                self._packages.clear()
            packages = self._packages[tokens] = Packages(tokens)
        # The arguments need the call's directory, import path and classes, so these come first.
        begin = Invocation(_unpacking.begin_call, package, directory)
        return _ItemSender(tokens, packages, {}).parts_of((begin, directory, arguments, keywords))
