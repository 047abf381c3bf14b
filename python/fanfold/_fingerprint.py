"""Canonical digests of items and functions, by which a journal knows its run.

They are part of the stored format. They do not depend on identity, hash seeds, dict order or line numbers.
"""

from __future__ import annotations

import copyreg
import hashlib
from collections.abc import Iterable
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from fanfold._captures import MISSING, captured_names, captured_values, instructions, is_importable
from fanfold._own_modules import is_own, source_digests

# A name, a value, whether force accepts a change, and whether the value is fit to show.
Ingredient: TypeAlias = tuple[str, str, bool, bool]

_SCALARS = (type(None), type(Ellipsis), bool, float, complex, range)
_CONTAINERS = (tuple, list, set, frozenset)
# Python adds these to a class by itself, some only once it has been used.
_CLASS_NOISE = frozenset(
    ["__dict__", "__doc__", "__firstlineno__", "__slotnames__", "__weakref__", "__annotations__", "_abc_impl"]
)


def _hash(tag: str, parts: Iterable[Any] = ()) -> bytes:
    state = hashlib.sha256(f"{tag}\0".encode(errors="backslashreplace"))
    for part in parts:
        state.update(part)
    return state.digest()


def _is_plain(value: Any, depth: int = 0) -> bool:
    if type(value) in _CONTAINERS or type(value) is dict:
        parts = value.values() if type(value) is dict else value
        return depth < 16 and all(_is_plain(part, depth + 1) for part in parts)
    return isinstance(value, (*_SCALARS, int, str, bytes, np.ndarray, np.generic))


class _Walk:
    def __init__(self) -> None:
        # The modules that what was walked would import.
        self.modules: set[str] = set()
        # Each object is held, so that its id stays its own.
        self._seen: dict[int, tuple[object, bytes]] = {}

    def digest(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _SCALARS:
            return _hash(repr(value))
        if kind is int:
            return _hash(hex(value))
        if kind is str:
            return _hash("str", [value.encode(errors="surrogatepass")])
        if kind is bytes or kind is bytearray:
            return _hash(kind.__name__, [value])
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, _hash("cycle"))
            self._seen[id(value)] = (value, self._compound(value))
        return self._seen[id(value)][1]

    def _of_all(self, tag: str, values: Iterable[Any]) -> bytes:
        return _hash(tag, map(self.digest, values))

    def _compound(self, value: Any) -> bytes:
        kind = type(value)
        if kind is tuple or kind is list:
            return self._of_all(kind.__name__, value)
        if kind is set or kind is frozenset:
            return _hash("set", sorted(map(self.digest, value)))
        if kind is dict or kind is MappingProxyType:
            return _hash("dict", sorted(self._of_all("entry", entry) for entry in value.items()))
        if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            flat = np.ascontiguousarray(value).reshape(-1).view(np.uint8) if value.nbytes else b""
            return _hash(f"array {value.dtype.descr} {value.shape}", [flat])
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return _hash(f"module {value.__name__}")
        if kind is CodeType:
            return self._code(value)
        if kind is FunctionType:
            return self._of_all("function", self.parts_of(value).items())
        return self._class(value) if isinstance(value, type) else self._instance(value)

    def _code(self, code: CodeType) -> bytes:
        self.modules.update(_imports_in(code))
        counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
        names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
        handlers = getattr(code, "co_exceptiontable", b"")
        return self._of_all("code", (code.co_code, code.co_consts, counts, names, handlers))

    def parts_of(self, function: FunctionType) -> dict[str, Any]:
        """Name what decides a function's results, but for the source of the modules that it notes."""
        pairs = zip(captured_names(function), captured_values(function), strict=True)
        captured = {f"value of {name}": value for name, value in pairs if value is not MISSING}
        if not is_importable(function):
            defaults = (function.__defaults__, function.__kwdefaults__)
            return {"code": function.__code__, "default arguments": defaults, **captured}
        self.modules.add(function.__module__)
        own = captured if is_own(function.__module__) else {}
        name = f"{function.__module__}.{function.__qualname__}"
        return {"name": name, **{key: value for key, value in own.items() if _is_plain(value)}}

    def _class(self, kind: type) -> bytes:
        if is_importable(kind) or kind.__module__ == "builtins":
            self.modules.add(kind.__module__)
            return _hash(f"class {kind.__module__}.{kind.__qualname__}")
        members = {name: member for name, member in vars(kind).items() if name not in _CLASS_NOISE}
        return self._of_all(f"class {kind.__qualname__}", (kind.__bases__, members))

    def _instance(self, value: Any) -> bytes:
        if isinstance(value, property):
            return self._of_all("property", (value.fget, value.fset, value.fdel))
        if isinstance(value, (staticmethod, classmethod)):
            return self._of_all(type(value).__name__, [value.__func__])
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            return self._of_all("opaque", [type(value)])
        if isinstance(recipe, str):
            module = getattr(value, "__module__", None) or ""
            self.modules.add(module)
            wrapped = getattr(value, "__wrapped__", None) if module == "__main__" else None
            return self._of_all("global", (recipe, wrapped))
        maker, arguments, state, items, entries = (*recipe, None, None, None)[:5]
        return self._of_all("object", (maker, arguments, state, list(items or ()), list(entries or ())))


def _imports_in(code: CodeType) -> Iterable[str]:
    module = ""
    for step in instructions(code):
        if step.opname == "IMPORT_NAME":
            yield (module := step.argval)
        elif step.opname == "IMPORT_FROM":
            yield f"{module}.{step.argval}"


def item_digest(item: object) -> int:
    return int.from_bytes(_Walk().digest(item)[:8], "little")


def ingredients(code: dict[str, object]) -> list[Ingredient]:
    """Describe each of a run's functions, by its role, and the user's modules that they use."""
    walk = _Walk()
    digests: dict[str, bytes] = {}
    for role, function in code.items():
        if isinstance(function, FunctionType):
            for part, value in walk.parts_of(function).items():
                digests[f"{role}'s {part}"] = walk.digest(value)
        elif function is not None:
            digests[role] = walk.digest(function)
    digests |= {f"the module {name}": digest for name, digest in source_digests(walk.modules).items()}
    return [(name, digest.hex()[:32], True, False) for name, digest in digests.items()]
