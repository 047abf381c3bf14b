"""`task()`, seeds and reseeding."""

import random

import numpy as np
import pytest
from cli_support import DEADLINE, lines_of, wait_until
from python_support import die, note

import fanfold as ff


@pytest.fixture
def draws():
    return lambda _: (ff.task().seed, ff.task().rng.random(), random.random(), np.random.random())


def test_task_knows_its_index_and_attempt(pool):
    def task(_):
        return ff.task().index, ff.task().attempt, isinstance(ff.task().rng, np.random.Generator)

    assert pool.run(task, "abc").value == [(index, 0, True) for index in range(3)]


def test_task_outside_a_task_is_an_error():
    with pytest.raises(ff.Error, match="outside a task"):
        ff.task()


def test_draws_depend_only_on_the_seed_and_the_index(pool, serial_pool, draws):
    run = pool.run(draws, range(200), seed=7)
    assert run.seed == 7
    assert serial_pool.run(draws, ["other items"] * 100, seed=7).value == run.value[:100]
    every_draw = np.ravel(run.value + pool.run(draws, range(200), seed=8).value)
    assert len(set(every_draw)) == len(every_draw)


def test_seed_mapping_is_the_one_that_stored_runs_used(pool):
    run = pool.run(lambda _: (ff.task().seed, ff.task().rng.bit_generator.random_raw()), range(2), seed=2026)
    assert run.value == [(1293153029, 7785156515201790007), (2050383118, 13010874140161597633)]


def test_fresh_seed_is_kept_and_repeats_the_run(pool, draws):
    first, second = pool.run(draws, range(5)), pool.run(draws, range(5))
    assert first.seed != second.seed
    assert pool.run(draws, range(5), seed=first.seed).value == first.value


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_task_seeds_are_in_range_and_distinct(pool, seed):
    # Seeds drawn at random would collide here but for one run in 30,000.
    seeds = pool.run(lambda _: ff.task().seed, range(210_000), seed=seed, reseed=False).value
    assert len(set(seeds)) == len(seeds)
    assert 1 <= min(seeds) <= max(seeds) <= 2**31 - 1


def test_retry_after_an_error_or_a_crash_gets_the_same_draws(pool, draws):
    def task(item):
        note("draws", draws(item))
        if ff.task().attempt == 0:
            raise RuntimeError("once")
        return die() if ff.task().attempt == 1 else True

    assert pool.run(task, [0], tries=2).value == [True]
    first, *later = lines_of("draws")
    assert later == [first, first]


def test_rng_is_one_stream_within_a_task(pool):
    ((first, second),) = pool.run(lambda _: (ff.task().rng.random(), ff.task().rng.random()), [0]).value
    assert first != second


@pytest.mark.parametrize("call", ["submit", "map", "run"])
def test_global_generators_are_left_alone_but_by_a_reseeding_run(serial_pool, call):
    def draw(_):
        return random.random(), np.random.random()

    serial_pool.submit(lambda: (random.seed(3), np.random.seed(3))).result(DEADLINE)
    if call == "submit":
        drawn = serial_pool.submit(draw, 0).result(DEADLINE)
    else:
        (drawn,) = (
            serial_pool.map(draw, [0]) if call == "map" else serial_pool.run(draw, [0], reseed=False).value
        )
    assert drawn == (random.Random(3).random(), np.random.RandomState(3).random())


def test_runners_start_with_streams_of_their_own():
    def first_draws():
        note("draws", random.random())
        note("draws", np.random.random())

    with ff.Pool(2, initializer=first_draws):
        wait_until(lambda: len(lines_of("draws")) == 4)
    assert len(set(lines_of("draws"))) == 4
