"""What the processes of `fanfold launch` are given, and what is refused."""

import os
import uuid
from pathlib import Path

import pytest
from cli_support import DEADLINE, run, until_exists, wait_until, write_program
from launch_support import (
    AWKWARD,
    AWKWARD_FLAGS,
    ECHO_AWKWARD,
    FOREVER,
    READY,
    launch,
    launched,
    printed_lines,
    python,
    ready_ranks,
    sh,
)


def test_each_process_is_told_its_rank_and_role():
    show = "echo $FANFOLD_RANK $FANFOLD_ROLE $FANFOLD_SIZE $FANFOLD_SERVERS $FANFOLD_ATTEMPT $FANFOLD_ENGINE"
    assert printed_lines("-n", "2", "-s", "1", *sh(show + " $FANFOLD_LAUNCHED")) == [
        "0 worker 3 1 0 shm 1",
        "1 worker 3 1 0 shm 1",
        "2 server 3 1 0 shm 1",
    ]


def test_the_job_is_named_by_the_flag_else_the_variable_else_afresh(monkeypatch):
    def name(*arguments):
        (only,) = set(printed_lines("-n2", *arguments, "printenv", "FANFOLD_JOB"))
        return only

    assert name() != name()
    given = uuid.uuid4().hex
    monkeypatch.setenv("FANFOLD_JOB", given)
    assert name() == given
    assert name("--job", f"my {given}") == f"my {given}"
    (nested,) = printed_lines("-n1", "fanfold", "launch", "-n1", "printenv", "FANFOLD_JOB")
    assert nested != given


@pytest.mark.parametrize("folder", ["a folder", "a=b"])
@pytest.mark.parametrize("through_dry_run", [False, True])
def test_arguments_and_variables_arrive_byte_for_byte(folder, through_dry_run):
    Path(folder).mkdir()
    write_program(f"{folder}/echo", ECHO_AWKWARD)
    arguments = ["-n", "2", *AWKWARD_FLAGS, "--", f"{folder}/echo", *AWKWARD]
    if through_dry_run:
        script = launch("--dry-run", *arguments).stdout
        assert not list(Path().glob("got-*"))
        assert run(["sh", "-ec", script]).returncode == 0
    else:
        assert printed_lines(*arguments) == []
    for rank in range(2):
        assert Path(f"got-{rank}").read_bytes().split(b"\0") == [*map(os.fsencode, AWKWARD * 2)]


def test_the_last_env_wins_and_its_path_finds_the_command():
    Path("bin").mkdir()
    write_program("bin/show", "#!/bin/sh\necho $A")
    assert printed_lines("-n1", "--env", "A=1", "--env", "A=x=y", "--env", "PATH=bin", "show") == ["x=y"]


def test_only_rank_0_reads_standard_input():
    script = f"[ $FANFOLD_RANK = 0 ] && {until_exists('read')}; echo $FANFOLD_RANK:$(cat); touch read"
    assert printed_lines("-n2", *sh(script), stdin="hello") == ["0:hello", "1:"]


def test_threads_fit_the_cores_unless_the_user_chose(monkeypatch):
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    show = sh("echo $OMP_NUM_THREADS $MKL_NUM_THREADS")
    cores = len(os.sched_getaffinity(0))
    assert set(printed_lines("-n", str(cores), *show)) == {"1 1"}
    assert printed_lines("-n1", "--env", "OMP_NUM_THREADS=77,2", *show) == ["77,2 77"]
    monkeypatch.setenv("MKL_NUM_THREADS", "55")
    assert set(printed_lines("-n", str(cores), *show)) == {"1 55"}


def test_processes_inherit_no_descriptor_blocked_signal_or_pinning():
    assert printed_lines("-n2", *sh("ls /proc/$$/fd; true")) == ["0", "0", "1", "1", "2", "2"]
    status = ["grep", "-E", "SigBlk|Cpus_allowed:", "/proc/self/status"]
    assert printed_lines("-n1", *status) == sorted(run(status).stdout.splitlines())


@pytest.mark.parametrize(("limit", "count"), [("-n 1024", 256), ("-Sn 64", 40)])
def test_many_processes_run_at_once_under_a_limit_on_files(limit, count):
    os.mkfifo("gate")
    under = ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh"]
    script = sh(f"exec < gate; ulimit -n; {READY}; read _; true")
    with open("gate", "r+b", 0) as gate, launched("-n", str(count), *script, under=under) as process:
        ready_ranks(count)
        gate.close()
        assert process.communicate(timeout=DEADLINE) == (f"{limit.split()[1]}\n".encode() * count, b"")
        assert process.returncode == 0


def test_too_low_a_limit_on_files_is_named():
    done = run(["sh", "-c", "ulimit -n 64; fanfold launch -n 100 touch started"])
    assert done.returncode == 255
    assert "ulimit -n" in done.stderr
    assert not Path("started").exists()


# The list of sockets may skip entries while others come and go, so it only supplies the form of the name.
PRINT_RESERVED_RANKS = """
import re, socket
job, name = os.environ["FANFOLD_JOB"], None
while not name: name = re.search(rf"@(\\S+)/\\d+/{job}", Path("/proc/net/unix").read_text(errors="replace"))
probe = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
print(*(each for each in range(8) if probe.connect_ex(f"\\0{name[1]}/{each}/{job}") == 0))
"""


def reserved_ranks(job):
    done = run(python(PRINT_RESERVED_RANKS)[1:], env={**os.environ, "FANFOLD_JOB": job})
    return [int(rank) for rank in done.stdout.split()]


def test_a_rank_is_reserved_until_its_first_process_ends():
    job = uuid.uuid4().hex
    script = f"""{READY}; case $FANFOLD_RANK in
        0) {until_exists("finish")};;
        1) {until_exists("fail")}; exit 1;;
        *) {FOREVER};;
    esac"""
    with launched("-n3", "--job", job, "--respawn", "1", *sh(script)):
        ready_ranks(3)
        assert reserved_ranks(job) == [0, 1, 2]
        second = launch("-n3", "--job", job, "touch", "started")
        assert second.returncode == 255
        assert "already running" in second.stderr
        assert not Path("started").exists()
        Path("finish").touch()
        wait_until(lambda: reserved_ranks(job) == [1, 2])
        Path("fail").touch()
        wait_until(Path("pid-").exists)
        assert reserved_ranks(job) == [2]


def test_all_ranks_are_reserved_before_any_process_starts_also_on_a_restart():
    script = python(f"if rank > 0: time.sleep(600){PRINT_RESERVED_RANKS}sys.exit(1)")
    assert launch("-n8", "--restarts", "1", *script).stdout == "0 1 2 3 4 5 6 7\n" * 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give the number of workers with -n"),
        ("-n 0", "-n '0': give a whole number from 1"),
        ("-n two", "-n 'two': give a whole number"),
        ("-n 1 -s -1", "-s '-1': give a whole number from 0"),
        ("-n 65536 -s 1", "at most 65536"),
        ("-n 1 --respawn 1.5", "--respawn '1.5': give a whole number"),
        ("-n 1 --restarts=", "--restarts '': the value is empty"),
        ("-n 1 --env A", "--env 'A': give NAME=VALUE"),
        ("-n 1 --env =secret", "--env '': a name is"),
        ("-n 1 --env 1A=secret", "--env '1A': a name is"),
        ("-n 1 --env FANFOLD_RANK=3", "--env 'FANFOLD_RANK': launch sets"),
        ("-n 1 --env FANFOLD_ENGINE=redis://:secret@localhost", "--env 'FANFOLD_ENGINE': launch sets"),
        ("-n 1 --via ssh", "ssh needs the hosts: give --host-file"),
        ("-n 1 --via pigeon", "--via 'pigeon': give local"),
        ("-n 1 --host-file hosts", "--host-file needs --via mpirun, srun or ssh"),
        ("-n 1 --via ssh --host-file nowhere", "nowhere"),
        ("-n 1 --engine mpi", "the engine mpi needs --via mpirun or --via srun"),
        ("-n 1 --via mpirun --respawn 1", "--respawn needs another engine than mpi"),
        ("-n 1 --engine kafka://me:secret@localhost", "'kafka' is not available"),
        ("-n 1 --engin=redis://me:secret@localhost", "there is no flag '--engin'"),
        ("-n 1 --tag=1", "--tag takes no value"),
    ],
)
def test_bad_flags_are_refused_before_anything_starts(flags, message):
    done = launch(*flags.split(), "--", "touch", "started")
    assert (done.returncode, done.stdout) == (255, "")
    assert message in done.stderr
    assert "secret" not in done.stderr
    assert not Path("started").exists()


def test_an_engine_from_the_environment_is_checked_too(monkeypatch):
    monkeypatch.setenv("FANFOLD_ENGINE", "kafka://me:secret@localhost")
    done = launch("-n1", "--dry-run", "true")
    assert (done.returncode, done.stdout) == (255, "")
    assert "'kafka' is not available" in done.stderr
    assert "secret" not in done.stderr
    assert printed_lines("-n1", "--engine", "shm", "printenv", "FANFOLD_ENGINE") == ["shm"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ([], "give a command"),
        (["no-such-program"], "no such command on PATH"),
        (["./plain"], "chmod +x"),
        (["headless"], "try ./headless"),
        (["./headless"], "starts with #!"),
        (["./from-windows"], "its interpreter is missing"),
    ],
)
def test_a_command_that_cannot_run_is_refused_once(command, message):
    Path("plain").touch()
    write_program("headless", "true\n")
    write_program("from-windows", "#!/bin/sh\r\ntrue\r\n")
    done = launch("-n3", "--respawn", "2", "--restarts", "2", "--", *command)
    assert done.returncode == 255
    (line,) = done.stderr.splitlines()
    assert message in line


def test_help_has_an_example():
    (example, *_) = [line for line in printed_lines("--help") if line.startswith("  fanfold launch")]
    assert " -n " in example
