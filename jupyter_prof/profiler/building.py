"""Joins what markers and backends reported to what the engine measured, on the run's clock."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.narrowing import clipped
from jupyter_prof.analysis.nesting import depths
from jupyter_prof.analysis.pauses import across_gaps, paused_before, without_gaps
from jupyter_prof.contract.engine import Part
from jupyter_prof.contract.reported import Reported
from jupyter_prof.model import recording as model
from jupyter_prof.model.columns import Floats
from jupyter_prof.profiler.work import with_work


def seconds_in(part: Part, time: float) -> float:
    """Where a time of `time.monotonic` is in the built recording."""
    time_s = np.array([time - part.origin])
    return float((time_s - paused_before(part.gaps, time_s))[0])


def build(part: Part, reported: Reported) -> model.Recording:
    recording = part.recording
    end_s = recording.start_s + recording.wall_s

    def seconds(times: list[float]) -> Floats:
        """Backends start before the engine, and stop after it."""
        return (np.array(times, np.float64) - part.origin).clip(0, end_s)

    labels = {label: number for number, label in enumerate(recording.labels)}
    marks = [labels.setdefault(model.SpanLabel(name, "mark"), len(labels)) for name, _ in reported.events]
    events = model.Events(np.array(marks, np.int64), seconds([time for _, time in reported.events]))

    lanes, spans = list(recording.lanes), [recording.spans]
    for lane in dict.fromkeys(each.lane for each in reported.spans):
        own = sorted((each for each in reported.spans if each.lane == lane), key=lambda each: (each.start, -each.end))
        names = [labels.setdefault(model.SpanLabel(each.name, each.kind), len(labels)) for each in own]
        starts, ends = seconds([each.start for each in own]), seconds([each.end for each in own])
        spans.append(
            model.Spans(np.array(names), np.full(len(own), len(lanes)), depths(starts, ends), starts, ends - starts)
        )
        lanes.append(model.Lane(lane, "device"))
    joined = model.Spans.concat(spans)
    if reported.spans:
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
        pauses=clipped(recording.pauses, recording.start_s, end_s),
        events=events.take(np.argsort(events.time_s, kind="stable")),
        reference_s=0.0 if reported.reference_time is None else reported.reference_time - part.origin,
        entries=tuple(
            model.Entry(*each[:3], time_s) for each, time_s in zip(reported.entries, entry_times, strict=True)
        ),
        counters=tuple(model.Counter(*each) for each in counters),
        readings=readings.take(np.lexsort((readings.time_s, readings.counter))),
    )
    recording = with_work(recording, part, reported.work)
    return without_gaps(_with_tags(recording, reported, seconds([each.time for each in reported.step_tags])), part.gaps)


def _with_tags(recording: model.Recording, reported: Reported, time_s: Floats) -> model.Recording:
    steps, tags = recording.steps, recording.step_tags
    if not reported.step_tags or not len(steps):
        return recording
    label, items = np.full(len(steps), -1), np.full(len(steps), np.nan)
    names: dict[str, int] = {}
    rows = (np.searchsorted(steps.start_s, time_s, "right") - 1).clip(0).tolist()
    for row, tag in zip(rows, reported.step_tags, strict=True):
        if tag.label is not None:
            label[row] = names.setdefault(tag.label, len(names))
        if tag.items is not None:
            items[row] = np.nan_to_num(items[row]) + tag.items
    epoch = tags.epoch if len(tags) else np.full(len(steps), -1)
    return replace(recording, step_tags=model.StepTags(epoch, label, items), step_labels=tuple(names))
