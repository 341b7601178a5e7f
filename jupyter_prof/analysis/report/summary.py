"""All that a view needs to know about a run, worked out once."""

from functools import cached_property

from jupyter_prof.analysis.findings import find, find_in_part
from jupyter_prof.analysis.findings.elapsed import elapsed_by_cost
from jupyter_prof.analysis.findings.places import places_of
from jupyter_prof.analysis.processes.heat import Heat
from jupyter_prof.analysis.processes.use import ProcessUse
from jupyter_prof.analysis.report.line_operators import LineOperators, line_operators
from jupyter_prof.analysis.report.parts import Parts, find_parts
from jupyter_prof.analysis.report.remarks import remarks
from jupyter_prof.analysis.report.verdict import against_typical_step, headline, verdict
from jupyter_prof.analysis.span_totals import LabelTotals, SpanCosts, label_totals, span_costs, with_families
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.finding import Finding
from jupyter_prof.model.recording import Recording


class Summary:
    def __init__(self, totals: Totals, change: str = "", within: "Summary | None" = None) -> None:
        """`within` is the summary of the recording that this one was narrowed from."""
        self.totals = totals
        self.recording = totals.recording
        self._change = change
        self._whole: Summary | None = within and (within._whole or within)

    @property
    def origin(self) -> tuple[str, Recording | None]:
        """What it was given beside its totals: the change, and the recording that it is a part of."""
        return self._change, self._whole.recording if self._whole else None

    @cached_property
    def change(self) -> str:
        """One line on the change against the previous run or, in a part, against the typical step. Or nothing."""
        return against_typical_step(self.totals, self._whole.totals) if self._whole else self._change

    @cached_property
    def findings(self) -> list[Finding]:
        return find_in_part(self.totals, self._whole.findings) if self._whole else find(self.totals)

    @cached_property
    def elapsed_s(self) -> Floats:
        """For each row of the costs, its part of the wall time. Step bars are stacked from these."""
        return elapsed_by_cost(places_of(self.totals))

    @cached_property
    def parts(self) -> Parts:
        """What ran inside the lines that hold most of a step. Their bars are stacked from these instead."""
        return find_parts(places_of(self.totals), self.elapsed_s)

    @cached_property
    def by_family(self) -> Recording:
        """The recording, with numbered ranges and an operator's shapes under one label."""
        return with_families(self.recording)

    @cached_property
    def span_costs(self) -> SpanCosts:
        """By the labels of `by_family`, as are the next two."""
        return span_costs(self.by_family)

    @cached_property
    def label_totals(self) -> LabelTotals:
        return label_totals(self.span_costs)

    @cached_property
    def line_operators(self) -> tuple[LineOperators, Ints]:
        return line_operators(self.totals, self.by_family.labels, self.span_costs)

    @cached_property
    def process_use(self) -> ProcessUse:
        return ProcessUse(self.totals)

    @cached_property
    def heat(self) -> Heat | None:
        """`None` where the run has no process but its own."""
        has_others = any(each.role != "main" for each in self.recording.processes)
        return Heat(self.totals, self.process_use) if has_others else None

    @cached_property
    def headline(self) -> str:
        return headline(self.totals, is_part=self._whole is not None)

    @cached_property
    def verdict(self) -> list[Finding]:
        """The findings that follow the headline."""
        return verdict(self.findings)

    @cached_property
    def remarks(self) -> list[str]:
        """Further sentences, which follow the verdict's findings. Code in them stands between backticks."""
        return remarks(places_of(self.totals), self.findings, self.verdict, is_part=self._whole is not None)
