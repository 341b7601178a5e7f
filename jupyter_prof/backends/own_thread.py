"""A thread of the profiler's own, which the user's code, signals and tracers do not meet."""

import _thread
import ctypes
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

PATIENCE_S = 2.0


class OwnThread:
    native_id = 0

    def __init__(self, work: Callable[[threading.Event], None]) -> None:
        """`work` starts at once, and has to return when its event is set."""
        self._has_withdrawn, self._must_stop, self._has_stopped = (threading.Event() for _ in range(3))
        # Not a `threading.Thread`, which the user's code could find in `threading.enumerate()` and join.
        _thread.start_new_thread(self._run, (work,))
        self._has_withdrawn.wait(PATIENCE_S)

    def stop(self) -> bool:
        """Whether the thread has ended. A driver or a network drive can hang."""
        self._must_stop.set()
        return self._has_stopped.wait(PATIENCE_S)

    def _run(self, work: Callable[[threading.Event], None]) -> None:
        try:
            self.native_id = threading.get_native_id()
            _withdraw()
            self._has_withdrawn.set()
            work(self._must_stop)
        finally:
            self._has_stopped.set()


def _withdraw() -> None:
    """Leave signals to the user's threads, and keep this one out of every tracer and profiler."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with suppress(AttributeError):
        state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))()
        ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThreadState_EnterTracing", ctypes.pythonapi))(state)
