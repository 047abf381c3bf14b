"""Makes a process that ends in good order leave its groups, so that it does not count as lost."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
import weakref

from fanfold import _core

_joined: weakref.WeakSet[_core.Group] = weakref.WeakSet()


def leave_at_exit(group: _core.Group) -> None:
    _joined.add(group)
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        _hook_into_multiprocessing(os.getpid())


@atexit.register
def _leave_all() -> None:
    for group in list(_joined):
        group.leave()


@functools.cache
def _hook_into_multiprocessing(_process: int) -> None:
    """Its forked children skip the `atexit` hooks that they inherit."""
    from multiprocessing.util import Finalize

    Finalize(None, _finalize, exitpriority=0)


def _finalize() -> None:
    """Before Python 3.13, this runs while other threads may still be at work."""
    if threading.main_thread().is_alive():
        threading.Thread(target=_leave_last, name="fanfold-leave", daemon=False).start()
    else:
        _leave_all()


def _leave_last() -> None:
    me = threading.current_thread()
    while others := [t for t in threading.enumerate() if t is not me and t.is_alive() and not t.daemon]:
        others[0].join()
    _leave_all()
