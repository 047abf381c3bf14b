"""From a laptop to real Slurm over real ssh, and to real Grid Engine."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from batch_support import own_path, start_grid_engine, status_of, write_cluster_file
from cli_support import DEADLINE, lines_of, output_of, until_exists, wait_until
from dmlc_support import assert_all_have_one_model, xgboost_command
from launch_support import AWKWARD
from mpi_support import LAUNCHERS, OVER_TCP, SETTINGS

SOLVE = "trajectory --seed {seed}"
RUN = ["--count", "600", "--fold", "mean", "--seed", "9"]
IN_PYTHON = """
import os, subprocess, sys, time
import numpy as np, fanfold as ff

def task(settings):
    index = ff.task().index
    with open(settings["here"] + "/begun", "a") as file:
        print(index, os.uname()[1], file=file)
    while index >= 300 and not os.path.exists(settings["here"] + "/go"):
        time.sleep(0.01)
    printed = subprocess.check_output(["trajectory", "--seed", str(ff.task().seed)], text=True)
    return np.loadtxt(printed.splitlines(), skiprows=1)

items = [{"here": os.getcwd()}] * 600
run = ff.run if os.environ.get("LOCALLY") else ff.Cluster("cluster.ini").run
print(run(task, items, fold=ff.Mean(), seed=9, run_dir=os.environ.get("LOCALLY", "run")).value.mean.tolist())
"""


class Queue:
    """Slurm has three nodes, and is reached through h1. Grid Engine is on the caller's own host."""

    def __init__(self, cluster, backend):
        self.cluster, self.backend = cluster, backend
        variables = SETTINGS["mpich"] | OVER_TCP | {"UCX_NET_DEVICES": "eth0"}
        variables |= {"PATH": f"{own_path()}:{LAUNCHERS['mpich'].parent}:/usr/bin:/bin"}
        variables |= {"SLURM_CONF": cluster.environment["SLURM_CONF"]}
        setup = "\n".join(f"export {name}={value}" for name, value in variables.items())
        if backend == "slurm":
            cluster.start_sshd()
            cluster.start_slurm()
            write_cluster_file("nodes = 3\nppn = 1\ntime = 10", backend="slurm", remote="h1", setup=setup)
        else:
            start_grid_engine(cluster)
            write_cluster_file("ppn = 2\ntime = 10", backend="sge", setup=setup)
        self.environment = cluster.environment | {"FANFOLD_LIVENESS": "2"}

    def fanfold(self, *arguments):
        return self.cluster.run("fanfold", *arguments, env=self.environment)

    def end_job(self, number):
        assert self.cluster.run("scancel" if self.backend == "slurm" else "qdel", number).returncode == 0


@pytest.fixture(params=["slurm", "sge"])
def queue(cluster, request):
    yield Queue(cluster, request.param)
    cluster.await_nothing_left()


@pytest.mark.parametrize("caller", ["command", "python"])
def test_a_run_gives_the_local_bits_though_its_job_and_its_caller_are_ended(queue, caller):
    here = Path.cwd()
    gated = f"echo {{}} $(uname -n) >>{here}/begun; [ {{}} -lt 300 ] || {until_exists(here / 'go')}; {SOLVE}"
    command = ["fanfold", "map", "--cluster", "cluster.ini", "--run-dir", "run", *RUN, gated]
    if caller == "python":
        command = [sys.executable, "-c", IN_PYTHON]
    with subprocess.Popen([*queue.cluster.on(), *command], env=queue.environment) as first:
        try:
            wait_until(lambda: Path("run/fanfold-job").exists() and lines_of("begun"))
            wait_until(lambda: (status_of("run", queue.fanfold)["done"] or 0) >= 100)
        finally:
            first.send_signal(signal.SIGKILL)
    queue.end_job(status_of("run", queue.fanfold)["id"])
    wait_until(lambda: status_of("run", queue.fanfold)["submissions"] == 2)
    Path("go").touch()
    done = queue.cluster.run(*command, env=queue.environment)
    assert done.returncode == 0, done.stderr

    begun = [line.split() for line in lines_of("begun")]
    assert {host for _, host in begun} == ({"h1", "h2", "h3"} if queue.backend == "slurm" else {"switch"})
    assert len(begun) < 850 and status_of("run", queue.fanfold)["submissions"] == 2
    assert not list(Path("the cluster").iterdir())
    if caller == "python":
        assert done.stdout == subprocess.check_output(
            command, env=os.environ | {"LOCALLY": "local"}, text=True, timeout=DEADLINE
        )
    else:
        assert done.stdout == output_of(*RUN, SOLVE)


def test_each_process_of_a_command_gets_its_words_byte_for_byte(queue):  # L1
    script = "import os, sys; open(f'{os.uname()[1]}-{os.getpid()}', 'wb')"
    script += ".write(b'\\0'.join(map(os.fsencode, sys.argv[1:])))"
    done = queue.fanfold(
        "submit", "--cluster", "cluster.ini", "--wait", "--", sys.executable, "-Sc", script, *AWKWARD
    )
    assert done.returncode == 0, done.stderr + queue.fanfold("logs", done.stdout.strip()).stdout
    written = [path.read_bytes().split(b"\0") for path in Path("the cluster").iterdir() if path.is_file()]
    assert written == [[*map(os.fsencode, AWKWARD)]] * (3 if queue.backend == "slurm" else 2)


def test_cancel_ends_a_running_job(queue):
    handle = queue.fanfold(
        "submit", "--cluster", "cluster.ini", "--", "sh", "-c", "echo begun; exec sleep 600"
    ).stdout.strip()
    wait_until(lambda: "begun" in queue.fanfold("logs", handle).stdout)
    assert status_of(handle, queue.fanfold)["state"] == "running"
    assert queue.fanfold("cancel", handle).returncode == 0
    assert status_of(handle, queue.fanfold)["state"] == "cancelled"


def test_a_map_in_the_shell_of_a_batch_script_is_local(cluster):  # L7
    cluster.start_slurm()
    done = cluster.run(
        "sbatch", "--wait", "-n3", "-o", "out", "--wrap", "fanfold map --count 10 --fold sum echo"
    )
    assert done.returncode == 0 and "45" in Path("out").read_text().split()


def test_dmlc_submit_on_grid_engine(cluster):
    start_grid_engine(cluster)
    submit = [
        "fanfold",
        "dmlc-submit",
        "--cluster=sge",
        "--queue=all.q",
        "--jobname=boost",
        "--num-workers=2",
    ]
    assert_all_have_one_model(cluster.run(*submit, *xgboost_command("current")), 2)
    assert cluster.run(*submit, "sh", "-c", "[ $DMLC_TASK_ID = 1 ] && exit 5; sleep 600").returncode == 5
    wait_until(lambda: cluster.run("qstat").stdout == "")
    assert not list(Path("boost.log").glob("connect_info*"))
