"""A server that comes back with older keys ends the job, for a user who may not run INFO."""

import contextlib
import os
import re
import shutil
import subprocess

import pytest
from cli_support import DEADLINE, wait_until
from group_support import assert_works, error_of
from redis_support import DOCUMENTED_ACL, Redis

import fanfold as ff

pytestmark = pytest.mark.needs("redis")

OPTIONS = (*DOCUMENTED_ACL, "--repl-diskless-sync-delay", 0)


@pytest.fixture(params=["redis", "valkey"])
def server(request):
    return request.param


@pytest.fixture
def redis(job, server):
    with Redis(*OPTIONS, server=server) as redis:
        job.environment.update(redis.environment, FANFOLD_ENGINE=redis.url_with_documented_acl)
        yield redis


def draw(g):
    g.board("b").publish(ticket := g.counter("tickets").add())
    return ticket


def assert_is_lost(process):
    for call in (lambda g: g.board("b").read(0), lambda g: g.counter("tickets").add()):
        error = process.run(lambda g, call=call: error_of(call, g))
        assert isinstance(error, ff.EngineLost) and re.search("restarted|reloaded|has lost", str(error)), (
            error
        )


# Each of these copies the keys as it is entered, and brings the copy back as it is left.
@contextlib.contextmanager
def snapshot(redis, _replica):
    redis.call("SAVE")
    yield
    redis.kill()
    redis.start()


@contextlib.contextmanager
def append_only_file(redis, _replica):
    redis.call("CONFIG", "SET", "appendonly", "yes")
    wait_until(lambda: redis.figure("aof_rewrite_in_progress") == redis.figure("aof_rewrite_scheduled") == 0)
    shutil.copytree(redis.folder / "appendonlydir", redis.folder / "behind")
    yield
    redis.kill()
    redis.start("--appendonly", "yes", "--appenddirname", "behind")


def follow(replica, primary):
    replica.call("REPLICAOF", "127.0.0.1", primary.port)
    wait_until(lambda: "master_link_status:up" in replica.call("INFO", "replication"))


@contextlib.contextmanager
def failover(redis, replica):
    follow(replica, redis)
    replica.call("REPLICAOF", "NO", "ONE")
    yield
    redis.kill()
    replica.call("CONFIG", "SET", "port", redis.port)


@contextlib.contextmanager
def failover_and_back(redis, replica):
    follow(replica, redis)
    replica.call("REPLICAOF", "NO", "ONE")
    yield
    wait_until(lambda: redis.figure("blocked_clients") == 0)
    follow(redis, replica)
    redis.call("REPLICAOF", "NO", "ONE")


@pytest.mark.parametrize("copy", [snapshot, append_only_file, failover, failover_and_back])
def test_no_ticket_is_drawn_twice(job, redis, server, copy):
    crew = job.crew(2)
    assert [process.run(draw) for process in crew] == [1, 2]
    # The member that goes on has seen nothing that the copy lacks, and is idle throughout.
    crew[1].stop()
    with Redis(*OPTIONS, server=server) as replica:
        # Another job has loaded Fanfold's script there.
        job.crew(1, engine=replica.url).run(lambda g: g.leave())
        with copy(redis, replica):
            assert crew[0].run(draw) == 3
            crew[0].stop()
        assert redis.keys("*:shelf:*")
        for process in reversed(crew):
            process.resume()
            assert_is_lost(process)


def test_a_joiner_and_a_watcher_do_not_revive_the_old_copy(job, redis):
    crew = job.crew(2)
    crew.run(lambda g: (g.tally("t").add(1), g.tally("t").flush(), draw(g)))
    with snapshot(redis, None):
        crew[0].run(draw)
        for process in crew:
            process.stop()

    # The count of beats changes between two looks, as it does for a joiner that looks across the restart.
    root = f"fanfold:{{{job.name}}}"
    joiner = job.joining(timeout=1)

    def has_given_up():
        redis.call("HINCRBY", root, "beats", 1)
        return joiner.has_result()

    wait_until(has_given_up)
    with pytest.raises(ff.Timeout):
        joiner.result()
    assert redis.call("HGET", root, "members") == "2"

    command = ["fanfold", "watch", "--job", job.name, "--tally", "t"]
    watch = subprocess.run(
        command, env=os.environ | job.environment, capture_output=True, text=True, timeout=DEADLINE
    )
    assert watch.returncode != 0 and "restarted" in watch.stderr

    assert sorted(job.crew(2).run(draw)) == [1, 2]
    for process in crew:
        process.resume()
        assert_is_lost(process)


def test_flushed_scripts_and_then_cut_connections_are_no_restart(job, redis):
    crew = job.crew(2)
    beats = lambda: int(redis.call("HGET", f"fanfold:{{{job.name}}}", "beats"))  # noqa: E731
    assert crew[0].run(draw) == 1
    redis.call("SCRIPT", "FLUSH")
    first = beats()
    wait_until(lambda: beats() > first + 2)
    assert int(redis.call("CLIENT", "KILL", "USER", "few")) == 4
    assert crew[1].run(draw) == 2
    crew.run(assert_works)


def test_older_keys_on_the_same_server_end_the_job(job, redis):
    crew = job.crew(2).start(lambda g: error_of(g.recv))
    root = f"fanfold:{{{job.name}}}"
    redis.call("HINCRBY", root, "beats", -1000)
    for error in crew.results():
        assert isinstance(error, ff.EngineLost) and "older state" in str(error), error
