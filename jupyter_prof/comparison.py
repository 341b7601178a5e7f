"""`compare`: two profiles side by side."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from jupyter_prof.analysis.comparison.changes import Difference
from jupyter_prof.profile import Profile
from jupyter_prof.views.comparison import comparison_figure, comparison_html, comparison_text, comparison_title

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


def compare(before: Profile, after: Profile) -> Comparison:
    """The lines, functions and steps of two runs side by side. The result displays as a report."""
    for name, profile in (("before", before), ("after", after)):
        if not isinstance(profile, Profile):
            raise TypeError(
                f"`{name}` has to be a Profile, not {type(profile).__name__}. "
                "Get one from jp.last(), jp.history() or %%profile -v VAR."
            )
    return Comparison(before, after)


class Comparison:
    """The result of `jp.compare`. Lines are matched by their text, so an edit does not shift them."""

    def __init__(self, before: Profile, after: Profile) -> None:
        self.before, self.after = before, after
        self._difference = Difference(before._totals, after._totals)

    @property
    def within_spread(self) -> bool:
        """Whether the runs differ by no more than their steps do among themselves. False where steps cannot tell."""
        return self._difference.within_spread

    @cached_property
    def lines(self) -> pd.DataFrame:
        """The greatest change in a line's own time comes first.

        Columns: `file, function, source, status, line_before, line_after, hits_before, hits_after, total_before_s,
        total_after_s, self_before_s, self_after_s, change_s, within_spread`.
        """
        from jupyter_prof.analysis.comparison.frames import lines_frame

        return lines_frame(self._difference)

    @cached_property
    def functions(self) -> pd.DataFrame:
        """The greatest change in a function's total time comes first.

        Columns: `function, file, status, line_before, line_after, calls_before, calls_after, total_before_s,
        total_after_s, self_before_s, self_after_s, change_s`.
        """
        from jupyter_prof.analysis.comparison.frames import functions_frame

        return functions_frame(self._difference)

    @cached_property
    def steps(self) -> pd.DataFrame:
        """Columns: `step, duration_before_s, duration_after_s, change_s`. A step that one run lacks has NaN."""
        from jupyter_prof.analysis.comparison.frames import steps_frame

        return steps_frame(self._difference)

    def plot(self, kind: str = "lines") -> Figure:
        """A plotly figure of the `"lines"`, `"functions"` or `"steps"` of both runs."""
        return comparison_figure(self._difference, kind)

    def __repr__(self) -> str:
        return f"<Comparison {comparison_title(self._difference)}>"

    def __str__(self) -> str:
        return comparison_text(self._difference)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": comparison_html(self._difference)}
