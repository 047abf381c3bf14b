"""`run_dir`: what is kept, and what is run again."""

import json
import math
import operator
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli_support import DEADLINE, lines_of, wait_until
from python_support import note, numbers_in, printed_by, run_script, started_script

import fanfold as ff

STORED = Path(__file__).with_name("run-folder-0.1")


@pytest.fixture
def noisy():
    def task(x):
        note("runs", x)
        return x + ff.task().rng.normal()

    return task


def take_runs():
    runs = sorted(numbers_in("runs"))
    Path("runs").unlink(missing_ok=True)
    return runs


def take_runs_after_spot_check(stored):
    """The first run is of a task below `stored`."""
    checked = numbers_in("runs")[0]
    runs = take_runs()
    runs.remove(checked)
    assert checked < stored
    return runs


def saved_count():
    snapshot = Path("run/fanfold-status.json")
    return json.loads(snapshot.read_text())["done"] if snapshot.exists() else 0


@pytest.mark.slow
def test_t6_coordinator_killed_half_way():
    source = """
        import sys
        from python_support import gated, note

        def task(x):
            note("runs", x)
            return (gated(x) if x >= 500 else x) * ff.task().rng.lognormal()

        items = range(int(sys.argv[2]), 1000)
        print(ff.run(task, items, workers=2, fold=ff.Mean(), seed=6, run_dir=sys.argv[1]).value)
    """
    with started_script(source, "run", 0) as coordinator:
        wait_until(lambda: saved_count() == 500 and len(lines_of("started")) == 2)
        coordinator.kill()
        coordinator.communicate(timeout=DEADLINE)
    take_runs()
    note("gate")

    changed = run_script(source, "run", 1)
    assert "RunMismatch" in changed.stderr
    assert take_runs() == []

    resumed = printed_by(source, "run", 0)
    assert take_runs_after_spot_check(500) == list(range(500, 1000))
    assert resumed == printed_by(source, "clean", 0)


@pytest.mark.parametrize("fold", [None, ff.Sum(), ff.Mean(), operator.add])
def test_finished_run_is_not_redone_and_more_items_extend_it(pool, serial_pool, noisy, fold):
    first = pool.run(noisy, range(37), fold=fold, run_dir="run")
    take_runs()
    assert (
        serial_pool.run(noisy, iter(range(37)), fold=fold, run_dir=Path("run"), tries=3, timeout=50) == first
    )
    assert (take_runs_after_spot_check(37) if fold else take_runs()) == []
    extended = pool.run(noisy, list(range(100)), fold=fold, run_dir="run")
    assert (take_runs_after_spot_check(37) if fold else take_runs()) == list(range(37, 100))
    assert extended == pool.run(noisy, range(100), fold=fold, seed=first.seed)


def test_failed_tasks_run_anew(pool, noisy):
    def task(x):
        if x in (5, 64) and not Path("mended").exists():
            raise OSError("not yet")
        return noisy(x)

    with pytest.raises(ff.TasksFailed):
        pool.run(task, range(100), fold=ff.Mean(), seed=1, run_dir="run")
    take_runs()
    note("mended")
    run = pool.run(task, range(100), fold=ff.Mean(), seed=1, run_dir="run")
    assert take_runs_after_spot_check(100) == [5, 64]
    assert run == pool.run(task, range(100), fold=ff.Mean(), seed=1)


def test_tighter_target_carries_on(pool, noisy):
    def average(target, **options):
        return pool.run(noisy, [0] * 5000, fold=ff.Mean(), seed=1, until_stderr=target, **options)

    loose = average(0.1, run_dir="run")
    assert average(0.1, run_dir="run") == loose
    tight = average(0.03, run_dir="run")
    assert tight.done > loose.done
    assert tight == average(0.03)


def test_journal_is_kept_when_a_merge_fails(serial_pool):
    def merge(a, b):
        return a + b if len(a + b) < 100 or Path("mended").exists() else None

    def run():
        return serial_pool.run(lambda x: note("runs", x) or [x], range(100), fold=merge, run_dir="run")

    with pytest.raises(ff.FoldFailed):
        run()
    take_runs()
    note("mended")
    assert run().value == list(range(100))
    assert len(take_runs()) < 100


def test_large_results_come_back_writable(pool):
    for _ in range(2):
        results = pool.run(lambda x: np.full(200_000, x), range(3), run_dir="run").value
        assert [set(result) for result in results] == [{0}, {1}, {2}]
        for result in results:
            result += 5


def test_stored_results_get_the_scripts_own_class():
    source = """
        import dataclasses
        from python_support import note

        @dataclasses.dataclass
        class Point:
            x: int

        def task(point):
            note("runs", point.x)
            return Point(point.x + 1)

        print(ff.run(task, [Point(1), Point(2)], workers=1, run_dir="run").value == [Point(2), Point(3)])
    """
    assert printed_by(source) == printed_by(source) == ["True"]
    assert take_runs() == [1, 2]


def test_folder_written_by_version_0_1_is_resumed_and_extended(pool):
    shutil.copytree(STORED, "run")
    run = pool.run(math.sqrt, range(80), fold=ff.Mean(), run_dir="run")
    assert run == pool.run(math.sqrt, range(80), fold=ff.Mean(), seed=2026)
    assert json.loads(Path("run/fanfold-status.json").read_text())["resumed"] == 50
