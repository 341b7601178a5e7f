"""Turns the export of a capture into work on our clock."""

from pathlib import Path

import numpy as np

from jupyter_prof.contract.reported import Work
from jupyter_prof.formats.importers import nsight
from jupyter_prof.formats.importers.labels import Numbering
from jupyter_prof.formats.importers.launches import launchers
from jupyter_prof.formats.importers.trace import RawSpans, Trace
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import DEVICE_KINDS, SpanLabel

OUR_DOMAIN, CLOCK_MARK = nsight.OUR_DOMAIN, nsight.CLOCK_MARK
MOST_SPANS = 2_000_000


def read_work(export: Path, process: int, marks: list[tuple[float, float]]) -> tuple[Work, list[str]]:
    """With notes. `marks` has the times just before and after each of our clock marks, in two groups."""
    trace, notes = nsight.read_trace(InputFile(export), marks_as_spans=True), []
    rows = trace.in_order()
    start = _on_our_clock(trace, rows, marks)
    is_ours = np.array([each.category == OUR_DOMAIN for each in trace.labels], bool)[rows.label]
    if (count := int((~is_ours).sum())) > MOST_SPANS:
        notes.append(f"Of the {count:,} spans that Nsight Systems recorded, the first {MOST_SPANS:,} are shown here.")
    kept = np.flatnonzero(~is_ours)[:MOST_SPANS]
    rows, start = rows.take(kept), start[kept]
    # The run's end bounds these.
    is_open = np.isnan(rows.duration_ns)
    if is_open.any():
        notes.append(f"NVTX ranges that were left open ({is_open.sum():,}) last until the end of the capture.")
    last = max(marks[-1][1] if marks else 0, np.nanmax(start + np.nan_to_num(rows.duration_ns) / 1e9, initial=0))
    end = np.where(is_open, last, start + rows.duration_ns / 1e9)

    is_on_host = np.array([each.kind != "device" for each in trace.tracks], bool)[rows.lane]
    is_work = np.array([each.kind in DEVICE_KINDS for each in trace.labels], bool)[rows.label] & ~is_on_host
    launcher = launchers(rows.link, is_on_host, is_work)
    if not (is_work.any() or any(each.kind == "runtime" for each in trace.labels)):
        notes.append("Nsight Systems saw no CUDA call in this capture.")
    lanes, lane, thread_names = _lanes(trace, rows.lane, process)
    used, label = np.unique(rows.label, return_inverse=True)
    labels = list(trace.labels)
    shown = [
        SpanLabel(each.name, each.kind, each.color, domain=each.category) for each in map(labels.__getitem__, used)
    ]
    launch_lane, launch = np.where(launcher >= 0, lane[launcher], -1), np.where(launcher >= 0, start[launcher], np.nan)
    work = Work(shown, lanes, label, lane, start, end, launch_lane, launch, rows.payload, thread_names)
    if marks:
        work = work._replace(watched=(marks[0][0], float(start[-1]) if count > MOST_SPANS else last))
    return work, notes


def _on_our_clock(trace: Trace, rows: RawSpans, marks: list[tuple[float, float]]) -> Floats:
    """The starts. nsys counts processor ticks, which drift against our clock, so both ends are tied to it."""
    is_mark: Bools = np.array([(each.name, each.category) == (CLOCK_MARK, OUR_DOMAIN) for each in trace.labels], bool)
    theirs = rows.start_ns[(is_mark & [each.kind == "mark" for each in trace.labels])[rows.label]] if marks else ()
    time_s = rows.start_ns / 1e9
    if not marks or len(theirs) != len(marks):
        return time_s + trace.monotonic_offset_ns / 1e9
    before, after = np.array(marks).T
    tightest = [half[np.argmin((after - before)[half])] for half in np.array_split(np.arange(len(marks)), 2)]
    at_s = np.asarray(theirs)[tightest] / 1e9
    ours: Floats = time_s + np.interp(time_s, at_s, (before + after)[tightest] / 2 - at_s)
    return ours


def _lanes(trace: Trace, track: Ints, process: int) -> tuple[list[int | str], Ints, dict[int, str]]:
    """What a subprocess did has lanes of its own. A thread's start/end ranges are in its one lane."""
    lanes, names = Numbering[int | str](), {}
    numbers = np.zeros(len(trace.tracks), np.int64)
    for index in np.unique(track).tolist():
        each = trace.tracks[index]
        whose = "" if each.process_id == process else f" of process {each.process_id}"
        if each.kind == "device":
            numbers[index] = lanes[each.name + whose]
        else:
            numbers[index] = lanes[each.thread_id]
            names[each.thread_id] = each.name.removesuffix(nsight.FREE_RANGES_LANE) + whose
    return list(lanes), numbers[track], names
