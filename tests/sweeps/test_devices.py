"""Threads and GPUs for each task. A device is only a name here."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from cli_support import DEADLINE, fanfold_map, lines_of, output_of, started, wait_until
from mpi_support import run_ranks
from python_support import die, first_time, note
from worker_support import ending_of

import fanfold as ff


def meeting(count):
    """A task that tells its devices once so many run at a time."""

    def task(_):
        if first_time("died"):
            die()
        note("met", subprocess.getoutput("echo $CUDA_VISIBLE_DEVICES"))
        wait_until(lambda: len(lines_of("met")) >= count)
        return os.environ["CUDA_VISIBLE_DEVICES"]

    return task


def test_each_runner_has_its_own_part_and_a_replacement_takes_it_over(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, GPU-8f6e,0,3,1,7,5,2,-1,4")
    assert sorted(ff.run(meeting(3), range(3), workers=3, gpus=2).value) == ["0,1", "3,GPU-8f6e", "7,5"]
    assert sorted(lines_of("met")) == ["0,1", "3,GPU-8f6e", "7,5"]
    with ff.Pool(gpus=4) as pool:
        assert pool.workers == 1


@pytest.mark.parametrize(
    ("flags", "visible", "message"),
    [
        (["--gpus", "1"], "", "a task needs 1 GPU, but none is free"),
        (["--gpus", "3"], "0,1", "a task needs 3 GPUs, but only 2 are free"),
        (["--gpus", "1", "-j3"], "0,1", "3 workers need 3 GPUs, but"),
        (["--threads", "4096"], "", "a task needs 4096 threads, but only"),
    ],
)
def test_more_than_the_machine_has_is_named_before_any_task_runs(monkeypatch, flags, visible, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    done = fanfold_map(*flags, "--count", "9", "touch")
    assert done.returncode == 255 and message in done.stderr and not os.listdir()


def test_with_the_workers_given_threads_may_outnumber_the_cores():
    done = fanfold_map("--threads", "4096", "-j1", "echo $OMP_NUM_THREADS #", ":::", "a")
    assert (done.stdout, "warning: a task has 4096 threads" in done.stderr) == ("4096\n", True)


def test_the_workers_of_one_host_get_different_devices(site, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    with ff.Pool(1, gpus=1) as pool:
        for name in "ab":
            site.worker(name)
        wait_until(lambda: pool.workers == 3)
        status, errors = ending_of(site.worker("c"))
        assert status == 255 and "a task needs 1 GPU, but none is free" in errors
        assert sorted(pool.map(meeting(3), range(3))) == ["0", "1", "2"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "message"), [("--gpus=9", "needs 9 GPUs"), ("--threads=4096", "needs 4096 threads")]
)
def test_a_pool_whose_workers_all_fall_short_does_not_wait_for_ever(site, monkeypatch, flag, message):
    monkeypatch.setenv("FANFOLD_LIVENESS", "2")
    site.worker("a", "--idle", "60", CUDA_VISIBLE_DEVICES="0")
    with started(flag, "echo", ":::", "a", text=True) as coordinator:
        errors = coordinator.communicate(timeout=DEADLINE)[1].splitlines()
    assert (
        coordinator.returncode == 255 and "only workers will run tasks" in errors[0] and message in errors[-1]
    )


def test_the_ranks_of_one_host_get_different_devices():
    visible = {"CUDA_VISIBLE_DEVICES": "4,5"}
    task = "echo $CUDA_VISIBLE_DEVICES >>met; until [ $(wc -l <met) -ge 2 ]; do sleep 0.01; done #"
    done = run_ranks("mpich", 3, ["fanfold", "map", "--gpus", "1", "--count", "6", task], **visible)
    assert done.returncode == 0 and sorted(lines_of("met")[:2]) == ["4", "5"] == sorted({*lines_of("met")})
    Path("script.py").write_text("import fanfold as ff; ff.Pool(gpus=3)")
    assert "no rank can run tasks" in run_ranks("mpich", 2, [sys.executable, "script.py"], **visible).stderr


def test_without_gpus_the_variable_stays_as_it_is(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert output_of("echo $CUDA_VISIBLE_DEVICES #", ":::", "a") == "0,1\n"
