import pytest
from redis_support import Redis


@pytest.fixture(params=["shm", "redis", "valkey"])
def launch_engine(request, monkeypatch):
    """Each engine on which `fanfold launch` starts a group. MPI's are in tests/mpi."""
    if request.param == "shm":
        yield
        return
    with Redis(server=request.param) as redis:
        for name, value in redis.environment.items():
            monkeypatch.setenv(name, value)
        yield
        assert redis.keys() == []
