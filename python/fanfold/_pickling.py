"""Pickling of items, results and exceptions."""

from __future__ import annotations

import io
import marshal
import pickle
import sys
import traceback
import weakref
from collections.abc import Sequence
from types import CodeType
from typing import Any, NoReturn, TypeAlias

import cloudpickle
import numpy as np

from fanfold._errors import TaskError

# A pickle, then its out-of-band buffers.
Parts: TypeAlias = Sequence[Any]

# True in a runner, whose `__main__` is not the user's.
_in_runner = False
_class_pickles: weakref.WeakKeyDictionary[type, bytes] = weakref.WeakKeyDictionary()


def become_runner() -> None:
    global _in_runner
    _in_runner = True


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is np.ndarray and not obj.flags.writeable:
            return obj.copy(order="K").__reduce_ex__(5)  # what a process receives is its own to change
        if type(obj) is CodeType and not _in_runner:
            return marshal.loads, (
                marshal.dumps(obj, 2),
            )  # unlike cloudpickle, keeps the file for tracebacks
        if _in_runner and isinstance(obj, type) and obj.__module__ == "__main__":
            if obj not in _class_pickles:
                _class_pickles[obj] = cloudpickle.dumps(obj)
            return script_class, (obj.__qualname__, _class_pickles[obj])
        return super().reducer_override(obj)


def script_class(name: str, pickled: bytes) -> Any:
    """Find a class of the user's script.

    Unpickling it would overwrite the methods of the script's own class, and a stored result would get a class
    that is not the script's. Journals name this function.
    """
    found: Any = sys.modules["__main__"]
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if isinstance(found, type) else pickle.loads(pickled)


def start_pickle() -> tuple[Pickler, io.BytesIO, list[pickle.PickleBuffer]]:
    stream = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    return Pickler(stream, protocol=5, buffer_callback=buffers.append), stream, buffers


def dumps(obj: object) -> Parts:
    pickler, stream, buffers = start_pickle()
    pickler.dump(obj)
    return [stream.getvalue(), *buffers]


def loads(parts: Parts) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def describe(error: BaseException) -> tuple[str, str, bytes]:
    """Give an exception's type and text, its traceback, and a pickle that is empty if it would not do."""
    message = _summary(error)
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals.get("__name__", "").startswith("fanfold._"):
        frames = frames.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames))
    try:
        stream = io.BytesIO()
        Pickler(stream, protocol=5).dump(error)
        pickled = stream.getvalue()
        pickle.loads(pickled)
    except Exception:
        pickled = b""
    return _encodable(message), _encodable(trace), pickled


def _summary(error: BaseException) -> str:
    if type(error) is TaskError:
        return str(error)  # it already names the type that it stands in for
    try:
        text = str(error)
    except Exception:
        text = "(its text cannot be shown)"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


class Unsendable:
    """Travels in place of something that could not be pickled, and raises that error on arrival."""

    def __init__(self, error: BaseException) -> None:
        self._message, _, self._pickled = describe(error)

    def __reduce__(self) -> tuple[Any, ...]:
        return _raise, (self._message, self._pickled)


def _raise(message: str, pickled: bytes) -> NoReturn:
    raise pickle.loads(pickled) if pickled else TaskError(message)
