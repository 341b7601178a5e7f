"""One run for the calls of decorated functions that overlap, in threads, tasks or by recursion."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jupyter_prof.profiler.run import Run

PATIENCE_S = 10.0
"""A call waits while a run starts or makes its profile. Not for ever, since `on_trace_ready` may wait for that call."""


class OverlappingCalls:
    def __init__(self, running: Callable[[], Run | None], finish: Callable[[], None]) -> None:
        self._running, self._finish = running, finish
        self._lock, self._is_busy = threading.RLock(), False
        self._run: Run | None = None
        self._callers: list[tuple[int, int]] = []
        """The thread and the task of each call of that run that has not ended."""

    @contextmanager
    def call(self, start: Callable[[], None]) -> Iterator[None]:
        caller = threading.get_ident(), _task()
        run, is_nested = self._enter(start, caller)
        if not run:
            yield
            return
        try:
            yield
        except BaseException as error:
            # The call around a nested one may handle it.
            if not is_nested or len(self._callers) == 1:
                run.ended_by(error)
            raise
        finally:
            self._leave(run, caller)

    def _enter(self, start: Callable[[], None], caller: tuple[int, int]) -> tuple[Run | None, bool]:
        if not self._lock.acquire(timeout=PATIENCE_S):
            return None, False
        try:
            if self._is_busy:
                return None, False
            if not self._running():
                self._exclusively(start)
                self._run, self._callers = self._running(), []
            # A run that `start()` or `with` began is also ended by it.
            if self._run is not self._running():
                return None, False
            self._callers.append(caller)
            return self._run, self._callers.count(caller) > 1
        finally:
            self._lock.release()

    def _leave(self, run: Run, caller: tuple[int, int]) -> None:
        with self._lock:
            if run is not self._run:
                return
            self._callers.remove(caller)
            if not self._callers:
                self._run = None
                if run is self._running():
                    self._exclusively(self._finish)

    def _exclusively(self, action: Callable[[], None]) -> None:
        """A backend or a callback that calls the function starts no further run."""
        self._is_busy = True
        try:
            action()
        finally:
            self._is_busy = False


def _task() -> int:
    asyncio = sys.modules.get("asyncio")
    try:
        return id(asyncio.current_task()) if asyncio else 0
    except (RuntimeError, AttributeError):
        return 0
