"""A task sees the caller's process-wide settings as they are at the call, and its log reaches the caller."""

import decimal
import logging
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from cli_support import DEADLINE, lines_of, wait_until
from python_support import closed_gate, die, first_time, printed_by, torch_python, wait_for

import fanfold as ff


def by_each_call(pool, function):
    return [
        pool.submit(function, 0).result(DEADLINE),
        *pool.map(function, [0]),
        *pool.run(function, [0]).value,
    ]


def raises(action):
    def task(_):
        try:
            action()
        except (Warning, ArithmeticError) as error:
            return type(error).__name__
        return None

    return task


def test_warning_filters(pool):
    class Diverged(UserWarning):
        pass

    task = raises(lambda: warnings.warn("diverged", Diverged, stacklevel=1))
    for action, raised in (("error", "Diverged"), ("ignore", None)):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.filterwarnings(action, "div", Diverged)
            assert by_each_call(pool, task) == [raised] * 3


def test_floating_point_errors(pool):
    task = raises(lambda: np.float64(1) / 0)
    for mode, raised in (("raise", "FloatingPointError"), ("ignore", None)):
        with np.errstate(divide=mode):
            assert by_each_call(pool, task) == [raised] * 3


def test_decimal_context_changed_in_place(pool):
    def third(_):
        return str(decimal.Decimal(2) / 3)

    with decimal.localcontext() as context:
        for context.prec, context.rounding in (
            (3, decimal.ROUND_DOWN),
            (3, decimal.ROUND_UP),
            (50, "ROUND_UP"),
        ):
            assert by_each_call(pool, third) == [third(0)] * 3
        inexact = raises(lambda: third(0))
        assert by_each_call(pool, inexact) == [None] * 3
        context.traps[decimal.Inexact] = True
        assert by_each_call(pool, inexact) == ["Inexact"] * 3


def test_recursion_limit(pool):
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(4321)
    try:
        assert by_each_call(pool, lambda _: sys.getrecursionlimit()) == [4321] * 3
    finally:
        sys.setrecursionlimit(before)


def test_variables_that_are_set_changed_and_removed(monkeypatch):
    def read(_):
        return os.environ.get("EARLY"), os.environ.get("LATE"), os.popen("echo $OMP_NUM_THREADS").read()

    monkeypatch.setenv("EARLY", "1")
    with ff.Pool(1) as pool:
        assert by_each_call(pool, read) == [("1", None, "1\n")] * 3
        monkeypatch.setenv("LATE", "ü")
        monkeypatch.setenv("OMP_NUM_THREADS", "8")
        monkeypatch.delenv("EARLY")
        assert by_each_call(pool, read) == [(None, "ü", "1\n")] * 3
        monkeypatch.delenv("LATE")
        assert by_each_call(pool, read) == [(None, None, "1\n")] * 3


def test_variable_set_between_two_joblib_calls():
    source = """
        import os, joblib, fanfold.joblib

        for os.environ["MODE"] in "ab":
            print(joblib.Parallel(2, backend="fanfold")([joblib.delayed(os.getenv)("MODE")]))
    """
    assert printed_by(source) == ["['a']", "['b']"]


def test_default_dtype_of_pytorch_also_when_the_task_imports_it():
    source = """
        import torch

        def late(_):
            import torch
            return str(torch.ones(1).dtype)

        torch.set_default_dtype(torch.float64)
        print(ff.run(late, [0, 1], workers=1).value)
    """
    assert printed_by(source, python=torch_python()) == ["['torch.float64', 'torch.float64']"]


def test_imports_are_not_broken_by_filters_that_the_caller_set_after_them():
    Path("old.py").write_text(
        "import warnings\nwarnings.warn('old', DeprecationWarning)\ndef one(_): return 1\n"
    )
    source = """
        import warnings, old

        warnings.simplefilter("error")
        print(ff.run(old.one, [0], workers=1).value)
    """
    assert printed_by(source) == ["[1]"]


def test_what_the_initializer_sets_wins():
    source = """
        import decimal, logging, os, warnings
        import numpy as np

        def set_up():
            os.environ["MODE"] = "runner"
            decimal.getcontext().prec = 7
            np.seterr(divide="ignore")
            warnings.filterwarnings("ignore", "slow")
            logging.basicConfig(filename="runner.log", format="%(message)s", level=logging.DEBUG)

        def task():
            warnings.warn("slow")
            logging.debug("detail")
            context, errors = decimal.getcontext(), np.geterr()
            return os.environ["MODE"], context.prec, context.rounding, errors["divide"], errors["over"]

        logging.basicConfig(filename="caller.log")
        with ff.Pool(1, initializer=set_up) as pool:
            os.environ["MODE"] = "caller"
            decimal.setcontext(decimal.Context(prec=40, rounding=decimal.ROUND_UP))
            np.seterr(all="raise")
            warnings.simplefilter("error")
            print(*pool.submit(task).result())
    """
    assert printed_by(source) == ["runner 7 ROUND_UP ignore raise"]
    assert (lines_of("runner.log"), lines_of("caller.log")) == (["detail"], [])


def test_records_reach_the_handlers_before_the_results_at_the_callers_levels(pool, caplog):
    def task(_):
        logging.getLogger("sim.step").debug("step %d", 1, extra={"lock": sys.stdout})
        logging.getLogger("other").info("unwanted")
        try:
            1 / 0  # noqa: B018
        except ZeroDivisionError:
            logging.exception("failed")

    calls = (
        lambda: pool.submit(task, 0).result(DEADLINE),
        lambda: list(pool.map(task, [0])),
        lambda: pool.run(task, [0]),
    )
    for level, wanted in ((logging.DEBUG, ["step 1", "failed"]), (logging.INFO, ["failed"])):
        for call in calls:
            with caplog.at_level(level, "sim"):
                caplog.clear()
                call()
                assert caplog.messages == wanted
    assert "ZeroDivisionError" in caplog.text
    assert caplog.records[0].process != os.getpid()


def test_records_arrive_while_the_task_runs_and_outlive_its_crash(pool, caplog):
    def task():
        logging.warning("attempt %d", ff.task().attempt)
        wait_for("gate")
        return die() if first_time("crash") else None

    with closed_gate():
        future = pool.submit(task)
        wait_until(lambda: caplog.messages)
    future.result(DEADLINE)
    assert caplog.messages == ["attempt 0", "attempt 1"]


def test_merge_may_log(pool, caplog):
    def merge(a, b):
        logging.warning("merging")
        return a + b

    assert pool.run(abs, range(64), fold=merge).value == 2016
    assert len(caplog.messages) >= 63


@pytest.mark.parametrize("call", ["pool.map(sim.step, range(3))", "pool.run(sim.step, range(3))"])
def test_each_record_is_written_once_though_a_module_adds_a_handler_at_import(call):
    Path("sim.py").write_text(
        "import logging\nlog = logging.getLogger('sim')\nlog.addHandler(logging.FileHandler('sim.log'))\n"
        "def step(n): log.info('step %d', n)\n"
    )
    source = f"""
        import logging, sim

        logging.basicConfig(filename="all.log", level=logging.INFO, format="%(message)s")
        with ff.Pool(1, initializer=logging.info, initargs=["ready"]) as pool:
            {call}
    """
    printed_by(source)
    steps = ["step 0", "step 1", "step 2"]
    assert (lines_of("sim.log"), lines_of("all.log")) == (steps, ["ready", *steps])


def test_what_a_task_sets_up_for_itself_lasts():
    Path("exact.py").write_text(
        "import decimal, logging\ndecimal.getcontext().prec = 50\nlog = logging.getLogger('exact')\n"
        "log.setLevel(logging.INFO)\nlog.addHandler(logging.FileHandler('exact.log'))\n"
    )
    source = """
        import decimal, logging

        class Item: pass

        def task(_):
            import exact
            exact.log.info("step")
            return decimal.getcontext().prec

        logging.getLogger("exact")
        with ff.Pool(1) as pool:
            print(pool.run(task, [Item(), Item()]).value, pool.run(task, [0]).value)
            decimal.getcontext().prec = 9
            print(pool.run(task, [0]).value)
    """
    assert printed_by(source) == ["[50, 50] [50]", "[9]"]
    assert lines_of("exact.log") == ["step"] * 4


def test_sets_have_one_order_in_all_runners_and_runs():
    source = """print(ff.run(lambda _: list({f"name {n}" for n in range(20)}), [0], workers=1).value)"""
    assert printed_by(source) == printed_by(source)
