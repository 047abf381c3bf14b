"""Collects the values in the user's modules that a call's code can reach.

A runner imports those modules afresh, and would otherwise miss what the caller has set in them since its own
import. The search starts at the roots that a pickle has noted, and follows the global names and the attribute
chains in bytecode. A class counts as a whole, and so does a module that is used in any other way than `a.b`.
"""

from __future__ import annotations

import collections
import enum
import functools
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

from fanfold import _assignments, _core, _editions, _slots
from fanfold._captures import MISSING, global_uses, imports_in, is_dispatcher, is_importable
from fanfold._changes import Watch, is_constant
from fanfold._generators import global_owner
from fanfold._own_modules import all_loaded, imported_through, imports_so_far, is_own, loaded_own, own_name
from fanfold._sender import EVERY_MODULE, Root, module_roots
from fanfold._sharing import CannotShare
from fanfold._slots import INTROSPECTORS, Entry, Parcel, Slot, SlotPickler, Step

# Makes bytes with this digest available to runners. It may add to a list what must be held for that.
Keep: TypeAlias = Callable[[Any, int, list[object]], Parcel]

# The attributes through which decorators and descriptors hold their functions.
_INNER_FUNCTIONS: dict[type, tuple[str, ...]] = {
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    functools.cached_property: ("func",),
}


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def has_identity(value: object) -> bool:
    """Tell whether it matters that two names for this value stay one object."""
    if type(value) is object:
        return value is not MISSING
    is_code = issubclass(type(value), (type, ModuleType, FunctionType))
    return not (is_code or is_constant(value) or type(value) in (tuple, frozenset) or global_owner(value))


def named_objects() -> dict[int, Slot]:
    """Give the first global that holds each such value, by the value's id."""
    named: dict[int, Slot] = {}
    for module, content in all_loaded().items():
        for name, value in list(vars(content).items()):
            if (
                name.isidentifier()
                and not _is_dunder(name)
                and id(value) not in named
                and has_identity(value)
            ):
                named[id(value)] = (module, (name,))
    return named


def _inner_functions(value: Any) -> Iterator[tuple[str, Any]]:
    names = next((names for kind, names in _INNER_FUNCTIONS.items() if isinstance(value, kind)), None)
    if names is None and callable(value) and "__wrapped__" in getattr(value, "__dict__", ()):
        names = ("__wrapped__",)
    return ((name, getattr(value, name)) for name in names or () if getattr(value, name) is not None)


def _is_definition(slot: Slot, value: Any) -> bool:
    """Tell whether a slot holds the function or class that its module defines there."""
    module, steps = slot
    if isinstance(value, tuple(_INNER_FUNCTIONS)):
        return all(_is_definition(slot, inner) for _, inner in _inner_functions(value))
    if not callable(value):
        return False
    origin = getattr(value, "__module__", None)
    if origin == module:
        return getattr(value, "__qualname__", None) == ".".join(map(str, steps))
    # A library that makes classes gives them methods of its own.
    is_foreign = isinstance(origin, str) and origin != "__main__" and not loaded_own(origin)
    return len(steps) > 1 and is_foreign and type(value) is FunctionType and not is_importable(value)


def _attribute_names(kind: type) -> Iterator[str]:
    """Leave out what Python and libraries keep in a class for their own use."""
    members = kind.__members__ if isinstance(kind, enum.EnumMeta) else ()
    for name, value in list(vars(kind).items()):
        is_method = type(value) is FunctionType or isinstance(value, tuple(_INNER_FUNCTIONS))
        is_internal = name[:1] == name[-1:] == "_" or hasattr(type(value), "__get__") or name in members
        if is_method or not is_internal:
            yield name


class ModuleState:
    """All that can be reached from some roots. It stays valid for as long as its `watch` sees no change."""

    def __init__(self, roots: Iterable[Root], spans_hosts: bool, keep: Keep | None) -> None:
        """Without `keep`, the values are only listed, and a computed import is only noted."""
        self.watch = Watch()
        self.values: dict[Slot, Any] = {}
        self.modules: set[str] = set()
        self.computes_imports = False
        self.generators: list[object] = []
        self.held: list[object] = []
        self._spans_hosts, self._keep = spans_hosts, keep
        self._entries: dict[Slot, Entry] = {}
        # Whether the code may import a module of the user's that this process has not imported.
        self._is_open = False
        self._edits = _editions.edits()
        if self._edits:
            self.watch.result(_editions.edits)
        self._named: dict[int, Slot] | None = None
        self._seen_roots: set[Root] = set()
        self._seen_slots: set[Slot] = set()
        self._seen_code: set[int] = set()
        self._being_pickled: list[Slot] = []
        self._waiting = collections.deque(roots)
        while self._waiting:
            root = self._waiting.popleft()
            if root not in self._seen_roots:
                self._seen_roots.add(root)
                self._follow(root)

    def pickled(self) -> bytes | None:
        """Give what `_module_receiver.State` loads. None if a runner needs nothing."""
        entries = list(map(tuple, self._entries.values()))
        return pickle.dumps((entries, self._is_open)) if entries or self._is_open else None

    def _follow(self, root: Root) -> None:
        name, attributes = root
        if root == EVERY_MODULE:
            self._is_open = self.computes_imports = True
            self.watch.result(imports_so_far)
            return self._waiting.extend((module, ()) for module in all_loaded() if self._keep)
        module = loaded_own(name)
        if module is None:
            return self._follow_import(name)
        self.modules.add(name)
        self.watch.entry(sys.modules, name)
        if not attributes or attributes[0] == "__dict__":
            names = self.watch.members(vars(module))[::2]
            return self._waiting.extend((name, (each,)) for each in names if each.isidentifier())
        if _is_dunder(attributes[0]):
            return None
        self.watch.entry(vars(module), attributes[0])
        value = vars(module).get(attributes[0], MISSING)
        if inner := own_name(value):
            self._waiting.append((inner, attributes[1:]))
            if inner == f"{name}.{attributes[0]}":
                return None
        elif value is MISSING and hasattr(module, "__path__"):
            return self._follow_import(f"{name}.{attributes[0]}")
        return self._add((name, attributes[:1]), value)

    def _follow_import(self, name: str) -> None:
        """A module that only a runner will import may use any of those that it imports in turn."""
        if name not in sys.modules and is_own(name):
            self._is_open = True
            self.watch.entry(sys.modules, name)
            self._waiting.extend((other, ()) for other in sorted(imported_through([name])))

    def _add(self, slot: Slot, value: Any) -> None:
        if value is MISSING or slot in self._seen_slots:
            return
        self._seen_slots.add(slot)
        if not _is_definition(slot, value):
            return self._add_value(slot, value)
        if callable(value) and not isinstance(value, type) and any(_inner_functions(value)):
            self._add_entry(slot, value)  # so that a runner notices a wrapper that was added after the import
        return self._add_code(slot, value)

    def _add_code(self, slot: Slot | None, code: Any) -> None:
        """`slot` is None for a function that only a closure holds."""
        if id(code) in self._seen_code:
            return
        self._seen_code.add(id(code))
        if slot is not None and isinstance(code, type):
            return self._add_class(slot, code)
        for name, inner in _inner_functions(code):
            self._add_code(slot and (slot[0], (*slot[1], name)), inner)
        if type(code) is FunctionType:
            self._add_function(slot, code)
        return None

    def _add_class(self, slot: Slot, kind: type) -> None:
        self.watch.members(kind)
        for other in (*kind.__bases__, type(kind)):
            self._add_definition_of(other)
        for name in _attribute_names(kind):
            self._add((slot[0], (*slot[1], name)), vars(kind)[name])
        members: Iterable[enum.Enum] = kind if isinstance(kind, enum.EnumMeta) else ()
        for member in members:
            self._add_definition_of(member.value)

    def _add_definition_of(self, thing: Any) -> None:
        if is_importable(thing):
            self._waiting.append((thing.__module__, tuple(thing.__qualname__.split("."))))
        elif type(thing) is FunctionType:
            self._add_code(None, thing)
        elif isinstance(thing, type):
            for part in (*thing.__bases__, *vars(thing).values()):
                self._add_definition_of(part) if part is not thing and callable(part) else None

    def _add_function(self, slot: Slot | None, function: FunctionType) -> None:
        for implementation in vars(function)["registry"].values() if is_dispatcher(function) else ():
            self._add_code(None, implementation)
        for cell in function.__closure__ or ():
            for value in _core.members_of(cell):
                self._add_definition_of(value if callable(value) else type(value))
        module = function.__globals__.get("__name__", "")
        if not loaded_own(module):
            return
        uses = global_uses(function.__code__)
        self._waiting.extend((module, () if use[0] in INTROSPECTORS else use) for use in uses)
        self._waiting.extend(module_roots(function))
        self.modules.update(imports_in(function))
        if slot is None:
            return
        self.watch.members(function)
        self.watch.members(vars(function))
        attributes = {name: value for name, value in vars(function).items() if not _is_dunder(name)}
        for name, value in {"__defaults__": function.__defaults__, **attributes}.items():
            self._add((slot[0], (*slot[1], name)), MISSING if value is None and _is_dunder(name) else value)
        self._add((slot[0], (*slot[1], "__kwdefaults__")), function.__kwdefaults__ or MISSING)

    def _slot_of(self, obj: object) -> Slot | None:
        if not has_identity(obj):
            return None
        if self._named is None:
            self._named = named_objects()
        slot = self._named.get(id(obj))
        return None if slot in self._being_pickled else slot

    def _add_value(self, slot: Slot, value: Any) -> None:
        module, steps = slot
        if module in self._edits and _assignments.is_edited(*self._edits[module], steps):
            return self._add_definition_of(
                value if callable(value) else type(value)
            )  # the file's value counts
        is_watched = self._is_watched(value)  # first, so that a change by another thread is seen next time
        pickler = SlotPickler(self._slot_of, self._spans_hosts)
        self._being_pickled.append(slot)
        try:
            parts = pickler.value_parts(value)
            for used in pickler.uses:
                self._waiting.append((used[0], (str(used[1][0]),)))
                self._add(used, _slots.read(used))
        except CannotShare as error:
            raise CannotShare(f"{_slots.name_of(slot)}: {error}") from None
        except Exception:
            return self._add_unpicklable(slot, value)
        finally:
            self._being_pickled.pop()
        self._waiting.extend(pickler.roots)
        self.modules |= pickler.mentions()
        self.generators += pickler.generators
        self.held += pickler.held or ()
        self.values[slot] = value
        digests = list(map(_core.hash_bytes, parts))
        digest = _slots.digest_of_parts(digests)
        if not is_watched:
            references = {id(_slots.read(used)): used for used in pickler.uses}
            self.watch.result(_slots.digest_of, value, references, True, equals=digest)
        sent = [self._keep(*part, self.held) for part in zip(parts, digests, strict=True) if self._keep]
        return self._add_entry(slot, value, digest, tuple(sent), tuple(pickler.uses))

    def _is_watched(self, value: object) -> bool:
        watch = Watch()
        is_watched = watch.add_all([value])
        if is_watched:
            self.watch.include(watch)
        return is_watched

    def _add_unpicklable(self, slot: Slot, value: Any) -> None:
        """A runner keeps its own. But a dict or an object of the user's may hold parameters beside a lock."""
        self._add_entry(slot, value)
        kind = type(value)
        self._add_definition_of(value if type(value) is FunctionType else kind)
        is_plain = all(
            getattr(kind, name, None) is getattr(object, name, None)
            for name in ("__reduce__", "__reduce_ex__", "__getstate__")
        )
        is_users = is_plain and loaded_own(kind.__module__) and hasattr(value, "__dict__")
        if (kind is dict or is_users) and id(value) not in self._seen_code:
            self._seen_code.add(id(value))
            entries = value if kind is dict else vars(value)
            self.watch.members(entries)
            for key in [key for key in entries if type(key) is str]:
                step: Step = (key,) if kind is dict else key
                self._add((slot[0], (*slot[1], step)), entries[key])

    def _add_entry(
        self,
        slot: Slot,
        value: object,
        digest: int | None = None,
        parts: tuple[Parcel, ...] = (),
        uses: tuple[Slot, ...] = (),
    ) -> None:
        if digest is None and slot[0] in self._edits:
            return
        versions = [digest or 0, *(self._entries[used].version for used in uses if used in self._entries)]
        version = _slots.digest_of_parts(versions)
        self._entries[slot] = Entry(
            slot, _slots.describe(value), digest, parts, uses, version, self._doubt(slot)
        )

    def _doubt(self, slot: Slot) -> str:
        """A value that its module computes at import may depend on what has been edited since."""
        if not self._edits:
            return ""
        edited = sorted(imported_through([slot[0]]) & self._edits.keys())
        source = _editions.current_sources(()).get(slot[0])
        return edited[0] if edited and source and _assignments.literal_in(source[1], slot[1]) is ... else ""
