"""Cuts a made-up recording into the parts of a journal."""

from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jupyter_prof.formats import journal


def part_of(whole, start_s, end_s):
    """As an engine would give it. What is outside the steps, and a step's counts, go to where each begins."""

    def within(table, time_s):
        return table.take((time_s >= start_s) & (time_s < end_s))

    def cut(table):
        starts, ends = table.start_s.clip(start_s, end_s), (table.start_s + table.duration_s).clip(start_s, end_s)
        is_in = (ends > starts) | ((table.start_s >= start_s) & (table.start_s < end_s))
        return replace(table, start_s=starts, duration_s=ends - starts), is_in

    steps, has_step = cut(whole.steps)
    pauses, has_pause = cut(whole.pauses)
    step_start_s = np.append(whole.steps.start_s, 0)
    share = np.append(begins := (step_start_s >= start_s) & (step_start_s < end_s), [])
    np.divide(steps.duration_s, whole.steps.duration_s, out=share[:-1], where=whole.steps.duration_s > 0)
    costs, own = whole.costs, share[whole.costs.step]
    costs = replace(costs, hits=costs.hits * begins[costs.step], time_s=costs.time_s * own, wait_s=costs.wait_s * own)
    by_step = ("calls", "native_work", "line_memory", "step_memory")
    return replace(
        whole,
        **{name: (table := getattr(whole, name)).take(begins[table.step]) for name in by_step},
        **{name: within(table := getattr(whole, name), table.time_s) for name in ("samples", "events", "readings")},
        start_s=start_s,
        wall_s=end_s - start_s,
        overhead_s=whole.overhead_s * (start_s == 0),
        steps=steps.take(has_step),
        step_tags=whole.step_tags.take(has_step) if len(whole.step_tags) else whole.step_tags,
        pauses=pauses.take(has_pause),
        costs=costs.take(np.append(has_step, begins[-1])[costs.step]),
        spans=within(whole.spans, whole.spans.start_s + whole.spans.duration_s),
        collections=within(whole.collections, whole.collections.start_s),
        entries=tuple(each for each in whole.entries if start_s <= each.time_s < end_s),
    )


def renumbered(part):
    """The same, with its sources, functions, sites, labels and counters in reverse order."""

    def back(numbers, rows):
        return len(rows) - 1 - numbers

    sources, functions, labels = part.sources, part.functions, part.labels
    return replace(
        part,
        sources=sources[::-1],
        cell=back(part.cell, sources),
        step_origin=part.step_origin and replace(part.step_origin, source=back(part.step_origin.source, sources)),
        line_memory=replace(part.line_memory, source=back(part.line_memory.source, sources)),
        functions=tuple(replace(each, source=back(each.source, sources)) for each in functions[::-1]),
        calls=replace(part.calls, function=back(part.calls.function, functions)),
        sites=replace(part.sites, function=back(part.sites.function, functions)).take(slice(None, None, -1)),
        nodes=replace(part.nodes, site=back(part.nodes.site, part.sites)),
        labels=labels[::-1],
        spans=replace(part.spans, label=back(part.spans.label, labels)),
        events=replace(part.events, label=back(part.events.label, labels)),
        counters=part.counters[::-1],
        readings=replace(part.readings, counter=back(part.readings.counter, part.counters)),
    )


def parts_of(whole, cuts):
    parts = [part_of(whole, *ends) for ends in pairwise([0, *cuts, whole.wall_s + 1])]
    parts[-1] = replace(parts[-1], wall_s=whole.wall_s - parts[-1].start_s)
    return [renumbered(part) if number % 2 else part for number, part in enumerate(parts)]


def write(path, parts):
    with closing(journal.Writer(path)) as writer:
        for part in parts:
            writer.append(part)
    return path.read_bytes()
