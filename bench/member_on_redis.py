"""A member of row E1: rank 0 broadcasts a value, and gathers one as large from each worker."""

import os
import pickle
import statistics
import sys
import time
from typing import Any, Protocol

import numpy as np
import redis
from measure import check

import fanfold as ff

POLL_INTERVAL = 0.1


class Rounds(Protocol):
    def broadcast(self, value: Any, /) -> Any: ...
    def gather(self, value: Any, /) -> Any: ...


class Triggers:
    """The usual hand-written way: store the value, set the receiver's flag, and poll until it is reset."""

    def __init__(self, rank: int, size: int) -> None:
        self.server = redis.Redis.from_url(os.environ["FANFOLD_ENGINE"])
        self.rank, self.workers = rank, range(1, size)

    def _await(self, flags: list[str], state: bytes) -> None:
        while any(found != state for found in self.server.mget(flags)):
            time.sleep(POLL_INTERVAL)

    def broadcast(self, value: Any) -> Any:
        if self.rank == 0:
            flags = [f"out-flag-{worker}" for worker in self.workers]
            self.server.mset({"out": pickle.dumps(value, 5), **dict.fromkeys(flags, b"1")})
            self._await(flags, b"0")
            return value
        self._await([f"out-flag-{self.rank}"], b"1")
        value = pickle.loads(self.server.get("out"))
        self.server.set(f"out-flag-{self.rank}", b"0")
        return value

    def gather(self, value: Any) -> Any:
        if self.rank != 0:
            self.server.mset({f"in-{self.rank}": pickle.dumps(value, 5), f"in-flag-{self.rank}": b"1"})
            return self._await([f"in-flag-{self.rank}"], b"0")
        values = {0: value}
        while True:
            for worker in self.workers:
                if worker not in values and self.server.get(f"in-flag-{worker}") == b"1":
                    values[worker] = pickle.loads(self.server.get(f"in-{worker}"))
                    self.server.set(f"in-flag-{worker}", b"0")
            if len(values) > len(self.workers):
                return [values[rank] for rank in sorted(values)]
            time.sleep(POLL_INTERVAL)


def lead(side: Rounds, size: int, budget: float) -> float:
    """The median time of a round, but for the first."""
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds[1:]) < budget:
        number = len(seconds)
        value = np.full(size // 8, float(number))
        start = time.perf_counter()
        answers = side.gather(side.broadcast(value))
        seconds.append(time.perf_counter() - start)
        check(all((answer == number + rank).all() for rank, answer in enumerate(answers)), "a wrong answer")
    side.broadcast(None)
    return statistics.median(seconds[1:])


def serve(side: Rounds, rank: int) -> None:
    while (value := side.broadcast(None)) is not None:
        value += rank
        side.gather(value)


def main() -> None:
    """The arguments are `fanfold` or `triggers`, the members, the seconds for each size, and the sizes."""
    library, members, budget, *sizes = sys.argv[1:]
    rank = int(os.environ["FANFOLD_RANK"])
    side: Rounds = ff.join() if library == "fanfold" else Triggers(rank, int(members))
    for size in sizes:
        if rank == 0:
            print(size, lead(side, int(size), float(budget)), flush=True)
        else:
            serve(side, rank)


if __name__ == "__main__":
    main()
