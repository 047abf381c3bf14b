"""Random generators that a function captures."""

import random
import warnings

import numpy as np
import pytest
from cli_support import DEADLINE
from python_support import printed_by

import fanfold as ff


def test_imported_functions_of_the_global_generators_are_reseeded_and_resume():
    source = """
        import random as stdlib
        from random import gauss, random

        import numpy as np
        from numpy.random import normal

        def imported(_):
            return random(), gauss(0, 1), normal()

        def qualified(_):
            return stdlib.random(), stdlib.gauss(0, 1), np.random.normal()

        with ff.Pool(2) as pool:
            drawn = pool.run(imported, range(50), seed=1, run_dir="run").value
            print(drawn == pool.run(qualified, range(50), seed=1).value, len(set(np.ravel(drawn))))
            print(len({pool.submit(normal).result() for _ in range(20)}))
    """
    assert printed_by(source) == printed_by(source) == ["True 150", "20"]


@pytest.mark.parametrize("make", [random.Random, np.random.RandomState, np.random.default_rng])
@pytest.mark.parametrize("call", ["submit", "map", "run"])
def test_generator_of_its_own_gets_one_warning(pool, make, call):
    generator = make(1)

    def draw(_):
        return generator.random()

    with pytest.warns(RuntimeWarning, match=r"draw captures a .* fanfold.task\(\).rng") as caught:
        for _ in range(3):
            getattr(pool, call)(draw, [0])
    assert [warning.filename for warning in caught] == [__file__]


def test_generator_that_an_items_class_captures_gets_a_warning(pool):
    generator = np.random.default_rng(1)

    class Walker:
        def step(self):
            return generator.random()

    with pytest.warns(RuntimeWarning, match="Walker captures a Generator") as caught:
        pool.run(lambda walker: walker.step(), [Walker(), Walker()])
    assert [warning.filename for warning in caught] == [__file__]


def test_generators_passed_as_items_get_no_warning(pool):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        drawn = pool.run(lambda rng: rng.random(), map(np.random.default_rng, range(3))).value
        drawn.append(pool.submit(lambda rng: rng.random(), np.random.default_rng(3)).result(DEADLINE))
        assert len(set(ff.run(lambda _: ff.task().rng.random(), range(3), workers=1).value)) == 3
    assert drawn == [np.random.default_rng(seed).random() for seed in range(4)]
