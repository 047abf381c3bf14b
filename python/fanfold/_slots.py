"""Reads, writes and pickles slots.

A *slot* is a place in one of the user's modules that holds a value: a global, a class attribute or a default
argument. The caller and the runners pickle a slot's value in the same way. So a runner can tell by a digest
that its own object is equal to the caller's already, and keep it.
"""

from __future__ import annotations

import importlib
import io
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fanfold import _core, _pickling, _sharing
from fanfold._captures import MISSING, global_uses
from fanfold._own_modules import loaded_own
from fanfold._pickling import Recipe
from fanfold._sender import Invocation, Sender

# An attribute's name, or a dict's key in a tuple of one.
Step: TypeAlias = str | tuple[str]
# A module's name, and the steps from there.
Slot: TypeAlias = tuple[str, tuple[Step, ...]]
# Bytes themselves, or the digest by which a runner finds them in its pool's stock.
Parcel: TypeAlias = bytes | int

# Code that names one of these can reach any global of its module.
INTROSPECTORS = frozenset(["globals", "eval", "exec"])


class Entry(NamedTuple):
    """A slot's value, as it travels."""

    slot: Slot
    # From `describe`.
    description: str
    # Of its pickle. It is None for a value that cannot be pickled, and that each runner makes for itself.
    digest: int | None
    parts: tuple[Parcel, ...]
    # The slots whose values the pickle refers to.
    uses: tuple[Slot, ...]
    # It changes with the digest of this value, and with those of the values that it uses.
    version: int
    # If the runner's value differs, the edited module that makes it unclear which of the two is meant.
    doubt: str


def name_of(slot: Slot) -> str:
    return slot[0] + "".join(f".{step}" if isinstance(step, str) else f"[{step[0]!r}]" for step in slot[1])


def describe(value: Any) -> str:
    """Name a value's type. For a decorated function, name each wrapper too."""
    if value is MISSING:
        return "not defined"
    name = f"function {value.__code__.co_name}" if type(value) is FunctionType else type(value).__qualname__
    inner = getattr(value, "__dict__", {}).get("__wrapped__") if callable(value) else None
    return f"a {name}" if inner is None or inner is value else f"a {name} around {describe(inner)}"


def _step_into(owner: Any, step: Step) -> Any:
    if not isinstance(step, str):
        return owner.get(step[0], MISSING) if isinstance(owner, dict) else MISSING
    if isinstance(owner, (type, ModuleType)):  # which would also look in base classes, or compute a value
        return vars(owner).get(step, MISSING)
    return getattr(owner, step, MISSING)


def read(slot: Slot) -> Any:
    value: Any = sys.modules.get(slot[0], MISSING)
    for step in slot[1]:
        value = _step_into(value, step)
    return value


def write(slot: Slot, value: object) -> None:
    owner, step = read((slot[0], slot[1][:-1])), slot[1][-1]
    if owner is MISSING:
        return
    if isinstance(step, str) and isinstance(owner, (type, FunctionType)):
        delattr(owner, step) if value is MISSING else setattr(owner, step, value)
        return
    entries, key = (vars(owner), step) if isinstance(step, str) else (owner, step[0])
    entries.pop(key, None) if value is MISSING else entries.update({key: value})


def import_and_read(module: str, steps: tuple[Step, ...]) -> Any:
    importlib.import_module(module)
    return read((module, steps))


def _globals_of(module: str) -> dict[str, Any]:
    return vars(importlib.import_module(module))


class SlotPickler(Sender):
    """Pickles one slot's value. An object that `slot_of` finds in another slot travels as that slot's name,
    so that it stays one object."""

    sends_globals = True

    def __init__(self, slot_of: Callable[[object], Slot | None], spans_hosts: bool) -> None:
        super().__init__((), spans_hosts)
        self._slot_of = slot_of
        self.uses: dict[Slot, None] = {}

    def _reference_to(self, obj: object) -> Recipe | None:
        slot = self._slot_of(obj)
        if slot is None:
            return None
        self.uses[slot] = None
        return import_and_read, slot

    def _or_reference(self, obj: object) -> object:
        recipe = self._reference_to(obj)
        return obj if recipe is None else Invocation(recipe[0], *recipe[1])

    def value_parts(self, value: object) -> list[Any]:
        """Give the pickle and its buffers, which are views of the value's own memory."""
        # pickle asks `reducer_override` about no dict or list, so those are looked up here, two levels deep.
        sent = self._or_reference(value)
        self.dump(tuple(map(self._or_reference, sent)) if type(sent) is tuple and len(sent) < 64 else sent)
        return [self.stream.getvalue(), *(buffer.raw() for buffer in self.buffers)]

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is CodeType:
            return _pickling.reduce_code(obj)
        if obj is sys.stdout or obj is sys.stderr:
            return getattr, (sys, "stdout" if obj is sys.stdout else "stderr")
        if isinstance(obj, io.TextIOWrapper):  # cloudpickle would send its content
            raise TypeError("an open file cannot be pickled")
        return self._reference_to(obj) or super().reducer_override(obj)

    def reduce_array(self, array: Any) -> Any:
        recipe = _sharing.by_file_name(array) if array.base is not None else None
        is_plain = type(array) is np.ndarray and not _sharing.is_in_shared_memory(array)
        return recipe or (NotImplemented if is_plain else super().reduce_array(array))

    def reduce_class(self, kind: type) -> Any:
        return self.define_class(kind)

    def define_function(self, function: FunctionType, recipe: Recipe) -> Recipe:
        """A module's own lambda or closure must go on using that module's globals, and not copies of them."""
        module = function.__globals__.get("__name__", "")
        if getattr(loaded_own(module), "__dict__", None) is not function.__globals__:
            return super().define_function(function, recipe)
        uses = global_uses(function.__code__)
        self.roots.update({(module, () if use[0] in INTROSPECTORS else use): None for use in uses})
        make, (code, _, *others), (attributes, slots), _, _, set_state = recipe
        slots |= {"__globals__": {}, "_cloudpickle_submodules": []}
        return (
            make,
            (code, Invocation(_globals_of, module), *others),
            (attributes, slots),
            None,
            None,
            set_state,
        )


def digest_of_parts(digests: list[int]) -> int:
    return _core.hash_bytes(np.array(digests, np.uint64))


def digest_of(value: object, references: dict[int, Slot], may_share: bool = False) -> int | None:
    """Digest a value as its `Entry` would. `references` has the slots that it uses, by their values' ids."""
    pickler = SlotPickler(lambda obj: references.get(id(obj)), spans_hosts=False)
    pickler.held = [] if may_share else None
    try:
        return digest_of_parts(list(map(_core.hash_bytes, pickler.value_parts(value))))
    except Exception:
        return None
