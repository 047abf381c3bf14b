"""The cases of G8 and G9. Each gives the seconds for one add, of any fast worker. Rank 0 is the viewer."""

import itertools
import math
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
from measure import check
from member import Counts, Side, now, run_cases

WARM_UP_ROUNDS = 6
SLOW_ROUND = 0.1
# The pause of a worker that closes at once, and then sleeps.
ABSENT = math.inf
TOTALS = itertools.count()


@dataclass(frozen=True)
class Stint:
    start: float
    end: float
    adds: int


def expected_total(bins: int, adds_of_workers: list[int]) -> Counts:
    total = np.full(bins, sum(adds_of_workers), np.int64)
    for rank, adds in enumerate(adds_of_workers, start=1):
        total += np.bincount((np.arange(adds) + rank) % bins, minlength=bins)
    return total


def take_part(side: Side, budget: float, bins: int, pause: float) -> list[Stint]:
    """Each worker adds for `budget` seconds, and the last one sleeps for `pause` before each add."""
    live = side.live_total(f"total {next(TOTALS)}", bins)
    counts = np.ones(bins, np.int64)
    cells, rank, adds, total = counts.data, side.rank, 0, None

    def add() -> None:
        nonlocal adds
        place = (adds + rank) % bins
        cells[place] = 2
        live.add(counts)
        cells[place] = 1
        adds += 1

    for _ in range(WARM_UP_ROUNDS):
        (add if rank else live.view)()
    side.barrier()
    start = now()
    deadline = start + budget
    if rank == 0:
        while total is None:
            total = live.view()
    elif pause and rank == side.size - 1:
        while pause != ABSENT and now() < deadline:
            time.sleep(pause)
            add()
        live.close()
        time.sleep(max(deadline - now(), 0))
    else:
        while now() < deadline or adds == WARM_UP_ROUNDS:
            add()
        live.close()
    stints: list[Stint] = side.allgather(Stint(start, now(), adds - WARM_UP_ROUNDS))
    if total is not None:
        expected = expected_total(bins, [stint.adds + WARM_UP_ROUNDS for stint in stints[1:]])
        check(np.array_equal(total, expected), "the total is wrong")
    return stints


def seconds_per_add(timed: list[Stint], workers: list[Stint]) -> float:
    seconds = max(stint.end for stint in timed) - min(stint.start for stint in timed)
    return seconds / sum(stint.adds for stint in workers)


def time_until_viewed(side: Side, budget: float, bins: int) -> float:
    stints = take_part(side, budget, bins, pause=0)
    return seconds_per_add(stints, stints[1:])


def time_fast_workers(side: Side, budget: float, bins: int, pause: float) -> float:
    fast = take_part(side, budget, bins, pause)[1:-1]
    return seconds_per_add(fast, fast)


if __name__ == "__main__":
    run_cases(
        {
            "viewed": time_until_viewed,
            "beside_slow": partial(time_fast_workers, pause=SLOW_ROUND),
            "without_slow": partial(time_fast_workers, pause=ABSENT),
        }
    )
