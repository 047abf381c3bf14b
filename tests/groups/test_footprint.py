"""What a group takes from the machine, and gives back."""

import sys
from pathlib import Path

import numpy as np
import pytest
from cli_support import state_of, wait_until
from footprint_support import footprint, open_files
from group_support import assert_works, error_of

pytestmark = pytest.mark.needs("shared_memory")

# A leak of one page a turn would be four times the allowance.
TURNS = 1000
ALLOWANCE = {"descriptors": 0, "threads": 0, "mappings": 50, "shared KiB": 1000, "private KiB": 1000}


def regroup_after_an_error(g, turn):
    g.regroup()
    assert error_of(g.broadcast, 1, root=g.rank)
    g.regroup()


def split(g, turn):
    with g.split(0) as sub:
        sub.allreduce(np.ones(1000))


def split_and_abandon_things(g, turn):
    with g.split(0) as sub:
        sub.send(bytes(4096), 1 - sub.rank)
        sub.board("b").publish(bytes(1000))
        sub.counter("c").add()
        sub.barrier()


def open_and_remove(g, turn):
    board, counter, tally = g.board(str(turn)), g.counter(str(turn)), g.tally(str(turn))
    board.publish(bytes(5000)), counter.add(), tally.add(1), tally.flush()
    g.barrier()
    board.fresh(), tally.read()
    g.barrier()
    if g.rank == turn % 2:
        board.remove(), counter.remove(), tally.remove()


@pytest.mark.slow
@pytest.mark.parametrize("cycle", [regroup_after_an_error, split, split_and_abandon_things, open_and_remove])
def test_memory_and_descriptors_stay_flat(job, cycle):
    def member(g):
        measures = []
        for turns in (range(100), range(100, 100 + TURNS)):
            for turn in turns:
                cycle(g, turn)
            g.barrier()
            measures.append(footprint())
            g.barrier()
        growth = {name: measures[1][name] - measures[0][name] for name in ALLOWANCE}
        assert all(growth[name] <= ALLOWANCE[name] for name in ALLOWANCE), growth

    job.crew(2).run(member)


@pytest.mark.parametrize("first_to_die", [0, 2])
def test_the_memory_of_members_that_die_together_is_freed(job, first_to_die):
    """Two hold the only ends of their channels, and the last holds on a subgroup's lanes."""
    crew = job.crew(4)
    before = crew[1].run(lambda g: footprint()["shared KiB"])

    def member(g):
        sub = g.split(0)
        sub.allreduce(np.ones(100_000))
        for other in {0, 1, 2, 3} - {g.rank}:
            g.send(bytes(1 << 20), other)
        if g.rank != 1:
            sys.modules["__main__"].kept = sub

    crew.run(member)
    crew[first_to_die].kill()
    crew.without(first_to_die).run(lambda g: g.regroup())
    for process in crew.without(1):
        process.kill()
    crew[1].run(lambda g: g.regroup())
    assert crew[1].run(lambda g: footprint()["shared KiB"]) <= before + 100


def test_nothing_is_left_after_all_are_killed(job):
    crew = job.crew(3)
    crew.run(lambda g: (assert_works(g), g.board("b").publish(bytes(1 << 20)), g.tally("t").add(1)))
    standard = {target for target, _ in open_files(job.process().pid)}
    held = {(target, status.st_nlink) for process in crew for target, status in open_files(process.pid)}
    maps = Path(f"/proc/{crew[0].pid}/maps").read_text().splitlines()
    shared = [line for line in maps if line.split()[1] == "rw-s"]
    # What has no name in a file system goes with its last holder.
    assert shared
    assert all("/memfd:" in line for line in shared)
    assert all(links == 0 for target, links in held if target.startswith("/") and target not in standard)
    sockets = {target[len("socket:[") : -1] for target, _ in held if target.startswith("socket:")}

    def names():
        rows = map(str.split, Path("/proc/net/unix").read_text().splitlines())
        return [row[7] for row in rows if row[6] in sockets and len(row) > 7]

    assert [name[0] for name in names()] == ["@"]
    job.close()
    wait_until(lambda: not names())


def test_a_waiting_member_sleeps(job):
    waits = [
        lambda g: g.barrier(),
        lambda g: g.recv(),
        lambda g: g.board("b").wait(0),
        lambda g: [g.send(bytes(1 << 20), 0) for _ in range(100)],
        lambda g: list(g.tally("t").watch(1000)),
    ]
    for process, wait in zip(job.crew(len(waits) + 1)[1:], waits, strict=True):
        process.block_in(wait)
        # One that spins or yields is always runnable.
        wait_until(lambda pid=process.pid: all(state_of(pid) == "S" for _ in range(200)))
        assert not process.has_result()
