"""Decides which values in the user's modules are inputs of a study, which a resume must compare.

A module's source is compared anyway. What it computes at import may differ in each process, as a start time
or a solver object does, so that is compared only if it is plain data. The spot check covers the rest.
"""

from __future__ import annotations

import enum
import re
import sys
from pathlib import Path

from fanfold._code import assignments, snapshots
from fanfold._code.captures import MISSING
from fanfold._code.own_modules import all_loaded
from fanfold._fingerprints.digests import is_plain, item_digest
from fanfold._shipping.slots import Slot


class Origin(enum.Enum):
    CALLER = enum.auto()
    IMPORT = enum.auto()
    NOT_AN_INPUT = enum.auto()


def _script_text() -> str | None:
    script = vars(sys.modules["__main__"])
    if isinstance(script.get("In"), list):  # IPython's cells
        return "\n".join(map(str, script["In"]))
    path = Path(script.get("__file__") or "")
    return path.read_text(errors="replace") if path.is_file() else None


def _may_be_set_by_caller(slot: Slot, reached: set[Slot]) -> bool:
    """Tell whether the script names it, or a function that no task calls assigns it."""
    name = next(step for step in reversed(slot[1]) if isinstance(step, str))
    script = _script_text()
    if script is None or re.search(rf"\b{re.escape(name)}\b", script):
        return True
    return any(
        name in names and (module, (owner,)) not in reached and (owner or module != slot[0])
        for module in all_loaded()
        for owner, names in assignments.writes_in(snapshots.source_of(module)).items()
    )


def origin_of(slot: Slot, value: object, reached: set[Slot]) -> Origin:
    """`reached` are the functions and classes that tasks can use."""
    source = snapshots.source_of(slot[0])
    literal = assignments.literal_in(source, slot[1])
    if literal is not ...:
        is_as_written = (
            literal is not MISSING and is_plain(value) and item_digest(literal) == item_digest(value)
        )
        return Origin.NOT_AN_INPUT if is_as_written else Origin.CALLER
    if _may_be_set_by_caller(slot, reached):
        return Origin.CALLER
    is_of_process = assignments.is_volatile(source, slot[1]) or assignments.describes_host(source, slot[1])
    return Origin.IMPORT if is_plain(value) and not is_of_process else Origin.NOT_AN_INPUT
