"""The pool behind the adapters for other libraries. It lasts, so that its runners stay warm."""

from __future__ import annotations

import os
import threading

from fanfold._errors import PoolBroken
from fanfold._pool import Pool

_lock = threading.Lock()
_pool: Pool | None = None
_settings: tuple[object, ...] = ()


def _is_usable(pool: Pool) -> bool:
    try:
        pool.map(abs, [])
    except PoolBroken:
        return False
    return True


def get(workers: int | None, threads: int | None = None) -> Pool:
    global _pool, _settings
    settings = (
        workers,
        threads,
        os.getpid(),
        os.environ.get("FANFOLD_ENGINE"),
        os.environ.get("FANFOLD_JOB"),
    )
    with _lock:
        if _pool is None or settings != _settings or not _is_usable(_pool):
            # On Redis a job has one pool at a time. Elsewhere a dropped one ends when its callers are done.
            if _pool is not None and _pool._lifetime.core.spans_hosts:
                _pool.shutdown()
            _pool = None
            _pool, _settings = Pool(workers, threads=threads), settings
        return _pool


def end(pool: Pool) -> None:
    """End its running tasks too. The next call gets a new one."""
    pool._lifetime.terminate()
