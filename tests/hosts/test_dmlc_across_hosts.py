"""Real clients under `fanfold dmlc-submit`, on each of its clusters."""

from pathlib import Path

import pytest
from dmlc_support import assert_all_have_one_model, own_lines, ps_lite_command, xgboost_command

each_cluster = pytest.mark.parametrize("way", ["ssh", "srun", "openmpi", "mpich"], indirect=True)


@each_cluster
@pytest.mark.parametrize("version", ["1.7", "current"])
def test_xgboost_trains(way, version):
    assert_all_have_one_model(
        way.submit("--num-workers=3", "--slurm-worker-nodes=3", *xgboost_command(version)), 3
    )


@pytest.mark.parametrize("way", ["ssh", "mpich"], indirect=True)
def test_mxnet_sums_on_ps_lite(way):
    done = way.submit("--num-workers=2", "--num-servers=1", *ps_lite_command())
    assert own_lines(done) == ["rank 0 of 2: 11", "rank 1 of 2: 11"]


@each_cluster
def test_every_cluster_gives_task_ids_and_tries_again(way):
    show = "echo $DMLC_ROLE $DMLC_TASK_ID $DMLC_JOB_CLUSTER $DMLC_TRACKER_URI"
    done = way.submit(
        "--num-workers=2", "--local-num-attempt=1", f"[ $DMLC_NUM_ATTEMPT$DMLC_TASK_ID != 01 ] && {show}"
    )
    name = {"mpirun": "mpi", "srun": "slurm"}.get(way.via, "ssh")
    assert {*done.stdout.splitlines()} == {f"worker {task} {name} 10.77.0.254" for task in (0, 1)}
    assert ("trying it again" if way.via == "ssh" else "restarting the group") in done.stderr


@pytest.mark.parametrize("way", ["ssh"], indirect=True)
def test_ssh_copies_the_folder_and_goes_round_the_hosts_servers_first(way, tmp_path_factory):
    Path("note").write_text("copied")
    there = tmp_path_factory.mktemp("there") / "it's a $folder"
    show = "echo $DMLC_ROLE $DMLC_TASK_ID $(uname -n) $DMLC_NODE_HOST $(cat note); touch ran-$DMLC_ROLE"
    done = way.submit("--num-workers=3", "--num-servers=1", "--sync-dst-dir", there, show)
    assert sorted(done.stdout.splitlines()) == [
        "scheduler switch copied",
        "server 3 h1 10.77.0.1 copied",
        "worker 0 h2 10.77.0.2 copied",
        "worker 1 h3 10.77.0.3 copied",
        "worker 2 h1 10.77.0.1 copied",
    ], done.stderr
    assert (there / "ran-worker").exists() and Path("ran-scheduler").exists()
