"""`Profile`: the face of a recording that users hold. Pandas, plotly and the views load when first needed."""

from __future__ import annotations

import operator
import os
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.reshaping.narrowing import narrow, narrow_to_steps
from jupyter_prof.analysis.steps.buckets import number_at
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.collector import collector_held
from jupyter_prof.model.finding import Finding
from jupyter_prof.model.recording import Recording
from jupyter_prof.operator_graph import OperatorGraph
from jupyter_prof.views.figures import figure
from jupyter_prof.views.text import text_report, text_title

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


class Profile:
    """The result of a profiled run. Get one from `jp.last()`, `%%profile -v VAR` or `Profiler.profile`."""

    def __init__(self, recording: Recording, change: str = "") -> None:
        self._recording = recording
        self._totals = Totals(recording)
        self._summary = Summary(self._totals, change)
        self._selected_steps: tuple[int, int] | None = None
        self._folder: Path | None = None

    @property
    def name(self) -> str:
        """The label given with `--name`, or an empty string."""
        return self._recording.name

    @property
    def wall_s(self) -> float:
        """The duration of the run."""
        return self._recording.wall_s

    @property
    def engine(self) -> str:
        """What measured the lines: `"native"` or `"line_profiler"`. Or the tool that wrote a loaded file."""
        return self._recording.engine

    @property
    def notes(self) -> list[str]:
        """Whatever was sampled, folded, lost or unavailable."""
        return list(self._recording.notes)

    @property
    def options(self) -> dict[str, Any]:
        """The options that were in force, by `Profiler`'s keywords."""
        return deepcopy(self._recording.provenance.options)

    @property
    def versions(self) -> dict[str, str]:
        """Of Python, of jupyter_prof, and of the libraries that were measured."""
        return dict(self._recording.provenance.versions)

    @property
    def folder(self) -> Path | None:
        """Where `--output-dir` wrote this run."""
        return self._folder

    @property
    def findings(self) -> list[Finding]:
        """What sets steps apart and what costs most, in order of the time at stake."""
        return list(self._summary.findings)

    @cached_property
    def lines(self) -> pd.DataFrame:
        """Columns: `file, line, function, source, hits, total_s, self_s, wait_s, exact`."""
        from jupyter_prof.analysis.frames import lines_frame

        return lines_frame(self._totals)

    @cached_property
    def functions(self) -> pd.DataFrame:
        """Columns: `function, file, line, calls, total_s, self_s, exact`. The costliest comes first."""
        from jupyter_prof.analysis.frames import functions_frame

        return functions_frame(self._totals)

    @cached_property
    def steps(self) -> pd.DataFrame:
        """Columns: `step, start_s, duration_s`. A step that is `folded` has the mean of its bucket."""
        from jupyter_prof.analysis.frames import steps_frame

        return steps_frame(self._totals)

    @cached_property
    def step_lines(self) -> pd.DataFrame:
        """Columns: `step, file, line, total_s, self_s`."""
        from jupyter_prof.analysis.frames import step_lines_frame

        return step_lines_frame(self._totals)

    @cached_property
    def processes(self) -> pd.DataFrame:
        """Columns: `process, role, host, pid, rank, tasks, busy_s, loss`."""
        from jupyter_prof.analysis.frames import processes_frame

        return processes_frame(self._summary.process_use)

    @cached_property
    def process_steps(self) -> pd.DataFrame:
        """Columns: `process, step, busy_s, wait_s`. A process has no row for a step in which it was not there."""
        from jupyter_prof.analysis.frames import process_steps_frame

        return process_steps_frame(self._recording, self._summary.process_use)

    @cached_property
    def process_lines(self) -> pd.DataFrame:
        """Columns: `process, file, line, hits, total_s, self_s`."""
        from jupyter_prof.analysis.frames import process_lines_frame

        return process_lines_frame(self._totals)

    @cached_property
    def gpus(self) -> pd.DataFrame:
        """A row for each GPU that was recorded: what it did from its first work to its last."""
        from jupyter_prof.analysis.frames import gpus_frame

        return gpus_frame(self._totals)

    @cached_property
    def spans(self) -> pd.DataFrame:
        """Columns: `name, kind, process, lane, depth, start_s, duration_s`."""
        from jupyter_prof.analysis.frames import spans_frame

        return spans_frame(self._recording)

    @cached_property
    def counters(self) -> pd.DataFrame:
        """Columns: `name, unit, time_s, value`."""
        from jupyter_prof.analysis.frames import counters_frame

        return counters_frame(self._recording)

    @cached_property
    def events(self) -> pd.DataFrame:
        """Columns: `name, time_s`. The times count from the run's start, unless a reference time was set."""
        from jupyter_prof.analysis.frames import recorded_events_frame

        return recorded_events_frame(self._recording)

    @cached_property
    def entries(self) -> pd.DataFrame:
        """Columns: `category, name, value`, in the order in which they were tracked."""
        from jupyter_prof.analysis.frames import entries_frame

        return entries_frame([(each.category, each.name, each.value) for each in self._recording.entries])

    @cached_property
    def graph(self) -> OperatorGraph | None:
        """The operator graph of `--graph`, with the DataFrames `nodes` and `edges`. Otherwise `None`."""
        graph = self._recording.graph
        return OperatorGraph(graph, self._recording.sources) if graph else None

    def step(self, n: int) -> Profile:
        """The same profile, narrowed to the step numbered `n`. A negative `n` counts from the last step.

        A folded step comes with the others of its bucket.
        """
        try:
            number = operator.index(n)
        except TypeError:
            raise TypeError(f"A step is a whole number, not {type(n).__name__}.") from None
        steps = self._recording.steps
        if -steps.total <= number < 0:
            number = number_at(steps, steps.total + number)
        return self._part(narrow_to_steps(self._recording, number, number))

    def between(self, start_s: float, end_s: float) -> Profile:
        """The same profile, narrowed to these seconds since the run began. Line costs snap to whole steps."""
        for name, value in (("start_s", start_s), ("end_s", end_s)):
            if not isinstance(value, Real):
                raise TypeError(f"{name} is a number of seconds, not {type(value).__name__}.")
        return self._part(narrow(self._recording, float(start_s), float(end_s)))

    @property
    def selection(self) -> Profile:
        """The same profile, narrowed to the steps selected in its widget. With none selected, all of it."""
        if self._selected_steps is None:
            return self
        return self._part(narrow_to_steps(self._recording, *self._selected_steps))

    def plot(self, kind: str | None = None) -> Figure:
        """A plotly figure: `"steps"` (the default, if any), `"processes"`, `"lines"`, `"timeline"` or `"counters"`."""
        if kind is None:
            kind = "steps" if len(self._recording.steps) else "lines"
        return figure(self._summary, kind)

    def show(self, view: str | None = None) -> None:
        """Display the report as a `"widget"`, `"html"`, `"plotly"` or `"text"`. By default, what suits the host."""
        from jupyter_prof.views import report

        report.show(self._summary, view, self._select)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.jprof` file, which `jp.load` reads back whole."""
        from jupyter_prof.exporting import save

        save(self._summary, path)

    def export(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write another tool's format. By default it is the one that the file's name suggests."""
        from jupyter_prof.exporting import export

        export(self._summary, path, format)

    @collector_held()
    def _compare_with(self, previous: Profile, is_latest: bool) -> None:
        from jupyter_prof.analysis.comparison.changes import change_line

        other = "the previous run" if is_latest else "the last complete run"
        self._summary = Summary(self._totals, change_line(previous._totals, self._totals, other))

    def _add_notes(self, notes: list[str]) -> None:
        """For what went wrong after the profile was made."""
        joined = tuple(dict.fromkeys([*self._recording.notes, *notes]))
        if joined != self._recording.notes:
            self._recording = replace(self._recording, notes=joined)
            self._totals = Totals(self._recording)
            self._summary = Summary(self._totals, self._summary.change)

    def _part(self, recording: Recording) -> Profile:
        if recording is self._recording:
            return self
        part = Profile(recording)
        part._summary = Summary(part._totals, within=self._summary)
        return part

    def _select(self, first_step: int | None, last_step: int | None) -> None:
        self._selected_steps = None if first_step is None or last_step is None else (first_step, last_step)

    def __reduce__(self) -> tuple[object, ...]:
        """Without the tables and findings that were worked out since."""
        return Profile, (self._recording,), (*self._summary.origin, self._selected_steps, self._folder)

    def __setstate__(self, state: tuple[str, Recording | None, tuple[int, int] | None, Path | None]) -> None:
        change, whole, self._selected_steps, self._folder = state
        self._summary = Summary(self._totals, change, Summary(Totals(whole)) if whole else None)

    def __repr__(self) -> str:
        return f"<Profile {text_title(self._summary)}>"

    def __str__(self) -> str:
        return text_report(self._summary)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> object:
        from jupyter_prof.views import report

        return {} if report.would_repeat(self._summary) else report.mimebundle(self._summary)
