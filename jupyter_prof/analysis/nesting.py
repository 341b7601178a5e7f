"""How the spans of one lane lie inside each other. They come in order of their start, and the longer one first."""

import heapq
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import NO_PARENT, Spans

Times = Ints | Floats
DEEPEST_FIRM, PEELED_LEVELS = 16, 3


def outer_first(start: Times, reach: Times) -> Ints:
    """By start, and the longer first. `reach` is the ends or the lengths. Only the ties are sorted twice."""
    order = np.argsort(start, kind="stable")
    is_tie = np.diff(start[order]) == 0
    tied = np.flatnonzero(np.append(is_tie, False) | np.append(False, is_tie))
    rows = order[tied]
    order[tied] = rows[np.lexsort((-reach[rows], start[rows]))]
    return order


def parents(start: Times, end: Times, slack: int = 0) -> Ints:
    """For each span, the latest one that holds it. It may stick out by `slack`, where times are rounded."""
    return _latest_that_ends_after(end, np.maximum(_just_before(end - slack), start))


def levels(parent: Ints) -> Ints:
    """How many ancestors each has."""
    level: Ints = (parent != NO_PARENT).astype(np.int64)
    above = parent.copy()
    rows = np.flatnonzero(level)
    while len(rows):
        via = above[rows]
        level[rows] += level[via]
        above[rows] = above[via]
        rows = rows[above[rows] != NO_PARENT]
    return level


def depths(start: Times, end: Times, slack: int = 0) -> Ints:
    """The rows in which to draw them: each is beneath those that are still open when it starts."""
    if slack:
        depth = levels(_latest_that_ends_after(end, np.maximum(start, np.minimum(start + slack, _just_before(end)))))
    else:
        depth = _peeled(start, end, PEELED_LEVELS)
    deepest = int(depth.argmax()) if len(depth) else 0
    if not deepest or depth[deepest] <= 2 * np.count_nonzero(end[:deepest] >= start[deepest]):
        return depth
    most_at_once = int((np.arange(len(start)) - np.searchsorted(np.sort(end), start, "left")).max(initial=0))
    # A chain of spans that each overlap the next would make a staircase.
    return first_fit(start, end) if depth[deepest] > 2 * most_at_once else depth


def _peeled(start: Times, end: Times, most_levels: int) -> Ints:
    """Takes off the outermost spans, level by level. One pass does that, where finding all parents takes many."""
    depth, rows = np.zeros(len(start), np.int64), np.flatnonzero(np.maximum.accumulate(end[:-1]) > start[1:]) + 1
    if len(rows):
        start, end = start[rows], end[rows]
        inner = _peeled(start, end, most_levels - 1) if most_levels else levels(_latest_that_ends_after(end, start))
        depth[rows] = inner + 1
    return depth


def restacked(spans: Spans) -> Spans:
    """Takes spans of all lanes in any order, and works their depths out again."""
    spans = spans.take(np.lexsort((spans.depth, -spans.duration_s, spans.start_s)))
    times = spans.start_s, spans.start_s + spans.duration_s
    start_ns, end_ns = (np.rint(each.clip(-9e9, 9e9) * 1e9).astype(np.int64) for each in times)
    depth = np.zeros(len(spans), np.int64)
    by_lane = np.argsort(spans.lane, kind="stable")
    for rows in np.split(by_lane, np.flatnonzero(np.diff(spans.lane[by_lane])) + 1):
        depth[rows] = depths(start_ns[rows], end_ns[rows], 1)
    return replace(spans, depth=depth)


def give_way(start: Ints, end: Ints, firm_start: Ints, firm_end: Ints) -> Ints:
    """The ends, each moved back to where its span would cross the start or the end of a longer, firm one."""
    end, level = end.copy(), depths(firm_start, firm_end)
    for each in range(min(int(level.max(initial=-1)) + 1, DEEPEST_FIRM)):
        begins, ends = firm_start[level == each], firm_end[level == each]
        for time, edges in ((end, begins), (start, ends)) if len(begins) else ():
            at = (np.searchsorted(begins, time) - 1).clip(0)
            crosses = (begins[at] < time) & (time < ends[at]) & (start < edges[at]) & (edges[at] < end)
            crosses &= end - start < (ends - begins)[at]
            end[crosses] = edges[at[crosses]]
    return end


def first_fit(start: Times, end: Times) -> Ints:
    """For each interval, the lowest row that is free."""
    rows: list[int] = []
    taken: list[tuple[float, int]] = []
    free: list[int] = []
    for begins, ends in zip(start.tolist(), end.tolist(), strict=True):
        while taken and taken[0][0] <= begins:
            heapq.heappush(free, heapq.heappop(taken)[1])
        rows.append(heapq.heappop(free) if free else len(taken))
        heapq.heappush(taken, (ends, rows[-1]))
    return np.array(rows, np.int64)


def _just_before(times: Times) -> Times:
    return times - 1 if times.dtype.kind == "i" else np.nextafter(times, -np.inf)


def _latest_that_ends_after(end: Times, time: Times) -> Ints:
    """A candidate that ends too early hands on its own candidate, so the spans between them are never looked at."""
    found = np.arange(-1, len(end) - 1)
    rows = np.flatnonzero(end[:-1] <= time[1:]) + 1
    while len(rows):
        candidates = found[rows] = found[found[rows]]
        rows = rows[(candidates != NO_PARENT) & (end[candidates] <= time[rows])]
    return found


def enclosing(spans: Spans) -> Ints:
    """For each span, the innermost one that it starts in, or -1."""
    parent, end_s = np.full(len(spans), -1), spans.start_s + spans.duration_s
    # Spans are in order of their start, so within a lane this is the order of time, with the outer first.
    order = np.lexsort((spans.depth, spans.start_s, spans.lane))
    pending = np.flatnonzero(spans.depth[order] > 0)
    above = np.full(len(spans), -1)
    by_depth = np.argsort(spans.depth[order], kind="stable")
    tiers = np.split(by_depth, np.flatnonzero(np.diff(spans.depth[order][by_depth])) + 1)
    for outer, inner in pairwise(tiers):
        above[inner] = outer[(np.searchsorted(outer, inner) - 1).clip(0)]
    inner, outer = order[pending], order[above[pending]]
    holds = (above[pending] >= 0) & (above[pending] < pending) & (spans.lane[inner] == spans.lane[outer])
    holds &= spans.start_s[inner] < end_s[outer]
    parent[inner[holds]] = outer[holds]
    return parent


def innermost_nodes(spans: Spans, time_s: Floats) -> Ints:
    """For each time, the node of the innermost of one lane's spans that holds it, or -1."""
    end_s, parent = spans.start_s + spans.duration_s, enclosing(spans)
    inner = np.searchsorted(spans.start_s, time_s, "right") - 1
    rows = np.flatnonzero(inner >= 0)
    while len(rows := rows[end_s[inner[rows]] < time_s[rows]]):
        inner[rows] = parent[inner[rows]]
        rows = rows[inner[rows] >= 0]
    return np.append(spans.node, -1)[inner]
