"""Fanfold's side of the Python group rows."""

import time
from collections.abc import Callable
from typing import Any

from member import Counts, Doubles, now

import fanfold as ff

VIEW_INTERVAL = 0.01


class FlushedTally:
    def __init__(self, group: ff.Group, name: str) -> None:
        self.tally = group.tally(name)
        self.next_view = now()
        if group.rank == 0:
            self.tally.close()

    def add(self, counts: Counts) -> None:
        self.tally.add(counts)
        self.tally.flush()

    def close(self) -> None:
        self.tally.close()

    def view(self) -> Counts | None:
        time.sleep(max(self.next_view - now(), 0))
        self.next_view = now() + VIEW_INTERVAL
        snapshot = self.tally.read()
        return snapshot.value if snapshot.final else None


class Member:
    def __init__(self) -> None:
        self.group = ff.join()
        self.rank, self.size = self.group.rank, self.group.size
        self.barrier: Callable[[], None] = self.group.barrier
        self.gather: Callable[[Any], Any] = self.group.gather
        self.allgather: Callable[[Any], Any] = self.group.allgather

    def allreducer(self, values: Doubles, out: Doubles) -> Callable[[], object]:
        allreduce = self.group.allreduce
        return lambda: allreduce(values, out=out)

    def live_total(self, name: str, bins: int) -> FlushedTally:
        return FlushedTally(self.group, name)
