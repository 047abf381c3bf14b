"""Boards and counters."""

import ctypes
import itertools
import signal

import numpy as np
import pytest
from group_support import BRIEF, Crew, assert_same, assert_works, die_in, error_of, pattern, ranks_of

import fanfold as ff


def fields(entries):
    return [(entry.owner.rank, entry.version, entry.value) for entry in entries]


def test_publish_read_and_fresh(job):
    first, second, third = job.crew(3)
    assert first.run(lambda g: [g.board("b").publish(x) for x in "abc"]) == [1, 2, 3]
    assert second.run(lambda g: g.board("b").publish(None)) == 1

    def member(g):
        board = g.board("b")
        assert board.read(2) is None
        assert g.board("other").read(0) is None
        assert fields([board.read(0), board.read(g.members[1])]) == [(0, 3, "c"), (1, 1, None)]
        assert board.read(0).owner == g.members[0]
        board.publish("own")
        assert fields(board.fresh()) == [(0, 3, "c"), (1, 1, None)]
        assert g.board("b").fresh() == []

    third.run(member)
    first.run(lambda g: g.board("b").publish("d"))
    assert third.run(lambda g: fields(g.board("b").fresh())) == [(0, 4, "d")]
    assert second.run(lambda g: fields(g.board("b").fresh())) == [(0, 4, "d"), (2, 1, "own")]


def test_entries_grow_and_shrink_across_every_threshold(job):
    lengths = [*range(280, 360), 0, 4096, 65_535, 65_536, 1 << 20, 400, 1 << 20, 200_000, 1, 300_000, 345]

    def member(g):
        board = g.board("b")
        for version, length in enumerate(lengths, 1):
            assert board.publish(pattern(length, g.rank)) == version
            g.barrier()
            assert_same(board.read(1 - g.rank).value, pattern(length, 1 - g.rank))
            g.barrier()

    job.crew(2).run(member)


def test_waits_end_on_the_awaited_entry(job):
    waiter, first, second = job.crew(3)
    first.run(lambda g: g.board("b").publish("old"))
    assert waiter.run(lambda g: g.board("b").wait(1).value) == "old"
    waiter.block_in(lambda g: fields([g.board("b").wait(1, newer_than=1)]))
    first.run(lambda g: g.board("b").publish({"x": np.arange(3)}))
    assert_same(waiter.result(), [(1, 2, {"x": np.arange(3)})])

    def until(g, members=None, **options):
        return error_of(g.board("b").wait_until, {"x": np.arange(3)}, members, **options)

    assert waiter.run(lambda g: [until(g, [1]), until(g, [g.members[1]]), until(g, [])]) == [None] * 3
    second.run(lambda g: g.board("b").publish({"x": np.arange(4)}))
    error = waiter.run(lambda g: until(g, timeout=BRIEF))
    assert isinstance(error, ff.Timeout)
    assert str(error).endswith("for rank 2")
    waiter.block_in(until)
    second.run(lambda g: g.board("b").publish({"x": np.arange(3)}))
    assert waiter.result() is None


@pytest.mark.parametrize("end", ["leaves", pytest.param("dies", marks=pytest.mark.needs("kills"))])
def test_the_last_entry_outlives_its_owner(job, end):
    owner, reader, waiter = job.crew(3)
    gone = owner.run(lambda g: (g.board("b").publish("last"), g.me)[1])
    reader.block_in(lambda g: error_of(g.board("b").wait, 0, newer_than=1))
    waiter.block_in(lambda g: error_of(g.board("b").wait_until, "never"))
    owner.kill() if end == "dies" else owner.run(lambda g: g.leave())
    crew = Crew([reader, waiter])
    assert [error.members for error in crew.results()] == [[gone]] * 2

    def member(g):
        g.board("b").publish(g.rank)
        g.regroup()
        board = g.board("b")
        assert board.read(gone).value == board.wait(gone).value == "last"
        board.wait_until("last", [gone])
        assert board.read(0).value == 1
        g.barrier()
        assert board.publish(0) == 2

    crew.run(member)


def publish_for_ever(g, longest, first=1):
    board = g.board("b")
    for version in itertools.count(first):
        board.publish(np.full(1 + version * 7919 % longest, version))


def read_whole_entries(g, longest, count):
    board = g.board("b")
    version = board.wait(0).version
    for _ in range(count):
        entry = board.read(0)
        assert entry.version >= version
        version = entry.version
        assert_same(entry.value, np.full(1 + version * 7919 % longest, version))
    return version


@pytest.mark.needs("kills", "stops")
@pytest.mark.parametrize("longest", [60, 100_000])
def test_reads_are_whole_while_the_owner_publishes_is_stopped_and_is_killed(job, rng, longest):
    """Case C3."""
    crew = job.crew(3)
    owner, readers = crew[0].start(lambda g: publish_for_ever(g, longest)), crew.without(0)
    versions = readers.run(lambda g: read_whole_entries(g, longest, 300))
    for _ in range(4):
        owner.stop()
        before, versions = versions, readers.run(lambda g: read_whole_entries(g, longest, 3))
        assert versions[0] == versions[1] >= max(before)
        owner.resume()
        count = rng.randrange(100)
        readers.run(lambda g, count=count: read_whole_entries(g, longest, count))
    readers.start(lambda g: read_whole_entries(g, longest, 300))
    owner.kill()
    before, versions = readers.results(), readers.run(lambda g: read_whole_entries(g, longest, 3))
    assert versions[0] == versions[1] >= max(before)


@pytest.mark.needs("kills")
def test_an_owner_killed_at_a_random_moment_leaves_a_whole_entry(job, rng):
    for turn in range(6):
        owner, reader = job.crew(2, job=f"{job.name}-{turn}")
        delay = rng.uniform(0, 0.01)
        owner.run(lambda g: g.board("b").publish(np.full(7920, 1)))
        owner.start(lambda g, delay=delay: (die_in(delay), publish_for_ever(g, 1_000_000, 2))).await_end()
        assert reader.run(lambda g: read_whole_entries(g, 1_000_000, 2)) >= 1


@pytest.mark.parametrize(
    "occupy",
    [signal.pause, lambda: ctypes.PyDLL(None).pause(), lambda: sum(itertools.repeat(0))],
    ids=["sleeps", "holds the GIL", "spins"],
)
def test_nothing_waits_for_a_busy_member(job, occupy):
    """Case C3. The owner never comes back, so whatever waited for it would hang."""
    owner, reader = job.crew(2)
    owner.start(lambda g: (g.tally("t").add(5), g.board("b").publish(pattern(100_000)), occupy()))

    def member(g):
        assert_same(g.board("b").wait(0).value, pattern(100_000))
        assert g.counter("c").add(2) == 2
        g.tally("t").add(1)
        assert next(each for each in g.tally("t").watch(0.01) if each.adds == 2).value == 6

    reader.run(member)


def test_a_counter_is_atomic(job):
    crew = job.crew(4)
    totals = crew.run(lambda g: [g.counter("c").add(1) for _ in range(2000)])
    assert sorted(itertools.chain(*totals)) == list(range(1, 8001))
    crew[1].run(lambda g: g.counter("c").set(2**63 - 2))
    assert crew[2].run(lambda g: g.counter("c").add()) == 2**63 - 1
    assert "overflow" in str(crew[0].run(lambda g: error_of(g.counter("c").add, 1)))
    assert crew[3].run(lambda g: (g.counter("c").add(-(2**63)), g.leave())[0]) == -1
    assert crew.without(3).run(lambda g: (g.regroup(), g.counter("c").read())[1]) == [-1] * 3


def test_remove_frees_a_name_of_one_kind_for_all(job):
    def member(g):
        board, counter, tally = g.board("x"), g.counter("x"), g.tally("x")
        board.publish(1), counter.add(1), tally.add(1), tally.flush()
        for named, use in [(board, board.fresh), (counter, counter.read), (tally, tally.read)]:
            use()
            g.barrier()
            if g.rank == 0:
                named.remove()
            g.barrier()
            with pytest.raises(ff.Error, match="removed"):
                use()
        assert (g.board("x").read(g.me), g.counter("x").read()) == (None, 0)
        assert g.tally("x", ff.Max()).read().adds == 0
        assert g.board("x").publish(1) == 1
        board.remove()
        assert g.board("x").read(g.me).version == 1

    job.crew(2).run(member)


def test_remove_ends_the_waits_on_a_name(job):
    remover, reader, watcher = job.crew(3)
    # Across hosts, opening sleeps too, and would pass for the wait.
    reader.run(lambda g: g.board("x").read(0))
    watcher.run(lambda g: g.tally("x").close())
    reader.block_in(lambda g: error_of(g.board("x").wait, 0))
    watcher.block_in(lambda g: error_of(lambda: list(g.tally("x").watch(1000))))
    remover.run(lambda g: (g.board("x").remove(), g.tally("x").remove()))
    assert all("removed" in str(error) for error in Crew([reader, watcher]).results())


def test_removing_a_board_that_is_in_use_harms_nothing_else(job, engine):
    removals = 1500 if "shared_memory" in engine.capabilities else 100

    def member(g):
        kept = g.board("kept")
        kept.publish(pattern(50_000))
        for turn in itertools.count():
            if g.counter("removals").read() >= removals:
                break
            board = g.board("b")
            try:
                board.publish(np.full([100, 40_000, 1, 9000][turn % 4], turn))
                for entry in board.fresh():
                    assert (entry.value == entry.value[0]).all()
            except ff.Error as error:
                assert "removed" in str(error)
            if turn % 3 == g.rank:
                board.remove()
                g.counter("removals").add()
        assert_works(g)
        assert ranks_of(entry.owner for entry in kept.fresh()) == [
            rank for rank in range(3) if rank != g.rank
        ]
        assert_same(kept.read(g.me).value, pattern(50_000))

    job.crew(3).run(member)


def test_a_wait_for_all_others_covers_those_that_a_collective_went_on_without(job):
    def member(g):
        board = g.board("phase")
        if g.rank == 1:
            return g.leave()
        g.barrier()
        with pytest.raises(ff.PeerLost, match="rank 1"):
            board.wait_until("done")
        g.regroup()
        board.wait_until("done")

    job.crew(2, on_loss="shrink").run(member)
