"""Starts and stops a run around the shell's own execution of a marked cell.

The wrappers are plain functions that return the shell's coroutines, so no frame of theirs is on the stack while the
cell runs, or in its traceback.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from types import CodeType
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError

from jupyter_prof.contract.sources import SourceText
from jupyter_prof.ipython import displays
from jupyter_prof.ipython.transformer import Marker, Transformer, find_marker
from jupyter_prof.model.shell import cell_id
from jupyter_prof.profiler.lookup.cell_sources import cached_cell, cell_label

if TYPE_CHECKING:
    from jupyter_prof.ipython.cell_run import CellRun
    from jupyter_prof.ipython.session import Session


class Hooks:
    def __init__(self, shell: Any, defaults: Callable[[], dict[str, Any]]) -> None:
        self._shell, self._defaults = shell, defaults
        self._transformer = Transformer(shell)
        self._originals: dict[str, Any] = {}
        self._wrappers = {"run_ast_nodes": self._run_ast_nodes, "run_code": self._run_code}
        self._is_installed = False
        self.current: CellRun | None = None
        self.session: Session | None = None
        self.cell: tuple[str, SourceText] | None = None
        """The file and the text of the outermost cell that is running."""
        self.requested: dict[str, str] = {}
        """By a notebook cell's id, the options with which its next run is to be profiled, though it has no magic."""
        self._awaited: list[tuple[Any, CellRun]] = []
        """Runs whose report follows their cell, with that cell's `ExecutionResult`."""

    def install(self) -> None:
        shell = self._shell
        shell.input_transformers_post.insert(0, self._transformer)
        self._had_own = {name for name in self._wrappers if name in vars(shell)}
        for name, wrapper in self._wrappers.items():
            self._originals[name] = getattr(shell, name)
            setattr(shell, name, wrapper)
        shell.events.register("post_run_cell", self._after_cell)
        self._unwrap_displays = displays.wrap(shell, self._off_clock)
        self._is_installed = True

    def remove(self) -> None:
        shell, self._is_installed = self._shell, False
        self.end_session()
        self._unwrap_displays()
        if self._transformer in shell.input_transformers_post:
            shell.input_transformers_post.remove(self._transformer)
        for name, wrapper in self._wrappers.items():
            # If another extension has wrapped ours, it stays, and only passes calls on.
            if vars(shell).get(name) is wrapper:
                setattr(shell, name, self._originals[name]) if name in self._had_own else delattr(shell, name)
        if not self._awaited:
            shell.events.unregister("post_run_cell", self._after_cell)

    def _run_ast_nodes(self, nodes: list[Any], file: str, *arguments: Any, **keywords: Any) -> Coroutine[Any, Any, Any]:
        original: Callable[..., Coroutine[Any, Any, Any]] = self._originals["run_ast_nodes"]
        result = keywords.get("result")
        compiled = self._compiled_text(file, result) if self._is_installed else ""
        raw = getattr(getattr(result, "info", None), "raw_cell", None) or compiled
        requested = self._take_request()
        marker = find_marker(compiled) or requested
        number = getattr(result, "execution_count", None) or self._shell.execution_count
        is_silent = getattr(getattr(result, "info", None), "silent", True)
        if not marker:
            if self._is_running_here() and self.current:
                self.current.add_nested(file, raw, compiled)
            coroutine = original(nodes, file, *arguments, **keywords)
            if self.cell is None and not is_silent:
                self.cell = file, SourceText(cell_label(number), raw, compiled)
                weakref.finalize(coroutine, self._end_cell).atexit = False
            return coroutine
        try:
            run = self._prepare(marker, file, SourceText(cell_label(number), raw, compiled))
        except UsageError as error:
            if marker is requested:
                error = UsageError(f"{error}\nThese options are set under Profiler in the Settings Editor.")
            return self._refuse(error, result)
        coroutine = original(nodes, file, *arguments, **keywords)
        if not is_silent:
            self._awaited.append((result, run))
        # The shell drops the coroutine the moment that it ends, however it ends. No event comes that early.
        weakref.finalize(coroutine, partial(_finish, run, result) if is_silent else run.stop).atexit = False
        try:
            run.start()
        except BaseException:
            coroutine.close()
            raise
        return coroutine

    def _take_request(self) -> Marker | None:
        options = self.requested.pop(cell_id(self._shell), None) if self.requested else None
        return None if options is None else Marker(options, is_cell=True)

    def _end_cell(self) -> None:
        self.cell = None
        if self.session:
            self.session.leave_cell()

    def end_session(self) -> None:
        session, self.session = self.session, None
        if session:
            session.finish()

    def _compiled_text(self, file: str, result: Any) -> str:
        """The line cache also breaks lines at U+2028, which Python does not, so it is the last resort."""
        cached, history = cached_cell(file) or "", self._shell.history_manager
        texts = [
            getattr(getattr(result, "info", None), "transformed_cell", None),
            *getattr(history, "input_hist_parsed", ())[-1:],
        ]
        return next(
            (text for text in texts if text and text.rstrip().splitlines() == cached.rstrip().splitlines()), cached
        )

    def _prepare(self, marker: Marker, file: str, source: SourceText) -> CellRun:
        from jupyter_prof.ipython.cell_run import CellRun

        self.current = CellRun(self._shell, marker, file, source, self._defaults())
        return self.current

    async def _refuse(self, error: UsageError, result: Any) -> bool:
        if result is not None:
            result.error_in_exec = error
        self._shell.show_usage_error(error)
        return True

    def _is_running_here(self) -> bool:
        return self.current is not None and self.current.runs_in(threading.get_ident())

    def _off_clock(self) -> AbstractContextManager[None]:
        if self.current and self._is_running_here():
            return self.current.off_clock()
        if self.session and self.session.runs_in(threading.get_ident()):
            return self.session.off_clock()
        return nullcontext()

    def _run_code(self, code: CodeType, *arguments: Any, **keywords: Any) -> Any:
        if self.current and self._is_running_here():
            self.current.before_statement(code)
        elif self.session and self.cell:
            self.session.before_statement(*self.cell, code)
        return self._originals["run_code"](code, *arguments, **keywords)

    def _after_cell(self, result: Any) -> None:
        """Cells that the profiled one runs, as `%%capture` does, come here too, while it is still running."""
        if self.session:
            self.session.run.ended_by(getattr(result, "error_in_exec", None))
        # A cell with a syntax error never took its own.
        self._take_request()
        for entry in list(self._awaited):
            own_result, run = entry
            if run.runs_in(threading.get_ident()):
                run.ended_by(_error_of(result))
            if result is own_result or not run.is_running:
                self._awaited.remove(entry)
                self.current = None if self.current is run else self.current
                _finish(run, own_result)
        if not self._is_installed and not self._awaited:
            self._shell.events.unregister("post_run_cell", self._after_cell)


def _error_of(result: Any) -> BaseException | None:
    errors = (getattr(result, name, None) for name in ("error_in_exec", "error_before_exec"))
    return next((each for each in errors if each is not None), None)


def _finish(run: CellRun, result: Any) -> None:
    run.ended_by(_error_of(result))
    run.finish()
