"""Ordinary programs that work with `ProcessPoolExecutor`, and mistakes that must not pass unnoticed."""

import multiprocessing
import operator
import os
import statistics
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from cli_support import DEADLINE
from python_support import printed_by

import fanfold as ff


def test_arguments_of_the_constructor():
    with ff.Pool(max_workers=3) as pool:
        assert pool.workers == 3
    with ff.Pool(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(abs, -1).result(DEADLINE) == 1
    with pytest.raises(ValueError, match="max_workers must be greater than 0"):
        ff.Pool(max_workers=0)
    with pytest.raises(TypeError, match="only one"):
        ff.Pool(1, max_workers=1)


def test_runner_is_replaced_after_max_tasks_per_child_and_no_task_is_charged():
    with ff.Pool(1, max_tasks_per_child=2) as pool:
        seen = pool.run(lambda _: (os.getpid(), ff.task().attempt), range(21)).value
    processes = [process for process, _ in seen]
    assert sorted(map(processes.count, set(processes))) == [1] + [2] * 10
    assert {attempt for _, attempt in seen} == {0}


class Exiting:
    def __reduce__(self):
        return sys.exit, ("no licence",)


def test_exit_while_a_result_or_an_error_is_unpickled_fails_that_task_alone(pool):
    def fail():
        raise ValueError(Exiting())

    assert isinstance(pool.submit(Exiting).exception(DEADLINE), SystemExit)
    assert isinstance(pool.submit(fail).exception(DEADLINE), ff.TaskError)
    run = pool.run(lambda make: make(), [Exiting, int], on_error="skip")
    assert (run.value, "SystemExit: no licence" in run.failures[0].message) == ([None, 0], True)
    assert pool.submit(abs, -1).result(DEADLINE) == 1


@pytest.mark.slow
def test_exit_in_a_callback_does_not_stop_other_futures(serial_pool, caplog):
    blocker = serial_pool.submit(lambda: __import__("python_support").wait_for("gate"))
    blocker.add_done_callback(lambda _: sys.exit())
    later = serial_pool.submit(abs, -1)
    open("gate", "w").close()
    assert later.result(DEADLINE) == 1
    assert "exception calling callback" in caplog.text


def test_whole_floats_count_as_integers(pool):
    assert pool.run(abs, [1], repeat=1e3, fold=ff.Sum()).value == 1000
    with pytest.raises(ff.InvalidInput, match=r"repeat must be an integer, not 2\.5"):
        pool.run(abs, [1], repeat=2.5)


def test_variable_that_cannot_be_pickled_is_named(pool):
    guard = {"lock": threading.Lock()}

    def helper():
        return guard

    assert "helper uses the variable guard" in str(pool.submit(lambda: helper()).exception(DEADLINE))
    with pytest.raises(ff.InvalidInput, match="helper uses the variable guard"):
        pool.run(lambda _: helper(), [0])


def test_traceback_shows_the_lines_of_a_notebook_cell():
    source = """
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell.instance()
        shell.run_cell("def task(x):\\n    return 1 / x  # the cell's line\\n")
        with ff.Pool(1) as pool:
            print("# the cell's line" in str(pool.submit(shell.user_ns["task"], 0).exception().__cause__))
    """
    assert printed_by(source, IPYTHONDIR=os.getcwd()) == ["True"]


@pytest.mark.parametrize(
    "fold", [sum, np.sum, np.mean, np.concatenate, statistics.mean, pd.concat, lambda a: a]
)
def test_function_that_reduces_a_list_is_refused_as_a_fold(pool, fold):
    with pytest.raises(ff.InvalidInput, match=r"two results.*Sum\(\)"):
        pool.run(np.ones, [2, 2], fold=fold)


@pytest.mark.parametrize("fold", [max, np.maximum, operator.or_, lambda a, b=0: max(a, b)])
def test_function_of_two_results_is_a_fold(pool, fold):
    assert pool.run(abs, [1, -3, 2], fold=fold).value == 3


def test_data_frame_gives_a_task_for_each_row(pool):
    table = pd.DataFrame({"size": [8, 16], "rate": [0.5, 1.5], "name": ["a", "b"]})
    rows = [{"size": 8, "rate": 0.5, "name": "a"}, {"size": 16, "rate": 1.5, "name": "b"}]
    assert pool.run(dict, table).value == pool.run(dict, table.set_index("size")).value == rows
    assert pool.run(lambda row: type(row["size"]), table[["size", "rate"]]).value == [int, int]
    with pytest.raises(ff.InvalidInput, match="several columns named 'size'"):
        pool.run(dict, table[["size", "size"]])


def test_classes_that_python_shapes_when_it_creates_them():
    source = """
        import abc, ctypes, dataclasses, enum, pydantic

        class Point:
            __slots__ = ("x", "__hidden")
            def __init__(self): self.x, self.__hidden = 1, 2
            def value(self): return self.x, self.__hidden, hasattr(self, "__dict__")

        @dataclasses.dataclass(slots=True, frozen=True)
        class Frozen:
            x: int = 3
            def value(self): return dataclasses.replace(self, x=4).x

        class Planet(enum.Enum):
            EARTH = (5, 6)
            HOME = (5, 6)
            def __init__(self, mass, radius): self.mass = mass
            def value_(self): return self.mass, Planet.HOME is self

        class Mode(enum.Flag):
            READ, WRITE, BOTH = 1, 2, 3
            def value_(self): return self is Mode.BOTH

        class Plugin(abc.ABC):
            known = {}
            def __init_subclass__(cls, key): Plugin.known[key] = cls.label

        class Solver(Plugin, key="s"):
            label = "solver"
            def value(self): return Plugin.known

        class Checked(type):
            def __new__(meta, name, bases, members):
                return super().__new__(meta, name, bases, members | {"twice": 2 * members["n"]})

        class Sized(metaclass=Checked):
            n = 4
            def value(self): return self.twice

        class Pair(ctypes.Structure):
            _fields_ = [("a", ctypes.c_int), ("b", ctypes.c_double)]
            def value(self): return self.a, self.b

        class Settings(pydantic.BaseModel):
            rate: float = 1
            def value(self): return Settings(rate="2").rate

        def use(thing):
            return (thing.value_ if isinstance(thing, enum.Enum) else thing.value)()

        things = [Point(), Frozen(), Planet.EARTH, Mode.READ | Mode.WRITE, Solver(), Sized()]
        things += [Pair(1, 2), Settings()]
        with ff.Pool(1) as pool:
            for thing in things:
                returned = pool.submit(lambda: thing).result()
                got = [pool.submit(use, thing).result(), *pool.run(use, [thing]).value, use(returned)]
                assert got == [use(thing)] * 3 and type(returned) is type(thing), (thing, got)
        print("same")
    """
    assert printed_by(source) == ["same"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "inner",
    [
        "ff.Pool(2)",
        "multiprocessing.get_context('fork').Pool(2)",
        "ProcessPoolExecutor(1, multiprocessing.get_context('spawn'))",
    ],
)
def test_pool_inside_a_task_runs_the_scripts_functions(inner):
    source = f"""
        import dataclasses, multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        @dataclasses.dataclass
        class Point:
            x: int

        def double(point): return Point(2 * point.x)

        def outer(n):
            with {inner} as pool:
                return list(pool.map(double, [Point(n), Point(1)]))

        if __name__ == "__main__":
            with ff.Pool(1) as pool:
                print(pool.submit(outer, 2).result(), pool.run(outer, [3]).value)
    """
    assert printed_by(source) == ["[Point(x=4), Point(x=2)] [[Point(x=6), Point(x=2)]]"]
