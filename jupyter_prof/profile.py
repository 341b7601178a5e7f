"""`Profile`: the face of a recording that users hold."""

from functools import cached_property

import pandas as pd

from jupyter_prof.analysis import frames
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.recording import Recording


class Profile:
    """The result of a profiled run. Get one from `jp.last()`, `%%profile -v VAR` or `Profiler.profile`."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    @cached_property
    def _totals(self) -> Totals:
        return Totals(self._recording)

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
        """What measured the lines: `"native"` or `"line_profiler"`."""
        return self._recording.engine

    @property
    def notes(self) -> list[str]:
        """Whatever was sampled, folded, lost or unavailable."""
        return list(self._recording.notes)

    @cached_property
    def lines(self) -> pd.DataFrame:
        """Columns: `file, line, function, source, hits, total_s, self_s, wait_s, exact`."""
        return frames.lines_frame(self._totals)

    @cached_property
    def functions(self) -> pd.DataFrame:
        """Columns: `function, file, line, calls, total_s, self_s, exact`. The costliest comes first."""
        return frames.functions_frame(self._totals)

    @cached_property
    def steps(self) -> pd.DataFrame:
        """Columns: `step, start_s, duration_s`."""
        return frames.steps_frame(self._recording)

    @cached_property
    def step_lines(self) -> pd.DataFrame:
        """Columns: `step, file, line, total_s, self_s`."""
        return frames.step_lines_frame(self._totals)

    @cached_property
    def spans(self) -> pd.DataFrame:
        """Columns: `name, kind, process, lane, depth, start_s, duration_s`."""
        return frames.spans_frame(self._recording)
