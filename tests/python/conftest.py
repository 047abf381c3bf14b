import pytest

import fanfold as ff


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Tasks start in the caller's folder, so a test and its tasks meet at relative paths."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def shared_pool(workers):
    pool = ff.Pool(workers)
    yield pool
    pool.shutdown(cancel_futures=True)


@pytest.fixture(scope="session")
def pool():
    yield from shared_pool(2)


@pytest.fixture(scope="session")
def serial_pool():
    yield from shared_pool(1)


@pytest.fixture(scope="session")
def wide_pool():
    yield from shared_pool(7)
