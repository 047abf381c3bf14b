"""Gives the user's modules in a runner the values that they have in the caller. See `_module_state`."""

from __future__ import annotations

import contextlib
import importlib
import pickle
import sys
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from fanfold import _core, _slots
from fanfold._captures import MISSING
from fanfold._errors import Error
from fanfold._own_modules import all_loaded
from fanfold._slots import Entry, Parcel, Slot


def content_of(parcel: Parcel) -> bytes:
    return parcel if isinstance(parcel, bytes) else _core.stocked_code(parcel)


class State(NamedTuple):
    entries: dict[Slot, Entry]
    # Whether the code may import a module of the user's that the caller has not imported.
    is_open: bool

    @staticmethod
    def load(parcel: Parcel | None) -> State:
        if parcel is None:
            return NO_STATE
        entries, is_open = pickle.loads(content_of(parcel))
        return State({fields[0]: Entry(*fields) for fields in entries}, is_open)

    def values(self) -> list[tuple[Slot, Any]]:
        """List what the slots hold in this runner, and all other globals if the state is open."""
        others = [slot for name in (all_loaded() if self.is_open else ()) for slot in _slots_of(name)]
        return [(slot, _slots.read(slot)) for slot in (*self.entries, *others)]


NO_STATE = State({}, False)


def _slots_of(module: str) -> Iterator[Slot]:
    for name, value in list(vars(sys.modules[module]).items()):
        if not name.startswith("__"):
            yield module, (name,)
            if isinstance(value, type) and value.__module__ == module:
                yield from ((module, (name, member)) for member in vars(value) if not member.startswith("__"))


class Receiver:
    def __init__(self) -> None:
        # It counts the changes to slots, so that others can tell when to look at them again.
        self.changes = 0
        self._active: dict[Slot, Entry] = {}
        # The active slots of modules that have not been imported yet.
        self._pending: dict[Slot, Entry] = {}
        self._is_installing = False
        # The version that each slot was given last.
        self._versions: dict[Slot, int] = {}
        # For each slot that has been given another object: the one from the import, and the other while the
        # slot is not active.
        self._originals: dict[Slot, Any] = {}
        self._set_aside: dict[Slot, Any] = {}
        # What the initializer has set, and while it runs, each slot's value and digest from before.
        self.kept: set[Slot] = set()
        self._before: dict[Slot, tuple[Any, int | None]] | None = None

    def forget(self) -> None:
        """Start over, since the modules are imported anew."""
        changes = self.changes
        self.__init__()  # type: ignore[misc]
        self.changes = changes + 1

    def activate(self, entries: dict[Slot, Entry], afresh: Collection[Slot] = ()) -> None:
        """Give these slots the caller's values, and all others their own again.

        What tasks have changed in a value stays, unless the caller has changed it too, or its slot is in
        `afresh`.
        """
        if entries is self._active and not afresh:
            return
        self._active = {}  # in case of an error
        for slot in self._originals.keys() - entries.keys() - self._set_aside.keys() - self.kept:
            self._set_aside[slot] = _slots.read(slot)
            self._write(slot, self._originals[slot])
        for slot in afresh:
            self._versions.pop(slot, None)
        self._pending = dict(entries)
        self.install_pending()
        self._active = entries

    def install_pending(self) -> None:
        """Call this after each import of the user's modules."""
        if self._is_installing:  # which has caused this import, and goes on with it in the right order
            return
        self._is_installing = True
        try:
            while ready := [slot for slot in self._pending if slot[0] in sys.modules]:
                for slot in ready:
                    self._install(slot)
        finally:
            self._is_installing = False
        if self._before is not None:
            self._note_new_slots(self._before)

    def _write(self, slot: Slot, value: object) -> None:
        _slots.write(slot, value)
        self.changes += 1

    def _install(self, slot: Slot) -> None:
        entry = self._pending.pop(slot, None)
        if entry is None or any((slot[0], slot[1][:end]) in self.kept for end in range(1, len(slot[1]) + 1)):
            return
        try:
            for used in entry.uses:
                importlib.import_module(used[0])
                self._install(used)
            if slot in self._set_aside:
                self._write(slot, self._set_aside.pop(slot))
            if self._versions.get(slot) != entry.version:
                self._update(entry)
                self._versions[slot] = entry.version
        except BaseException:
            self._pending[slot] = entry
            raise

    def _update(self, entry: Entry) -> None:
        slot = entry.slot
        present = _slots.read(slot)
        original = self._originals.get(slot, present)
        value = original
        if entry.digest is not None:
            references = {id(_slots.read(used)): used for used in entry.uses}
            if present is not MISSING and _slots.digest_of(present, references) == entry.digest:
                return
            if original is present or _slots.digest_of(original, references) != entry.digest:
                value = _loaded(entry, original)
        elif _slots.describe(present) == entry.description:
            return
        else:
            _check_type(entry, original, "it cannot be pickled")
        self._originals.setdefault(slot, present)
        self._write(slot, value)

    def _note_new_slots(self, before: dict[Slot, tuple[Any, int | None]]) -> None:
        noted = {module for module, _ in before}
        for module in all_loaded().keys() - noted:
            before[module, ()] = (MISSING, None)
            before |= {slot: _snapshot(slot) for slot in _slots_of(module)}

    @contextlib.contextmanager
    def keeping_changes(self) -> Iterator[None]:
        """Have the slots that are changed within this block keep their values from now on."""
        before: dict[Slot, tuple[Any, int | None]] = {}
        self._before = before
        self._note_new_slots(before)
        try:
            yield
        finally:
            self._before = None
        for slot in (slot for module in all_loaded() for slot in _slots_of(module)):
            value, digest = _snapshot(slot)
            if slot not in before or before[slot][0] is not value or before[slot][1] != digest:
                self.kept.add(slot)


def _snapshot(slot: Slot) -> tuple[Any, int | None]:
    value = _slots.read(slot)
    return value, None if isinstance(value, (type, ModuleType)) else _slots.digest_of(value, {})


def _loaded(entry: Entry, original: object) -> Any:
    name = _slots.name_of(entry.slot)
    if entry.doubt:
        raise Error(
            f"the module {entry.doubt} has been edited since you imported it, and {name} now has another "
            "value after a fresh import than in your process. Restart, or use importlib.reload on "
            f"{entry.doubt} and on the modules that import it"
        )
    pickled, *buffers = map(content_of, entry.parts)
    try:
        return pickle.loads(pickled, buffers=list(map(bytearray, buffers)))
    except Exception as error:
        _check_type(entry, original, f"it cannot be unpickled ({type(error).__name__}: {error})")
        return original


def _check_type(entry: Entry, own: object, cause: str) -> None:
    if _slots.describe(own) != entry.description:
        raise Error(
            f"{_slots.name_of(entry.slot)} is {entry.description} in your process, but "
            f"{_slots.describe(own)} after a fresh import in a runner, and {cause}. Set it at the top of its "
            "module, or in the pool's initializer"
        )


receiver = Receiver()
