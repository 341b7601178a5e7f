"""`--nvtx`: our ranges go to the tool that is attached. If there is none, we listen to libraries' ranges."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from jupyter_prof.backends.nvtx.tools import VARIABLE, attached_domain, offer_listener, other_tool
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context, Emitter
from jupyter_prof.model.names import CELL_RANGE, NSYS_SESSION

if TYPE_CHECKING:
    from jupyter_prof.backends.nvtx.hearing import Hearing


class NvtxBackend(Backend):
    name = "nvtx"
    follows_schedule = False
    _range: int | None = None
    _hearing: Hearing | None = None

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self._process, self._hearing = os.getpid(), None
        if offer_listener():
            from jupyter_prof.backends.nvtx.hearing import Hearing

            self._hearing = Hearing(context)
        elif tool := other_tool():
            self._prepare_to_emit(tool)
        elif os.environ.get("NVTX_DISABLE"):
            context.note("NVTX_DISABLE is set, so libraries' NVTX ranges are not shown.")
        else:
            context.note("Libraries' NVTX ranges are not shown: that takes Linux, and an install with a C compiler.")

    def _prepare_to_emit(self, tool: str) -> None:
        context, domain = self.context, attached_domain()
        name = "Nsight Systems" if os.environ.get(NSYS_SESSION) else f"`{os.path.basename(tool)}`"
        if domain is None:
            context.note(
                "No NVTX ranges were emitted: the nvtx package is missing or disabled, or could not load the tool. "
                f"{VARIABLE} names another tool, {name}, so libraries' ranges are not shown either."
            )
            return
        # That capture brings the ranges back from the tool.
        if not context.options.nsys:
            context.note(f"Another NVTX tool is attached, {name}, so libraries' ranges went to it and are not shown.")
        self._attributes = domain.get_event_attributes(CELL_RANGE)
        context.emitter = Emitter(
            domain.get_event_attributes,
            None if context.options.nsys and context.options.schedule else domain.get_event_attributes("step"),
            domain.push_range,
            domain.pop_range,
            domain.start_range,
            domain.end_range,
        )

    def start(self) -> None:
        if self._hearing:
            self._hearing.start()
        # Not push and pop: a cell can suspend at a top-level `await`.
        elif self.context.emitter:
            self._range = self.context.emitter.start_range(self._attributes)

    def stop(self) -> None:
        if self._process != os.getpid():
            return
        if self._hearing:
            self._hearing.stop()
        elif self.context.emitter and self._range is not None:
            self.context.emitter.end_range(self._range)
        self._range = None

    def collect(self) -> None:
        hearing, self._hearing = self._hearing, None
        if hearing:
            hearing.collect()
