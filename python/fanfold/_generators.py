"""Random generators among what a function captures."""

from __future__ import annotations

import importlib
import random
import sys
from collections.abc import Sequence
from typing import Any

from fanfold._errors import warn

_MOST_REMEMBERED = 64
# Held, so that their ids stay their own.
_warned_of: dict[int, object] = {}


def global_owner(thing: object) -> str | None:
    """Name the module whose functions draw from this generator, if there is one."""
    if thing is random._inst:
        return "random"
    mtrand = sys.modules.get("numpy.random.mtrand")
    return "numpy.random" if mtrand is not None and thing is getattr(mtrand, "_rand", mtrand) else None


def global_generator(owner: str) -> Any:
    """Give this process's own. Journals name this function."""
    module = importlib.import_module(owner)
    return module._inst if owner == "random" else module.mtrand._rand


def is_generator(thing: object) -> bool:
    kind = type(thing)
    if issubclass(kind, random.Random):
        return not issubclass(kind, random.SystemRandom)
    numpy_random = sys.modules.get("numpy.random")  # which is slow to import, and often not in use
    return numpy_random is not None and issubclass(
        kind, (getattr(numpy_random, "Generator", ()), getattr(numpy_random, "RandomState", ()))
    )


def warn_of_copies(generators: Sequence[object], holder: object) -> None:
    """Warn, once for each, of generators that every runner gets a copy of."""
    if not generators or id(generators[0]) in _warned_of:
        return
    if len(_warned_of) >= _MOST_REMEMBERED:
        del _warned_of[next(iter(_warned_of))]
    _warned_of[id(generators[0])] = generators[0]
    name = getattr(holder, "__qualname__", type(holder).__name__)
    warn(
        f"{name} captures a {type(generators[0]).__name__}: each runner gets a copy, and all draw the same "
        "numbers from it. Draw from fanfold.task().rng instead"
    )
