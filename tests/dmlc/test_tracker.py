"""The tracker's two protocols, spoken by hand to a job whose own workers only wait."""

import contextlib
import json
import os
import socket
import struct
import subprocess

import pytest
from cli_support import DEADLINE, lines_of, wait_until

MAGIC = 0xFF99


def encoded(*fields):
    texts = (
        json.dumps(field, separators=(",", ":")) if isinstance(field, dict) else field for field in fields
    )
    return b"".join(
        struct.pack("i", len(field)) + field.encode() if isinstance(field, str) else struct.pack("i", field)
        for field in texts
    )


def classic_start(task):
    return encoded(MAGIC, -1, -1, str(task), "start")


def json_opening(task, rank=0, **command):
    return encoded(MAGIC, {"rank": rank, "task_id": str(task), "world_size": -1}, command)


def json_start(task, error_port=1):
    return json_opening(task, cmd=1, error_port=error_port, port=1000 + task)


class Client:
    def __init__(self, connection):
        self.connection = connection

    def send(self, *fields):
        self.connection.sendall(encoded(*fields))

    def numbers(self, count):
        return list(struct.unpack(f"{count}i", self.connection.recv(4 * count, socket.MSG_WAITALL)))

    def text(self):
        return self.connection.recv(*self.numbers(1), socket.MSG_WAITALL).decode()

    def await_close(self):
        with contextlib.suppress(ConnectionResetError):
            while self.connection.recv(4096):
                pass


@contextlib.contextmanager
def tracker(size, **variables):
    """Gives a function that connects a client, and sends its first bytes."""
    worker = ["sh", "-c", "[ $DMLC_TASK_ID != 0 ] || echo $DMLC_TRACKER_PORT >port; exec sleep 600"]
    command = ["fanfold", "dmlc-submit", "--cluster=local", f"--num-workers={size}", *worker]
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(open("log", "w"))
        job = stack.enter_context(subprocess.Popen(command, stderr=log, env=os.environ | variables))
        stack.callback(job.terminate)
        wait_until(lambda: lines_of("port"))

        def connect(opening=b""):
            connection = stack.enter_context(
                socket.create_connection(("127.0.0.1", int(lines_of("port")[0])))
            )
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", DEADLINE, 0))
            connection.sendall(opening)
            return Client(connection)

        yield connect
        assert job.poll() is None


def await_log(words):
    wait_until(lambda: any(words in line for line in lines_of("log")))


def read_ring(clients):
    answers = [
        (client.numbers(1), json.loads(client.text()), json.loads(client.text())) for client in clients
    ]
    assert all(answer[:2] == ([MAGIC], {"world_size": len(clients)}) for answer in answers)
    return [(successor["rank"], successor["port"]) for *_, successor in answers]


def read_assignment(client):
    magic, rank, parent, size, count = client.numbers(5)
    assert magic == MAGIC
    return rank, parent, size, client.numbers(count), client.numbers(2)


def read_links(client):
    to_dial, to_accept = client.numbers(2)
    return [(client.text(), *client.numbers(2)) for _ in range(to_dial)], to_accept


def test_it_listens_on_loopback_alone():
    with tracker(1):
        listening = subprocess.check_output(["ss", "-Hltn", f"sport = :{lines_of('port')[0]}"], text=True)
    assert [line.split()[3].rpartition(":")[0] for line in listening.splitlines()] == ["127.0.0.1"]


@pytest.mark.parametrize("size", [1, 2, 11])
def test_classic_workers_get_a_tree_and_a_ring_whose_links_meet(size):
    with tracker(size) as connect:
        clients = [connect(classic_start(task)) for task in reversed(range(size))][::-1]
        to_accept = []
        for task, client in enumerate(clients):
            rank, parent, world, tree, ring = read_assignment(client)
            assert (rank, world) == (task, size) and (parent in tree if rank else parent == -1)
            assert ring == ([-1, -1] if size == 1 else [(rank - 1) % size, (rank + 1) % size])
            client.send(0)
            dial, accept = read_links(client)
            if rank == 1:  # a failed round is made again, without the links that stand
                client.send(1, 1, 0)
                assert read_links(client) == ([], accept)
            client.send(0, 1000 + rank)
            assert len(dial) + accept == len({*tree, *ring} - {-1})
            to_accept.append(accept)
            for host, port, peer in dial:
                assert (host, port) == ("127.0.0.1", 1000 + peer)
                to_accept[peer] -= 1
        assert to_accept == [0] * size


BAD_OPENINGS = {
    b"GET / HTTP/1.1\r\n\r\n": "does not speak XGBoost's protocol",
    encoded(MAGIC, -1, -1, -5): "announced a text of -5 bytes",
    encoded(MAGIC, -1, -1, 2**31 - 1): "announced a text of 2147483647 bytes",
    encoded(MAGIC, -1, -1, "0", "dance"): "unknown command 'dance'",
    encoded(MAGIC, -1, 9, "0", "start"): "expects 9 workers, not 3",
    encoded(MAGIC, 1, 3, "1", "recover"): "only a whole group can start again",
    encoded(MAGIC, '{"rank":', "{}"): "no JSON object",
    encoded(MAGIC, '{"rank":' + "[" * 500_000, "{}"): "no JSON object",
    json_opening(0, cmd=9): '"cmd" is not an integer from 1 to 4',
    json_opening(0, cmd=1, port="80", error_port=1): '"port" is not an integer',
    json_opening(0, cmd=3, code=1, msg="boom"): "no member of the group",
}


def test_no_silent_slow_or_malformed_client_harms_another():
    with tracker(3) as connect:
        first = connect(json_start(0))
        for _ in range(300):
            connect()
        for cut in range(1, len(json_start(1))):
            connect(json_start(1)[:cut]).connection.close()
        connect(json_start(1)).connection.close()
        connect(json_opening("stray", cmd=1, port=1, error_port=1))
        connect(classic_start(1))
        for opening, complaint in BAD_OPENINGS.items():
            connect(opening).await_close()
            await_log(complaint)
        slow = connect()
        for byte in json_start(1):
            slow.connection.sendall(bytes([byte]))
        assert read_ring([first, slow, connect(json_start(2))]) == [(1, 1001), (2, 1002), (0, 1000)]


def test_workers_without_task_ids_form_a_group_and_then_another():
    with tracker(2) as connect:
        for _ in range(2):
            ring = read_ring([connect(json_opening("", cmd=1, port=port, error_port=1)) for port in (7, 8)])
            assert sorted(rank for rank, _ in ring) == [0, 1] and [port for _, port in ring] == [8, 7]


@pytest.mark.parametrize("fault", ["has gone", "has been silent for 1 s"])
def test_a_member_that_fails_the_link_up_fails_its_group_instead_of_hanging_it(fault):
    with tracker(2, FANFOLD_LIVENESS="1") as connect:
        first, second = connect(classic_start(0)), connect(classic_start(1))
        read_assignment(first)
        if fault == "has gone":
            first.connection.close()
        second.await_close()
        await_log(f"cannot link rank 0 at 127.0.0.1: it {fault}")


def test_an_error_is_logged_and_ends_the_others_on_the_same_host_too():
    with tracker(2) as connect, socket.create_server(("127.0.0.1", 0)) as error_port:
        read_ring([connect(json_start(0)), connect(json_start(1, error_port.getsockname()[1]))])
        connect(json_opening(0, cmd=3, code=1, msg="out of memory"))
        error_port.settimeout(DEADLINE)
        with error_port.accept()[0] as signalled:
            assert Client(signalled).numbers(1) == [1]
        await_log("rank 0 reports an error: out of memory")
