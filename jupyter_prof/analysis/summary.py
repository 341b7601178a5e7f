"""All that a view needs to know about a run, worked out once."""

from functools import cached_property

from jupyter_prof.analysis.findings import find
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.verdict import headline, verdict
from jupyter_prof.model.finding import Finding


class Summary:
    def __init__(self, totals: Totals, change: str = "") -> None:
        self.totals = totals
        self.recording = totals.recording
        self.change = change
        """One line on the change against the previous run, or nothing."""

    @cached_property
    def findings(self) -> list[Finding]:
        return find(self.totals)

    @cached_property
    def headline(self) -> str:
        return headline(self.totals)

    @cached_property
    def verdict(self) -> list[Finding]:
        """The findings that follow the headline."""
        return verdict(self.totals, self.findings)
