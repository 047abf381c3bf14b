"""Far more real members than cores."""

import os

import numpy as np
import pytest
from group_support import assert_same, checked_round
from serial_fold import tree_fold

MEMBERS = 128


def share_of(rank):
    return 1.7**rank / 3


@pytest.mark.slow
@pytest.mark.needs("shared_memory")
def test_128_members_get_every_collective_right_before_and_after_deaths(job):
    def member(g):
        for number in range(8):
            checked_round(g, 8 * 76 + number, 3)
        total = tree_fold(
            float.__add__, [share_of(r) if r in g.contributors else None for r in range(g.size)]
        )
        for length in (1, 5000):
            assert_same(g.allreduce(np.full(length, share_of(g.rank))), np.full(length, total))
        return g.allgather(os.getpid())

    crew = job.crew(MEMBERS, on_loss="shrink")
    pids = [process.pid for process in crew]
    assert crew.run(member) == [pids] * MEMBERS
    for rank in (0, 77):
        crew[rank].kill()
        pids[rank] = None
    assert crew.without(0, 77).run(member) == [pids] * (MEMBERS - 2)
