"""Recognises what differs from process to process in an unchanged object: addresses and random ids."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from fanfold._code.own_modules import all_loaded

# No address of a mapping is lower, while most of a user's numbers are.
_MIN_ADDRESS = 2**40
_NUMBER = re.compile(r"0x[0-9a-f]{10,12}\b|(?<![0-9])[0-9]{13,15}(?![0-9])")
_UUID = re.compile(r"[0-9a-f]{8}(-?)[0-9a-f]{4}\1[14][0-9a-f]{3}\1[89ab][0-9a-f]{3}\1[0-9a-f]{12}")


class Addresses:
    """Knows this process's memory as it was at the first question."""

    def __init__(self) -> None:
        self._ranges: list[range] | None = None

    def __contains__(self, number: int) -> bool:
        if not _MIN_ADDRESS <= number < 2**48 or number % 8:
            return False
        if self._ranges is None:
            lines = [line.split() for line in Path("/proc/self/maps").read_bytes().splitlines()]
            spans = [fields[0].split(b"-") for fields in lines if fields[1].startswith(b"rw")]
            self._ranges = [range(int(lo, 16), int(hi, 16)) for lo, hi in spans]
        return any(number in span for span in self._ranges)

    def removed_from(self, text: str) -> str:
        def unless_address(match: re.Match[str]) -> str:
            return "" if int(match[0], 16 if "x" in match[0] else 10) in self else match[0]

        return _NUMBER.sub(unless_address, text)


def is_random_id(value: object) -> bool:
    """Tell whether it is a generated UUID. One that the user has written down is not."""
    is_uuid = type(value).__module__ == "uuid" and type(value).__name__ == "UUID"
    if not (is_uuid or type(value) is str) or not _UUID.fullmatch(str(value)):
        return False
    digits = str(value).replace("-", "")
    modules = (sys.modules["__main__"], *all_loaded().values())
    files = [Path(file) for module in modules if (file := vars(module).get("__file__"))]
    texts = [*sys.argv, *(file.read_text(errors="replace") for file in files if file.is_file())]
    return not any(digits in text.replace("-", "").lower() for text in texts)
