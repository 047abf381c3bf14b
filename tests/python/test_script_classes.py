"""Classes that travel by value: those of a script, a notebook or a function."""

import dataclasses
import gc
import textwrap
import weakref

import pytest
from cli_support import DEADLINE, lines_of
from python_support import note, occupied, printed_by

import fanfold as ff

MODEL = """
    SCALE = 1

    class Model:
        offset = 0

        def apply(self, x):
            return SCALE * x + self.offset

    def make_and_apply(x):
        return Model().apply(x)
"""


def with_model(source):
    return textwrap.dedent(MODEL) + textwrap.dedent(source)


def test_methods_see_the_globals_of_their_own_call():
    source = """
        with ff.Pool(1) as pool:
            for SCALE, Model.offset in [(1, 0), (2, 0), (1, 0), (1, 5), (1, 0)]:
                print(
                    pool.submit(make_and_apply, 10).result(),
                    pool.submit(lambda model: model.apply(10), Model()).result(),
                    *pool.map(make_and_apply, [10]),
                    *pool.map(lambda model: model.apply(10), [Model()]),
                    *pool.run(make_and_apply, [10]).value,
                )
    """
    assert printed_by(with_model(source)) == [" ".join([str(x)] * 5) for x in (10, 20, 10, 15, 10)]


def test_jobs_that_overlap_keep_their_own_globals():
    source = """
        with ff.Pool(1) as pool:
            maps = []
            for SCALE in (1, 2):
                maps.append(pool.map(make_and_apply, [1] * 20, buffersize=1))
                maps.append(pool.map(lambda model: model.apply(1), [Model()] * 20, buffersize=1))
            SCALE = 3
            print(*{(*row, pool.submit(make_and_apply, 1).result()) for row in zip(*maps)})
    """
    assert printed_by(with_model(source)) == ["(1, 1, 2, 2, 3)"]


def test_merge_sees_the_globals_of_its_own_run():
    source = """
        def merge(a, b):
            a.total += b.apply(b.total)
            return a

        def task(model):
            model.total = 1
            return model

        with ff.Pool(2) as pool:
            for SCALE in (1, 2, 3):
                print(pool.run(task, [Model(), Model()], fold=merge).value.total)
    """
    assert printed_by(with_model(source)) == ["2", "3", "4"]


def test_deleted_attribute_is_gone_in_the_runner(serial_pool):
    class Settings:
        verbose = True

    def read():
        return hasattr(Settings, "verbose")

    assert serial_pool.submit(read).result(DEADLINE)
    del Settings.verbose
    assert not serial_pool.submit(read).result(DEADLINE)


def test_class_that_only_an_annotation_names_is_kept_current(serial_pool):
    class Reader:
        def read(self):
            return value

    def task(reader: Reader):
        return reader.read()

    for value in (1, 2):
        assert serial_pool.submit(task, Reader()).result(DEADLINE) == value


def test_result_leaves_the_callers_class_alone(pool):
    class Reader:
        def read(self):
            return value

    value = 1
    reader = pool.submit(Reader).result(DEADLINE)
    value = 2
    assert (type(reader), reader.read()) == (Reader, 2)


def test_result_outlives_the_callers_class(pool):
    # With a member that can change in place, the pool does not keep the class.
    kind = dataclasses.make_dataclass("Pair", ["a", "b"], namespace={"scratch": bytearray()})
    alive = weakref.ref(kind)
    with occupied(pool):
        future = pool.submit(kind, 1, 2)
        del kind
        gc.collect()
        assert alive() is None
    assert dataclasses.astuple(future.result(DEADLINE)) == (1, 2)


def test_classes_of_one_name_stay_apart(pool):
    def make_class(factor):
        class Scaler:
            def scale(self):
                return factor

        return Scaler

    items = [make_class(factor)() for factor in range(6)]
    for _ in range(2):
        merged = pool.run(lambda item: [item], items, fold=lambda a, b: a + b, run_dir="run").value
        assert [type(item) for item in merged] == [type(item) for item in items]
    assert list(pool.map(lambda item: item.scale(), items)) == list(range(6))


@pytest.mark.slow
@pytest.mark.parametrize("place", ["script", "function"])
@pytest.mark.parametrize("named_by", ["task", "items alone"])
def test_resumed_results_and_merges_get_the_scripts_classes(place, named_by):
    classes = """
        class Spin(enum.Enum):
            UP = 1

        @dataclasses.dataclass
        class State:
            spin: Spin
            count: int
    """
    run = f"""
        def merge(a, b):
            if type(a) is not type(b) or a.spin is not b.spin:
                raise TypeError("two classes")
            return dataclasses.replace(a, count=a.count + b.count)

        task = {"lambda _: State(Spin.UP, 1)" if named_by == "task" else "lambda state: state"}
        items = [State(Spin.UP, 1)] * int(sys.argv[1])
        with ff.Pool(2) as pool:
            print(pool.run(task, items, run_dir="list").value == items)
            print(pool.run(task, items, fold=merge, run_dir="fold").value == State(Spin.UP, len(items)))
    """
    body = textwrap.dedent(classes) + textwrap.dedent(run)
    if place == "function":
        body = f"def main():{textwrap.indent(body, '    ')}\nmain()"
    for count in (7, 7, 40):
        assert printed_by(f"import dataclasses, enum, sys\n{body}", count) == ["True", "True"]


def test_class_that_a_notebook_defines_again_gets_the_stored_results():
    source = """
        import dataclasses

        earlier = []
        with ff.Pool(1) as pool:
            for count in (3, 4):
                @dataclasses.dataclass
                class Point:
                    x: int

                earlier.append(Point)
                run = pool.run(lambda x: Point(x), range(count), run_dir="run")
                print(run.value == [Point(x) for x in range(count)])
    """
    assert printed_by(source) == ["True", "True"]


def test_stored_result_of_a_class_that_is_gone_is_named():
    source = """
        class {name}:
            pass

        run = ff.run(lambda _: {name}(), [0], workers=1, run_dir="run", force=True, on_error="skip")
        print([failure.message for failure in run.failures])
    """
    assert printed_by(source.format(name="Old")) == ["[]"]
    assert "the class Old is no longer defined" in printed_by(source.format(name="New"))[0]


class Tracer:
    """Notes each time that it is taken apart or rebuilt."""

    def __reduce__(self):
        note("reduced")
        return note, ("rebuilt",)


@pytest.mark.parametrize("call", ["map", "run", "journaled run"])
def test_class_of_the_items_is_pickled_per_call_and_not_per_item(serial_pool, call):
    @dataclasses.dataclass
    class Point:
        x: int
        tracer = Tracer()

    def counts(size):
        before = len(lines_of("reduced")), len(lines_of("rebuilt"))
        points = [Point(x) for x in range(size)]
        Point.size = size
        if call == "map":
            results = list(serial_pool.map(lambda point: point.x, points))
        else:
            folder = f"run{size}" if call == "journaled run" else None
            results = serial_pool.run(lambda point: point.x, points, run_dir=folder).value
        assert results == list(range(size))
        return len(lines_of("reduced")) - before[0], len(lines_of("rebuilt")) - before[1]

    assert counts(200) == counts(2)


def test_items_share_large_data_that_their_class_captures():
    source = """
        import numpy as np

        TABLE, WORDS = np.arange(10**6), [str(x) for x in range(10**4)]

        class Lookup:
            def at(self, x):
                return int(TABLE[x]), WORDS[x]

        with ff.Pool(2) as pool:
            print(list(pool.map(lambda lookup, x: lookup.at(x), [Lookup()] * 500, range(500)))[-1])
    """
    assert printed_by(source) == ["(499, '499')"]


def test_script_classes_in_a_pool_inside_a_task():
    source = """
        def outer(_):
            (model,) = ff.run(lambda model: model, [Model()], workers=1).value
            return model, type(model) is Model, ff.run(make_and_apply, [10], workers=1).value

        SCALE = 2
        ((model, *rest),) = ff.run(outer, [0], workers=1).value
        print(type(model) is Model, *rest)
    """
    assert printed_by(with_model(source)) == ["True True [20]"]


def test_initializers_globals_reach_code_in_items_and_arguments():
    source = """
        import threading

        def prepare():
            global SCALE, lock
            SCALE, lock = 7, threading.Lock()
            Model.offset = 100

        class Locked:
            def apply(self, x):
                with lock:
                    return SCALE * x

        def call(function):
            return function(1)

        functions = [make_and_apply, Model().apply, Locked().apply, lambda x: SCALE * x]
        with ff.Pool(1, initializer=prepare) as pool:
            print([pool.submit(call, function).result() for function in functions])
            print(list(pool.map(call, functions)))
            print(pool.run(call, functions).value)
            print(type(pool.submit(Locked).result()) is Locked)
    """
    assert printed_by(with_model(source)) == ["[107, 107, 7, 7]"] * 3 + ["True"]


def test_object_that_the_initializer_made_or_changed():
    source = """
        class Network:
            weight = None

            def __call__(self):
                return self.weight

        network = Network()

        def prepare():
            global model
            model, network.weight = Model(), 3

        with ff.Pool(1, initializer=prepare) as pool:
            SCALE = 2
            print(pool.submit(lambda: (isinstance(model, Model), model.apply(1), network())).result())
            print(pool.submit(lambda: model.apply(1)).result())
    """
    assert printed_by(with_model(source)) == ["(True, 2, 3)", "1"]


def test_task_that_makes_its_own_classes(pool):
    def task(field):
        return [dataclasses.make_dataclass("Row", [field])(0)]

    rows = pool.run(task, "abcd", fold=lambda a, b: a + b).value
    assert [vars(row) for row in rows] == [{field: 0} for field in "abcd"]


def test_items_class_that_cannot_be_pickled_fails_its_tasks_alone(pool):
    class Holder:
        source = (x for x in ())

    with pytest.raises(ff.TasksFailed, match=r"1 of 2 tasks failed.*cannot pickle 'generator'"):
        pool.run(bool, [Holder(), 1])
