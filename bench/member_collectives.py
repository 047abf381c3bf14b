"""The cases of G5. Each gives the seconds of one call."""

from collections.abc import Callable
from functools import partial

import numpy as np
from measure import check
from member import Side, median_of_trials, run_cases, time_together

BATCH = 500


def time_in_batches(side: Side, budget: float, batch: Callable[[range], None]) -> float:
    def trial(number: int) -> float:
        return time_together(side, partial(batch, range(number * BATCH, (number + 1) * BATCH))) / BATCH

    return median_of_trials(side, budget, trial)


def time_scalar_allreduce(side: Side, budget: float) -> float:
    values, out = np.zeros(1), np.zeros(1)
    allreduce = side.allreducer(values, out)
    # Indexing a memoryview takes less of the measured time than indexing an array.
    given, got = values.data, out.data
    rank, size, ranks = side.rank, side.size, sum(range(side.size))

    def batch(calls: range) -> None:
        for call in calls:
            given[0] = call + rank
            allreduce()
            check(got[0] == call * size + ranks, "the sum is wrong")

    return time_in_batches(side, budget, batch)


def time_allreduce(side: Side, budget: float, size_in_bytes: int) -> float:
    places = np.arange(size_in_bytes // 8, dtype=np.float64)
    if places.size == 1:
        return time_scalar_allreduce(side, budget)
    values, out = np.empty_like(places), np.empty_like(places)
    allreduce = side.allreducer(values, out)
    sums = places * side.size + sum(range(side.size))

    def trial(call: int) -> float:
        np.add(places, call + side.rank, out=values)
        seconds = time_together(side, allreduce)
        check(np.array_equal(out, sums + call * side.size), "the sums are wrong")
        return seconds

    return median_of_trials(side, budget, trial)


def time_gather(side: Side, budget: float, fields: int) -> float:
    """Each member gives a dictionary of its rank, the call's number, and further floats."""
    constants = {f"field{number}": number / 2 for number in range(fields - 2)}
    records = [{"rank": rank, "call": 0, **constants} for rank in range(side.size)]
    own, gather = records[side.rank], side.gather
    expected = records if side.rank == 0 else None

    def batch(calls: range) -> None:
        for call in calls:
            for record in records:
                record["call"] = call
            check(gather(own) == expected, "the gathered objects are wrong")

    return time_in_batches(side, budget, batch)


if __name__ == "__main__":
    run_cases({"allreduce": time_allreduce, "gather": time_gather})
