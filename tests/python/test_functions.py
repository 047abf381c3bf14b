"""Which functions can be tasks, and what they see."""

import functools
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from cli_support import DEADLINE, lines_of, run
from python_support import occupied, printed_by

import fanfold as ff


def test_lambdas_closures_partials_methods_and_callable_objects(pool):
    class Scaler:
        def __call__(self, x):
            return factor * x

    def recursive(x):
        return factor + recursive(x - 1) if x else 0

    factor = 3
    for function in (
        lambda x: 3 * x,
        recursive,
        functools.partial(np.multiply, 3),
        Scaler(),
        Scaler().__call__,
    ):
        assert pool.submit(function, 2).result(DEADLINE) == 6
        assert list(pool.map(function, [1, 2])) == pool.run(function, [1, 2]).value == [3, 6]


def test_script_with_no_guard_runs_once_and_keeps_its_classes():
    source = """
        import dataclasses, enum
        from python_support import note

        note("script ran")

        class Spin(enum.Enum):
            UP = 1

        class Diverged(Exception):
            pass

        @dataclasses.dataclass
        class State:
            spin: Spin

            def label(self):
                return LABEL

        def diverge():
            raise Diverged("at once")

        LABEL = "before"
        with ff.Pool(2) as pool:
            (state,) = pool.map(lambda spin: State(spin), [Spin.UP])
            print(type(state) is State, state.spin is Spin.UP, pool.submit(State.label, state).result())
            print(type(pool.submit(diverge).exception()) is Diverged)
        LABEL = "after"
        print(state.label())
    """
    assert printed_by(source) == ["True True before", "True", "after"]
    assert len(lines_of("script ran")) == 1


def test_code_with_no_file_as_in_a_notebook():
    cells = "import fanfold as ff\npool = ff.Pool(1)\n"
    cells += "".join(f"def f(x): return x * {k}\nprint(*pool.map(f, [1, 2]))\n" for k in (2, 3))
    done = run([sys.executable, "-"], cells)
    assert (done.stdout, done.stderr) == ("2 4\n3 6\n", "")


def test_module_that_became_importable_after_the_pool_started(pool, monkeypatch):
    pool.submit(abs, 1).result(DEADLINE)
    Path("late_arrival.py").write_text("def double(x): return 2 * x\n")
    monkeypatch.syspath_prepend(os.getcwd())
    assert pool.submit(__import__("late_arrival").double, 4).result(DEADLINE) == 8


def test_tasks_start_in_the_callers_directory_at_the_call(serial_pool, tmp_path):
    def wander(_=None):
        start = os.getcwd()
        os.chdir("/")
        return start

    for folder in (tmp_path / "one", tmp_path / "two"):
        folder.mkdir()
        os.chdir(folder)
        expected = [str(folder)] * 50
        assert [serial_pool.submit(wander).result(DEADLINE) for _ in expected] == expected
        assert list(serial_pool.map(wander, expected)) == serial_pool.run(wander, expected).value == expected


@pytest.mark.parametrize("container", [list, np.array, lambda values: dict(enumerate(values))])
def test_captured_data_that_changes_in_place_between_submits(serial_pool, container):
    data = container([0])

    def read():
        return data[0]

    futures = []
    with occupied(serial_pool):
        for value in (1, 2, 1):
            data[0] = value
            futures.append(serial_pool.submit(read))
    assert [future.result(DEADLINE) for future in futures] == [1, 2, 1]


def test_captured_name_that_is_rebound_between_submits(serial_pool):
    def inner():
        return scale

    def outer():
        return inner()

    scale = 1
    assert serial_pool.submit(outer).result(DEADLINE) == 1
    scale = 2
    assert serial_pool.submit(outer).result(DEADLINE) == 2


def test_pool_inside_a_task(pool):
    nested = pool.submit(lambda: ff.run(abs, range(10), workers=1, fold=ff.Sum()).value)
    assert nested.result(DEADLINE) == 45


def test_argument_from_a_module_that_became_importable_after_the_pool_started(serial_pool, monkeypatch):
    serial_pool.submit(abs, 1).result(DEADLINE)
    Path("late_argument.py").write_text("class Box: size = 3\n")
    monkeypatch.syspath_prepend(os.getcwd())
    assert serial_pool.submit(getattr, __import__("late_argument").Box(), "size").result(DEADLINE) == 3


def test_tasks_see_the_arguments_of_the_script_at_the_call(serial_pool, monkeypatch):
    def read():
        return sys.argv[1:]

    for word in ("one", "two", "one"):
        monkeypatch.setattr(sys, "argv", ["script.py", word])
        assert serial_pool.submit(read).result(DEADLINE) == [word]


@pytest.mark.slow
def test_cached_helpers_of_a_script():
    source = """
        import functools, typing

        Size = typing.NewType("Size", int)

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        class Grid:
            @functools.cached_property
            def size(self) -> Size:
                return self.scaled(2)

            @functools.lru_cache(maxsize=4, typed=True)
            def scaled(self, x):
                return SCALE * x

        def task(n):
            return fibonacci(n), Grid().size, Grid.scaled.cache_info().maxsize

        with ff.Pool(1) as pool:
            for SCALE in (1, 2):
                print(pool.submit(task, 80).result(), *pool.map(fibonacci, [10]))
            print(*pool.run(task, [10], run_dir="run").value)
    """
    expected = [f"(23416728348467685, {size}, 4) 55" for size in (2, 4)] + ["(55, 4, 4)"]
    assert printed_by(source) == printed_by(source) == expected


def test_single_dispatch_helper_of_a_script():
    source = """
        import functools, sys

        @functools.singledispatch
        def size(value):
            return 1

        @size.register
        def _(value: list):
            return sum(map(size, value))

        size(eval(sys.argv[1]))  # fills its cache, which is not compared
        print(ff.run(lambda value: size(value), [0, [0, [0, 0]]], workers=1, run_dir="run").value)
    """
    assert printed_by(source, "0") == printed_by(source, "[0.5]") == ["[1, 3]"]
