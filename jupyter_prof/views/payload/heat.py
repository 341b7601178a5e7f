"""The fields of a payload for the heat map. They are absent where the run has one process."""

from typing import Any

import numpy as np

from jupyter_prof.analysis.processes.heat import Heat, HeatRow
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.steps.buckets import offsets
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.wording import shorten
from jupyter_prof.model.columns import Bools, Ints
from jupyter_prof.views.heat import groupings, loss_text, scales
from jupyter_prof.views.labels import name_text
from jupyter_prof.views.packing import Fields, deltas, floats, integers

LEVELS, MOST_PLACES, MOST_NAMES, LONGEST_TEXT = 32, 100, 1000, 80
FINE_SLICES, MOST_PRECISE_CELLS = 200, 2500


def heat_fields(summary: Summary) -> Fields:
    if not (heat := summary.heat):
        return {}
    if not heat.by_step:
        heat = Heat(summary.totals, summary.process_use, FINE_SLICES)
    rows, recording = heat.rows(), summary.recording
    level, busy_s, room_s, count = (
        np.concatenate([getattr(row, name) for row in rows]) for name in ("level", "busy_s", "room_s", "count")
    )
    nodes, place = _commonest(heat.costliest_nodes(rows).ravel(), MOST_PLACES)
    slowest = np.concatenate([np.where(len(row.members) > 1, row.slowest, -1) for row in rows])
    named, name = _commonest(slowest, MOST_NAMES)
    planes = 3 if len(level) <= MOST_PRECISE_CELLS else 2
    return {
        "heat": {
            "rows": [_row(summary, row) for row in rows],
            "slice_s": float(heat.slice_s),
            "scales": scales(heat, rows),
            "groupings": groupings(heat, rows, recording),
            "places": [_place(summary.totals, node) for node in nodes],
            "names": [name_text(shorten(recording.processes[each].name, LONGEST_TEXT)) for each in named],
        },
        "heat_first": deltas(offsets(recording.steps)[heat.starts] if heat.by_step else heat.starts),
        "heat_level": integers(np.rint(np.nan_to_num(level * LEVELS, nan=-1)).astype(np.int64)),
        "heat_busy_s": floats(busy_s, planes),
        "heat_rest_s": floats(room_s - busy_s, planes),
        "heat_count": floats(count),
        "heat_place": integers(place),
        "heat_name": integers(name),
    }


def lanes_to_keep(summary: Summary, most: int) -> Bools | None:
    """Those of the processes that stand out, whatever their time in spans."""
    if not (heat := summary.heat) or len(summary.recording.lanes) <= most:
        return None
    return np.isin(summary.process_use.of_lane, heat.outliers()[: most // 8])


def _commonest(values: Ints, most: int) -> tuple[list[int], Ints]:
    """The commonest values other than -1, and where each of `values` is among them, or -1."""
    found, of_value, counts = np.unique(values, return_inverse=True, return_counts=True)
    kept = np.argsort(-counts, kind="stable")
    kept = kept[found[kept] >= 0][:most]
    position = np.full(len(found), -1)
    position[kept] = np.arange(len(kept))
    return found[kept].tolist(), position[of_value]


def _row(summary: Summary, row: HeatRow) -> Fields:
    first = summary.recording.processes[row.members[0]]
    facts = [first.pool, first.host, f"pid {first.process_id}" if first.process_id else ""]
    facts += [f"{first.slots} tasks at once"] * (first.slots > 1)
    return {
        "name": name_text(row.name),
        "measure": row.measure,
        "members": len(row.members),
        "about": name_text(" · ".join(filter(None, facts))) if len(row.members) == 1 else "",
        "loss": name_text(loss_text(row)) if row.loss else "",
    }


def _place(totals: Totals, node: int) -> list[Any]:
    recording, row = totals.recording, int(totals.line_paths.nearest[node])
    if row < 0:
        text = recording.functions[totals.function_paths.nearest[node]].name
    else:
        line = int(totals.lines.line[row])
        text = recording.sources[totals.lines.source[row]].line(line).strip() or f"line {line}"
    return [name_text(shorten(text, LONGEST_TEXT)), row]
