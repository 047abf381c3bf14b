"""How processes find a job by its name, and who is refused."""

import os
import signal
from pathlib import Path

import pytest
from group_support import BRIEF, Crew, assert_recovers, assert_works, error_of, regroup_until

import fanfold as ff

pytestmark = pytest.mark.needs("joins")

NOBODY = 65534


def test_members_with_no_rank_take_the_free_ones(job):
    ranked = job.joining(rank=1, size=4)
    ranked.await_sleep()
    crew = Crew([ranked, *(job.joining(size=4) for _ in range(3))])
    ranks = crew.results()
    assert (ranks[0], sorted(ranks)) == (1, [0, 1, 2, 3])
    crew.run(assert_works)


def test_a_newcomer_may_come_before_the_job(job):
    newcomer = job.joining()
    newcomer.await_sleep()
    crew = job.crew(2)
    crew.run(lambda g: regroup_until(g, 3))
    assert newcomer.result() == 2
    Crew([*crew, newcomer]).run(assert_works)


def test_a_refused_member_does_not_harm_the_job(job):
    first = job.joining(rank=0, size=2)
    first.await_sleep()

    def check_refusals():
        for options, kind, words in [
            ({"rank": 0, "size": 2}, ff.InvalidInput, f"rank 0 .* taken by process {first.pid}"),
            ({"rank": 1, "size": 3}, ff.Mismatch, "size 2.*size 3"),
            ({"rank": 1, "size": 2, "on_loss": "shrink"}, ff.Mismatch, "raise.*shrink"),
            ({"on_loss": "shrink"}, ff.Mismatch, "raise.*shrink"),
            ({"rank": 2, "size": 2}, ff.InvalidInput, "0 to 1"),
            ({"rank": 2}, ff.InvalidInput, "0 to 1"),
            ({"rank": -1, "size": 2}, ff.InvalidInput, "0 to 1"),
            ({"size": 0}, ff.InvalidInput, "size"),
            ({"on_loss": "ignore"}, ff.InvalidInput, "on_loss"),
            ({"job": None, "rank": 0, "size": 2}, ff.InvalidInput, "name"),
        ]:
            with pytest.raises(kind, match=words):
                job.joining(stranger, **options).result()

    stranger = job.process()
    check_refusals()
    crew = Crew([first, job.joining(rank=1, size=2)])
    assert crew.results() == [0, 1]
    check_refusals()
    crew.run(assert_recovers)
    assert crew.run(lambda g: g.size) == [2, 2]


@pytest.mark.needs("shared_memory")
def test_a_job_of_another_layout_is_refused_by_name(job):
    (member,) = job.crew(1)
    descriptors = Path(f"/proc/{member.pid}/fd").iterdir()
    (arena,) = (path for path in descriptors if os.readlink(path).startswith("/memfd:fanfold"))
    with arena.open("r+b") as lobby:
        lobby.write(b"\x63")  # the layout's number comes first
    with pytest.raises(ff.InvalidInput, match="runs another version of Fanfold"):
        job.joining().result()


def test_join_names_the_members_that_never_came(job):
    waiting = job.joining(rank=2, size=4)
    waiting.await_sleep()
    with pytest.raises(ff.Timeout, match=r"ranks 1 and 3 .* did not come"):
        job.joining(rank=0, size=4, timeout=0.5).result()
    crew = Crew(
        [job.joining(rank=0, size=4), job.joining(rank=1, size=4), waiting, job.joining(rank=3, size=4)]
    )
    assert crew.results() == [0, 1, 2, 3]
    crew.run(assert_works)


def test_a_newcomer_that_is_not_admitted_is_told_why(job):
    with pytest.raises(ff.Timeout, match="not running"):
        job.joining(timeout=BRIEF).result()
    crew = job.crew(2)
    with pytest.raises(ff.Timeout, match="regroup"):
        job.joining(timeout=0.5).result()
    assert crew.run(lambda g: (g.regroup(), g.size)[1]) == [2, 2]


@pytest.mark.parametrize("options", [{}, {"rank": 0, "size": 2}], ids=["newcomer", "first member"])
def test_join_yields_to_ctrl_c(job, options):
    process = job.joining(**options)
    process.await_sleep()
    process.signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        process.result()
    job.crew(2).run(assert_works)


@pytest.mark.parametrize("has_rank", [True, False])
def test_a_name_serves_one_job_after_another(job, has_rank):
    name = job.name

    def member(rank):
        for _ in range(10):
            with ff.join(job=name, rank=rank if has_rank else None, size=3) as g:
                assert g.allreduce(g.counter("c").add(), "max") == 3

    Crew(job.process().start(lambda _, rank=rank: member(rank)) for rank in range(3)).results()


@pytest.mark.needs("kills")
def test_the_name_of_a_killed_job_is_free_even_if_a_child_lives_on(job):
    def member(g):
        g.counter("c").add()
        if (child := os.fork()) == 0:
            signal.pause()
        return child

    crew = job.crew(2)
    children = crew.run(member)
    try:
        job.close()
        assert job.crew(3).run(lambda g: g.counter("c").read()) == [0] * 3
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)


@pytest.mark.needs("shared_memory")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
def test_another_users_process_cannot_join(job):
    first = job.joining(rank=0, size=2)
    first.await_sleep()
    name = job.name

    def as_another_user(_):
        os.setuid(NOBODY)
        return [
            error_of(ff.join, job=name, timeout=0.2, **options) for options in ({}, {"rank": 1, "size": 2})
        ]

    assert [type(error) for error in job.process().run(as_another_user)] == [ff.Timeout] * 2
    assert not first.has_result()
    crew = Crew([first, job.joining(rank=1, size=2)])
    assert crew.results() == [0, 1]
    crew.run(assert_works)
