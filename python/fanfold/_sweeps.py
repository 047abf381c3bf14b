"""The keys of a run with `by`. The core knows them by number, in the order in which they first appear."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from fanfold._errors import InvalidInput


class Keys:
    def __init__(self, by: Callable[[Any], Hashable]) -> None:
        if not callable(by):
            raise InvalidInput(
                f"by must be a function of an item, such as operator.itemgetter(0), not {by!r}"
            )
        self._by = by
        self._numbers: dict[Hashable, int] = {}
        self._of_items: list[int] = []

    def number(self, item: object) -> int:
        key = self._by(item)
        try:
            number = self._numbers.get(key)
        except TypeError as error:
            raise InvalidInput(f"by must give keys that a dict can take, such as tuples: {error}") from None
        if number is None and key != key:  # it would make a new key each time
            raise InvalidInput(f"by has given {key!r}, which is not equal to itself")
        return self._numbers.setdefault(key, len(self._numbers)) if number is None else number

    def newest_name(self) -> bytes:
        return str(next(reversed(self._numbers))).encode(errors="replace")

    def label(self, values: list[Any]) -> dict[Hashable, Any]:
        return dict(zip(self._numbers, values, strict=False))

    def noting(self, items: Iterator[Any]) -> Iterator[Any]:
        """With no fold the core needs no keys, and the results are sorted afterwards."""
        for item in items:
            self._of_items.append(self.number(item))
            yield item

    def sort(self, results: list[Any], is_repeated: bool) -> dict[Hashable, list[Any]]:
        lists: list[list[Any]] = [[] for _ in self._numbers]
        count = len(self._of_items)
        for index, result in enumerate(results if is_repeated and count else results[:count]):
            lists[self._of_items[index % count]].append(result)
        return self.label(lists)
