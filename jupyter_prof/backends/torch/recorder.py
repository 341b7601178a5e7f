"""Keeps Kineto within bounds. It cannot say how much it holds, so it is stopped and read in slices of time."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from jupyter_prof.backends.shared.own_thread import OwnThread
from jupyter_prof.backends.torch.kineto import CONTINUED, Kineto
from jupyter_prof.backends.torch.modules import ModuleCalls
from jupyter_prof.backends.torch.shields import without_interrupts
from jupyter_prof.backends.torch.threads import Threads
from jupyter_prof.backends.torch.trace import Trace, only
from jupyter_prof.contract.context import Context, OffClock
from jupyter_prof.contract.errors import fault
from jupyter_prof.contract.reported import Work
from jupyter_prof.model.clock import monotonic

TICK_S = 0.02
GRACE_S, LONGEST_CALL_S = 1.5, 30.0
"""How long a slice may run over: while other threads work, and while the main thread is in one call."""
SETTLE_S, SETTLE_IF_BUSY_S = 0.0005, 0.02


@dataclass
class Allowance:
    spans: float
    slices: float = math.inf

    @property
    def is_spent(self) -> bool:
        return self.spans <= 0 or self.slices <= 0


class Recorder:
    def __init__(self, context: Context, torch: Any, with_gpu: bool) -> None:
        self._context, self._torch, self._process = context, torch, os.getpid()
        self.kineto = Kineto(torch, with_gpu, self._give_way)
        self.slice_s = 1.0
        self.allowance = Allowance(0)
        self.periods: list[list[float]] = []
        """The start and the end of each stretch of recording."""
        self.spans = 0
        self.has_given_way = self.was_cut_short = self.has_missed_others = self.is_held_up = False
        self._work: list[Work] = []
        self._open_ranges: list[tuple[str, Work, int]] = []
        self._threads = Threads(context.scope, torch)
        self._lock = threading.RLock()
        self._watchdog: OwnThread | None = None
        self._is_wanted = self._is_changing = self._is_between_steps = False
        self._since = math.inf

    def warm_up(self) -> None:
        """The first start sets Kineto up, and the first range imports a part of torch."""
        if not self.kineto.is_taken():
            self.kineto.start()
            try:
                with self._torch.autograd.profiler.record_function("warm-up"):
                    pass
            finally:
                self.kineto.stop(SETTLE_S)

    def attach(self) -> None:
        """Once the engine is known."""
        self.modules = ModuleCalls(self._context, self._torch)

    @property
    def is_recording(self) -> bool:
        return Kineto.running is self.kineto

    @property
    def has_work(self) -> bool:
        return bool(self._work)

    @property
    def age_s(self) -> float:
        return monotonic() - self._since

    def at_step(self, is_wanted: bool, off_clock: OffClock, cuts: bool) -> None:
        """Between two steps no operator is running, so a slice ends here rather than later."""
        self._is_wanted = is_wanted
        self._threads.reach_step()
        if self.is_recording:
            is_due = cuts or not is_wanted or (self.age_s > self.slice_s / 2 and not self._spares_others())
        else:
            is_due = is_wanted and self._may_start()
        if is_due:
            self._is_between_steps = True
            try:
                self._change(off_clock)
            finally:
                self._is_between_steps = False

    def finish(self) -> None:
        self._is_wanted = False
        if os.getpid() == self._process:
            self._change(nullcontext)
            if self._watchdog:
                self._watchdog.stop()

    def take(self) -> list[Work]:
        with self._lock:
            work, self._work = [*self._work, self.modules.take()], []
        names = {each.native_id: each.name for each in threading.enumerate() if each.native_id}
        return [each._replace(thread_names=names) for each in work if len(each.label) or (each.watched and self.spans)]

    def _may_start(self) -> bool:
        self.was_cut_short |= self.allowance.is_spent
        if self.has_given_way or self.allowance.is_spent:
            return False
        self.is_held_up = not self._threads.are_clear()
        self.has_missed_others |= self.is_held_up
        return not self.is_held_up

    def _spares_others(self) -> bool:
        """Between two slices other threads go on unrecorded, so the slices are longer while they work."""
        return self.age_s < self.slice_s + GRACE_S and self._threads.do_others_work(threading.get_ident())

    def _give_way(self) -> None:
        self.has_given_way = True
        self._change(self._context.off_clock)

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._context.note(fault("--torch lost a part of what it recorded", error))

    def _change(self, off_clock: OffClock, is_still_due: Callable[[], bool] = lambda: True) -> None:
        """Ends the slice, if there is one, and begins the next, if one is wanted and allowed."""
        # In a forked child the lock may be held for good.
        if os.getpid() != self._process:
            return
        with self._lock:
            if self._is_changing or not is_still_due():
                return
            self._is_changing = True
            try:
                with without_interrupts(), off_clock(), self._noting_faults():
                    self._turn_over()
            finally:
                self._is_changing = False

    def _turn_over(self) -> None:
        was_recording, ranges = self.is_recording, []
        try:
            if was_recording:
                ranges = self._end_slice()
            if self._is_wanted and self._may_start():
                self.has_given_way = self.kineto.is_taken()
                if not self.has_given_way:
                    self._begin_slice(ranges, was_recording)
        finally:
            if was_recording and not self.is_recording:
                self.modules.end()
                self._open_ranges, self._since = [], math.inf

    def _begin_slice(self, ranges: list[Any], goes_on: bool) -> None:
        self._watchdog = self._watchdog or OwnThread(self._watch)
        self.kineto.start()
        for each in ranges:
            self.kineto.continue_range(each)
        self._since = monotonic()
        if not goes_on:
            self.periods.append([self._since, math.inf])
            self.modules.begin()

    def _end_slice(self) -> list[Any]:
        """Returns the `record_function`s that are still open."""
        self.periods[-1][1] = monotonic()
        with self._noting_faults():
            self.kineto.wait_for_gpu()
        watched = self._since, monotonic()
        # If the trace cannot be read, nobody knows what is still open, and Kineto must not start again.
        self._threads.hold(["unknown"])
        others_work = self._threads.do_others_work(threading.get_ident())
        self.has_missed_others |= others_work and self._is_wanted
        trace = self.kineto.stop(SETTLE_IF_BUSY_S if others_work else SETTLE_S, self._context.graph_windows[:])
        work, rows = trace.work, np.flatnonzero(trace.is_open).tolist()
        still_open = [(work.labels[work.label[row]], work.lanes[work.lane[row]]) for row in rows]
        names = {label.name.removeprefix(CONTINUED) for label, _ in still_open if label.kind == "range"}
        ranges = self.kineto.end_ranges(names) if names else []
        ended = {prefix + each.name for each in ranges for prefix in ("", CONTINUED)}
        self._threads.hold([lane for label, lane in still_open if label.name not in ended], self._is_between_steps)
        self._keep(trace._replace(work=work._replace(watched=watched)))
        return ranges

    def _keep(self, trace: Trace) -> None:
        """A range that lasts through several slices stays one span."""
        work = trace.work
        is_sequel = np.array([each.name.startswith(CONTINUED) for each in work.labels], bool)[work.label]
        earlier, self._open_ranges = self._open_ranges, []
        for row in sorted(np.flatnonzero(is_sequel).tolist(), key=lambda row: work.end[row]):
            name = work.labels[work.label[row]].name.removeprefix(CONTINUED)
            if (index := next((i for i, each in enumerate(earlier) if each[0] == name), None)) is not None:
                _, holder, first_row = begun = earlier.pop(index)
                holder.end[first_row] = work.end[row]
                self._open_ranges += [begun] * bool(trace.is_open[row])
        work, is_open = only(work, ~is_sequel), trace.is_open[~is_sequel]
        rows = sorted(np.flatnonzero(is_open).tolist(), key=lambda row: -work.start[row])
        self._open_ranges[:0] = [(work.labels[work.label[row]].name, work, row) for row in rows]
        self._work.append(work)
        self.spans += len(work.label)
        self.allowance.spans -= len(work.label)
        self.allowance.slices -= bool(len(work.label)) or self.kineto.has_gpu

    def _watch(self, must_stop: threading.Event) -> None:
        """The main thread ends a slice between two operators. Where it does not get there, this one has to."""
        while not must_stop.wait(TICK_S if self._is_wanted and not self.allowance.is_spent else 10 * TICK_S):
            over_s = self.age_s - self.slice_s
            if over_s > 0:
                can_interject = self._context.engine.interject(self._interjected)
                is_urgent = not can_interject or self._threads.do_others_work(threading.main_thread().ident)
                if over_s > (GRACE_S + 2 * TICK_S if is_urgent else LONGEST_CALL_S):
                    self._change(nullcontext, lambda: self.age_s > self.slice_s)
            elif self.is_held_up:
                self._change(nullcontext, lambda: self._is_wanted and not self.is_recording)

    def _interjected(self) -> None:
        is_within = self._threads.is_within_operator(sys._getframe()) or self._torch._C._current_graph_task_id() != -1
        if not (is_within or self._spares_others()) and self.kineto.can_wait():
            self._change(self._context.off_clock, lambda: self.age_s > self.slice_s)
