"""`Executor.submit`: futures for the tasks of one endless job."""

from __future__ import annotations

import _thread
import concurrent.futures
import threading
from collections.abc import Callable
from concurrent.futures._base import FINISHED, LOGGER, PENDING
from typing import Any, TypeVar

from fanfold import _core
from fanfold._errors import PoolBroken
from fanfold._outcomes import Arrivals, exception_of
from fanfold._shipping import packing
from fanfold._shipping.log_records import Listener
from fanfold._shipping.uploader import Uploader

T = TypeVar("T")


class _LazyCondition(_thread.RLock):  # type: ignore[misc]
    """A `threading.Condition` costs more than a small task, and most futures are never waited on."""

    _real: threading.Condition | None = None

    def wait(self, timeout: float | None = None) -> bool:
        if self._real is None:
            self._real = threading.Condition(self)
        return self._real.wait(timeout)

    def notify_all(self) -> None:
        if self._real is not None:
            self._real.notify_all()


class Future(concurrent.futures.Future[T]):
    """Tasks leave in batches, so only the core knows whether one has started. This future asks it."""

    _withdrawn = False
    _state = PENDING
    _result = None
    _exception = None

    def __init__(self, calls: Calls, index: int, held: object) -> None:
        self._condition = _LazyCondition()  # type: ignore[assignment]
        self._waiters = []
        self._done_callbacks: list[Callable[..., object]] = []
        self._calls = calls
        self._index = index
        # What must stay alive until the task is done.
        self.held = held

    def cancel(self) -> bool:
        with self._condition:  # two threads that cancel at once must get the same answer
            withdrawn = self._calls.withdraw(self._index)
            self._withdrawn |= withdrawn
        if not self._withdrawn:
            return False
        super().cancel()
        if withdrawn:
            self.set_running_or_notify_cancel()
        return True

    def _invoke_callbacks(self) -> None:
        for callback in self._done_callbacks:
            try:
                callback(self)
            except BaseException:  # even `sys.exit` must not end the thread that delivers all other futures
                LOGGER.exception("exception calling callback for %r", self)

    def running(self) -> bool:
        return self._calls.has_started(self._index) and not self.done()

    def result(self, timeout: float | None = None) -> T:
        if self._state == FINISHED and self._exception is None:
            return self._result  # type: ignore[return-value]
        if not self._done_callbacks:  # they must not run on a thread that may hold their locks
            self._calls.fetch_directly(self._index)
        try:
            return super().result(timeout)
        finally:
            del self  # the exception would hold this frame, and so its own future


class Calls:
    """Pushes calls to the core, and completes their futures from a thread."""

    def __init__(self, pool: _core.Pool, uploader: Uploader, log: Listener) -> None:
        self._pickler = packing.CallPickler(uploader)
        self._job = _core.Job(pool, ("calls",), self._pickler)
        self._log = log
        self._open: dict[int, Future[Any]] = {}
        self._breakage: str | None = None
        self._lock = threading.RLock()
        self._thread = threading.Thread(target=self._deliver_all, name="fanfold-futures", daemon=True)
        self._thread.start()

    def submit(self, call: tuple[Any, ...], packed: packing.Packed) -> Future[Any]:
        with self._lock:
            if self._breakage is not None:
                raise PoolBroken(self._breakage)
            index = self._job.count
            future: Future[Any] = Future(self, index, packed)
            self._pickler.roots = packed.roots
            self._open[index] = future
            self._job.push(call, len(self._open))
            if self._pickler.held:
                if index in self._open:
                    future.held = (packed, self._pickler.held)
                self._pickler.held = None
        return future

    def withdraw(self, index: int) -> bool:
        return index in self._open and self._job.withdraw(index) and self._open.pop(index, None) is not None

    def has_started(self, index: int) -> bool:
        return index in self._open and self._job.has_started(index)

    def fetch_directly(self, index: int) -> None:
        """If it is the only open task, fetch its outcome on the waiting thread. That saves two wake-ups."""
        if len(self._open) == 1 and index in self._open and (arrivals := self._job.intercept(index)):
            self._deliver(arrivals)

    def cancel_unstarted(self, spared: int = 0) -> None:
        """Leave the oldest `spared` futures alone."""
        for future in reversed(list(self._open.values())[spared:]):
            future.cancel()

    def complete(self) -> None:
        self._job.complete()

    def is_delivering_here(self) -> bool:
        return self._thread is threading.current_thread()

    def join(self) -> None:
        self._thread.join()

    def _deliver_all(self) -> None:
        ended = False
        while not ended:
            ended, breakage = self._deliver(self._job.take(None))
        with self._lock:
            self._breakage = breakage or "the pool has been shut down"
        if breakage is not None:
            for index in list(self._open):
                self._fail(index, PoolBroken(breakage))

    def _deliver(self, arrivals: Arrivals) -> tuple[bool, str | None]:
        ranges, failures, ended, breakage = arrivals
        if self._log.is_started:
            self._log.deliver()
        for failure in failures:
            self._fail(failure[0], exception_of(failure))
        for first, values in ranges:
            for index, value in enumerate(values, first):
                future = self._open.pop(index, None)
                if future is not None:
                    future.held = None
                    future.set_result(value)
        return ended, breakage

    def _fail(self, index: int, error: BaseException) -> None:
        future = self._open.pop(index, None)
        if future is not None:
            future.held = None
            future.set_exception(error)
