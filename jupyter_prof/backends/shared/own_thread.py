"""A thread of the profiler's own, which the user's code, signals and tracers do not meet."""

import _thread
import ctypes
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from jupyter_prof.model.clock import monotonic

PATIENCE_S = 2.0
SHORT_TURN_S = 0.00031
"""An odd value, so that it is not taken for one that the user has set meanwhile."""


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


@contextmanager
def short_turns() -> Iterator[None]:
    """NumPy lets go of the GIL in most calls, and beside busy Python code each then waits a whole switch interval."""
    usual_s, asked = sys.getswitchinterval(), monotonic()
    time.sleep(1e-4)
    if not monotonic() - asked > usual_s / 2 > SHORT_TURN_S:
        yield
        return
    sys.setswitchinterval(SHORT_TURN_S)
    ours_s = sys.getswitchinterval()
    try:
        yield
    finally:
        if sys.getswitchinterval() == ours_s:
            # CPython cuts it to whole microseconds.
            sys.setswitchinterval(usual_s + 1e-7)


def _withdraw() -> None:
    """Leave signals to the user's threads, and keep this one out of every tracer and profiler."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with suppress(AttributeError):
        state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))()
        ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThreadState_EnterTracing", ctypes.pythonapi))(state)
