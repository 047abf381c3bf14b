"""A call finds its earlier batch job, and no other's."""

import math
import shutil
from pathlib import Path

import pytest
from batch_support import install_stand_in, write_cluster_file
from cli_support import fanfold_map, lines_of, output_of, started, until_exists, wait_until

import fanfold as ff

STORED = Path(__file__).with_name("format-1") / "cluster"
ON_CLUSTER = ["--cluster", "cluster.ini"]
SUM = [*ON_CLUSTER, "--fold", "sum", "--file", "sim.sh", "--file", "scale.txt"]
SUM += [". ./sim.sh {} scale.txt $RATE", ":::", "1", "2"]


@pytest.fixture
def submissions(monkeypatch):
    """Counts the jobs. The present directory holds two finished ones of release 0.1.0."""
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    Path("handles").rename(".fanfold")
    monkeypatch.setenv("RATE", "1")
    write_cluster_file(backend="pbspro", rootdir="cluster")
    stand_in = install_stand_in(monkeypatch, "pbspro")
    return lambda: len(list(stand_in.glob("*.job")))


def test_a_command_finds_its_job_of_format_1_until_a_variable_changes(submissions, monkeypatch):
    assert (output_of(*SUM), output_of(*SUM), submissions()) == ("3\n", "3\n", 0)
    monkeypatch.setenv("RATE", "2")
    assert (output_of(*SUM), submissions()) == ("3\n", 1)


def test_python_finds_its_job_of_format_1_and_another_function_does_not(submissions):
    cluster = ff.Cluster("cluster.ini")
    assert (cluster.run(math.sqrt, [1, 4, 9], fold=ff.Sum(), seed=3).value, submissions()) == (6, 0)
    assert (cluster.run(lambda x: x, [1, 4, 9], fold=ff.Sum(), seed=3).value, submissions()) == (14, 1)


def test_a_file_that_the_job_has_made_does_not_make_it_another_call(submissions):
    call = [*ON_CLUSTER, f"echo {{}} | tee {Path('made').absolute()}", ":::", "a"]
    assert output_of(*call) == Path("made").read_text() == "a\n"
    assert "the result of an earlier job" in fanfold_map(*call).stderr
    assert submissions() == 1


def test_a_file_that_a_running_job_has_changed_gets_no_second_job(submissions):
    log, gate = Path("log").absolute(), Path("go").absolute()
    log.touch()
    call = [*ON_CLUSTER, f"echo {{}} | tee -a {log}; {until_exists(gate)}", ":::", "a"]
    with started(*call, text=True) as caller:
        assert "submitted job" in caller.stderr.readline()
        wait_until(lambda: lines_of(log))
    refused = fanfold_map(*call)
    gate.touch()
    assert refused.returncode == 255 and f"the file {log} changed" in refused.stderr
    handle = refused.stderr.partition("the run folder ")[2].partition(" holds")[0]
    assert (output_of("--run-dir", handle, "--force", *call), submissions()) == ("a\n", 1)
