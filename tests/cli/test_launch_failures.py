"""How `fanfold launch` reports failures, and recovers from them."""

import os
import re
import signal
import socket
import sys
from pathlib import Path

import pytest
from cli_support import DEADLINE, is_running, is_stopped, lines_of, until_exists, wait_until
from launch_support import (
    CAUSE_ENDS_LAST,
    FOREVER,
    READY,
    launch,
    launched,
    parent_of,
    pid_in,
    ready_ranks,
    sh,
)

NOTE_START = "echo ${FANFOLD_RANK-new} $FANFOLD_ROLE $FANFOLD_ATTEMPT >> starts"


def test_a_failure_stops_the_rest_and_is_reported():
    script = f"""case $FANFOLD_RANK in
        0) trap 'touch cleaned; exit 9' TERM; {READY}; {until_exists("never")};;
        1) trap '' TERM; {READY}; {FOREVER};;
        2) {until_exists("pid-0")}; {until_exists("pid-1")}; seq 100 >&2; printf '1%%\\r2%%' >&2; exit 7;;
    esac"""
    done = launch("-n2", "-s1", *sh(script))
    assert done.returncode == 7
    assert Path("cleaned").exists()
    assert not any(map(is_running, ready_ranks(2)))
    headline, *quoted = done.stderr[done.stderr.index("fanfold: ") :].splitlines()
    assert re.match(
        rf"fanfold: rank 2 \(server, process \d+ on {socket.gethostname()}\) exited .* 7", headline
    )
    assert quoted == [f"  | {line}" for line in [*range(92, 101), "2%"]]


@pytest.mark.parametrize(
    ("first", "second", "status", "blamed"),
    [
        ("exit 3", "exit 4", 3, "rank 1 .* exited with status 3"),
        ("exit 3", "kill -KILL $$", 137, r"rank 0 .* was killed by signal 9 \(SIGKILL\)"),
        ("exit 3", "kill -PIPE $$", 3, "rank 1 .* exited with status 3"),
        ("echo error occurred in Socket closed >&2; exit 1", "exit 4", 4, "rank 0 .* exited with status 4"),
    ],
)
def test_of_failures_seen_together_the_cause_is_reported(first, second, status, blamed):
    """The supervisor is held still while rank 1 ends and then rank 0."""
    script = f"{READY}; {until_exists('go-$FANFOLD_RANK')}; [ $FANFOLD_RANK = 0 ] || {{ {first}; }}; {second}"
    with launched("-n2", *sh(script)) as process:
        ranks = ready_ranks(2)
        supervisor = parent_of(ranks[0])
        os.kill(supervisor, signal.SIGSTOP)
        try:
            wait_until(lambda: is_stopped(supervisor))
            for rank in (1, 0):
                Path(f"go-{rank}").touch()
                wait_until(lambda rank=rank: not is_running(ranks[rank]))
        finally:
            os.kill(supervisor, signal.SIGCONT)
        _, errors = process.communicate(timeout=DEADLINE)
    assert process.returncode == status
    assert re.search(f"fanfold: {blamed}", errors.decode())


def test_a_member_that_lost_a_peer_is_not_named_as_the_cause():
    done = launch("-n2", "--", sys.executable, "-c", CAUSE_ENDS_LAST)
    assert done.returncode == 4
    assert re.search("fanfold: rank 0 .* exited with status 4", done.stderr)


def test_the_launcher_keeps_reading_a_members_reports_of_losses():
    """Linux queues only a few datagrams, so unread reports would shut out the one that counts."""
    script = """
import os, socket, time
part = os.environ["FANFOLD_LOSS_SOCKET"].partition("/")[0]
job = os.environ["FANFOLD_JOB"]
(name,) = {line.split()[-1] for line in open("/proc/net/unix") if line.endswith(f"/{part}/{job}\\n")}
with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as reports:
    reports.connect("\\0" + name[1:])
    reports.settimeout(30)
    print(sum(reports.send(bytes(8)) for _ in range(2000)) // 8)
"""
    assert launch("-n1", "--", sys.executable, "-c", script).stdout == "2000\n"


def test_keep_going_lets_the_rest_finish_and_keeps_the_first_status():
    script = f"[ $FANFOLD_RANK = 1 ] && exit 5; {until_exists('go')}; echo finished; exit $FANFOLD_RANK"
    with (
        open("errors", "w") as errors,
        launched("-n3", "--keep-going", *sh(script), stderr=errors) as process,
    ):
        wait_until(lambda: "rank 1" in Path("errors").read_text())
        Path("go").touch()
        assert process.communicate(timeout=DEADLINE)[0] == b"finished\nfinished\n"
    assert process.returncode == 5
    assert [line.split()[2] for line in lines_of("errors")] == ["1", "2", "1"]


def test_a_respawned_process_is_a_newcomer_and_its_failure_is_forgiven(monkeypatch):
    monkeypatch.setenv("FANFOLD_RANK", "9")
    script = f"""{NOTE_START}; case $FANFOLD_ROLE$FANFOLD_ATTEMPT in
        worker0) {until_exists("done")};;
        server2) touch done; echo last;;
        *) exit 1;;
    esac"""
    done = launch("-n1", "-s1", "--tag", "--respawn", "2", *sh(script))
    assert (done.returncode, done.stdout) == (0, "1\tlast\n")
    assert sorted(lines_of("starts")) == ["0 worker 0", "1 server 0", "new server 1", "new server 2"]
    assert "respawning it (2 of 2)" in done.stderr


def test_respawns_are_counted_for_the_whole_job():
    done = launch("-n3", "--respawn", "2", "--keep-going", *sh(f"{NOTE_START}; exit 6"))
    assert done.returncode == 6
    assert len(lines_of("starts")) == 3 + 2


def test_a_respawn_ends_what_the_failed_process_left():
    script = f"[ $FANFOLD_ATTEMPT = 1 ] && {FOREVER}; sleep 600 & echo $! > left; exit 1"
    with launched("-n1", "--respawn", "1", *sh(script)) as process:
        left = pid_in("left")
        wait_until(lambda: not is_running(left))
        assert process.poll() is None


def test_a_restart_waits_until_the_old_group_is_gone():
    script = f"""{NOTE_START}; case $FANFOLD_RANK$FANFOLD_ATTEMPT in
        00) setsid sleep 600 & echo $! $$ > old; touch noted; {FOREVER};;
        10) {until_exists("noted")}; exit 1;;
        *) for pid in $(cat old); do [ ! -e /proc/$pid ] || exit 2; done;;
    esac"""
    done = launch("-n2", "--restarts", "3", *sh(script))
    assert done.returncode == 0
    assert sorted(lines_of("starts")) == ["0 worker 0", "0 worker 1", "1 worker 0", "1 worker 1"]
    assert "restarting the group (1 of 3)" in done.stderr


def test_respawns_are_used_up_before_restarts_and_a_lone_process_keeps_its_rank():
    done = launch("-n1", "--respawn", "1", "--restarts", "2", *sh(f"{NOTE_START}; exit 1$FANFOLD_ATTEMPT"))
    assert done.returncode == 13
    assert lines_of("starts") == [f"0 worker {attempt}" for attempt in range(4)]
    assert re.findall("respawning|restarting", done.stderr) == ["respawning", "restarting", "restarting"]
