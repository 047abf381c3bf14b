"""What another client of the same Redis can read, and what it can change without being noticed."""

import numpy as np
import pytest
from group_support import assert_same, error_of, pattern
from redis_support import Redis

import fanfold as ff

pytestmark = pytest.mark.needs("redis")

NUMBER = 0x1234_5678_9ABC_DEF1


@pytest.fixture
def redis(job):
    with Redis() as server:
        job.environment.update(server.environment)
        yield server


@pytest.mark.parametrize("key", ["given", "default"])
def test_another_client_reads_nothing_of_the_users(job, redis, tmp_path, key):
    if key == "default":
        job.environment.update(FANFOLD_KEY="", XDG_CONFIG_HOME=str(tmp_path))

    def use_everything(g):
        other, large = 1 - g.rank, "secret chunk " * 90_000
        g.board("secret board").publish("secret entry")
        g.board("large").publish(large if g.rank == 0 else "")
        g.tally("secret tally").add({"secret field": NUMBER})
        g.tally("secret tally").flush()
        for _ in range(10):
            g.counter("secret counter").add(0)
        g.counter("secret counter").add(NUMBER if g.rank == 0 else 0)
        g.send("secret message", other)
        assert g.recv(other) == "secret message"
        assert g.allgather("secret note") == ["secret note"] * 2
        assert g.broadcast(large) == large
        assert g.allreduce(np.array([NUMBER]), "max") == NUMBER
        assert g.board("secret board").read(other).value == "secret entry"
        assert g.board("large").read(0).value == large
        assert g.counter("secret counter").read() == NUMBER
        assert g.tally("secret tally").read().value == {"secret field": 2 * NUMBER}

    with redis.overheard() as heard:
        job.crew(2).run(use_everything)
        redis.call("SET", "control", "in the clear")
    assert heard.count(b"in the clear") == 2 and len(heard) > 3 << 20
    for plain in (b"secret", str(NUMBER).encode(), NUMBER.to_bytes(8, "little")):
        assert plain not in heard


def test_parts_may_start_and_end_anywhere_in_a_chunk(job, redis):
    def exchange(g):
        for size in range((1 << 20) - 120, (1 << 20) + 8, 7):
            value = {"first": pattern(size), "second": pattern(70_000)}
            assert_same(g.broadcast(value if g.rank == 0 else None), value)

    job.crew(2).run(exchange)


@pytest.mark.parametrize(
    "edit",
    [
        "call('HSET', shelf, 'changes', changes .. changes:sub(-52))",
        "call('HSET', shelf, 'changes', changes:sub(53))",
        "call('HSET', shelf, 'changes', changes:sub(1, -2) .. string.char(255 - changes:byte(-1)))",
        "call('HSET', shelf, 'changes', changes:sub(1, -53))",
        "call('HSET', shelf, 'checkpointed', 9)",
        "call('HSET', shelf, 'checkpointed', 0, 'changes', '')",
    ],
    ids=["doubled", "dropped", "altered", "undone", "miscounted", "reset"],
)
def test_a_counter_that_another_client_has_changed_is_refused(job, redis, edit):
    crew = job.crew(1)
    assert crew.run(lambda g: [g.counter("c").add() for _ in range(11)]) == [list(range(1, 12))]
    (shelf,) = redis.keys("*:shelf:1")
    assert redis.call("HSTRLEN", shelf, "changes") == str(3 * 52)
    names = "local call, shelf = redis.call, KEYS[1] local changes = call('HGET', shelf, 'changes')"
    redis.call("EVAL", f"{names} {edit}", 1, shelf)
    assert isinstance(crew[0].run(lambda g: error_of(g.counter("c").read)), ff.EngineLost)


@pytest.mark.parametrize("edit", ["older", "altered"])
def test_an_entry_that_another_client_has_changed_is_refused(job, redis, edit):
    crew = job.crew(2)
    crew[0].run(lambda g: g.board("b").publish("first"))
    (cell,) = redis.keys("*:cell:*")
    redis.call("COPY", cell, "older")
    crew[0].run(lambda g: g.board("b").publish("second"))
    assert crew[1].run(lambda g: g.board("b").read(0).value) == "second"
    if edit == "older":
        redis.call("COPY", "older", cell, "REPLACE")
    else:
        altered = "chunk:sub(1, -2) .. string.char(255 - chunk:byte(-1))"
        script = f"local chunk = redis.call('HGET', KEYS[1], 0) redis.call('HSET', KEYS[1], 0, {altered})"
        redis.call("EVAL", script, 1, cell)
    assert isinstance(crew[1].run(lambda g: error_of(g.board("b").read, 0)), ff.EngineLost)
