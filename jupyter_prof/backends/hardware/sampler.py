"""A thread that reads probes as often as its share of the user's time allows."""

import _thread
import ctypes
import signal
import threading
import time
from contextlib import suppress

from jupyter_prof.backends.hardware.probe import Probe
from jupyter_prof.contract.context import Context

SHORTEST_INTERVAL_S = 0.1
INTERVALS_IN_A_RUN = 2000
"""The interval is at least this part of the time so far, so the readings grow with the logarithm of the duration."""
FIRST_COST_S = 3e-4
"""Of a round, until one has been timed."""
LONGEST_SECOND_INTERVAL_S = 2.0
PATIENCE_S = 2.0


class Sampler:
    thread_id = 0

    def __init__(self, context: Context, probes: list[Probe], share: float, most_cost_s: float) -> None:
        """`share` is the part of one core that it may use. Of a round, no more than `most_cost_s` holds the GIL."""
        self._context, self._probes, self._share, self._most_cost_s = context, probes, share, most_cost_s
        self._has_withdrawn, self._must_stop, self._has_stopped = (threading.Event() for _ in range(3))
        # Not a `threading.Thread`, which the user's code could find in `threading.enumerate()` and join.
        _thread.start_new_thread(self._run, ())
        self._has_withdrawn.wait(PATIENCE_S)

    def stop(self) -> bool:
        """Whether the thread has ended. A driver can hang."""
        self._must_stop.set()
        return self._has_stopped.wait(PATIENCE_S)

    def _run(self) -> None:
        try:
            self.thread_id = threading.get_native_id()
            _withdraw()
            self._has_withdrawn.set()
            self._sample_until_stopped()
        finally:
            self._has_stopped.set()

    def _sample_until_stopped(self) -> None:
        started, used_s, earlier_cost_s = time.monotonic(), time.thread_time(), self._share * LONGEST_SECOND_INTERVAL_S
        interval_s = max(SHORTEST_INTERVAL_S, FIRST_COST_S / self._share)
        while not self._must_stop.wait(interval_s):
            for probe in self._probes:
                if not self._must_stop.is_set():
                    probe.sample(self._context)
            cost_s = time.thread_time() - used_s
            # The cheaper of two rounds, since one may have run the garbage collector.
            affordable_s = min(cost_s, earlier_cost_s, self._most_cost_s) / self._share
            interval_s = max(SHORTEST_INTERVAL_S, affordable_s, (time.monotonic() - started) / INTERVALS_IN_A_RUN)
            used_s, earlier_cost_s = used_s + cost_s, cost_s


def _withdraw() -> None:
    """Leave signals to the user's threads, and keep this one out of every tracer and profiler."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with suppress(AttributeError):
        state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))()
        ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThreadState_EnterTracing", ctypes.pythonapi))(state)
