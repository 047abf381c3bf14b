"""A run folder refuses another run, and knows its own."""

import functools
import operator
import sys
from pathlib import Path

import numpy as np
import pytest
from cli_support import lines_of
from python_support import printed_by

import fanfold as ff


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 2}, "seed"),
        ({"fold": ff.Max()}, "fold"),
        ({"fold": None}, "fold"),
        ({"fold": ff.Histogram(4, 0, 9)}, "fold"),
        ({"reseed": False}, "reseed"),
        ({"items": [1, 2, 4]}, "item|input"),
        ({"items": [1, 3, 2]}, "item|input"),
        ({"items": [1, 2, 3.0]}, "item|input"),
        ({"items": iter([1, 2])}, "item|input"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_change_that_force_does_not_accept(pool, change, named):
    call = {"items": [1, 2, 3], "fold": ff.Histogram(4, 0, 8), "seed": 1, "run_dir": "run"}
    pool.run(abs, **call)
    with pytest.raises(ff.RunMismatch, match=named):
        pool.run(abs, **call | change, force=True)
    assert pool.run(abs, **call).value.counts.tolist() == [1, 2, 0, 0]


def scaling(factor):
    return lambda x: x * int(np.sum(factor))


def calling(inner):
    return lambda x: inner(x)


def with_attribute(factor):
    def task(x):
        return x * task.factor

    task.factor = factor
    return task


def first_of(values):
    return lambda x: x * next(iter(values))


@pytest.mark.parametrize(
    ("double", "triple", "named"),
    [
        (lambda x: x * 2, lambda x: x * 3, "code"),
        (lambda x, k=2: x * k, lambda x, k=3: x * k, "default"),
        (scaling(2), scaling(3), "factor"),
        (scaling(np.array([1, 1])), scaling(np.array([1, 2])), "factor"),
        (calling(lambda x: x * 2), calling(lambda x: x * 3), "inner"),
        (calling(functools.cache(lambda x: x * 2)), calling(functools.cache(lambda x: x * 3)), "inner"),
        (with_attribute(2), with_attribute(3), "factor"),
        (calling(with_attribute(2)), calling(with_attribute(3)), "inner"),
        (first_of({0: 2}.values()), first_of({0: 3}.values()), "values"),
        (first_of({2: 0}.keys()), first_of({3: 0}.keys()), "values"),
        (first_of(memoryview(b"\2")), first_of(memoryview(b"\3")), "values"),
        (first_of({2: 0, 3: 0}), first_of({3: 0, 2: 0}), "values"),
        (functools.partial(operator.mul, 2), functools.partial(operator.mul, 3), "function"),
    ],
)
def test_changed_function_needs_force_once(pool, double, triple, named):
    pool.run(double, [1, 2], run_dir="run")
    with pytest.raises(ff.RunMismatch, match=named):
        pool.run(triple, [1, 2, 3], run_dir="run")
    assert pool.run(triple, [1, 2, 3], run_dir="run", force=True).value == [2, 4, 9]
    assert pool.run(triple, [1, 2, 3], run_dir="run").value == [2, 4, 9]


@pytest.mark.slow
@pytest.mark.parametrize(
    "reading",
    [
        "import sys\ndef task(_): return sys.argv[1]",
        "def task(_):\n    from sys import argv\n    return argv[1]",
        "import argparse\ndef task(_): return argparse.ArgumentParser().parse_known_args()[1][0]",
        "import settings\ndef task(_): return settings.WORD",
    ],
)
def test_changed_arguments_of_the_script_that_the_function_reads(reading):
    source = f"""{reading}
try:
    print(*ff.run(task, [0], workers=1, run_dir="run").value)
except ff.RunMismatch as error:
    print(error)
"""
    Path("settings.py").write_text("import sys\nWORD = sys.argv[1]\n")
    assert printed_by(source, "one") == printed_by(source, "one") == ["one"]
    assert "sys.argv" in printed_by(source, "two")[0]


def test_arguments_of_the_script_that_no_task_reads_may_change(pool, monkeypatch):
    Path("with_entry_point.py").write_text(
        "import sys\ndef step(x): return x\nif __name__ == '__main__': print(sys.argv)\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    for workers in ("1", "2"):
        monkeypatch.setattr(sys, "argv", ["script.py", workers])
        assert pool.run(__import__("with_entry_point").step, [1], run_dir="run").value == [1]


def test_changed_method_of_the_items_class_needs_force(pool):
    def items(factor, count):
        class Scaler(int):
            def scale(self):
                return factor * self

        return map(Scaler, range(1, count + 1))

    def run(factor, count, **options):
        return pool.run(lambda item: item.scale(), items(factor, count), run_dir="run", **options).value

    assert run(2, 2) == [2, 4]
    with pytest.raises(ff.RunMismatch, match=r"the items' class .*Scaler"):
        run(3, 3)
    assert run(3, 3, force=True) == [2, 4, 9]


def test_error_at_the_first_item_is_no_mismatch(pool):
    class Item:
        pass

    def items(error=None):
        if error:
            raise error
        yield Item()

    pool.run(bool, items(), run_dir="run")
    with pytest.raises(OSError, match="no disk") as caught:
        pool.run(bool, items(OSError("no disk")), run_dir="run")
    assert (caught.value.run.done, caught.value.run.stop_reason) == (0, "interrupted")
    assert pool.run(bool, items(), run_dir="run").value == [True]


def test_changed_merge_is_named(pool):
    pool.run(abs, [1, 2], fold=lambda a, b: a + b, run_dir="run")
    with pytest.raises(ff.RunMismatch, match="merge"):
        pool.run(abs, [1, 2], fold=lambda a, b: a - b, run_dir="run")


def test_equal_items_match_however_they_were_built(pool):
    table, shared = np.arange(6).reshape(2, 3), [1]
    first = [{"a": 1, "b": 2}, table, [shared, shared]]
    second = [{"b": 2, "a": 1}, np.asfortranarray(table), [[1], [1]]]
    assert pool.run(repr, first, run_dir="run") == pool.run(repr, second, run_dir="run")


def test_hash_seed_and_line_numbers_do_not_matter():
    source = """
        from python_support import note

        WORDS = {"alpha", "beta", "gamma", "delta"}

        def task(item):
            note("runs")
            return len(item) + len(WORDS) + ("x" in {"one", "two", "three", "four"})

        items = [WORDS, frozenset(WORDS), dict.fromkeys(WORDS), [(WORDS,)]]
        print(ff.run(task, items, workers=1, run_dir="run").value)
    """
    assert printed_by(source, PYTHONHASHSEED="1") == ["[8, 8, 8, 5]"]
    assert printed_by(f"\n\n{source}", PYTHONHASHSEED="2") == ["[8, 8, 8, 5]"]
    assert len(lines_of("runs")) == 4


def test_edit_to_a_module_that_the_users_module_imports():
    source = """
        import model

        with ff.Pool(1) as pool:
            for force in (False, True):
                try:
                    print(pool.run(model.step, [1, 2], run_dir="run", force=force).value)
                except ff.RunMismatch as error:
                    print(error)
    """
    Path("model.py").write_text("import physics\ndef step(x): return physics.scale(x)\n")
    Path("physics.py").write_text("def scale(x): return 2 * x\n")
    assert printed_by(source) == ["[2, 4]"] * 2
    Path("physics.py").write_text("def scale(x): return 30 * x\n")
    refusal, forced = printed_by(source)
    assert "physics" in refusal
    assert "model" not in refusal
    assert forced == "[2, 4]"
