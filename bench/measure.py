"""What every row shares: the size of the work, interleaved trials, and the findings."""

import math
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

WORKERS = 2
FANFOLD = "Fanfold"

# Makes new input, does the work once, checks the result, and returns the seconds that the work alone took.
Trial = Callable[[], float]


@dataclass(frozen=True)
class Scale:
    quick: bool
    # Whether the group rows leave out their peers.
    alone: bool = False

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def rounds(self, full: int) -> int:
        return self.size(full, 1)

    def seconds(self, full: float) -> float:
        return 0.01 if self.quick else full


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass(frozen=True)
class Comparison:
    work: str
    fanfold: Timing
    peer: Timing
    must: float | None = None
    goal: float | None = None
    # With a number of tasks, the figures are shown as rates.
    tasks: int | None = None

    @property
    def ratio(self) -> float:
        """How many times faster Fanfold is. A difference of times may be nothing, or less."""
        return self.peer.median / self.fanfold.median if self.fanfold.median > 0 else math.inf


@dataclass(frozen=True)
class Figure:
    """A measurement with nothing to compare it to."""

    work: str
    timing: Timing
    tasks: int | None = None


@dataclass(frozen=True)
class Bound:
    work: str
    values: list[float]
    value: float
    limit: float
    unit: str
    goal: float | None = None


Finding = Comparison | Figure | Bound


class WrongResult(Exception):
    pass


def check(is_right: object, what: str) -> None:
    if not is_right:
        raise WrongResult(what)


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def interleave(trials: Mapping[str, Trial], rounds: int) -> dict[str, Timing]:
    """Each round runs every trial, and starts one further on, so that none always follows the same other."""
    names = list(trials)
    timings = {name: Timing(name, []) for name in names}
    for round_number in range(rounds):
        start = round_number % len(names)
        for name in names[start:] + names[:start]:
            timings[name].seconds.append(trials[name]())
    return timings


def race(fanfold: Trial, peer_settings: Mapping[str, Trial], rounds: int) -> tuple[Timing, Timing]:
    """Fanfold's timing, and that of the peer's best setting."""
    timings = interleave({FANFOLD: fanfold, **peer_settings}, rounds)
    return timings.pop(FANFOLD), min(timings.values(), key=lambda timing: timing.median)


def find_program(name: str) -> str:
    """The program beside this Python, where `make build` links it, or else on the path."""
    path = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if path is None:
        raise FileNotFoundError(f"{name} is not installed: run the benchmarks with `make bench`")
    return path
