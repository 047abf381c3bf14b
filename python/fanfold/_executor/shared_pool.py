"""The pool behind the adapters for other libraries. It lasts, so that its runners stay warm."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from fanfold._errors import PoolBroken
from fanfold._pool import Pool

_lock = threading.Lock()
_pool: Pool | None = None
_settings: tuple[object, ...] = ()
# Held, so that their ids stay their own.
_initargs: tuple[Any, ...] = ()


def _is_usable(pool: Pool) -> bool:
    try:
        pool.map(abs, [])
    except PoolBroken:
        return False
    return True


def get(
    workers: int | None,
    threads: int | None = None,
    initializer: Callable[..., object] | None = None,
    initargs: Iterable[Any] = (),
    kind: type[Pool] = Pool,
) -> Pool:
    global _pool, _settings, _initargs
    initargs = tuple(initargs)
    settings = (
        workers,
        threads,
        kind,
        initializer,
        [*map(id, initargs)],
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
            _pool = kind(workers, threads=threads, initializer=initializer, initargs=initargs)
            _settings, _initargs = settings, initargs
        return _pool


def end(pool: Pool) -> None:
    """End its running tasks too. The next call gets a new one."""
    pool._lifetime.terminate()


def end_unless_idle(pool: Pool) -> None:
    """Keep it warm if the tasks that nobody wants any more are soon over."""
    if not pool._lifetime.core.is_idle_within(1):
        end(pool)
