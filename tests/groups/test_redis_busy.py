"""Redis refuses commands while another client's script runs, and that script may end within a batch."""

import contextlib
import socket
import socketserver
import threading

import pytest
from group_support import assert_same, assert_works, error_of, pattern
from redis_support import Redis

import fanfold as ff

pytestmark = pytest.mark.needs("redis")

BUSY = [b"EVAL", b"return redis.error_reply('BUSY Redis is busy running a script')", b"0"]


class Relay(socketserver.StreamRequestHandler):
    """Passes commands on to a real Redis. It replaces every other new one that has the server's `word`."""

    def handle(self):
        with (
            socket.create_connection(("127.0.0.1", self.server.redis.port)) as redis,
            contextlib.suppress(OSError),
        ):
            threading.Thread(target=self.pass_replies, args=[redis], daemon=True).start()
            while header := self.rfile.readline():
                words = [
                    self.rfile.read(int(self.rfile.readline()[1:]) + 2)[:-2] for _ in range(int(header[1:]))
                ]
                if self.server.word in words and words not in self.server.seen:
                    self.server.seen.append(words)
                    words = self.server.replacement if len(self.server.seen) % 2 else words
                redis.sendall(
                    b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)
                )
            redis.shutdown(socket.SHUT_RDWR)

    def pass_replies(self, redis):
        with contextlib.suppress(OSError):
            while replies := redis.recv(1 << 16):
                self.wfile.write(replies)


@pytest.fixture
def relay(job):
    with Redis() as redis, socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.redis, relay.daemon_threads = redis, True
        relay.word, relay.replacement, relay.seen = None, BUSY, []
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        job.environment["FANFOLD_ENGINE"] = f"redis://127.0.0.1:{relay.server_address[1]}"
        yield relay
        relay.shutdown()


def test_chunks_that_overtake_a_refused_one_arrive_once_and_in_order(job, relay):
    crew = job.crew(2)
    relay.word = b"XADD"
    crew[0].start(lambda g: [g.send(pattern(5 << 20, number), 1) for number in range(2)])
    crew[1].run(lambda g: [assert_same(g.recv(0), pattern(5 << 20, number)) for number in range(2)])
    crew[0].result()
    assert len(relay.seen) >= 12
    crew.run(assert_works)


def test_a_large_entry_is_published_whole(job, relay):
    crew = job.crew(2)
    relay.word = b"stage"
    crew[0].run(lambda g: g.board("b").publish(pattern(3 << 20)))
    assert_same(crew[1].run(lambda g: g.board("b").read(0).value), pattern(3 << 20))
    assert len(relay.seen) == 3


@pytest.mark.parametrize("leaves", [False, True])
def test_a_message_that_never_comes_ends_the_job(job, relay, leaves):
    job.environment["FANFOLD_LIVENESS"] = "1.5"
    crew = job.crew(2)
    relay.word, relay.replacement = b"XADD", [b"PING"]
    crew[0].run(lambda g: (g.send("lost", 1), g.send("late", 1), leaves and g.leave()))
    error = crew[1].run(lambda g: error_of(g.recv, 0))
    assert isinstance(error, ff.EngineLost) and "lost a message" in str(error), error
