"""Joins what markers and backends reported to what the engine measured, on the run's clock."""

import math
from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.nesting import depths
from jupyter_prof.analysis.reshaping.gaps import across_gaps, without_gaps
from jupyter_prof.analysis.reshaping.narrowing import clipped
from jupyter_prof.analysis.steps.pauses import paused_before
from jupyter_prof.contract.engine import Part
from jupyter_prof.contract.reported import Reports
from jupyter_prof.model import recording as model
from jupyter_prof.model.columns import Floats
from jupyter_prof.profiler.finishing.work import with_work


def seconds_in(part: Part, time: float) -> float:
    """Where a time of `time.monotonic` is in the built recording."""
    time_s = np.array([time - part.origin])
    return float((time_s - paused_before(part.gaps, time_s))[0])


def build(part: Part, reported: Reports) -> model.Recording:
    recording = part.recording
    end_s = recording.start_s + recording.wall_s

    def seconds(times: list[float]) -> Floats:
        """Backends start before the engine, and stop after it."""
        return (np.array(times, np.float64) - part.origin).clip(0, end_s)

    labels = {label: number for number, label in enumerate(recording.labels)}
    marks = [labels.setdefault(model.SpanLabel(name, "mark"), len(labels)) for name, _, _ in reported.events]
    events = model.Events(np.array(marks, np.int64), seconds([time for _, time, _ in reported.events]))
    if (counts := np.array([count for _, _, count in reported.events], np.int64)).max(initial=1) > 1:
        events = replace(events, count=counts)

    def label_of(fields: tuple[str, ...] | None) -> int:
        return -1 if fields is None else labels.setdefault(model.SpanLabel(*fields), len(labels))

    sums = model.SpanSums.from_rows(
        (0, label_of(label), label_of(outer), start - part.origin, end - start, busy_s, count)
        for label, outer, count, busy_s, start, end in reported.sums
    )

    lanes, spans = list(recording.lanes), [recording.spans]
    for lane in dict.fromkeys(each.lane for each in reported.spans):
        own = sorted((each for each in reported.spans if each.lane == lane), key=lambda each: (each.start, -each.end))
        names = [labels.setdefault(model.SpanLabel(each.name, each.kind), len(labels)) for each in own]
        starts, ends = seconds([each.start for each in own]), seconds([each.end for each in own])
        spans.append(
            model.Spans(np.array(names), np.full(len(own), len(lanes)), depths(starts, ends), starts, ends - starts)
        )
        lanes.append(model.Lane(lane, "device"))
    joined = recording.spans
    if reported.spans:
        joined = model.Spans.concat(spans)
        joined = joined.take(np.argsort(joined.start_s, kind="stable"))

    counters: dict[tuple[str, str, str, bool], int] = {}
    readings = model.Readings(
        np.array([counters.setdefault(each[:4], len(counters)) for each in reported.readings], np.int64),
        seconds([each.time for each in reported.readings]),
        np.array([each.value for each in reported.readings], np.float64),
    )
    entry_times = seconds([each[3] for each in reported.entries]).tolist()
    recording = replace(
        recording,
        labels=tuple(labels),
        lanes=tuple(lanes),
        spans=across_gaps(joined, recording.pauses, part.gaps),
        span_sums=sums,
        pauses=clipped(recording.pauses, recording.start_s, end_s),
        events=events.take(np.argsort(events.time_s, kind="stable")),
        reference_s=0.0 if reported.reference_time is None else reported.reference_time - part.origin,
        entries=tuple(
            model.Entry(*each[:3], time_s) for each, time_s in zip(reported.entries, entry_times, strict=True)
        ),
        counters=tuple(model.Counter(*each) for each in counters),
        readings=readings.take(np.lexsort((readings.time_s, readings.counter))),
        notes=(*recording.notes, *dict.fromkeys(reported.notes)),
    )
    recording = with_work(recording, part, reported.work)
    tags = reported.step_tags
    times_s = seconds([each.first_time for each in tags]), seconds([each.time for each in tags])
    return without_gaps(_with_tags(recording, reported, *times_s), part.gaps)


def _with_tags(recording: model.Recording, reported: Reports, first_s: Floats, last_s: Floats) -> model.Recording:
    steps, tags = recording.steps, recording.step_tags
    if not reported.step_tags or not len(steps):
        return recording
    label, items = np.full(len(steps), -1), np.full(len(steps), np.nan)
    names: dict[str, int] = {}
    firsts, lasts = ((np.searchsorted(steps.start_s, each, "right") - 1).clip(0).tolist() for each in (first_s, last_s))
    for index, (first, last, tag) in enumerate(zip(firsts, lasts, reported.step_tags, strict=True)):
        if tag.label is not None:
            label[first : last + 1] = names.setdefault(tag.label, len(names))
        if tag.items is not None and first >= last:
            items[last] = tag.items if math.isnan(items[last]) else items[last] + tag.items
        elif tag.items is not None:
            rows = slice(first, last + 1)
            shares = _shares(steps.take(rows), first_s[index], last_s[index])
            items[rows] = np.nan_to_num(items[rows]) + tag.items * shares
    epoch = tags.epoch if len(tags) else np.full(len(steps), -1)
    return replace(recording, step_tags=model.StepTags(epoch, label, items), step_labels=tuple(names))


def _shares(steps: model.Steps, first_s: float, last_s: float) -> Floats:
    """By the number of steps that each row has between these times."""
    inside_s = np.minimum(steps.start_s + steps.duration_s, last_s) - np.maximum(steps.start_s, first_s)
    counts = np.ceil(steps.count * inside_s / steps.duration_s.clip(1e-12)).clip(1, steps.count)
    shares: Floats = counts / counts.sum()
    return shares
