"""The fields of a payload that run along time or the steps: counters, tracked numbers, events and pauses."""

import numpy as np

from jupyter_prof.analysis.counters import Series, counter_tracks, latest_entries, step_series
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import format_count
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import Recording, SpanLabel
from jupyter_prof.views.colours import checked_colour
from jupyter_prof.views.labels import name_text
from jupyter_prof.views.packing import Fields, deltas, floats, integers, pack
from jupyter_prof.views.tables import value_text

MOST_COUNTERS, MOST_SERIES, MOST_ENTRIES = 100, 24, 1000
TICK_S = 1e-6


def fit_tracks(totals: Totals, most_bytes: int) -> tuple[Fields, int]:
    """The fields and their packed size."""
    recording = totals.recording
    counters, series, entries = counter_tracks(recording), step_series(recording), latest_entries(recording)
    most = max(most_bytes // 4, 1)
    while True:
        room = min(most // 40, MOST_ENTRIES)
        shown_counters, shown_series = counters[: min(room, MOST_COUNTERS)], series[: min(room, MOST_SERIES)]
        kinds = [*shown_counters, *shown_series, *filter(len, (recording.events, recording.pauses))]
        each = max(most // max(len(kinds), 1), 1)
        reductions = [
            f"It leaves out {format_count(len(whole) - count, noun)}."
            for whole, count, noun in (
                (counters, len(shown_counters), "counter"),
                (series, len(shown_series), "curve"),
                (entries, room, "tracked name"),
            )
            if len(whole) > count
        ]
        if any(len(one.values) > each for one in (*shown_counters, *shown_series)):
            reductions.append("Long curves keep the extremes of each stretch.")
        if len(recording.events) > each:
            reductions.append("Events that lie close together are shown as one.")
        if len(recording.pauses) > each:
            reductions.append(f"The timeline shades only the {each:,} longest pauses.")
        fields = {
            **_curves("counter", [one.reduced(each) for one in shown_counters], recording),
            **_curves("curve", [one.reduced(each) for one in shown_series], None),
            **_events(totals, each),
            **_pauses(recording, each),
            "entries": [
                [name_text(entry.category), name_text(entry.name), value_text(entry.value), count]
                for entry, count in entries[:room]
            ],
            "reductions": reductions,
        }
        size = len(pack(fields))
        if size <= most_bytes or most == 0:
            return fields, size
        most = int(most * min(0.9 * most_bytes / size, 0.7))


def label_fields(label: SpanLabel) -> list[str]:
    extras = [checked_colour(label.color), *map(name_text, (label.category, label.domain, label.detail))]
    while extras and not extras[-1]:
        extras.pop()
    return [name_text(label.name), name_text(label.kind), *extras]


def cause_fields(prefix: str, totals: Totals, node: Ints, payload: Floats) -> Fields:
    """The lines and payloads of spans or events, if any has one. A payload keeps all its bits, in two halves."""
    fields: Fields = {}
    if (node >= 0).any():
        fields[f"{prefix}_row"] = integers(np.append(totals.line_paths.nearest, -1)[node])
    if not np.isnan(payload).all():
        bits = np.ascontiguousarray(payload).view(np.int64)
        fields |= {f"{prefix}_payload_high": deltas(bits >> 32), f"{prefix}_payload_low": integers(bits << 32 >> 32)}
    return fields


def _ticks(recording: Recording, time_s: Floats) -> Ints:
    ticks: Ints = np.rint((time_s - recording.start_s) / TICK_S).astype(np.int64)
    return ticks


def _curves(prefix: str, curves: list[Series], timed_in: Recording | None) -> Fields:
    if not curves:
        return {}
    at = np.concatenate([each.at for each in curves]).astype(np.float64)
    values = np.concatenate([each.values for each in curves])
    return {
        f"{prefix}s": [
            [name_text(each.name), name_text(each.unit), len(each.values), each.is_level] for each in curves
        ],
        f"{prefix}_at": deltas(_ticks(timed_in, at) if timed_in else at.astype(np.int64)),
        f"{prefix}_value": floats(
            np.where(np.isfinite(values), values.clip(-1e38, 1e38), values), 3 if timed_in else 4
        ),
    }


def _events(totals: Totals, most: int) -> Fields:
    """Neighbours of one label merge first, so that a rare event stays among frequent ones."""
    recording, events, slots = totals.recording, totals.recording.events, most
    if not len(events):
        return {}
    firsts, counts = np.arange(len(events)), events.count
    while len(firsts) > most:
        slot = ((events.time_s - recording.start_s) / (recording.wall_s or 1)).clip(0, 1) * (slots or most)
        keys = slot.astype(np.int64).clip(max=(slots or most) - 1) * len(recording.labels) + events.label * bool(slots)
        _, firsts, group = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(group, events.count).astype(np.int64)
        slots //= 4
    order = np.argsort(firsts)
    kept = events.take(firsts[order])
    labels, label_of = np.unique(kept.label, return_inverse=True)
    return {
        "event_labels": [label_fields(recording.labels[each]) for each in labels],
        "event_label": integers(label_of),
        "event_at": deltas(_ticks(recording, kept.time_s)),
        "event_merged": integers(counts[order] - 1),
        **cause_fields("event", totals, kept.node, np.where(counts[order] == 1, kept.payload, np.nan)),
    }


def _pauses(recording: Recording, most: int) -> Fields:
    pauses = recording.pauses.take(np.sort(np.argsort(-recording.pauses.duration_s, kind="stable")[:most]))
    if not len(pauses):
        return {}
    return {"pause_at": deltas(_ticks(recording, pauses.start_s)), "pause_s": floats(pauses.duration_s, 4)}
