"""The group examples give the same results under mpirun."""

import re

import numpy as np
from cli_support import run
from examples_support import example
from mpi_support import run_ranks


def printed_on_mpi(size, command):
    done = run_ranks("openmpi", size, command, FANFOLD_ENGINE="mpi")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_rollouts():
    rollouts = example("rollouts", "--rounds=3", "--steps=2000")
    printed = printed_on_mpi(2, [*rollouts, ":", "-n", "2", "env", "FANFOLD_ROLE=server", *rollouts])
    assert "learner 1, 2 samplers" in printed
    assert re.findall("weights: .+", printed)[0] == re.findall("weights: .+", run(rollouts).stdout)[0]


def test_live_histogram():
    printed_on_mpi(4, example("live_histogram", "--interval=0.02", "--events=2000", "--bins=7"))
    assert np.load("histogram.npy").tolist() == np.bincount(np.r_[:2000, :4000] % 7).tolist()


def test_gossip():
    errors = re.findall(r"agent \d+: error (\S+)", printed_on_mpi(4, example("gossip", "--members=2")))
    assert len(errors) == 2
    assert all(float(error) < 0.02 for error in errors)
