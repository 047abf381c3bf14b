"""The flags, variables and retries of `fanfold dmlc-submit`, on this machine."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from cli_support import run, write_program
from dmlc_support import (
    assert_all_have_one_model,
    own_lines,
    ps_lite_command,
    submit,
    submit_locally,
    xgboost_command,
)
from launch_support import AWKWARD, AWKWARD_FLAGS, ECHO_AWKWARD

import fanfold as ff
from fanfold.dmlc import xgboost_args

SHOW = [
    sys.executable,
    "-Sc",
    "import json, os; print(json.dumps({k[5:]: v for k, v in os.environ.items() if k[:5] == 'DMLC_'}))",
]


def variables_of(done):
    assert done.returncode == 0, done.stderr
    return sorted(map(json.loads, done.stdout.splitlines()), key=lambda each: each.get("TASK_ID", "~"))


def test_the_variables_of_rabit_workers():
    found = variables_of(submit_locally(2, *SHOW))
    common = {
        "NUM_WORKER": "2",
        "NUM_SERVER": "0",
        "ROLE": "worker",
        "JOB_CLUSTER": "local",
        "NUM_ATTEMPT": "0",
    }
    tracker = {"TRACKER_URI": "127.0.0.1", "TRACKER_PORT": found[0]["TRACKER_PORT"]}
    assert found == [common | tracker | {"TASK_ID": task} for task in "01"]
    assert 9091 <= int(tracker["TRACKER_PORT"]) <= 9998


def test_the_variables_of_ps_lite():
    found = variables_of(submit_locally(2, "--num-servers=1", *SHOW))
    roles = [(each["ROLE"], each.get("TASK_ID")) for each in found]
    assert roles == [("worker", "0"), ("worker", "1"), ("server", "2"), ("scheduler", None)]
    assert len({(each["PS_ROOT_URI"], each["PS_ROOT_PORT"]) for each in found}) == 1
    assert not any("TRACKER_URI" in each for each in found)


def test_no_other_job_takes_the_schedulers_port():
    nested = "echo $DMLC_PS_ROOT_PORT; "
    nested += "fanfold dmlc-submit --cluster local --num-workers 1 printenv DMLC_TRACKER_PORT"
    done = submit_locally(1, "--num-servers", "1", "sh", "-c", f"[ $DMLC_ROLE != worker ] || {{ {nested}; }}")
    assert len(set(done.stdout.split())) == 2, done.stderr


def test_a_link_acts_the_same_and_the_commands_words_are_its_own():  # L1
    Path("dmlc-submit").symlink_to(shutil.which("fanfold"))
    write_program("show", ECHO_AWKWARD)
    ignored = ["--worker-memory", "1.5G", "--queue", "q", "--auto-file-cache", "False", "--files", "f"]
    words = [*AWKWARD, "--num-workers", "5"]
    command = ["./dmlc-submit", "--num-work", "1", *ignored, *AWKWARD_FLAGS, "show", *words]
    assert run(command, env=os.environ | {"DMLC_SUBMIT_CLUSTER": "local"}).returncode == 0
    assert Path("got-0").read_bytes().split(b"\0") == [*map(os.fsencode, words + AWKWARD)]
    assert not Path("got-1").exists()


def test_a_whole_command_line_in_one_word_is_the_shells():
    assert submit_locally(1, "echo $DMLC_ROLE | tr a-z A-Z").stdout == "WORKER\n"
    assert submit_locally(1, "echo $DMLC_ROLE", "$(id)").stdout == "worker $(id)\n"
    assert submit_locally(1, "--env", "B:2", "A=1", "sh", "-c", "echo $A $B").stdout == "1 2\n"


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.7", "current"])
def test_nobody_waits_for_a_worker_that_has_ended_without_joining(version):
    done = submit_locally(
        2, "sh", "-c", '[ $DMLC_TASK_ID = 1 ] || exec "$@"', "sh", *xgboost_command(version)
    )
    assert done.returncode != 0 and "task '0' waits for task 1, which has ended" in done.stderr


def test_workers_that_all_ran_alone_get_a_warning():
    done = submit_locally(2, "true")
    assert done.returncode == 0 and "xgboost_args()" in done.stderr


def test_a_process_is_tried_again_alone_and_then_fails_the_job():
    script = "echo $DMLC_TASK_ID $DMLC_NUM_ATTEMPT $#; [ $DMLC_TASK_ID = 0 ] || [ $DMLC_NUM_ATTEMPT = 2 ]"
    done = submit_locally(2, "--local-num-attempt", "2", "sh", "-c", script)
    assert own_lines(done) == ["0 0 0", "1 0 0", "1 1 0", "1 2 0"]

    limited = os.environ | {"DMLC_NUM_ATTEMPT": "1", "TOKEN": "hunter2"}
    script += "; [ $DMLC_TASK_ID = 1 ] && exit 4; sleep 600"
    done = submit_locally(2, "--local-num-attempt=5", "--log-file", "log", "sh", "-c", script, env=limited)
    assert done.returncode == 4 and "hunter2" not in done.stderr
    assert "rank 1 (worker, attempt 1" in done.stderr.splitlines()[-1]
    assert Path("log").read_text() == done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--num-workers 1", "give --cluster, or set DMLC_SUBMIT_CLUSTER"),
        ("--cluster local", "give --num-workers"),
        ("--cluster yarn --num-workers 1", "does not support yarn"),
        ("--cluster ssh --num-workers 1", "give --host-file"),
        ("--cluster local --num 1", "'--num' is the start of several flags"),
        (
            "--cluster local --num-workers 1 --worker-memory 2t",
            "--worker-memory '2t': give a number and g or m",
        ),
        ("--cluster local --num-workers 1 --log-level WARN", "give INFO or DEBUG"),
        ("--cluster local --num-workers 1 --log-file no/log", "cannot write the log 'no/log'"),
        ("--cluster local --num-workers 1 --host-ip 10.77.9.9", "cannot listen at 10.77.9.9"),
    ],
)
def test_bad_flags_are_refused_before_anything_starts(flags, message):
    done = submit(*flags.split(), "touch", "started")
    assert done.returncode == 255 and message in done.stderr
    assert not Path("started").exists()


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 2, 7])
@pytest.mark.parametrize("version", ["1.7", "current"])
def test_xgboost_trains(version, size):
    done = submit_locally(size, *xgboost_command(version))
    assert_all_have_one_model(done, size)
    assert "rank 0 is done" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.7", "current"])
def test_a_group_that_has_formed_is_tried_again_as_a_whole(version):
    script = """
import os, numpy as np, xgboost as xgb
arguments = {name: os.environ[name] for name in ("DMLC_TRACKER_URI", "DMLC_TASK_ID")}
xgb.collective.init(**arguments, DMLC_TRACKER_PORT=int(os.environ["DMLC_TRACKER_PORT"]))
rank = xgb.collective.get_rank()
if (rank, os.environ["DMLC_NUM_ATTEMPT"]) == (1, "0"):
    os.kill(os.getpid(), 9)
total = xgb.collective.allreduce(np.ones(1), xgb.collective.Op.SUM)
print(rank, os.environ["DMLC_TASK_ID"], int(total[0]))
xgb.collective.finalize()
"""
    done = submit_locally(3, "--local-num-attempt=1", xgboost_command(version)[0], "-c", script)
    assert own_lines(done) == ["0 0 3", "1 1 3", "2 2 3"]
    assert "restarting the group (1 of 1)" in done.stderr


def test_mxnet_sums_on_ps_lite():
    done = submit_locally(2, "--num-servers", "2", *ps_lite_command())
    assert own_lines(done) == ["rank 0 of 2: 11", "rank 1 of 2: 11"]


def test_the_helper_refuses_to_let_xgboost_train_alone(monkeypatch):
    with pytest.raises(ff.InvalidInput, match="DMLC_TRACKER_URI is not set"):
        xgboost_args()
    monkeypatch.setenv("DMLC_TRACKER_URI", "127.0.0.1")
    monkeypatch.setenv("DMLC_TRACKER_PORT", "9091")
    assert xgboost_args() == {"DMLC_TRACKER_URI": "127.0.0.1", "DMLC_TRACKER_PORT": 9091}
