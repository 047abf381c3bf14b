"""What the Python programs of the group rows share. Each runs as a member under Fanfold or under an MPI."""

import ctypes
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from measure import check
from numpy.typing import NDArray

Doubles: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = NDArray[np.int64]

DISTANCE_LIBRARY = Path(__file__).resolve().parents[1] / "build/release/bench/libfanfold_bench_distance.so"

# All processes of a host share this clock.
now = time.monotonic


class LiveTotal(Protocol):
    """A histogram to which the workers add, and which rank 0 views."""

    def add(self, counts: Counts) -> None: ...
    def close(self) -> None: ...
    def view(self) -> Counts | None:
        """The viewer's next step, which gives the total once all workers have closed."""


class Side(Protocol):
    rank: int
    size: int
    barrier: Callable[[], None]
    gather: Callable[[Any], Any]
    allgather: Callable[[Any], Any]

    def allreducer(self, values: Doubles, out: Doubles) -> Callable[[], object]: ...
    def live_total(self, name: str, bins: int) -> LiveTotal: ...


def time_together(side: Side, work: Callable[[], object]) -> float:
    """From the first member's start to the last one's end."""
    side.barrier()
    start = now()
    work()
    end = now()
    # Pickling the times must not take a core from a member that is still at work.
    side.barrier()
    starts, ends = zip(*side.allgather((start, end)), strict=True)
    return float(max(ends) - min(starts))


def median_of_trials(side: Side, budget: float, trial: Callable[[int], float]) -> float:
    """The median of what `trial` returns, after a warm-up of at least one trial."""
    number = 0
    for duration in budget / 2, budget:
        figures: list[float] = []
        deadline = now() + duration
        while not figures or all(side.allgather(now() < deadline)):
            number += 1
            figures.append(trial(number))
    return statistics.median(figures)


def run_cases(cases: dict[str, Callable[[Side, float, int], float]]) -> None:
    """The arguments are `fanfold` or `mpi`, the members, the seconds for each case, and each NAME:SIZE."""
    library, members, budget, *chosen = sys.argv[1:]
    side: Side = importlib.import_module(f"member_of_{library}").Member()
    # Under the wrong launcher, each process is a group of one.
    check(side.size == int(members), f"the group has {side.size} members")
    distance = ctypes.CDLL(str(DISTANCE_LIBRARY)).distance_between_cores
    distance.restype = ctypes.c_double
    for case in chosen:
        name, _, size = case.partition(":")
        before = distance(side.rank)
        figure = cases[name](side, float(budget), int(size))
        after = distance(side.rank)
        if side.rank == 0:
            print(case, figure, before, after, flush=True)
