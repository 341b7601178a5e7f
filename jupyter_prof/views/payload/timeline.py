"""The fields of a payload for the timeline's spans."""

import numpy as np

from jupyter_prof.analysis.detail import SpanRuns, merge_spans
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.model.recording import Recording
from jupyter_prof.views.labels import name_text
from jupyter_prof.views.packing import Fields, deltas, floats, integers, pack, tick_for
from jupyter_prof.views.payload.tracks import cause_fields, label_fields


def fit_timeline(totals: Totals, runs: SpanRuns, most_bytes: int) -> Fields:
    # A span takes about three bytes, and a merged one five.
    most = len(runs) if 2 * len(runs) <= most_bytes else most_bytes // 5
    while True:
        merged, short_s = merge_spans(runs, most)
        shown = merged.take(slice(most))
        fields = _timeline(totals.recording, shown, short_s) | cause_fields("span", totals, shown.node, shown.payload)
        size = len(pack(fields))
        if size <= most_bytes or most == 0:
            return fields
        most = int(min(most, len(merged)) * 0.9 * most_bytes / size)


def _timeline(recording: Recording, runs: SpanRuns, short_s: float) -> Fields:
    labels, label_of = np.unique(runs.label, return_inverse=True)
    tracks = np.flatnonzero(runs.begins_track())
    lanes, lane_of = np.unique(runs.lane[tracks], return_inverse=True)
    tick_s = tick_for(float(np.median(runs.end_s - runs.start_s)) if len(runs) else 0.0)
    start, end = (np.rint((each - recording.start_s) / tick_s).astype(np.int64) for each in (runs.start_s, runs.end_s))
    collections = recording.collections
    collections = collections.take(np.sort(np.argsort(-collections.duration_s)[: 1000 + len(runs) // 100]))
    reductions = [f"The timeline merges spans under {format_seconds(short_s)}."] if short_s else []
    return {
        "labels": [label_fields(recording.labels[each]) for each in labels],
        "lanes": [
            [name_text(lane.name), lane.kind, name_text(lane.process)] for lane in (recording.lanes[i] for i in lanes)
        ],
        "spans_left_out": len(recording.spans) - int(runs.count.sum()),
        "track_lane": deltas(lane_of),
        "track_spans": integers(np.diff(tracks, append=len(runs))),
        "span_tick_s": tick_s,
        "span_label": integers(label_of),
        # The gap after the span before is smaller than its start, and is often zero.
        "span_gap": integers(start - np.concatenate([[0], end[:-1]])[: len(runs)]),
        "span_length": integers(end - start),
        "span_merged": integers(runs.count - 1),
        "collection_start_s": floats(collections.start_s - recording.start_s, 4),
        "collection_s": floats(collections.duration_s),
        "reductions": reductions,
    }
