"""A thread that reads probes as often as its share of the user's time allows."""

import threading
import time

from jupyter_prof.backends.hardware.probe import Probe
from jupyter_prof.backends.shared.own_thread import OwnThread
from jupyter_prof.contract.context import Context
from jupyter_prof.model.clock import monotonic

SHORTEST_INTERVAL_S = 0.1
INTERVALS_IN_A_RUN = 2000
"""The interval is at least this part of the time so far, so the readings grow with the logarithm of the duration."""
FIRST_COST_S = 3e-4
"""Of a round, until one has been timed."""
LONGEST_SECOND_INTERVAL_S = 2.0


class Sampler:
    def __init__(self, context: Context, probes: list[Probe], share: float, most_cost_s: float) -> None:
        """`share` is the part of one core that it may use. Of a round, no more than `most_cost_s` holds the GIL."""
        self._context, self._probes, self._share, self._most_cost_s = context, probes, share, most_cost_s
        self.thread = OwnThread(self._sample_until_stopped)

    def _sample_until_stopped(self, must_stop: threading.Event) -> None:
        started, used_s, earlier_cost_s = monotonic(), time.thread_time(), self._share * LONGEST_SECOND_INTERVAL_S
        interval_s = max(SHORTEST_INTERVAL_S, FIRST_COST_S / self._share)
        while not must_stop.wait(interval_s):
            for probe in self._probes:
                if not must_stop.is_set():
                    probe.sample(self._context)
            cost_s = time.thread_time() - used_s
            # The cheaper of two rounds, since one may have run the garbage collector.
            affordable_s = min(cost_s, earlier_cost_s, self._most_cost_s) / self._share
            interval_s = max(SHORTEST_INTERVAL_S, affordable_s, (monotonic() - started) / INTERVALS_IN_A_RUN)
            used_s, earlier_cost_s = used_s + cost_s, cost_s
