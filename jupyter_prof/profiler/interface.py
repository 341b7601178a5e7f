"""`Profiler`: a run around a `with` block. It needs no IPython."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Self

from jupyter_prof.contract.backend import StepEvent
from jupyter_prof.contract.context import Target
from jupyter_prof.contract.options import Options
from jupyter_prof.profiler.cell_sources import CellSources
from jupyter_prof.profiler.run import AlreadyRunningError, Run

if TYPE_CHECKING:
    from types import FrameType

    from jupyter_prof.profile import Profile


class Profiler:
    """Profiles a `with` block as `%%profile` does a cell, and shows the report unless `quiet` is set.

    The keywords are the magic's options: `nvtx`, `exact`, `level`, `functions`, `modules`, `skip`, `step`,
    `line_profiler`, `name`, `view` and `quiet`. Functions and modules can be given as objects or by name.
    """

    def __init__(self, **options: Any) -> None:
        self._options = Options.checked(options)
        self._run: Run | None = None
        self.profile: Profile | None = None
        """The profile of the last block that has ended."""

    def __enter__(self) -> Self:
        if self._run:
            raise AlreadyRunningError
        self._run = Run(self._options, _target(sys._getframe(1)))
        try:
            self._run.start()
        except BaseException:
            self._run.stop()
            self._run = None
            raise
        return self

    def __exit__(self, *_error: object) -> None:
        run, self._run = self._run, None
        if run and (profile := run.finish()):
            self.profile = profile
            run.show(profile)

    def step(self) -> None:
        """End a step, as `jp.step()` does."""
        if self._run:
            self._run.step(StepEvent.MARK)


def _target(frame: FrameType) -> Target:
    # `ExitStack.enter_context` enters on behalf of its caller.
    while frame.f_back and frame.f_globals.get("__name__") == "contextlib":
        frame = frame.f_back
    sources, code = CellSources(), frame.f_code
    source = sources.find(code.co_filename, code.co_qualname, code.co_firstlineno)
    identity = f"{code.co_filename}:{frame.f_lineno}"
    return Target(code.co_filename, source, frame.f_globals, sources.find, frame, identity, is_cell=False)
