"""`--torch`: PyTorch's operators, kernels and copies from Kineto, and the calls of its modules."""

import os
from contextlib import nullcontext

import numpy as np

from jupyter_prof.backends.torch.cycles import Cycles
from jupyter_prof.backends.torch.kineto import import_torch
from jupyter_prof.backends.torch.recorder import Allowance, Recorder
from jupyter_prof.backends.torch.window import FEWEST_SPANS, Periods, Window, narrowed, with_overhead
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.buffer import to_keep_within
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.schedule import ProfilerAction, Schedule
from jupyter_prof.model.names import NSYS_SESSION

MOST_SPANS, MOST_SLICES = 100_000, 100
"""For the run's opening, and again for the window."""
MOST_SCHEDULED_SPANS = 2_000_000
"""For each stretch of recorded steps."""
SLICE_S, GPU_SLICE_S, SCHEDULED_SLICE_S = 0.2, 2.0, 5.0
"""Kineto takes about 3 KB for a span as it stops. A GPU has to be waited for at each stop."""


class TorchBackend(Backend):
    name = "torch"
    # It follows the schedule by itself, so that Kineto is running before a cycle's first fetch.
    follows_schedule = False

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        torch, context.wants_trail = import_torch(), True
        is_under_nsys = NSYS_SESSION in os.environ
        if is_under_nsys:
            context.note(
                "Nsight Systems is attached, and a GPU can be traced by one tool at a time, so --torch gave way to it "
                "there. It recorded only operators and modules."
            )
        self._recorder = recorder = Recorder(context, torch, not is_under_nsys)
        self._window = None if context.options.schedule else Window(context.options.graph)
        if self._window:
            recorder.slice_s = GPU_SLICE_S if recorder.kineto.has_gpu else SLICE_S
            recorder.allowance = Allowance(MOST_SPANS, MOST_SLICES)
        else:
            recorder.slice_s, recorder.allowance = SCHEDULED_SLICE_S, Allowance(MOST_SCHEDULED_SPANS)
        self._cycles = Cycles(context)
        self._has_stepped = False
        recorder.warm_up()

    def start(self) -> None:
        self._recorder.attach()
        self.context.before_hand_over.append(self._hand_over)

    def step(self, number: int, action: ProfilerAction) -> None:
        # Step 0 is announced before the engine starts.
        off_clock, self._has_stepped = self.context.off_clock if self._has_stepped else nullcontext, True
        recorder, window = self._recorder, self._window
        if not window:
            recorder.at_step(self._is_scheduled(number, action), off_clock, cuts=False)
            if not recorder.is_recording and recorder.has_work:
                with off_clock():
                    self._report_cycle()
            return
        window.move_to(number, self.context.is_paused())
        if window.is_opening:
            recorder.allowance = Allowance(MOST_SPANS, MOST_SLICES)
        if window.is_over and recorder.is_recording and not recorder.modules.were_called:
            recorder.at_step(True, off_clock, cuts=True)
            if recorder.spans < FEWEST_SPANS:
                window.lengthen()
        recorder.at_step(not (window.is_over or self.context.is_paused()), off_clock, cuts=False)

    def _is_scheduled(self, number: int, action: ProfilerAction) -> bool:
        """A backend hears of a step only after its fetch, so the one before a cycle's first is recorded too."""
        schedule = self.context.options.schedule
        if isinstance(schedule, Schedule):
            return max(action, schedule(number + 1)) >= ProfilerAction.RECORD
        return action is not ProfilerAction.NONE

    def _hand_over(self) -> None:
        self._recorder.at_step(False, nullcontext, cuts=True)
        self._report_cycle()

    def _report_cycle(self) -> None:
        self._cycles.add(self._recorder.take())
        self._recorder.allowance = Allowance(MOST_SCHEDULED_SPANS)

    def stop(self) -> None:
        self._recorder.finish()

    def collect(self) -> None:
        context, recorder, cycles = self.context, self._recorder, self._cycles
        work, everything, gaps = recorder.take(), cycles.work, context.engine.gaps
        # A profiler keeps its backends, and these hold the run's spans.
        del self._recorder, self._cycles
        context.before_hand_over.clear()
        if context.recording and gaps is not None and recorder.periods:
            periods = Periods(*(np.array(recorder.periods).T - context.origin))
            context.recording = with_overhead(
                context.recording, gaps, periods, everything + work, context.origin, cycles.folded_until
            )
            if self._window and work and not recorder.has_given_way:
                work, note = narrowed(context.recording, gaps, periods, work, context.origin, context.graph_windows)
                context.notes += [note] * bool(note)
        context.reported.work.extend(work)
        if cycles.folded_spans:
            context.note(
                f"{to_keep_within(context.options.buffer_mb)}, {cycles.folded_spans:,} spans of --torch's "
                "older cycles are only in the table of spans, and not on the timeline or under their lines."
            )
        self._explain(recorder)
        if any(
            ((each.start >= a) & (each.start < b)).any() for each in everything + work for a, b in context.graph_windows
        ):
            context.note(
                "Some operators were recorded while --graph was capturing. Each counts once, but PyTorch picks other "
                "ones for a few things meanwhile, such as `add` for `add_`."
            )

    def _explain(self, recorder: Recorder) -> None:
        note = self.context.note
        if recorder.has_given_way:
            note(
                "A profiler of yours, such as `torch.profiler`, was running. PyTorch has room for one, so --torch gave "
                f"way to it, and {'has only what came before' if recorder.spans else 'recorded nothing'}."
            )
        elif recorder.periods and not recorder.spans:
            note("--torch saw no operator of PyTorch's in the part of the run that it recorded.")
        if recorder.was_cut_short and not self._window:
            note(f"--torch cut a cycle short at {MOST_SCHEDULED_SPANS:,} spans, to save memory. Schedule fewer steps.")
        if recorder.is_held_up:
            note("An operator was still running as --torch stopped to read Kineto, so it could not go on from there.")
        elif recorder.has_missed_others:
            note("Threads went on while --torch stopped to read Kineto, so their operators of those moments are lost.")
        if recorder.spans and self.context.engine.name != "native":
            note("Only the native recorder sees the calls of modules.")
