"""What a journal knows a run by: its ingredients, and a digest of each item."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from types import FunctionType
from typing import Any, TypeAlias

from fanfold import _unpacking
from fanfold._captures import is_importable
from fanfold._fingerprint import ItemWalk, Walk, hash_of
from fanfold._own_modules import ARGV, file_name, source_digests
from fanfold._shipping import Invocation

# A name, a value, whether force accepts a change, and whether the value is fit to show.
Ingredient: TypeAlias = tuple[str, str, bool, bool]
# A digest, and the modules that what was digested would import.
Digested: TypeAlias = tuple[bytes, set[str]]


class RunIdentity:
    """Ingredients are settled before a run starts, and `force` accepts a change to them.

    So the first item's code is among them. What only later items bring is in those items' digests.
    """

    def __init__(self) -> None:
        # The digests of the modules among the ingredients.
        self.sources: dict[str, bytes] = {}
        # All that the functions use, installed ones too.
        self.modules: set[str] = set()
        self._digests: dict[str, bytes] = {}
        self._known_code: dict[object, Digested] = {}
        self._later_sources: dict[frozenset[str], dict[str, bytes]] = {}

    def add_code(self, code: dict[str, object]) -> None:
        """Add each of a run's functions by its role, and the user's modules that they use."""
        walk = Walk()
        for role, function in code.items():
            if isinstance(function, FunctionType):
                for part, value in walk.parts_of(function).items():
                    self._digests[f"{role}'s {part}"] = walk.digest(value)
            elif function is not None:
                self._digests[role] = walk.digest(function)
        self.modules |= walk.modules
        self.sources |= source_digests(walk.modules)

    def add_first_item(self, items: Iterator[Any]) -> Iterator[Any]:
        """Add its classes and modules, and give the same items again."""
        first = list(itertools.islice(items, 1))
        walk = Walk()
        walk.digest(first)
        self.sources |= source_digests(walk.modules)
        for kind in sorted(walk.classes, key=lambda kind: kind.__qualname__):
            name = f"the items' class {kind.__qualname__}"
            if sum(other.__qualname__ == kind.__qualname__ for other in walk.classes) == 1:
                self._digests[name] = Walk().digest(kind)
                self._known_code[kind] = (hash_of(name), set())
        return itertools.chain(first, items) if first else iter(())

    def ingredients(self) -> list[Ingredient]:
        modules = {
            name if name == ARGV else f"the module {file_name(name)}": digest
            for name, digest in self.sources.items()
        }
        return [(name, digest.hex()[:32], True, False) for name, digest in (self._digests | modules).items()]

    def identify(self, item: object) -> tuple[int, object]:
        """Give an item's digest, and what to send for it."""
        walk = ItemWalk(self._digest_code)
        digest = walk.digest(item)
        sources = self._sources_beyond_ingredients(frozenset(walk.modules))
        if sources:
            digest = hash_of("item with modules", [digest, *sources.values()])
            item = Invocation(_unpacking.expect_sources, item, sources)
        return int.from_bytes(digest[:8], "little"), item

    def _digest_code(self, code: Any) -> Digested:
        digested = self._known_code.get(code)
        if digested is None:
            walk = Walk()
            digested = (walk.digest(code), walk.modules)
            if isinstance(code, type) or is_importable(code):  # other functions are pickled with each item
                self._known_code[code] = digested
        return digested

    def _sources_beyond_ingredients(self, modules: frozenset[str]) -> dict[str, bytes]:
        if modules not in self._later_sources:
            found = source_digests(modules)
            self._later_sources[modules] = {name: found[name] for name in found if name not in self.sources}
        return self._later_sources[modules]
