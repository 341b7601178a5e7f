"""Recordings of a run that is still going on: the journal's, and those of a schedule's cycles."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import fault
from jupyter_prof.contract.reported import Extent
from jupyter_prof.profiler.provenance import installed_version
from jupyter_prof.profiler.scheduler import Cycle

if TYPE_CHECKING:
    from jupyter_prof.model.recording import Recording

Place = tuple[int, Extent | None, Any]
"""How far the engine and the reports had come, and what memory was held then."""

BEGINNING: Place = (0, None, None)


class Parts:
    def __init__(self, context: Context, describe: Callable[[Recording], Recording]) -> None:
        self._context, self._describe = context, describe
        self._ends = {0.0: BEGINNING}
        self._cycle_ends = [BEGINNING, BEGINNING]
        self._lock = threading.RLock()

    def prepare(self) -> None:
        """What the first part imported beside the user's code would look like a slow step."""
        # NumPy imports `ma` only once `unique` is called.
        for name in ("jupyter_prof.profiler.finishing.building", "numpy.ma"):
            importlib.import_module(name)
        # Reading a package's version imports more, and each Python has its own list.
        installed_version("numpy")
        self._context.engine.prepare_parts()

    def _since(self, place: Place) -> tuple[Recording, Place] | None:
        from jupyter_prof.profiler.finishing.building import build

        with self._lock:
            for report in self._context.before_part:
                report()
            extent = self._context.reported.extent()
            reported = self._context.reported.between(place[1], extent)
            part = self._context.engine.part(place[0], reported.ranges)
            if not part:
                return None
            held = None
            if add_memory := self._context.add_memory:
                try:
                    part, held = add_memory(part, reported, place[2])
                except Exception as error:
                    self._context.add_memory = None
                    self._context.note(fault("Memory could not be read during the run, only at its end", error))
        return self._describe(build(part, reported)), (part.end, extent, held)

    def following(self, since_s: float) -> Recording | None:
        """See `Context.part`."""
        if not (found := self._since(self._ends[since_s])):
            return None
        recording, end = found
        self._ends = {0.0: BEGINNING, since_s: self._ends[since_s], recording.start_s + recording.wall_s: end}
        return recording

    def of_cycle(self, cycle: Cycle) -> Recording | None:
        from jupyter_prof.analysis.reshaping.narrowing import narrow_to_steps

        # The previous cycle was read only once this one's first item had been fetched.
        if not (found := self._since(self._cycle_ends[0])):
            return None
        recording, end = found
        self._cycle_ends = [self._cycle_ends[1], end]
        steps = recording.steps
        if ((steps.last >= cycle.first_step) & (steps.number <= cycle.last_step)).any():
            recording = narrow_to_steps(recording, cycle.first_step, cycle.last_step)
        return self._with_entries(recording, found[0], cycle)

    def of_last_cycle(self, cycle: Cycle, whole: Recording, start_s: float) -> Recording:
        """The one that the end of the run came in."""
        from jupyter_prof.analysis.reshaping.narrowing import narrow

        steps, start_s = whole.steps, min(max(start_s, 0.0), whole.wall_s)
        steps_end_s = float(steps.start_s[-1] + steps.duration_s[-1]) if len(steps) else 0.0
        return self._with_entries(
            narrow(whole, start_s, steps_end_s if steps_end_s > start_s else whole.wall_s), whole, cycle
        )

    def _with_entries(self, narrowed: Recording, wider: Recording, cycle: Cycle) -> Recording:
        """Backends add theirs when they are collected, which is after the last step."""
        count = len(self._context.reported.entries.read(cycle.reported.logs)[0])
        return replace(narrowed, entries=wider.entries[max(len(wider.entries) - count, 0) :])
