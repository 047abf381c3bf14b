"""A Redis on loopback, for the rows that need one."""

import contextlib
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator

from measure import check, find_program

LONGEST_START = 30.0


@contextlib.contextmanager
def redis_server() -> Iterator[dict[str, str]]:
    """Gives the variables that lead Fanfold to it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host, port = probe.getsockname()
    command = [find_program("redis-server"), "--bind", host, "--port", str(port), "--save", ""]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server,
    ):
        try:
            deadline = time.monotonic() + LONGEST_START
            while not is_listening(host, port):
                check(server.poll() is None and time.monotonic() < deadline, "redis-server did not start")
                time.sleep(0.01)
            yield {"FANFOLD_ENGINE": f"redis://{host}:{port}", "FANFOLD_KEY": secrets.token_hex()}
        finally:
            server.kill()


def is_listening(host: str, port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((host, port)) == 0
