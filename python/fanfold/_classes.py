"""Classes that travel by value.

A process has one class object for each, so that instances from different calls and from the initializer
stay comparable. A runner swaps that object's members for those that came with the call that it is serving.
"""

from __future__ import annotations

import pickle
import sys
import uuid
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from fanfold._errors import Error

# A class is identified in two ways. Its *token* is a random id, valid while the process that defined it
# lives. Its *label* is valid across resumes too: it is the class's name in the script, or for a run's other
# classes, the name with "#" and a count. This maps the labels of the present call to their classes.
labelled: ContextVar[dict[str, type] | None] = ContextVar("labelled", default=None)
# The attributes that the initializer has set.
initialized_members: dict[type, dict[str, Any]] = {}

_tokens: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()
_by_token: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
# The members that each received class had before its first state was set.
_bare_names: weakref.WeakKeyDictionary[type, frozenset[str]] = weakref.WeakKeyDictionary()
# By the class's id, since a version holds its class.
_installed: weakref.WeakValueDictionary[int, Version] = weakref.WeakValueDictionary()


@dataclass(eq=False)
class Version:
    """A class's members as one call sent them."""

    kind: type
    label: str
    members: dict[str, Any]
    # Whether every process that may receive an instance already has the class, so that its name is enough.
    is_everywhere: bool
    pickled: bytes | None = None

    def install(self) -> None:
        kind = self.kind
        if _installed.get(id(kind)) is self:
            return
        _uninstall(kind)
        for name in vars(kind).keys() - self.members.keys():
            delattr(kind, name)
        _set_members(kind, self.members)
        _installed[id(kind)] = self


def _uninstall(kind: type) -> None:
    version = _installed.pop(id(kind), None)
    if version is not None:
        version.members = dict(vars(kind))


def _set_members(kind: type, members: dict[str, Any]) -> None:
    for name, member in members.items():
        if name not in vars(kind) or vars(kind)[name] is not member:
            setattr(kind, name, member)


def claim(kind: type, label: str, is_everywhere: bool) -> Version:
    """Keep the members of a class that has just been unpickled."""
    version = _installed[id(kind)] = Version(kind, label, dict(vars(kind)), is_everywhere)
    return version


def installed_version(kind: type) -> Version | None:
    return _installed.get(id(kind))


def is_received(kind: type) -> bool:
    return kind in _bare_names


def token_of(kind: type) -> str:
    token = _tokens.get(kind)
    if token is None:
        token = _tokens.setdefault(kind, uuid.uuid4().hex)
        _by_token[token] = kind
    return token


def restore(kind: type, sent: tuple[str, Callable[[type, Any], object], Any]) -> None:
    """Give an unpickled class its members, unless it is this process's own. Journals name this function."""
    token, set_state, state = sent
    if not is_received(kind):
        if kind in _tokens:
            return
        _tokens[kind], _by_token[token], _bare_names[kind] = token, kind, frozenset(vars(kind))
    _uninstall(kind)
    for name in vars(kind).keys() - _bare_names[kind]:
        delattr(kind, name)
    set_state(kind, state)
    _set_members(kind, initialized_members.get(kind, {}))


def _in_script(name: str) -> type | None:
    outermost, *parts = name.split(".")
    found: Any = vars(sys.modules["__main__"]).get(outermost)  # a runner's own has a `__getattr__`
    for part in parts:
        found = getattr(found, part, None)
    return found if isinstance(found, type) else None


def script_label(kind: type) -> str:
    """Give the name by which the script knows a class, or "" if it has none."""
    return kind.__qualname__ if _in_script(kind.__qualname__) is kind else ""


def is_script_label(label: str) -> bool:
    return bool(label) and "#" not in label


class RunLabels:
    """Labels a run's classes in the order that they are sent, which the same run repeats."""

    def __init__(self) -> None:
        self.classes: dict[str, type] = {}
        self._labels: dict[type, str] = {}
        self._counts: dict[str, int] = {}

    def __call__(self, kind: type) -> str:
        if kind not in self._labels:
            label = script_label(kind)
            if not label or label in self.classes:
                name = kind.__qualname__
                self._counts[name] = self._counts.get(name, 0) + 1
                label = f"{name}#{self._counts[name]}"
            self._labels[kind], self.classes[label] = label, kind
        return self._labels[kind]


# In a runner, takes the classes that came with a result because this process lacked them.
on_stand_ins: Callable[[dict[type, str]], None] | None = None


def find(label: str, token: str, pickled: bytes) -> type:
    """Find the class that another process means, or else unpickle it. Journals name this function."""
    found = (labelled.get() or {}).get(label)
    if found is not None:
        return found
    found = _by_token.get(token)
    if found is not None and not (pickled and on_stand_ins and is_received(found)):
        return found
    found = _in_script(label) if is_script_label(label) else None
    if found is not None:
        return found
    if not pickled:
        raise Error(f"the class {label or token} is no longer defined, so its instances cannot be read")
    sent: tuple[type, dict[type, str]] = pickle.loads(pickled)
    kind, labels = sent
    if on_stand_ins is not None:
        on_stand_ins(labels)
    return kind
