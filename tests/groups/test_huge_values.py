"""Sizes that do not fit 31 bits."""

import numpy as np
import pytest

# Gigabytes of fresh pages can take a busy machine a minute.
PATIENCE = 300
pytestmark = [pytest.mark.huge, pytest.mark.timeout(PATIENCE + 30)]

LENGTH = 2**31 + 1
# A prime, so that a piece which lands in the wrong place shows.
STRIDE = 1_000_003


def marks(salt):
    return (np.arange(len(range(0, LENGTH, STRIDE))) % 97 + salt).astype(np.uint8)


def marked(salt):
    """Mostly untouched zeros, which take no memory."""
    array = np.zeros(LENGTH, np.uint8)
    array[::STRIDE] = marks(salt)
    array[-1] = salt
    return array


def assert_sum_of_marked(array, *salts):
    assert array.shape == (LENGTH,)
    expected = sum(map(marks, salts))
    assert np.array_equal(array[::STRIDE], expected)
    assert array[-1] == sum(salts)
    assert np.count_nonzero(array) == len(expected) + 1


def by_broadcast(g):
    # In place on the root, which saves a copy.
    array = marked(1 + g.rank)
    assert_sum_of_marked(g.broadcast(array, out=array if g.rank == 0 else None), 1)


def by_gather(g):
    gathered = g.gather(marked(1) if g.rank == 1 else np.arange(3))
    if g.rank == 0:
        assert gathered[0].tolist() == [0, 1, 2]
        assert_sum_of_marked(gathered[1], 1)


def by_allreduce(g):
    array = marked(1 + g.rank)
    assert_sum_of_marked(g.allreduce(array, out=array), 1, 2)


def by_send(g):
    if g.rank == 0:
        g.send({"x": marked(1)}, 1)
    else:
        assert_sum_of_marked(g.recv()["x"], 1)


def by_board(g):
    if g.rank == 0:
        g.board("b").publish(marked(1))
    else:
        assert_sum_of_marked(g.board("b").wait(0).value, 1)


@pytest.mark.parametrize("member", [by_broadcast, by_gather, by_allreduce])
def test_a_huge_array_goes_through_a_collective(job, member):
    job.crew(2).start(member).results(PATIENCE)


@pytest.mark.needs("own_transport")
@pytest.mark.parametrize("member", [by_send, by_board])
def test_a_huge_array_goes_from_one_member_to_another(job, member):
    job.crew(2).start(member).results(PATIENCE)
