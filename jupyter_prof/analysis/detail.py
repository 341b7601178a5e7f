"""Level of detail: fewer steps and spans, chosen so that what stands out is kept as it is."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from jupyter_prof.analysis.keys import grouped
from jupyter_prof.analysis.steps.buckets import rows_at
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Bools, Floats, Ints, Table, optional
from jupyter_prof.model.recording import Spans, Steps

DEEPEST_SPAN = 32
CACHED_ROWS = 32_768
"""So many stay in the processor's cache from one operation to the next."""


@dataclass(frozen=True, eq=False)
class SpanRuns(Table):
    """Spans in order of lane, depth and start. A row whose `count` is over 1 stands for that many short ones."""

    label: Ints
    lane: Ints
    depth: Ints
    start_s: Floats
    end_s: Floats
    count: Ints
    node: Ints = optional(-1)  # noqa: RUF009
    payload: Floats = optional(np.nan)  # noqa: RUF009

    def begins_track(self) -> Bools:
        """Whether each row is the first of its lane and depth."""
        is_first = np.ones(len(self), bool)
        is_first[1:] = (self.lane[1:] != self.lane[:-1]) | (self.depth[1:] != self.depth[:-1])
        return is_first


def slowest_of_each(durations: Floats, size: int) -> Ints:
    """The position of the greatest in each stretch of `size` durations."""
    padded = np.pad(durations, (0, -len(durations) % size), constant_values=-1)
    within: Ints = padded.reshape(-1, size).argmax(axis=1)
    return np.arange(0, len(padded), size) + within


def greatest(values: Floats, most: int) -> Ints:
    """The positions of the `most` greatest, in falling order. Of equal ones, the earlier comes first."""
    if not 0 < most < len(values):
        return np.argsort(-values, kind="stable")[:most]
    near = np.flatnonzero(values >= np.partition(values, -most)[-most])
    return near[np.argsort(-values[near], kind="stable")[:most]]


def first_rows(steps: Steps, size: int) -> Ints:
    """The row in which each stretch of `size` steps begins."""
    return rows_at(steps, np.arange(0, steps.total, size))


def slowest_rows(steps: Steps, size: int) -> Ints:
    """The row with the slowest mean step in each stretch of `size` steps. A long bucket can be that of several."""
    if not steps.is_folded:
        return slowest_of_each(steps.duration_s, size)
    lasts, mean_s = rows_at(steps, np.arange(0, steps.total, size) + size - 1).tolist(), steps.mean_s
    stretches = zip(first_rows(steps, size).tolist(), lasts, strict=True)
    return np.array([first + mean_s[first : last + 1].argmax() for first, last in stretches], np.int64)


def extremes(values: Floats, most: int) -> Ints:
    """The positions of about `most` values: both ends and, of each stretch, the least, the greatest and a NaN."""
    if len(values) <= most:
        return np.arange(len(values))
    size, is_finite = -(-2 * len(values) // max(most, 1)), np.isfinite(values)
    odd = np.flatnonzero(~is_finite)
    kept = [np.array([0, len(values) - 1]), odd[np.diff(odd // size, prepend=-1) != 0]]
    for sign in (1, -1):
        padded = np.pad(np.where(is_finite, sign * values, -np.inf), (0, -len(values) % size), constant_values=-np.inf)
        kept.append(np.arange(0, len(padded), size) + padded.reshape(-1, size).argmax(axis=1))
    return np.unique(np.concatenate(kept))


def group_steps(durations: Floats, most: int, cuts: Iterable[int] = ()) -> Ints:
    """Where each of about `most` groups begins. The slowest step of each stretch is a group of its own."""
    count = len(durations)
    if count <= most:
        return np.arange(count)
    size = -(-3 * count // most)
    slowest = slowest_of_each(durations, size)
    starts = np.unique(np.concatenate([np.arange(0, count, size), slowest, slowest + 1, np.fromiter(cuts, np.int64)]))
    return starts[starts < count]


def group_rows(steps: Steps, most: int, cuts: Iterable[int] = ()) -> Ints:
    """As `group_steps`, with stretches of equally many steps where rows are buckets."""
    if not steps.is_folded or len(steps) <= most:
        return group_steps(steps.duration_s, most, cuts)
    size = -(-3 * steps.total // most)
    slowest = slowest_rows(steps, size)
    starts = np.unique(np.concatenate([first_rows(steps, size), slowest, slowest + 1, np.fromiter(cuts, np.int64)]))
    return starts[starts < len(steps)]


def span_runs(spans: Spans, most_lanes: int, is_favoured: Bools | None = None) -> SpanRuns:
    """The spans of the cell's own thread, of the favoured lanes and of the busiest others, one to a row."""
    busy_s = sum_by(spans.lane, spans.duration_s, 1) if spans.lane.any() else np.zeros(1)
    if is_favoured is not None:
        busy_s += (busy_s.max() + 1) * (is_favoured[: len(busy_s)] & (busy_s > 0))
    busy_s[0] = np.inf
    is_kept = np.zeros(len(busy_s), bool)
    is_kept[np.argsort(-busy_s, kind="stable")[:most_lanes]] = True
    kept = spans.where(is_kept[spans.lane] & (spans.depth < DEEPEST_SPAN))
    track = kept.lane * DEEPEST_SPAN + kept.depth
    if (track[1:] < track[:-1]).any():
        # Narrow integers are sorted by their digits.
        kept = kept.take(np.argsort(track.astype(np.min_scalar_type(track.max())), kind="stable"))
    ends = kept.start_s + kept.duration_s
    known = {name: column for name, column in kept.columns().items() if name in ("node", "payload")}
    return SpanRuns(kept.label, kept.lane, kept.depth, kept.start_s, ends, np.ones(len(kept), np.int64), **known)


def merge_spans(runs: SpanRuns, most: int) -> tuple[SpanRuns, float]:
    """Merge short neighbours until `most` rows are left, or one a track. Also gives the length that is short."""
    if len(runs) <= most:
        return runs, 0.0
    durations = runs.end_s - runs.start_s
    is_new_track = runs.begins_track()

    def begins_run(short_s: float, most: int) -> Ints:
        """It stops once it has more than `most`."""
        found = [np.zeros(1, np.int64)]
        for first in range(0, len(runs), CACHED_ROWS):
            rows = slice(first, first + CACHED_ROWS + 1)
            is_long, slot = durations[rows] >= short_s, np.floor(runs.start_s[rows] / short_s)
            begins = is_new_track[rows][1:] | (slot[1:] != slot[:-1]) | is_long[1:] | is_long[:-1]
            found.append(np.flatnonzero(begins) + first + 1)
            if (most := most - len(found[-1])) < 0:
                break
        return np.concatenate(found)

    too_fine_s, short_s = 1e-9, 2 * float(runs.end_s.max()) + 1e-9
    while short_s > 1.1 * too_fine_s:
        middle_s = (too_fine_s * short_s) ** 0.5
        too_fine_s, short_s = (middle_s, short_s) if len(begins_run(middle_s, most)) > most else (too_fine_s, middle_s)
    starts = begins_run(short_s, len(runs))
    counts = np.diff(starts, append=len(runs))
    first = runs.take(starts)
    labels = _costliest_labels(np.repeat(np.arange(len(starts)), counts), runs.label, durations)
    ends = np.maximum.reduceat(runs.end_s, starts)
    merged = replace(first, label=labels, end_s=ends, count=counts)
    if "node" in runs.columns():
        merged = replace(merged, node=_shared_nodes(runs.node, runs.label == np.repeat(labels, counts), starts))
    if "payload" in runs.columns():
        merged = replace(merged, payload=np.where(counts == 1, first.payload, np.nan))
    return merged, short_s


def _shared_nodes(node: Ints, has_label: Bools, starts: Ints) -> Ints:
    """For each run, the node of all its spans that have the run's label, or -1 if they differ."""
    least = np.minimum.reduceat(np.where(has_label, node, node.max()), starts)
    return np.where(least == np.maximum.reduceat(np.where(has_label, node, -1), starts), least, -1)


def _costliest_labels(runs: Ints, labels: Ints, durations: Floats) -> Ints:
    width = int(labels.max()) + 1
    pairs, pair_of_span = grouped(runs * width + labels)
    pairs = pairs[np.lexsort((-sum_by(pair_of_span, durations, len(pairs)), pairs // width))]
    costliest: Ints = pairs[np.diff(pairs // width, prepend=-1) != 0]
    return costliest % width
