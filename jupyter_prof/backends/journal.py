"""`--output-dir`: appends the run to a journal once a second, so that a crash loses only what came after."""

import os
import threading
import time
from contextlib import closing

from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.backends.shared.own_thread import OwnThread, short_turns
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import described
from jupyter_prof.formats import journal
from jupyter_prof.model.clock import monotonic

INTERVAL_S = 1.0
"""A moment is in the file this long after it."""
SPARE_SHARE = 0.1
MOST_SHARE = 0.1
"""Of one core. Flushes that would take more come less often."""
MANY_COSTS = 10_000
"""With more rows than this, a flush costs by its rows, so waiting would save nothing and make the next one longer."""


class JournalBackend(Backend):
    name = "journal"
    follows_schedule = False
    _thread: OwnThread | None = None

    def prepare(self, context: Context) -> None:
        self._process = os.getpid()
        self._reading, self._is_over = threading.Lock(), False
        self._since_s = 0.0
        self._longest_interval_s = 0.0

    def start(self) -> None:
        self._thread = OwnThread(self._keep_journal)

    def stop(self) -> None:
        # A forked child has no such thread, and its copy of the lock may be held for good.
        if self._thread and os.getpid() == self._process:
            # The engine's data must not be collected while it is being read.
            with self._reading:
                self._is_over = True
            self._thread.stop()

    def collect(self) -> None:
        if self._longest_interval_s > INTERVAL_S:
            interval = format_seconds(self._longest_interval_s)
            self.context.note(f"The journal was costly to write, so its records were up to {interval} apart.")

    def _keep_journal(self, must_stop: threading.Event) -> None:
        try:
            if folder := self.context.run_folder:
                with closing(journal.Writer(folder / journal.FILE_NAME)) as writer:
                    self._flush_until(must_stop, writer)
        except Exception as error:
            reason = getattr(error, "strerror", None) or described(error)
            self.context.note(
                f"The journal ended after {format_seconds(self._since_s)} ({reason}), "
                "so a crash would have lost the rest."
            )

    def _flush_until(self, must_stop: threading.Event, writer: journal.Writer) -> None:
        # The first flush is the slowest, so it gets the most time.
        due, earlier_cost_s = monotonic() + INTERVAL_S / 2, 0.0
        while not must_stop.wait(max(due - monotonic(), 0)):
            began, used_s = monotonic(), time.thread_time()
            with self._reading, short_turns():
                part = None if self._is_over else self.context.part(self._since_s)
            if part is not None:
                writer.append(part)
                self._since_s = part.start_s + part.wall_s
            cost_s = time.thread_time() - used_s
            with self._reading:
                if not self._is_over:
                    self.context.engine.discount(cost_s)
            # A record is in the file only when its flush ends, so the next one begins that much earlier.
            interval_s = max((1 - SPARE_SHARE) * INTERVAL_S - (monotonic() - began), INTERVAL_S / 2)
            # The cheaper of two flushes, since one may have run the garbage collector.
            if part is not None and len(part.costs) <= MANY_COSTS:
                interval_s = max(interval_s, min(cost_s, earlier_cost_s) / MOST_SHARE)
            self._longest_interval_s = max(self._longest_interval_s, interval_s)
            due, earlier_cost_s = began + interval_s, cost_s
