import pytest

import fanfold as ff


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
