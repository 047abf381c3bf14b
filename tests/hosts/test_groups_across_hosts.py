"""A group whose members share nothing but the network."""

import sys
from pathlib import Path

import pytest
from cli_support import DEADLINE, lines_of, run, wait_until
from hosts_support import NAMES
from mpi_support import MPIS, ULFM, across

MEMBER = """
import os, sys, time
import fanfold as ff

g = ff.join(job="three", rank=int(sys.argv[1]), size=3, on_loss="shrink")
counter = g.counter("c")
print(*(member.host for member in g.members), flush=True)
while not os.path.exists("cut"):
    time.sleep(0.01)
try:
    if g.rank == 2:
        counter.add(1000)
    print(g.allreduce(10 ** g.rank), g.contributors, flush=True)
    while not os.path.exists("told"):
        time.sleep(0.01)
    print(counter.read())
except ff.Error as error:
    print(type(error).__name__)
g.leave()
"""


def start_members(start_on):
    members = [start_on(host, sys.executable, "-c", MEMBER, str(rank)) for rank, host in enumerate(NAMES)]
    wait_until(lambda: all(lines_of(host) for host in NAMES))
    assert [lines_of(host) for host in NAMES] == [["h1 h2 h3"]] * 3
    return members


def test_a_host_that_stays_away_is_fenced(hosts, redis, start_on):
    members = start_members(start_on)
    hosts.cut_off("h3")
    Path("cut").touch()
    wait_until(lambda: len(lines_of("h1")) == len(lines_of("h2")) == 2)
    hosts.reconnect("h3")
    assert members[2].wait(DEADLINE) == 0
    Path("told").touch()
    assert [member.wait(DEADLINE) for member in members] == [0, 0, 0]
    assert lines_of("h1")[1:] == lines_of("h2")[1:] == ["11 [0, 1]", "0"]
    assert lines_of("h3")[1:] in (["PeerLost"], ["EngineLost"])
    assert redis.keys() == []


def test_a_host_that_comes_back_in_time_loses_nothing(hosts, redis, start_on, monkeypatch):
    monkeypatch.delenv("FANFOLD_LIVENESS")
    members = start_members(start_on)
    hosts.cut_off("h3")
    redis.call("CLIENT", "KILL", "TYPE", "normal")
    Path("cut").touch()
    wait_until(lambda: redis.figure("blocked_clients") == 2)
    hosts.reconnect("h3")
    Path("told").touch()
    assert [member.wait(DEADLINE) for member in members] == [0, 0, 0]
    assert [lines_of(host)[1:] for host in NAMES] == [["111 [0, 1, 2]", "1000"]] * 3


RANK = """
import os, signal, sys, time
import fanfold as ff

with ff.join(on_loss="shrink") as g:
    board = g.board("b")
    board.publish(g.me.host)
    g.barrier()
    if g.rank == 1 and sys.argv[1:] == ["kill"]:
        os.kill(os.getpid(), signal.SIGKILL)
    total = g.allreduce(10 ** g.rank)
    while g.rank != 0 and not os.path.exists("read"):
        time.sleep(0.01)
    if g.rank == 0:
        print(total, *(board.read(rank).value for rank in range(3)))
        open("read", "w").close()
"""


@pytest.mark.parametrize("mpi", MPIS)
def test_ranks_read_the_boards_of_sleepers_on_other_hosts(hosts, mpi):
    launcher, environment = across(hosts, mpi)
    done = run([*launcher, sys.executable, "-c", RANK], env=environment)
    assert (done.returncode, done.stdout) == (0, "111 h1 h2 h3\n"), done.stderr


def test_under_ulfm_a_hosts_only_rank_may_die(hosts):
    launcher, environment = across(hosts, "openmpi", *ULFM)
    done = run([*launcher, sys.executable, "-c", RANK, "kill"], env=environment)
    assert done.stdout == "101 h1 h2 h3\n", done.stderr
