import contextlib
import os
import signal
import subprocess

import pytest
from cluster_support import WAYS, Cluster, Way
from hosts_support import SWITCH, Hosts
from redis_support import Redis


@pytest.fixture
def hosts():
    with Hosts() as made:
        yield made


@pytest.fixture(scope="session")
def cluster():
    with Cluster() as made:
        yield made


@pytest.fixture(params=WAYS)
def way(cluster, request):
    """After the test, nothing may be left on the hosts."""
    with Way(cluster, request.param) as made:
        yield made


@pytest.fixture
def redis(hosts, monkeypatch):
    """On the switch, and soon giving up on a silent host."""
    with Redis("--protected-mode", "no", host=SWITCH, under=hosts.on()) as server:
        for name, value in {**server.environment, "FANFOLD_LIVENESS": "2"}.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def start_on(hosts):
    """Starts a command on a host. It prints to a file named after that host."""
    started = []

    def start(host, *command):
        with open(host, "ab") as out:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
            started.append(subprocess.Popen([*hosts.on(host), *command], start_new_session=True, **streams))
        return started[-1]

    yield start
    for process in started:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
