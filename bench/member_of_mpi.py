"""mpi4py's side of the Python group rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from member import Counts, Doubles
from mpi4py import MPI


class SplitAndReduce:
    """Before each reduce, the members learn whether any is leaving, and if so go on without it."""

    def __init__(self, bins: int) -> None:
        self.comm = MPI.COMM_WORLD.Dup()
        self.is_viewer = self.comm.rank == 0
        self.total = np.zeros(bins if self.is_viewer else 0, np.int64)
        self.flags = bytearray(self.comm.size)
        self.any_leaves = bytearray(1)

    def update(self, leaves: bool) -> None:
        self.comm.Gather(b"\1" if leaves else b"\0", self.flags)
        self.any_leaves[0] = 1 in self.flags
        self.comm.Bcast(self.any_leaves)
        if self.any_leaves[0]:
            old, self.comm = self.comm, self.comm.Split(MPI.UNDEFINED if leaves else 0)
            old.Free()
            self.flags = bytearray(0 if leaves else self.comm.size)

    def add(self, counts: Counts) -> None:
        self.update(leaves=False)
        self.comm.Reduce([counts, MPI.INT64_T], None)

    def close(self) -> None:
        self.update(leaves=True)

    def view(self) -> Counts | None:
        """The viewer does not pause, because every worker would wait for it."""
        self.update(leaves=False)
        if self.comm.size == 1:
            self.comm.Free()
            return self.total
        self.comm.Reduce(MPI.IN_PLACE, [self.total, MPI.INT64_T])
        return None


class Member:
    def __init__(self) -> None:
        self.world = MPI.COMM_WORLD
        self.rank: int = self.world.rank
        self.size: int = self.world.size
        self.barrier: Callable[[], None] = self.world.Barrier
        self.gather: Callable[[Any], Any] = self.world.gather
        self.allgather: Callable[[Any], Any] = self.world.allgather

    def allreducer(self, values: Doubles, out: Doubles) -> Callable[[], object]:
        allreduce = self.world.Allreduce
        # Described once, the buffers need not be asked for their types at each call.
        sent, received = ([MPI.buffer(array), array.size, MPI.DOUBLE] for array in (values, out))
        return lambda: allreduce(sent, received)

    def live_total(self, name: str, bins: int) -> SplitAndReduce:
        return SplitAndReduce(bins)
