"""A run in a worker, on behalf of a run in another process."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib.util import find_spec
from types import CodeType, FrameType, ModuleType
from typing import TYPE_CHECKING

from jupyter_prof.backends.shared.briefing import Brief, hand_in
from jupyter_prof.contract.context import LoopPlace, Scope, Target
from jupyter_prof.contract.options import Options
from jupyter_prof.contract.schedule import Schedule
from jupyter_prof.contract.sources import SourceText, read_file
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.frameworks import installed_path
from jupyter_prof.profiler import provenance
from jupyter_prof.profiler.lookup.objects import MISSING, codes_in, look_up
from jupyter_prof.profiler.run import AlreadyRunningError, Run
from jupyter_prof.worker.interning import Interning
from jupyter_prof.worker.tasks import Task, TaskLog

if TYPE_CHECKING:
    from jupyter_prof.model.recording import Recording

ENDED_EARLY = "It started a profile of its own, so its later work is missing."
NO_MODULE = "The C module is missing, so only tasks were recorded."


class Agent:
    """`start` and `finish` can each be called once, from any thread."""

    def __init__(self, brief: Brief, takes_tasks: bool, anchors: Iterable[CodeType] = ()) -> None:
        """Each call of an anchor is a task. What it runs is sampled, even where none of it is the user's code."""
        self._brief, self._takes_tasks = brief, takes_tasks
        self._anchors = [Task.__call__.__code__, *anchors]
        self._requested: list[list[str]] = list(brief["requested"])
        self._texts: dict[str, str] = {}
        self._notes: list[str] = []
        self._run: Run | None = None
        self._recorded: tuple[Recording, float] | None = None
        self._interning, self._lock = Interning(), threading.RLock()
        self._modules = 0
        self.clock: Callable[[], float] = monotonic
        """That of the tasks and of the recording."""
        self.log = TaskLog(brief["buffer_mb"])
        self.get_texts: Callable[[], dict[str, str]] = dict
        """See `Scope.texts`. It is called when the recording ends."""

    def start(self, records_lines: bool = True, within: FrameType | None = None) -> None:
        """Where a run is going on in this process already, it has the lines, and this one only the tasks.

        The user's lines around the frame `within` are profiled too, as the callers of all that runs.
        """
        if records_lines and not find_spec("jupyter_prof._native"):
            self._notes.append(NO_MODULE)
        elif records_lines:
            try:
                self._run = run = Run(
                    self._options(), replace(self._target(), block=within, outlasts_block=bool(within)), []
                )
            except AlreadyRunningError:
                pass
            else:
                run.give_way, self.clock = self._give_way, run.context.engine.clock
                for code in self._anchors:
                    run.context.engine.watch(code, "steps")
                self.look_around()
                run.start()
        self.log.clock, self._started = self.clock, self.clock()

    def _options(self) -> Options:
        brief, is_stepping = self._brief, not self._takes_tasks
        step = (brief["loop"][1] if brief["loop"] else "given") if brief["has_step"] else None
        return Options(
            exact=brief["exact"],
            buffer_mb=brief["buffer_mb"],
            level=brief["level"],
            schedule=Schedule(**brief["schedule"]) if brief["schedule"] and is_stepping else None,
            step=step if is_stepping else "tasks",
            quiet=True,
        )

    def _target(self) -> Target:
        brief = self._brief
        scope = Scope(
            measured_prefixes=tuple(brief["measured"]),
            skipped_prefixes=tuple(brief["skipped"]),
            mentions={*brief["mentions"], *(name.rpartition(".")[2] for _, name, _ in self._requested)},
            loop=LoopPlace(*brief["loop"]) if brief["loop"] and not self._takes_tasks else None,
            texts=lambda: self._texts,
        )
        namespace = vars(sys.modules.get("__main__", sys))
        source = SourceText("", "", "")
        return Target("", source, namespace, self._find_source, is_cell=False, is_program=True, inherited=scope)

    def _find_source(self, file: str, _name: str, _first_line: int) -> SourceText:
        # A debugger has the kernel write cells to files, which may hold another text than was compiled.
        is_cell = file in self._texts and ("ipykernel_" in file or not os.path.isfile(file))
        return SourceText(file, self._texts[file], self._texts[file]) if is_cell else read_file(file)

    def look_around(self) -> None:
        """Before a task: what has been imported since the last may hold functions to measure, or a pickler."""
        if len(sys.modules) == self._modules or not self._run or self.log.closed_at:
            return
        self._modules = len(sys.modules)
        self._interning.start()
        for request in list(self._requested):
            file, name, how = request
            for code in _codes_named(file, name):
                self._run.context.engine.watch(code, "lines" if self._takes_tasks else how)
                self._requested = [each for each in self._requested if each is not request]

    def rebrief(self, brief: Brief) -> None:
        """The run has gone on in another cell, or has found a function that was asked for."""
        if added := [each for each in brief["requested"] if each not in self._brief["requested"]]:
            self._requested, self._modules = [*self._requested, *added], 0
        if self._run:
            self._run.context.scope.mentions.update(brief["mentions"], (each[1].rpartition(".")[2] for each in added))
        self._brief = brief

    def note(self, text: str) -> None:
        self._notes.append(text)

    def _give_way(self) -> None:
        self._notes.append(ENDED_EARLY)
        self._record()

    def stop(self) -> None:
        """Takes out all hooks."""
        with self._lock:
            if self._run:
                self._run.stop()
            self._interning.stop()
            self.log.close()

    def _record(self) -> tuple[Recording, float]:
        with self._lock:
            self.stop()
            if self._recorded is None:
                self._recorded = self._read()
            return self._recorded

    def _read(self) -> tuple[Recording, float]:
        from jupyter_prof.model.recording import Recording

        run, self._run = self._run, None
        if not run:
            return Recording("none", self.log.closed_at - self._started), self._started
        self._texts = self.get_texts()
        recording, whole = run.recorded()
        # The engine's remarks on steps are about its tasks.
        said = [each for each in run.context.notes if not (self._takes_tasks and "step" in each)]
        return replace(recording, notes=(*said, *recording.notes)), whole.origin

    def finish(self, rank: int = -1) -> bytes:
        """What `briefing.handed_in` reads. Its size is bounded, however long the run was."""
        recording, origin = self._record()

        from jupyter_prof.model.recording import Process
        from jupyter_prof.worker.anchors import with_tasks
        from jupyter_prof.worker.reduction import reduced

        process = Process("", "child", "", provenance.host(), os.getpid(), rank, duration_s=recording.wall_s)
        sources = (
            replace(each, text="") if self._texts.get(each.file) == each.text else each for each in recording.sources
        )
        notes = (*self._notes, *recording.notes)
        recording = replace(recording, processes=(process,), sources=tuple(sources), cell=-1, notes=notes)
        return hand_in(reduced(with_tasks(recording, self.log, origin, self._anchors)), origin)


def _codes_named(file: str, name: str) -> list[CodeType]:
    """A library can be installed under another path here."""
    wanted = installed_path(file) or file
    # A lazy module, which is of a subclass, would load itself at a look.
    for module in [each for each in list(sys.modules.values()) if type(each) is ModuleType]:
        own = vars(module).get("__file__", file if module is sys.modules.get("__main__") else None)
        if isinstance(own, str) and (own == file or (own.endswith(wanted) and installed_path(own) == wanted)):
            value = look_up(name, vars(module))[0]
            if codes := [
                each for each in (codes_in(value) if value is not MISSING else ()) if each.co_qualname == name
            ]:
                return codes
    return []
