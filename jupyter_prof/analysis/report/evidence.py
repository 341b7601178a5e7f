"""What a report points at: the lines that get a colour, and the step and line behind each finding."""

from weakref import WeakKeyDictionary

import numpy as np

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.steps.buckets import holding, middle_rows, rows_at
from jupyter_prof.analysis.steps.pauses import LEAST_RECORDED_SHARE, paused_in_steps, recorded_steps
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.model.finding import STEADY_KINDS, Finding
from jupyter_prof.model.recording import OUTSIDE, Recording, Steps

MOST_COLOURS = 6
SMALLEST_COLOURED_SHARE = 0.005


def row_of(totals: Totals, finding: Finding) -> int:
    """The finding's row in `Totals.lines`, or -1."""
    sources, lines = totals.recording.sources, totals.lines
    rows = np.flatnonzero(lines.line == finding.line).tolist()
    return next((row for row in rows if sources[lines.source[row]].file == finding.file), -1)


def steps_to_select(totals: Totals, finding: Finding) -> tuple[int, int] | None:
    """The first and last of the steps that show the finding best. A steady cost shows best in the whole run."""
    if finding.kind in (*STEADY_KINDS, "memory") or not finding.steps:
        return None
    steps = totals.recording.steps
    found = steps.take(holding(steps, finding.steps))
    if finding.kind == "straggler" and 2 * found.total > steps.total:
        return None
    if finding.kind == "warmup":
        return finding.steps[0], finding.steps[-1]
    if finding.kind == "growth":
        if not steps.is_folded or not len(found):
            return finding.steps[-max(len(finding.steps) // 10, 1)], finding.steps[-1]
        first = rows_at(found, np.array(found.total - max(found.total // 10, 1)))
        return int(found.number[first]), finding.steps[-1]
    found = found.take(found.count == found.count.min())
    row = np.argsort(-found.mean_s, kind="stable")[len(found) // 2 if finding.kind == "periodic" else 0]
    return int(found.number[row]), int(found.last[row])


def typical_steps(recording: Recording) -> Steps:
    """Those whose mean gives the typical step's lines. Steps that were recorded in part would give too little."""
    steps, paused_s = recording.steps, paused_in_steps(recording)
    is_whole = paused_s <= LEAST_RECORDED_SHARE * steps.duration_s
    is_recorded = recorded_steps(recording)
    steps = steps.take(is_whole if 2 * is_whole.sum() >= is_recorded.sum() else is_recorded)
    return steps.take(middle_rows(steps))


_coloured: WeakKeyDictionary[Summary, list[int]] = WeakKeyDictionary()


def coloured_rows(summary: Summary) -> list[int]:
    """The verdict's lines and the costliest others. Steady ones come first, so that a stack has a level base."""
    if summary not in _coloured:
        _coloured[summary] = _coloured_rows(summary)
    return _coloured[summary]


def _coloured_rows(summary: Summary) -> list[int]:
    totals, costs = summary.totals, summary.recording.costs
    rows = totals.line_paths.nearest[costs.node]
    counts = (rows >= 0) & ((costs.step != OUTSIDE) | (len(summary.recording.steps) == 0))
    self_s = sum_by(rows[counts], summary.elapsed_s[counts], len(totals.lines))
    costliest = np.argsort(-self_s, kind="stable")[:MOST_COLOURS]
    costliest = costliest[self_s[costliest] > SMALLEST_COLOURED_SHARE * self_s.sum()]
    wanted = dict.fromkeys([*(row_of(totals, finding) for finding in summary.verdict), *costliest.tolist()])
    usual = (rows >= 0) & np.isin(costs.step, typical_steps(summary.recording).number)
    usual_s = sum_by(rows[usual], summary.elapsed_s[usual], len(totals.lines))
    return sorted([row for row in wanted if row >= 0][:MOST_COLOURS], key=lambda row: (-usual_s[row], -self_s[row]))
