"""The trajectory example gives the bits of one machine on three hosts, whatever carries it."""

import json
from pathlib import Path

import pytest
from cli_support import DEADLINE, fanfold_map, lines_of, run, until_exists, wait_until
from hosts_support import NAMES
from mpi_support import MPIS, across

RUN = ["--count", "4000", "--fold", "mean", "--until-stderr", "0.015", "--seed", "9", "-o", "mean.json"]
SOLVE = "trajectory --seed {seed}"
# No task ends before every host has begun one.
MEET = "; ".join(['touch "ran.$(uname -n)"', *(until_exists(f"ran.{host}") for host in NAMES)])


@pytest.fixture(scope="module")
def on_one_machine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shm")
    done = fanfold_map(*RUN, SOLVE, cwd=folder)
    assert done.returncode == 0, done.stderr
    saved = (folder / "mean.json").read_bytes()
    assert json.loads(saved)["stop_reason"] == "target_reached"
    return saved


@pytest.mark.parametrize("mpi", MPIS)
def test_on_mpi(on_one_machine, hosts, mpi):
    launcher, environment = across(hosts, mpi)
    done = run([*launcher, "fanfold", "map", *RUN, f"{MEET}; {SOLVE}"], env=environment)
    assert done.returncode == 0, done.stderr
    assert Path("mean.json").read_bytes() == on_one_machine


@pytest.mark.parametrize("absence", ["within the lease", "past the lease"])
def test_on_redis_with_a_host_that_is_cut_off_and_comes_back(
    on_one_machine, hosts, redis, start_on, monkeypatch, absence
):
    monkeypatch.setenv("FANFOLD_JOB", "atoms")
    if absence == "within the lease":
        monkeypatch.delenv("FANFOLD_LIVENESS")
    # The run stands still at task 200 until the cut, and at task 400 until h3 has started a later one.
    task = (
        f"{MEET}; if [ {{}} -ge 200 ]; then {until_exists('cut')}; fi;"
        f'if [ {{}} -ge 400 ]; then touch "late.$(uname -n)"; {until_exists("late.h3")}; fi; {SOLVE}'
    )
    workers = [start_on(host, "fanfold", "worker", "-j1", "--idle", "50") for host in NAMES]
    coordinator = start_on("switch", "fanfold", "map", "-j0", *RUN, f"echo {{}} >>begun; {task}")
    wait_until(lambda: any(int(index) >= 200 for index in lines_of("begun")))
    hosts.cut_off("h3")
    Path("cut").touch()
    wait_until(lambda: Path("late.h1").exists() or Path("late.h2").exists())
    if absence == "past the lease":
        wait_until(lambda: any("on h3" in line for line in lines_of("switch")))
    hosts.reconnect("h3")

    assert coordinator.wait(DEADLINE) == 0, lines_of("switch")
    assert Path("mean.json").read_bytes() == on_one_machine
    assert [worker.poll() for worker in workers] == [None] * 3
    wait_until(lambda: not redis.keys())
