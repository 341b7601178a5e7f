"""Sums over spans by their label. They are all that a trace without lines or functions can be ranked by."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jupyter_prof.analysis.counters import steps_at
from jupyter_prof.analysis.launches import cause_times
from jupyter_prof.analysis.nesting import enclosing, restacked
from jupyter_prof.analysis.processes.lanes import with_own_steps
from jupyter_prof.analysis.steps.pauses import ROUNDING_S
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Floats, Ints, Table, optional
from jupyter_prof.model.names import without_numbers
from jupyter_prof.model.recording import OUTSIDE, Recording

DEEPEST_PHASE, LARGEST_PHASE, SMALLEST_PHASE = 8, 0.9, 0.002
SMALLEST_FAMILY = 5


@dataclass(frozen=True, eq=False)
class SpanCosts(Table):
    """One row a span, which counts in the step in which it starts or was launched. Folded ones count in no step."""

    label: Ints
    step: Ints
    total_s: Floats
    """Without the part directly inside a span of the same label, so that recursion counts once."""
    self_s: Floats
    node: Ints = optional(-1)  # noqa: RUF009
    count: Ints = optional(1)  # noqa: RUF009


@dataclass(frozen=True, eq=False)
class LabelTotals(Table):
    label: Ints
    count: Ints
    total_s: Floats
    self_s: Floats


def span_costs(recording: Recording) -> SpanCosts:
    """Without the spans of functions and lines, where their own tables have those already."""
    costs, sums, size = _costs_of_spans(recording), recording.span_sums, len(recording.labels)
    if not len(sums):
        return costs
    total_s = sums.busy_s * (sums.outer_label != sums.label)
    folded = SpanCosts(sums.label, np.full(len(sums), OUTSIDE), total_s, sums.busy_s, count=sums.count)
    costs = SpanCosts.concat([costs, folded])
    # Only the label is known of the span around a folded one, so all of that label's give up their share.
    inside_s, own_s = sum_by(sums.outer_label + 1, sums.busy_s, size + 1)[1:], sum_by(costs.label, costs.self_s, size)
    left = np.divide(own_s - inside_s, own_s, out=np.zeros(size), where=own_s > inside_s)
    return replace(costs, self_s=costs.self_s * left[costs.label])


def _costs_of_spans(recording: Recording) -> SpanCosts:
    spans = recording.spans
    left_out = ("line", "function") if len(recording.costs) else ("line",)
    is_kept = np.array([label.kind not in left_out for label in recording.labels], bool)[spans.label]
    if not is_kept.any():
        return SpanCosts.from_rows()
    parent = enclosing(spans)
    if not is_kept.all():
        is_settled = np.append(is_kept, True)
        while len(rows := np.flatnonzero(~is_settled[parent])):
            parent[rows] = parent[parent[rows]]
        spans, parent = spans.take(is_kept), np.append(np.cumsum(is_kept) - 1, -1)[parent[is_kept]]
    is_inside = parent >= 0
    # A range between a start and an end can outlast the one that it began in.
    beyond_s = spans.start_s + spans.duration_s - (spans.start_s + spans.duration_s)[parent]
    inside_s = spans.duration_s - np.where(beyond_s > ROUNDING_S, beyond_s, 0).clip(max=spans.duration_s)
    self_s = spans.duration_s - sum_by(parent[is_inside], inside_s[is_inside], len(spans))
    total_s = spans.duration_s - np.where(is_inside & (spans.label[parent] == spans.label), inside_s, 0)
    # A narrowed recording also holds the work that ran in its time, but that other steps launched.
    cause_s = cause_times(spans)
    is_own = (cause_s >= recording.start_s - 1e-9) & (cause_s <= recording.start_s + recording.wall_s + 1e-9)
    step = with_own_steps(recording, spans.lane, cause_s, steps_at(recording.steps, cause_s))
    return SpanCosts(spans.label, step, total_s, self_s.clip(0), spans.node).take(is_own | (step != OUTSIDE))


def label_totals(costs: SpanCosts) -> LabelTotals:
    """The greatest own time comes first."""
    counts = np.bincount(costs.label, costs.count).astype(np.int64)
    total_s, self_s = (sum_by(costs.label, each, len(counts)) for each in (costs.total_s, costs.self_s))
    order = np.argsort(-self_s, kind="stable")
    return LabelTotals(np.arange(len(counts)), counts, total_s, self_s).take(order[counts[order] > 0])


def family_names(labels: Sequence[tuple[str, str]], counts: Ints) -> list[str]:
    """For each name and kind. Ranges such as `copy 0` and `copy 1`, of which each ran once, are all `copy N`."""
    names = [name for name, _ in labels]
    families = defaultdict(list)
    for index, (name, kind) in enumerate(labels):
        if kind == "range" and counts[index]:
            families[without_numbers(name)].append(index)
    for name, members in families.items():
        # A fold can have given many of them the family's name already.
        numbered = [index for index in members if names[index] != name]
        is_family = len(members) >= SMALLEST_FAMILY or 0 < len(numbered) < len(members)
        if is_family and counts[numbered].max(initial=0) == 1:
            for index in members:
                names[index] = name
    return names


def with_families(recording: Recording) -> Recording:
    """With one more label for each family of numbered ranges, and for each operator whatever its shapes."""
    labels, spans, sums = list(recording.labels), recording.spans, recording.span_sums
    counts = np.bincount(spans.label, minlength=len(labels)) + sum_by(sums.label, sums.count, len(labels))
    names = family_names([(each.name, each.kind) for each in labels], counts.astype(np.int64))
    families = {(name, each.kind) for name, each in zip(names, labels, strict=True) if name != each.name}
    merged, added = np.arange(len(labels)), dict[tuple[str, str], int]()
    with_shapes = {each.name for each in labels if each.kind == "op" and each.detail}
    for index, (label, name) in enumerate(zip(recording.labels, names, strict=True)):
        if (name, label.kind) in families or (label.kind == "op" and name in with_shapes):
            merged[index] = added.setdefault((name, label.kind), len(labels))
            if merged[index] == len(labels):
                labels.append(replace(label, name=name, detail=""))
    if not added:
        return recording
    sums = replace(sums, label=merged[sums.label], outer_label=np.append(merged, -1)[sums.outer_label])
    return replace(recording, labels=tuple(labels), spans=replace(spans, label=merged[spans.label]), span_sums=sums)


def phases(recording: Recording, most: int) -> dict[str, Floats]:
    """Names that divide the steps, with their seconds in each: the outermost of one lane that are not one wrapper."""
    steps, spans = recording.steps, recording.spans
    if (is_line := np.array([each.kind == "line" for each in recording.labels], bool)).any():
        spans = restacked(spans.take(~is_line[spans.label]))
    counts = np.bincount(spans.label, minlength=len(recording.labels))
    families = family_names([(each.name, each.kind) for each in recording.labels], counts)
    numbers: dict[str, int] = {}
    family = np.array([numbers.setdefault(name, len(numbers)) for name in families], np.int64)
    step = steps_at(steps, spans.start_s + spans.duration_s / 2)
    spans, row = spans.take(step != OUTSIDE), np.searchsorted(steps.number, step[step != OUTSIDE])
    is_step = (spans.start_s == steps.start_s[row]) & (spans.duration_s == steps.duration_s[row])
    is_part = (spans.duration_s < 2 * steps.duration_s[row]) & ~(is_step & (not is_step.all()))
    spans, row = spans.take(is_part), row[is_part]
    if not len(spans):
        return {}
    # Depths count from the outermost part, since a stack of Python frames may lie around the steps.
    top = np.full(len(recording.lanes), spans.depth.max())
    np.minimum.at(top, spans.lane, spans.depth)
    depth, name = spans.depth - top[spans.lane], family[spans.label]
    end_s = np.minimum(spans.start_s + spans.duration_s, (steps.start_s + steps.duration_s)[row])
    time_s = (end_s - np.maximum(spans.start_s, steps.start_s[row])) * (depth < DEEPEST_PHASE)
    track = spans.lane * DEEPEST_PHASE + depth % DEEPEST_PHASE
    covered_s = np.bincount(track, time_s)
    fullest = np.flatnonzero(covered_s >= covered_s.max() / 2)[: 4 * DEEPEST_PHASE].tolist()
    options = [(each, np.bincount(name[track == each], time_s[track == each], 1)) for each in fullest]
    chosen, by_name = next((each for each in options if each[1].max() < LARGEST_PHASE * each[1].sum()), options[0])
    longest = np.argsort(-by_name, kind="stable")[:most]
    costliest = longest[by_name[longest] > SMALLEST_PHASE * by_name.sum()].tolist()
    names = list(numbers)
    return {names[each]: sum_by(row, time_s * ((track == chosen) & (name == each)), len(steps)) for each in costliest}
