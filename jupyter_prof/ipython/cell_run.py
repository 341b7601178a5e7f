"""A run of one cell or statement, from the magic's line to the report."""

import functools
from types import CodeType
from typing import Any

from IPython.core.error import UsageError

from jupyter_prof.contract.context import Target
from jupyter_prof.contract.errors import OptionError
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.ipython.arguments import expand, parse, split
from jupyter_prof.ipython.transformer import Marker
from jupyter_prof.model.shell import cell_id
from jupyter_prof.model.text import split_lines
from jupyter_prof.profiler.lookup.cell_sources import CellSources, within
from jupyter_prof.profiler.run import AlreadyRunningError, Run


class CellRun:
    def __init__(
        self,
        shell: Any,
        marker: Marker,
        file: str,
        source: SourceText,
        defaults: dict[str, Any],
        local_names: dict[str, Any] | None = None,
    ) -> None:
        """Raises `UsageError`, with nothing run."""
        self._shell, self._source, self._sources = shell, source, CellSources()
        self._sources.add(file, source)
        self._sources.profiled = source
        namespace = (
            shell.user_ns if local_names is None or local_names is shell.user_ns else shell.user_ns | local_names
        )
        try:
            arguments = parse(marker.line, marker.is_cell, defaults, functools.partial(expand, shell))
            target = Target(file, source, namespace, self._sources.find, identity=self._identity(marker))
            self._run: Run | None = Run(arguments.options, target)
        except (OptionError, AlreadyRunningError) as error:
            raise UsageError(str(error)) from None
        self._variable = arguments.variable
        self.start, self.stop = self._run.start, self._run.stop
        self.ended_by, self.off_clock = self._run.ended_by, self._run.off_clock

    def _identity(self, marker: Marker) -> str:
        if not marker.is_cell:
            return split(marker.line)[1]
        return cell_id(self._shell) or "\n".join(split_lines(self._source.compiled)[1:])

    @property
    def is_running(self) -> bool:
        return self._run is not None and self._run.is_running

    def runs_in(self, thread: int) -> bool:
        return self._run is not None and self.is_running and self._run.thread == thread

    def add_nested(self, file: str, raw: str, compiled: str) -> None:
        """The cell runs another, as `%%capture` does with its body."""
        if self._run and (source := within(self._source, raw, compiled)):
            self._sources.add(file, source)
            self._run.context.scope.cell_files.add(file)

    def before_statement(self, code: CodeType) -> None:
        if self._run:
            self._run.before_statement(code)

    def finish(self) -> None:
        run, self._run = self._run, None
        if run:
            deliver(self._shell, run, self._variable)


def deliver(shell: Any, run: Run, variable: str | None) -> None:
    if profile := run.finish():
        if variable:
            shell.user_ns[variable] = profile
        run.show(profile)
