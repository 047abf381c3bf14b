"""What a `progress` function is given."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """A run's state. Of a value with many elements, `estimate` is the one with the largest `stderr`."""

    done: int
    failed: int
    total: int | None
    elapsed_seconds: float
    tasks_per_second: float
    seconds_left: float | None
    estimate: float | None
    stderr: float | None
