"""`split`, `grid`, and who a `Member` is."""

import pickle
import signal
import socket

import numpy as np
import pytest
from group_support import BRIEF, assert_recovers, assert_works, both_loss_modes, error_of, ranks_of

import fanfold as ff


def test_split_orders_by_key_and_then_by_rank(job):
    def member(g):
        colors = ["a", (1, "b"), "a", None, (1, "b"), "a", 7]
        sub = g.split(colors[g.rank], key=[5, 0, -1, 0, 0, 5, 0][g.rank])
        if sub is None:
            return None
        assert_works(sub)
        assert (sub.me, sub.me.rank) == (g.me, sub.rank)
        assert sub.members == [g.members[rank] for rank in sub.allgather(g.rank)]
        return sub.allgather(g.rank)

    assert job.crew(7).run(member) == [[2, 0, 5], [1, 4], [2, 0, 5], None, [1, 4], [2, 0, 5], [6]]


def test_grids_and_nested_subgroups(job):
    def member(g):
        for rows, columns in [(1, 6), (2, 3), (3, 2), (6, 1)]:
            row, column = g.grid(rows, columns)
            assert (column.rank, row.rank) == divmod(g.rank, columns)
            assert row.allgather(g.rank) == [rank for rank in range(6) if rank // columns == column.rank]
            assert column.allgather(g.rank) == list(range(row.rank, 6, columns))
            assert column.allreduce(row.allreduce(g.rank)) == 15
        sub, sizes = g, []
        while sub.size > 1:
            sub = sub.split(sub.rank % 2, -sub.rank)
            assert_works(sub)
            sizes.append(sub.size)
        assert_works(g)
        return sizes

    assert job.crew(6).run(member) == [[3, 2, 1]] * 2 + [[3, 1]] * 2 + [[3, 2, 1]] * 2


def test_each_group_has_its_own_messages_and_names(job):
    def member(g):
        groups = [g, g.split(0), g.split(0)]
        for number, group in enumerate(groups):
            group.send(number, 1 - g.rank)
            group.counter("n").add(number)
            group.board("b").publish(number)
        g.barrier()
        for number, group in reversed(list(enumerate(groups))):
            assert group.recv() == group.board("b").read(1 - g.rank).value == number
            assert group.counter("n").read() == 2 * number

    job.crew(2).run(member)


def test_leaving_a_subgroup_touches_no_other(job):
    def member(g):
        first, second = g.grid(1, 3)[0], g.split(0)
        if g.rank == 2:
            first.leave()
        else:
            assert ranks_of(error_of(first.barrier).members) == [2]
            first.regroup()
            assert first.size == 2
            assert_works(first)
        assert_works(second)
        assert_works(g)

    job.crew(3).run(member)


@pytest.mark.parametrize("end", ["leaves", pytest.param("dies", marks=pytest.mark.needs("kills"))])
def test_a_subgroup_outlasts_the_members_outside_it(job, end):
    def member(g):
        sub = g.split(g.rank == 0)
        if g.rank != 0:
            assert isinstance(error_of(g.barrier), ff.PeerLost)
            assert_works(sub)
            g.regroup()
            assert_works(sub)

    crew = job.crew(4).start(member)
    crew[0].result()
    crew[0].kill() if end == "dies" else crew[0].run(lambda g: g.leave())
    crew.without(0).results()


@both_loss_modes
def test_leaving_never_fails_a_collective_that_the_leaver_completed(job, on_loss):
    calls = [
        lambda g, x: g.barrier(),
        lambda g, x: g.broadcast(x, 1),
        lambda g, x: g.scatter([x] * 4, 2),
        lambda g, x: g.gather(x, 3),
        lambda g, x: g.allgather(x),
        lambda g, x: g.reduce(x, "max", 1),
        lambda g, x: g.split(0),
        lambda g, x: g.regroup(),
    ]

    def member(g):
        for x in [1, bytes(50_000), np.ones(50_000)] * 3:
            for call in calls:
                with g.split(0) as sub:
                    call(sub, x)
                    assert sub.contributors == [0, 1, 2, 3]
        g.allreduce(1)
        g.leave()

    job.crew(4, on_loss=on_loss).run(member)


def test_one_who_gives_up_on_a_regroup_and_leaves_is_not_waited_for(job):
    def member(g):
        sub = g.split(0)
        if g.rank == 0:
            sub.leave()
        if g.rank == 1:
            assert isinstance(error_of(sub.regroup, timeout=BRIEF), ff.Timeout)
        g.barrier()
        if g.rank == 2:
            sub.regroup()
        g.barrier()
        if g.rank == 1:
            sub.leave()
        if g.rank == 2:
            assert error_of(sub.barrier).members == [g.members[1]]
            sub.regroup()
            assert sub.size == 1

    job.crew(3).run(member)


@pytest.mark.needs("stops", "shared_memory", "own_transport")  # elsewhere, a stopped member holds up the vote
@both_loss_modes
def test_one_who_is_interrupted_after_its_vote_has_left_the_subgroup(job, on_loss):
    def split_and_regroup(g):
        sub = g.split(0)
        sizes = [sub.size]
        sub.regroup()
        return [*sizes, sub.size]

    slow, interrupted = crew = job.crew(2, on_loss=on_loss)
    slow.block_in(split_and_regroup).stop()
    interrupted.block_in(lambda g: g.split(0)).signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        interrupted.result()
    slow.resume()
    assert slow.result() == [2, 1]
    crew.run(assert_recovers)


def test_a_member_is_hashable_and_lasts(job):
    def member(g):
        me, members = g.me, g.members
        assert (g.workers, g.servers, g.role) == (members, [], "worker")
        assert (me.rank, me.role, me.host) == (g.rank, "worker", socket.gethostname())
        assert g.allgather(me) == members == pickle.loads(pickle.dumps(members))
        ranks = {each: each.rank for each in members}
        assert [ranks[each] for each in g.allgather(me)] == [0, 1, 2]
        assert me != me.rank
        with ff.join(engine="shm") as alone:
            assert (alone.rank, alone.size) == (0, 1)
            assert alone.me not in ranks
            with pytest.raises(ff.InvalidInput, match="another group"):
                g.send(1, alone.me)
        if g.rank == 0:
            return g.leave()
        g.regroup()
        assert (g.me, g.members) == (me, members[1:])
        assert me.rank == g.rank == ranks[g.me] - 1
        assert g.broadcast(ranks[me], root=members[2]) == 2

    job.crew(3).run(member)
