"""`--memory`: the growth and the peak of memory in each line and step."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.engine import Part
from jupyter_prof.contract.reported import Reports

if TYPE_CHECKING:
    from jupyter_prof.backends.memory.allocations import Allocations
    from jupyter_prof.backends.memory.resident import ResidentSize


class MemoryBackend(Backend):
    name = "memory"
    follows_schedule = False

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self._meter = _meter(context)
        if context.options.output_dir:
            # Imported by the journal's thread, it would look like a slow step.
            importlib.import_module("jupyter_prof.backends.memory.tables")

    def start(self) -> None:
        self._meter.start()
        self.context.add_memory = self._add_to_part

    def _add_to_part(self, part: Part, reported: Reports, held: Any) -> tuple[Part, Any]:
        from jupyter_prof.backends.memory.tables import with_memory_of_part

        measured = self._meter.snapshot(part.origin + part.recording.start_s)
        return with_memory_of_part(measured, part, reported, held, self.context.target.find_source)

    def stop(self) -> None:
        self._meter.stop()

    def collect(self) -> None:
        from jupyter_prof.backends.memory.tables import report

        report(self._meter.collect(), self.context)


def _meter(context: Context) -> Allocations | ResidentSize:
    try:
        from jupyter_prof.backends.memory.allocations import Allocations
    except ImportError:
        from jupyter_prof.backends.memory.resident import ResidentSize

        return ResidentSize()
    return Allocations(context)
