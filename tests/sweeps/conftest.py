import contextlib

import pytest
from worker_support import site_on_redis


@pytest.fixture(autouse=True)
def with_own_cache(in_empty_folder, tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setenv("FANFOLD_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def site(monkeypatch):
    with site_on_redis(monkeypatch) as site:
        yield site


@pytest.fixture(params=["shm", "redis"])
def workers(request, monkeypatch):
    """How many the caller should have. On Redis none, and its workers cannot see its directory."""
    with contextlib.ExitStack() as stack:
        if request.param == "redis":
            site = stack.enter_context(site_on_redis(monkeypatch))
            for name in "ab":
                site.stranger(name)
        yield 2 if request.param == "shm" else 0
