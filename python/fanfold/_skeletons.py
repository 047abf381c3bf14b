"""Mends how cloudpickle rebuilds a class: as an empty skeleton, which then gets its members one by one.

That is too late for what Python reads when it creates a class. Journals name the functions that unpickle.
"""

from __future__ import annotations

import abc
import enum
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeAlias

from fanfold._code.captures import is_importable

Recipe: TypeAlias = tuple[Any, ...]

# These fix the layout of instances, in Python and in ctypes.
_LAYOUT = ("__slots__", "_pack_", "_align_", "_layout_", "_anonymous_", "_fields_")
_CLASS_HOOKS = ("__init_subclass__",)
_METACLASS_HOOKS = ("__new__", "__init__", "__prepare__")


class _MetaclassOf:
    """Stands for a metaclass that has no importable name, such as that of ctypes's structures."""

    def __init__(self, base: type) -> None:
        self._base = base

    def __reduce__(self) -> Recipe:
        return type, (self._base,)


def _is_python(member: object) -> bool:
    return isinstance(member, (FunctionType, staticmethod, classmethod))


def _hooks(metaclass: type, bases: tuple[Any, ...]) -> list[tuple[type, str]]:
    """List the script's code that runs when a subclass is created."""
    owners: list[tuple[type, tuple[str, ...]]]
    owners = [(owner, _CLASS_HOOKS) for base in bases for owner in getattr(base, "__mro__", ())]
    owners += [(owner, _METACLASS_HOOKS) for owner in metaclass.__mro__]
    found = (
        (owner, name)
        for owner, names in owners
        for name in names
        if name in vars(owner) and _is_python(vars(owner)[name])
    )
    return [hook for hook in dict.fromkeys(found) if not is_importable(hook[0])]


def make_without_hooks(make: Callable[..., type], metaclass: type, name: str, *arguments: Any) -> type:
    """The hooks would see an empty class, and what they did to the real one travels with its members."""
    hidden = {(owner, hook): vars(owner)[hook] for owner, hook in _hooks(metaclass, arguments[0])}
    for owner, hook in hidden:
        delattr(owner, hook)
    try:
        return make(metaclass, name, *arguments)
    finally:
        for (owner, hook), member in hidden.items():
            setattr(owner, hook, member)


def set_enum_state(kind: Any, sent: tuple[Callable[..., object], Any, dict[str, dict[str, Any]]]) -> None:
    set_state, state, attributes = sent
    set_state(kind, state)
    for name, own in attributes.items():
        vars(kind[name]).update(own)


def _mended_enum(kind: Any, recipe: Recipe) -> Recipe:
    """cloudpickle leaves out aliases, and the attributes that `__init__` gives to members."""
    make, (bases, name, qualname, _, *others), (members, slots), _, _, set_state = recipe
    values = {key: member._value_ for key, member in kind.__members__.items()}
    attributes = {
        key: {name: value for name, value in vars(member).items() if not name[:1] == name[-1:] == "_"}
        for key, member in kind.__members__.items()
    }
    state = ({key: member for key, member in members.items() if key not in values}, slots)
    return (
        make,
        (bases, name, qualname, values, *others),
        (set_state, state, attributes),
        None,
        None,
        set_enum_state,
    )


def mended(kind: type, recipe: Recipe) -> Recipe:
    """Mend cloudpickle's recipe for a class that travels by value."""
    if isinstance(kind, enum.EnumMeta):
        return _mended_enum(kind, recipe)
    make, (metaclass, name, bases, namespace, *others), (members, slots), _, _, set_state = recipe
    layout = {key: vars(kind)[key] for key in _LAYOUT if key in vars(kind)}
    members = {
        key: member
        for key, member in members.items()
        if key not in layout and type(member).__name__ != "CField"
    }
    namespace = namespace | layout
    if metaclass in (type, abc.ABCMeta) and any(
        "__init_subclass__" in vars(base) for base in kind.__mro__[1:-1]
    ):
        # A base class in a module may register its subclasses by an attribute.
        namespace |= {
            key: member for key, member in members.items() if type(member) in (str, int, float, bool)
        }
    is_inherited = metaclass is type(kind.__mro__[1]) and not is_importable(metaclass)
    arguments = (
        _MetaclassOf(kind.__mro__[1]) if is_inherited else metaclass,
        name,
        bases,
        namespace,
        *others,
    )
    if _hooks(metaclass, bases):
        make, arguments = make_without_hooks, (make, *arguments)
    return make, arguments, (members, slots), None, None, set_state
