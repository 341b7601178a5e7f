"""Cuts a worker's recording down to a bounded size. Totals and counts stay as they are."""

from dataclasses import replace
from typing import Any

import numpy as np

from jupyter_prof.analysis.detail import group_steps
from jupyter_prof.analysis.reshaping.combining import longest_spans
from jupyter_prof.analysis.reshaping.folding import within_rows
from jupyter_prof.analysis.reshaping.pooling import added_up
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.steps.shares import merged
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Bools, Ints
from jupyter_prof.model.recording import (
    NO_PARENT,
    OUTSIDE,
    Collections,
    Nodes,
    Recording,
    Samples,
    Spans,
    Steps,
    StepTags,
    Tasks,
)

MOST_TASKS, MOST_SPANS, MOST_MARKS = 2_000, 10_000, 10_000
MOST_STEPS, MOST_COSTS_OF_STEPS = 10_000, 200_000
MOST_SLICES, MOST_COSTS_OF_SLICES = 1_000, 20_000
"""The steps of a worker with tasks are only slices of its time."""
MOST_SAMPLES, MOST_SAMPLED_NODES = 10_000, 2_000


def reduced(recording: Recording) -> Recording:
    recording = _fewer_slices(recording) if len(recording.tasks) else _fewer_steps(recording)
    recording = _without_unused(_fewer_samples(_fewer_nodes(recording)))
    spans, notes = _fewer_spans(recording), list(recording.notes)
    if len(spans) < len(recording.spans):
        notes.append(f"The timeline has only the longest {MOST_SPANS:,} spans.")
    if max(len(recording.events), len(recording.entries)) > MOST_MARKS:
        notes.append(f"Only the first {MOST_MARKS:,} marks and tracked values were kept.")
    return replace(
        recording,
        spans=spans,
        tasks=_fewer_tasks(recording.tasks),
        events=recording.events.take(slice(MOST_MARKS)),
        entries=recording.entries[:MOST_MARKS],
        collections=Collections.from_rows(),
        notes=tuple(notes),
    )


def _fewer_slices(recording: Recording) -> Recording:
    rows_a_slice = max(len(recording.costs) // max(len(recording.steps), 1), 1)
    most = min(MOST_SLICES, max(MOST_COSTS_OF_SLICES // rows_a_slice, 3))
    # A slice can hold more lines than each of its tasks did.
    while (
        len((sliced := _sliced(recording, group_steps(recording.steps.duration_s, most))).costs)
        > (2 * MOST_COSTS_OF_SLICES)
        and most > 3
    ):
        most = max(most // 2, 3)
    return sliced


def _fewer_steps(recording: Recording) -> Recording:
    if len(recording.steps) > MOST_STEPS:
        note = "There were too many steps to send each, so older ones are in buckets. The slowest kept their own rows."
        recording = replace(within_rows(recording, MOST_STEPS), notes=(*recording.notes, note))
    costs = recording.costs
    if len(costs) <= MOST_COSTS_OF_STEPS:
        return recording
    step = costs.step.copy()
    step[np.argsort(-costs.time_s, kind="stable")[MOST_COSTS_OF_STEPS:]] = OUTSIDE
    note = "The cheapest lines of each step are counted outside the steps, to bound what was sent."
    return replace(recording, costs=merged(replace(costs, step=step)), notes=(*recording.notes, note))


def _sliced(recording: Recording, firsts: Ints) -> Recording:
    """With one slice of time for each run of steps that begins at one of these positions."""
    steps = recording.steps
    if len(firsts) == len(steps):
        return replace(recording, calls=added_up(recording.calls))
    group = np.append(np.searchsorted(firsts, np.arange(len(steps)), "right") - 1, OUTSIDE)
    tables: dict[str, Any] = {
        name: replace(table := getattr(recording, name), step=group[positions(steps, table.step)])
        for name in ("costs", "calls", "samples", "native_work")
    }
    start_s, end_s = steps.start_s[firsts], np.maximum.reduceat(steps.start_s + steps.duration_s, firsts)
    grouped = Steps(np.arange(len(firsts)), start_s, end_s - start_s, np.add.reduceat(steps.overhead_s, firsts))
    tables = {name: added_up(table) for name, table in tables.items()}
    return replace(recording, **tables, steps=grouped, step_tags=StepTags.from_rows(), step_labels=())


def _fewer_tasks(tasks: Tasks) -> Tasks:
    """A run ends at the longest gaps and around the longest tasks, so that idle time and stragglers still show."""
    if len(tasks) <= MOST_TASKS:
        return tasks
    end_s, third = np.maximum.accumulate(tasks.start_s + tasks.duration_s), MOST_TASKS // 3
    after_gaps = np.argsort(end_s[:-1] - tasks.start_s[1:], kind="stable")[:third] + 1
    firsts = np.union1d(group_steps(tasks.duration_s, 2 * third), after_gaps)
    run = np.searchsorted(firsts, np.arange(len(tasks)), "right") - 1
    longest = np.lexsort((-tasks.busy_s, run))[firsts]
    start_s, sums = tasks.start_s[firsts], (np.add.reduceat(each, firsts) for each in (tasks.busy_s, tasks.count))
    duration_s = np.maximum.reduceat(tasks.start_s + tasks.duration_s, firsts) - start_s
    return Tasks(tasks.process[firsts], tasks.label[longest], start_s, duration_s, *sums)


def _fewer_spans(recording: Recording) -> Spans:
    """Tasks come before what ran inside them."""
    spans = recording.spans
    if len(spans) <= MOST_SPANS:
        return spans
    is_task = np.array([each.kind == "task" for each in recording.labels], bool)[spans.label]
    tasks = longest_spans(spans.take(is_task), MOST_SPANS)
    kept = Spans.concat([tasks, longest_spans(spans.take(~is_task), MOST_SPANS - len(tasks))])
    return kept.take(np.lexsort((kept.depth, kept.start_s)))


def _with_ancestors(parent: Ints, is_kept: Bools) -> Bools:
    is_kept = np.append(is_kept, True)
    while not is_kept[parent[is_kept[:-1]]].all():
        is_kept[parent[is_kept[:-1]]] = True
    return is_kept[:-1]


def _fewer_nodes(recording: Recording) -> Recording:
    """Library frames with few samples are counted in their callers."""
    nodes, samples = recording.nodes, recording.samples
    total_s = sum_by(samples.node, samples.weight_s, len(nodes)).tolist()
    parents: list[int] = nodes.parent.tolist()
    for node in reversed(range(len(nodes))):
        if parents[node] != NO_PARENT:
            total_s[parents[node]] += total_s[node]
    is_kept = np.zeros(len(nodes), bool)
    is_kept[np.argsort(np.negative(total_s), kind="stable")[:MOST_SAMPLED_NODES]] = True
    is_kept &= np.array(total_s) > 0
    is_kept[np.append(recording.costs.node, recording.native_work.node)] = True
    is_kept = _with_ancestors(nodes.parent, is_kept)
    places: list[int] = np.where(is_kept, np.cumsum(is_kept) - 1, NO_PARENT).tolist()
    for node in np.flatnonzero(~is_kept).tolist():
        places[node] = NO_PARENT if parents[node] == NO_PARENT else places[parents[node]]
    place = np.array([*places, NO_PARENT], np.int64)
    return replace(
        recording,
        nodes=Nodes(place[nodes.parent[is_kept]], nodes.site[is_kept]),
        costs=replace(recording.costs, node=place[recording.costs.node]),
        native_work=replace(recording.native_work, node=place[recording.native_work.node]),
        samples=replace(samples, node=place[samples.node]).take(place[samples.node] != NO_PARENT),
    )


def _fewer_samples(recording: Recording) -> Recording:
    """Every so many samples of a thread, one stands for them all."""
    samples = recording.samples
    if len(samples) <= MOST_SAMPLES:
        return recording
    samples = samples.take(np.lexsort((samples.time_s, samples.lane)))
    even = np.arange(0, len(samples), -(-len(samples) // MOST_SAMPLES))
    firsts = np.union1d(even, np.flatnonzero(np.diff(samples.lane)) + 1)
    kept: Samples = replace(samples.take(firsts), weight_s=np.add.reduceat(samples.weight_s, firsts))
    return replace(recording, samples=kept.take(np.argsort(kept.time_s, kind="stable")))


def _without_unused(recording: Recording) -> Recording:
    """Sites, functions and sources that nothing points to."""
    origin = recording.step_origin
    sites, site = np.unique(recording.nodes.site, return_inverse=True)
    functions = np.union1d(recording.sites.function[sites], recording.calls.function)
    kept = [recording.functions[each] for each in functions.tolist()]
    used = {each.source for each in kept} | (
        {origin.source, *(each for each, _ in origin.fetches)} if origin else set()
    )
    sources = {source: index for index, source in enumerate(sorted(used - {-1}))} | {-1: -1}
    if origin:
        fetches = tuple((sources[source], line) for source, line in origin.fetches)
        origin = replace(origin, source=sources[origin.source], fetches=fetches)
    used_sites = recording.sites.take(sites)
    return replace(
        recording,
        sources=tuple(recording.sources[each] for each in sources if each >= 0),
        functions=tuple(replace(each, source=sources[each.source]) for each in kept),
        sites=replace(used_sites, function=np.searchsorted(functions, used_sites.function)),
        nodes=replace(recording.nodes, site=site),
        calls=replace(recording.calls, function=np.searchsorted(functions, recording.calls.function)),
        step_origin=origin,
    )
