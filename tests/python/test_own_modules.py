"""A journal records the versions of the user's modules that ran."""

import os
import py_compile
from pathlib import Path

import pytest
from python_support import printed_by

MODEL = "class Model:\n    def step(self): return {0}\ndef step(_=None): return {0}\n"


def write_model(value, name="model"):
    Path(f"{name}.py").write_text(MODEL.format(value))


@pytest.mark.slow
@pytest.mark.parametrize("items", ["[model.Model().step]", "[model.step]", "iter([model.step])"])
def test_edit_to_a_module_that_only_the_items_reach(items):
    source = f"""
        import model

        with ff.Pool(1) as pool:
            for force in (False, True):
                try:
                    print(pool.run(lambda step: step(), {items}, run_dir="run", force=force).value)
                except ff.RunMismatch as error:
                    print(error)
    """
    write_model(1)
    assert printed_by(source) == printed_by(source) == ["[1]"] * 2
    write_model(2)
    refusal, forced = printed_by(source)
    assert "the module model" in refusal
    assert forced == "[1]"


def test_edit_to_a_module_that_only_a_later_item_reaches():
    source = """
        import model

        try:
            print(ff.run(lambda step: step(), [int, model.step], workers=1, run_dir="run").value)
        except ff.RunMismatch as error:
            print(error)
    """
    write_model(1)
    assert printed_by(source) == printed_by(source) == ["[0, 1]"]
    write_model(2)
    assert "item 1 has changed" in printed_by(source)[0]


@pytest.mark.parametrize("call", ["model.step, [0]", "lambda step: step(), [int, model.step]"])
def test_warm_pool_runs_and_records_an_edit(call):
    source = f"""
        import model

        with ff.Pool(1) as pool:
            print(pool.submit(model.step).result())
            open("model.py", "w").write({MODEL.format(2)!r})
            run = pool.run({call}, run_dir="run")
            print(run.value[-1])
            print(pool.submit(model.step).result())
        print(ff.run({call}, workers=1, run_dir="run").value[-1])
    """
    write_model(1)
    assert printed_by(source) == ["1", "2", "2", "2"]


def test_module_that_is_edited_during_a_run_is_imported_as_it_was():
    source = f"""
        def task(_):
            with open("model.py", "w") as file:
                file.write({MODEL.format(2)!r})
            import model
            return model.step()

        print(ff.run(task, [0], workers=1, run_dir="run").value)
    """
    write_model(1)
    assert printed_by(source) == ["[1]"]


def test_bytecode_from_before_an_edit_in_the_same_second_is_not_run():
    source = """
        def task(_):
            import model
            return model.step()

        print(ff.run(task, [0], workers=1, run_dir="run").value)
    """
    second = 1_700_000_000
    write_model(1)
    os.utime("model.py", (second, second))
    bytecode = py_compile.compile("model.py", invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    os.utime(bytecode, (second, second + 0.25))
    write_model(2)
    os.utime("model.py", (second, second + 0.5))
    assert printed_by(source) == ["[2]"]
