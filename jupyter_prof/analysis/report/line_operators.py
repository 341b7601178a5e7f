"""The operators that cost most in each line."""

from dataclasses import dataclass

import numpy as np

from jupyter_prof.analysis.span_totals import SpanCosts
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.model.columns import Floats, Ints, Table
from jupyter_prof.model.recording import SpanLabel

MOST_A_LINE, SMALLEST_SHARE = 6, 0.02


@dataclass(frozen=True, eq=False)
class LineOperators(Table):
    """One row for each line and name. The line with the most time comes first, and in it the costliest name."""

    row: Ints
    """In `Totals.lines`."""
    label: Ints
    count: Ints
    self_s: Floats
    share: Floats
    """Of the time of all the line's operators."""


def line_operators(totals: Totals, labels: tuple[SpanLabel, ...], costs: SpanCosts) -> tuple[LineOperators, Ints]:
    """Also returns the row of the result in which each of the costs counts, or -1."""
    row = np.append(totals.line_paths.nearest, -1)[costs.node]
    counted = np.flatnonzero(np.array([each.kind == "op" for each in labels], bool)[costs.label] & (row >= 0))
    keys, key_of, count = np.unique(row[counted] * len(labels) + costs.label[counted], False, True, True)
    row, label = np.divmod(keys, max(len(labels), 1))
    self_s = sum_by(key_of, costs.self_s[counted], len(keys))
    line_s = sum_by(row, self_s, len(totals.lines))[row]
    order = np.lexsort((-self_s, row, -line_s))
    found = LineOperators(row, label, count, self_s, self_s / np.where(line_s > 0, line_s, 1)).take(order)
    firsts = np.maximum.accumulate(np.arange(len(found)) * (np.diff(found.row, prepend=-1) != 0))
    is_kept = (np.arange(len(found)) - firsts < MOST_A_LINE) & (found.share >= SMALLEST_SHARE)
    place, of_cost = np.full(len(keys), -1), np.full(len(costs), -1)
    place[order[is_kept]] = np.arange(is_kept.sum())
    of_cost[counted] = place[key_of]
    return found.take(is_kept), of_cost
