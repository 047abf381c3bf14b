"""Canonical digests of items and functions, by which a journal knows its run.

They are part of the stored format. They do not depend on identity, the order of sets or line numbers.
"""

from __future__ import annotations

import copyreg
import hashlib
from collections.abc import Callable, Iterable, Mapping
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from fanfold._captures import (
    MISSING,
    captured_names,
    captured_values,
    imports_in,
    is_dispatcher,
    is_importable,
)
from fanfold._own_modules import ARGV, ARGV_READERS, is_own
from fanfold._pickling import special_recipe

_SCALARS = (type(None), type(Ellipsis), bool, float, complex, range)
_CONTAINERS = (tuple, list, set, frozenset)
# Python adds these to a class by itself, some only once it has been used.
_CLASS_NOISE = frozenset(
    [
        *("__annotations__", "__dict__", "__doc__", "__firstlineno__", "__slotnames__", "__weakref__"),
        *("__annotate_func__", "__annotations_cache__", "_abc_impl", "_value2member_map_"),
    ]
)


def hash_of(tag: str, parts: Iterable[Any] = ()) -> bytes:
    state = hashlib.sha256(f"{tag}\0".encode(errors="backslashreplace"))
    for part in parts:
        state.update(part)
    return state.digest()


def _is_plain(value: Any, depth: int = 0) -> bool:
    if type(value) in _CONTAINERS or type(value) is dict:
        parts = value.values() if type(value) is dict else value
        return depth < 16 and all(_is_plain(part, depth + 1) for part in parts)
    return isinstance(value, (*_SCALARS, int, str, bytes, np.ndarray, np.generic))


class Walk:
    """Digests code and all that it captures."""

    def __init__(self) -> None:
        # The modules that what was walked would import.
        self.modules: set[str] = set()
        # The classes among it that travel by value.
        self.classes: list[type] = []
        # Each object is held, so that its id stays its own.
        self._seen: dict[int, tuple[object, bytes]] = {}

    def digest(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _SCALARS:
            return hash_of(repr(value))
        if kind is int:
            return hash_of(hex(value))
        if kind is str:
            return hash_of("str", [value.encode(errors="surrogatepass")])
        if kind is bytes or kind is bytearray:
            return hash_of(kind.__name__, [value])
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, hash_of("cycle"))
            self._seen[id(value)] = (value, self._compound(value))
        return self._seen[id(value)][1]

    def _of_all(self, tag: str, values: Iterable[Any]) -> bytes:
        return hash_of(tag, map(self.digest, values))

    def _compound(self, value: Any) -> bytes:
        kind = type(value)
        if kind is tuple or kind is list:
            return self._of_all(kind.__name__, value)
        if kind is set or kind is frozenset:
            return hash_of("set", sorted(map(self.digest, value)))
        if kind is dict or kind is MappingProxyType:
            return self._dict(value)
        if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            flat = np.ascontiguousarray(value).reshape(-1).view(np.uint8) if value.nbytes else b""
            return hash_of(f"array {value.dtype.descr} {value.shape}", [flat])
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return hash_of(f"module {value.__name__}")
        if kind is CodeType:
            return self._code(value)
        if kind is FunctionType:
            return self._of_all("function", self.parts_of(value).items())
        return self._class(value) if isinstance(value, type) else self._instance(value)

    def _dict(self, entries: Mapping[Any, Any]) -> bytes:
        return self._of_all("ordered dict", (part for entry in entries.items() for part in entry))

    def _unordered(self, entries: Mapping[Any, Any]) -> bytes:
        return hash_of("dict", sorted(self._of_all("entry", entry) for entry in entries.items()))

    def _code(self, code: CodeType) -> bytes:
        self.modules.update(imports_in(code))
        if not ARGV_READERS.isdisjoint(code.co_names):
            self.modules.add(ARGV)
        counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
        names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
        handlers = getattr(code, "co_exceptiontable", b"")
        return self._of_all("code", (code.co_code, code.co_consts, counts, names, handlers))

    def parts_of(self, function: FunctionType) -> dict[str, Any]:
        """Name what decides a function's results, but for the source of the modules that it notes."""
        pairs = zip(captured_names(function), captured_values(function), strict=True)
        captured = {f"value of {name}": value for name, value in pairs if value is not MISSING}
        if not is_importable(function):
            if is_dispatcher(function):
                return {"code": vars(function)["registry"]}
            defaults = (function.__defaults__, function.__kwdefaults__)
            attributes = {f"attribute {name}": value for name, value in vars(function).items()}
            return {"code": function.__code__, "default arguments": defaults, **captured, **attributes}
        self.modules.add(function.__module__)
        own = captured if is_own(function.__module__) else {}
        name = f"{function.__module__}.{function.__qualname__}"
        return {"name": name, **{key: value for key, value in own.items() if _is_plain(value)}}

    def _class(self, kind: type) -> bytes:
        if is_importable(kind) or kind.__module__ == "builtins":
            self.modules.add(kind.__module__)
            return hash_of(f"class {kind.__module__}.{kind.__qualname__}")
        members = {name: member for name, member in vars(kind).items() if name not in _CLASS_NOISE}
        self.classes.append(kind)
        ancestry = self.digest((type(kind), kind.__bases__))
        return hash_of(f"class {kind.__qualname__}", [ancestry, self._unordered(members)])

    def _instance(self, value: Any) -> bytes:
        if isinstance(value, property):
            return self._of_all("property", (value.fget, value.fset, value.fdel))
        if isinstance(value, (staticmethod, classmethod)):
            return self._of_all(type(value).__name__, [value.__func__])
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            recipe = special_recipe(value) or (reducer(value) if reducer else value.__reduce_ex__(4))
        except Exception:
            return self._beyond_pickle(value)
        if isinstance(recipe, str):
            module = getattr(value, "__module__", None) or ""
            self.modules.add(module)
            wrapped = getattr(value, "__wrapped__", None) if module == "__main__" else None
            return self._of_all("global", (recipe, wrapped))
        maker, arguments, state, items, entries = (*recipe, None, None, None)[:5]
        return self._of_all("object", (maker, arguments, state, list(items or ()), list(entries or ())))

    def _beyond_pickle(self, value: Any) -> bytes:
        """Digest what only cloudpickle can send, such as a dict's view, a memoryview or an open file."""
        try:
            content = cloudpickle.Pickler.dispatch_table[type(value)](value)[1]
        except Exception:
            return self._of_all("opaque", [type(value)])
        return self._of_all(type(value).__name__, content)


class ItemWalk(Walk):
    """Walks an item, whose dicts may be in any order. `digest_code` takes its classes and functions."""

    def __init__(self, digest_code: Callable[[Any], tuple[bytes, set[str]]]) -> None:
        super().__init__()
        self._digest_code = digest_code

    def _compound(self, value: Any) -> bytes:
        if type(value) is FunctionType or isinstance(value, type):
            digest, modules = self._digest_code(value)
            self.modules |= modules
            return digest
        return super()._compound(value)

    def _dict(self, entries: Mapping[Any, Any]) -> bytes:
        return self._unordered(entries)


def item_digest(item: object) -> int:
    """Digest a value by itself, without the modules that it uses."""
    walk = ItemWalk(lambda code: (Walk().digest(code), set()))
    return int.from_bytes(walk.digest(item)[:8], "little")
