"""A run over several cells. Its clock stands still between them."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

from jupyter_prof.contract.context import Target
from jupyter_prof.contract.options import Options
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.ipython.cell_run import deliver
from jupyter_prof.model.clock import monotonic
from jupyter_prof.profiler.lookup.cell_sources import CellSources
from jupyter_prof.profiler.run import Run

OWN_MAGICS = {"profile_start", "profile_stop"}


class Session:
    def __init__(self, shell: Any, options: Options, variable: str | None, cell: tuple[str, SourceText] | None) -> None:
        """Raises `OptionError` or `AlreadyRunningError`."""
        self._shell, self._variable, self._sources = shell, variable, CellSources()
        file, source = cell or ("", SourceText("Cell In[]", "", ""))
        self.run = Run(options, Target(file, source, shell.user_ns, self._sources.find, spans_cells=True))
        self._entered: float | None = None
        self._source, self._longest_s = source, 0.0

    def start(self) -> None:
        self.run.start()
        self.run.stop_clock()

    def before_statement(self, file: str, source: SourceText, code: CodeType) -> None:
        if code.co_names == ("get_ipython", "run_line_magic") and not OWN_MAGICS.isdisjoint(code.co_consts):
            self.leave_cell()
            return
        if self._entered is None:
            self._source = self._sources.profiled = source
            self._sources.add(file, source)
            self.run.add_cell(file, source)
            self._entered = monotonic()
            self.run.start_clock()
        self.run.before_statement(code)

    @contextmanager
    def off_clock(self) -> Iterator[None]:
        began = monotonic()
        try:
            with self.run.off_clock():
                yield
        finally:
            if self._entered is not None:
                self._entered += monotonic() - began

    def runs_in(self, thread: int) -> bool:
        return self._entered is not None and self.run.is_running and self.run.thread == thread

    def leave_cell(self) -> None:
        if self._entered is None:
            return
        self.run.stop_clock()
        duration_s, self._entered = monotonic() - self._entered, None
        if duration_s > self._longest_s:
            # The report opens on this one.
            self.run.context.target.source, self._longest_s = self._source, duration_s

    def finish(self) -> None:
        self.leave_cell()
        deliver(self._shell, self.run, self._variable)
