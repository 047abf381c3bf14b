"""Agents learn from each other, and none waits for one that sleeps."""

import re
import subprocess
from pathlib import Path

from cli_support import DEADLINE
from examples_support import await_line, example, running
from launch_support import launch


def reports_in(printed):
    """Each finished agent's error, and the last iteration that it saw of each other."""
    return {
        int(agent): (float(error), {int(a): int(i) for a, i in re.findall(r"agent (\d+) at (\d+)", others)})
        for agent, error, others in re.findall(r"agent (\d+): error (\S+)(.*)", printed)
    }


def test_others_finish_while_one_agent_sleeps(launch_engine):
    command = example("gossip", "--members=2", "--sleep")
    with running("-n", "6", "--", *command, stdin=subprocess.PIPE) as job:
        await_line("agent 1: ")
        await_line("agent 2: ")
        early = reports_in(Path("out").read_text())
        assert {agent: seen[0] for agent, (_, seen) in early.items()} == {1: 0, 2: 0}
        job.communicate(b"\n", DEADLINE)
        assert job.returncode == 0
    reports = reports_in(Path("out").read_text())
    assert reports[0][1] == {1: 200, 2: 200}
    assert all(error < 0.02 for error, _ in reports.values())


def test_sleeper_starts_from_the_weights_of_the_other():
    command = example("gossip", "--iterations=5", "--sleep")
    with running("-n", "2", "--", *command, stdin=subprocess.PIPE) as job:
        await_line("agent 1: ")
        job.communicate(b"\n", DEADLINE)
    reports = reports_in(Path("out").read_text())
    assert reports[0][0] < reports[1][0] / 2


def test_processes_must_fill_the_rows():
    done = launch("-n", "2", "--", *example("gossip", "--members=3"))
    assert done.returncode == 2
    assert "--members must divide the 2 processes, but is 3" in done.stderr
