"""Which line was running at a given moment, from a run's trail."""

import numpy as np

from jupyter_prof.analysis.nesting import levels
from jupyter_prof.analysis.steps.pauses import ROUNDING_S, paused_before
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import NO_PARENT, Pauses, Recording
from jupyter_prof.model.trail import Glimpses, Stretches, Trail

UNKNOWN = -1
DEEPEST_LINE = 12
FURTHEST_LOOSE_SAMPLE_S = 0.05


def nodes_at(trail: Trail, lane: Ints, time_s: Floats) -> tuple[Ints, Bools]:
    """The nodes, and whether each is estimated from samples. A thread with no line works for the cell's thread."""
    node, is_estimate = np.full(len(lane), UNKNOWN), np.zeros(len(lane), bool)
    with_lines = np.flatnonzero(np.bincount(np.append(trail.stretches.lane, trail.glimpses.lane)))
    for each in np.intersect1d(with_lines[with_lines > 0], lane).tolist():
        rows = np.flatnonzero(lane == each)
        node[rows], is_estimate[rows] = _in_lane(trail, each, time_s[rows])
    rows = np.flatnonzero(node == UNKNOWN)
    node[rows], is_estimate[rows] = _in_lane(trail, 0, time_s[rows])
    return node, is_estimate


def _in_lane(trail: Trail, lane: int, time_s: Floats) -> tuple[Ints, Bools]:
    stretches = trail.stretches.take(trail.stretches.lane == lane)
    latest = np.searchsorted(stretches.start_s, time_s, "right") - 1
    is_within = time_s <= np.append(stretches.end_s, -np.inf)[latest]
    traced = np.where(is_within, np.append(stretches.node, UNKNOWN)[latest], UNKNOWN)
    glimpses = trail.glimpses.take(trail.glimpses.lane == lane)
    node, is_estimate = traced.copy(), np.zeros(len(traced), bool)
    for each in np.intersect1d(glimpses.traced, traced).tolist():
        rows = np.flatnonzero(traced == each)
        nearest = _nearest(glimpses.take(glimpses.traced == each), time_s[rows])
        is_near = (each != UNKNOWN) | (np.abs(nearest.time_s - time_s[rows]) < FURTHEST_LOOSE_SAMPLE_S)
        node[rows[is_near]], is_estimate[rows[is_near]] = nearest.node[is_near], True
    return node, is_estimate


def _nearest(glimpses: Glimpses, time_s: Floats) -> Glimpses:
    return glimpses.take(np.searchsorted((glimpses.time_s[:-1] + glimpses.time_s[1:]) / 2, time_s))


def executions(
    recording: Recording, trail: Trail, gaps: Pauses, lane: Ints, time_s: Floats, until_s: Floats
) -> Stretches:
    """Each execution of a line, callees included, that holds one of these intervals of its lane."""
    parent, site = recording.nodes.parent, recording.nodes.site
    has_lines = np.array([each.has_lines for each in recording.functions], bool)[recording.sites.function]
    is_shown, level = np.append((has_lines & recording.sites.exact)[site], False), levels(parent)
    found = [Stretches.from_rows()]
    for each in np.intersect1d(np.flatnonzero(np.bincount(trail.stretches.lane)), lane).tolist():
        stretches = trail.stretches.take(trail.stretches.lane == each)
        first_end_s = _first_ends(stretches, time_s[lane == each], until_s[lane == each])
        start_on_clock_s, end_on_clock_s = (
            edge_s - paused_before(gaps, edge_s) for edge_s in (stretches.start_s[1:], stretches.end_s[:-1])
        )
        is_apart = start_on_clock_s > end_on_clock_s + ROUNDING_S
        for depth in range(min(int(level[stretches.node[first_end_s < np.inf]].max(initial=-1)) + 1, DEEPEST_LINE)):
            node = _ancestors(parent, level, depth)[stretches.node]
            is_first = np.append(True, (node[1:] != node[:-1]) | is_apart)
            first = np.flatnonzero(is_first)
            end_s = np.maximum.reduceat(stretches.end_s, first)
            whole = Stretches(stretches.lane[first], stretches.start_s[first], end_s, node[first])
            found.append(whole.take((np.minimum.reduceat(first_end_s, first) <= end_s) & is_shown[whole.node]))
    return Stretches.concat(found)


def _first_ends(stretches: Stretches, time_s: Floats, until_s: Floats) -> Floats:
    """For each stretch, the earliest end of the intervals that begin in it, or infinity."""
    row = np.searchsorted(stretches.start_s, time_s, "right") - 1
    is_within = time_s < np.append(stretches.end_s, -np.inf)[row]
    first_end_s = np.full(len(stretches), np.inf)
    np.minimum.at(first_end_s, row[is_within], until_s[is_within])
    return first_end_s


def _ancestors(parent: Ints, level: Ints, depth: int) -> Ints:
    """For each node, the one at this depth of its path, or -1."""
    ancestor = np.where(level >= depth, np.arange(len(parent)), NO_PARENT)
    rows = np.flatnonzero(level > depth)
    while len(rows):
        ancestor[rows] = parent[ancestor[rows]]
        rows = rows[level[ancestor[rows]] > depth]
    return ancestor
