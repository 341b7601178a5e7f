"""Makes the recording of a line_profiler run."""

import inspect
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from jupyter_prof.analysis.steps.pauses import is_paused_at
from jupyter_prof.analysis.steps.shares import StepShares, merged
from jupyter_prof.backends.line_profiler.calls import Calls, Path
from jupyter_prof.backends.line_profiler.lines import Label
from jupyter_prof.backends.line_profiler.steps import find_steps, followed_steps
from jupyter_prof.backends.line_profiler.stores import Snapshot
from jupyter_prof.backends.shared.assembly import Assembly, Place
from jupyter_prof.backends.shared.statements import Statements
from jupyter_prof.backends.shared.timeline import Timeline, pauses_and_gaps
from jupyter_prof.contract.buffer import to_keep_within
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.engine import Part
from jupyter_prof.contract.reported import Range
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.model import recording as model
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.names import is_comprehension
from jupyter_prof.model.trail import Trail


def read(
    context: Context, calls: Calls, statements: dict[SourceText, Statements], ranges: list[Range], start: int | None
) -> Part:
    """With a `start`, the part after the snapshot of that number. Other threads may be adding more meanwhile."""
    assembly, timeline, passes = Assembly(context, statements), Timeline(*calls.owner), calls.passes
    snapshots = calls.snapshots.since(start or 0)
    start_s, end_s = snapshots[0].time_s if start else 0.0, calls.end if start is None else snapshots[-1].time_s
    tree = _Tree(context, list(calls.paths), assembly, timeline)
    if start is None:
        boundaries, origin, tags = find_steps(context, passes, assembly, end_s)
        numbers = None
    else:
        boundaries, numbers, origin = followed_steps(context, passes, assembly, start_s, end_s)
        tags = model.StepTags.from_rows()
    switches = np.array(passes.switches, np.float64).reshape(-1, 2)
    pauses, gaps = pauses_and_gaps(switches[:, 0], switches[:, 1].astype(np.int64), max(end_s, snapshots[-1].time_s))
    shares = StepShares(boundaries, numbers)
    costs, call_counts = _costs(snapshots, tree, shares, pauses, start_s)

    spans = [each for each in calls.spans.read() if start is None or start_s < each[2] - calls.origin <= end_s]
    timeline.add(
        np.array([timeline.label(path.watched.label[2], "function") for path, _, _ in spans], np.int64),
        np.array([timeline.lane(*path.thread) for path, _, _ in spans], np.int64),
        np.array([began for _, began, _ in spans], np.float64) - calls.origin,
        np.array([ended for _, _, ended in spans], np.float64) - calls.origin,
    )
    timeline.add_ranges(ranges, calls.origin)
    notes, duration_s = tuple(_notes(calls, tree, assembly)), np.diff(boundaries)
    recording = assembly.recording(
        "line_profiler",
        start_s,
        end_s,
        timeline,
        costs=costs,
        calls=call_counts,
        steps=model.Steps(shares.numbers, boundaries[:-1], duration_s, np.zeros(len(duration_s))),
        step_origin=origin,
        step_tags=tags,
        pauses=pauses,
        notes=notes,
    )
    return Part(recording, calls.origin, gaps, snapshots[-1].number, Trail(timeline.threads))


def _notes(calls: Calls, tree: "_Tree", assembly: Assembly) -> Iterator[str]:
    for label in calls.lines.confused & tree.places.keys():
        assembly.mark_function_inexact(tree.places[label])
        yield f"line_profiler cannot tell `{label[2]}` from an equal function, and mixes their lines."
    within = to_keep_within(calls.context.options.buffer_mb)
    if calls.spans.dropped:
        yield f"{within}, the timeline leaves out older, short calls."
    if calls.snapshots.are_thinned:
        yield f"{within}, older steps share their line costs with their neighbours. Totals are exact."
    yield "line_profiler slows each line that it times, so cheap lines look costlier than they are."


class _Tree:
    """line_profiler knows no callers, so a line's time is divided over its function's paths as the function's is."""

    def __init__(self, context: Context, paths: list[Path], assembly: Assembly, timeline: Timeline) -> None:
        self._assembly = assembly
        self.places: dict[Label, Place] = {}
        self._paths: dict[Label, dict[tuple[int, int], float]] = defaultdict(lambda: defaultdict(float))
        callers: dict[Path, int] = {}
        for path in paths:
            watched, (file, line, name) = path.watched, path.watched.label
            is_function = bool(watched.code.co_flags & inspect.CO_OPTIMIZED) and not is_comprehension(name)
            has_row = is_function and (watched.has_lines or context.options.has_functions)
            if watched.label not in self.places:
                self.places[watched.label] = assembly.place(
                    file, name, line, has_lines=watched.has_lines, has_row=has_row, is_library=not watched.is_user_code
                )
            callers[path] = model.NO_PARENT
            if path.caller:
                site = assembly.site(self.places[path.caller.watched.label], path.calling_line)
                callers[path] = assembly.node(callers[path.caller], site)
            self._paths[watched.label][timeline.lane(*path.thread), callers[path]] += max(path.own_s, 1e-9)

    def shares(self, label: Label, line: int) -> list[tuple[int, int, float]]:
        """Lanes, nodes and shares, the greatest first."""
        paths, site = self._paths[label], self._assembly.site(self.places[label], line)
        total_s = sum(paths.values())
        rows = [(lane, self._assembly.node(caller, site), own_s / total_s) for (lane, caller), own_s in paths.items()]
        return sorted(rows, key=lambda row: -row[2])


def _costs(
    snapshots: list[Snapshot], tree: _Tree, shares: StepShares, pauses: model.Pauses, start_s: float
) -> tuple[model.Costs, model.Calls]:
    ends = np.maximum.accumulate([each.time_s for each in snapshots])
    starts, final = np.append(0.0, ends[:-1]), snapshots[-1]
    steps, parts = shares.step_at(starts), [model.Costs.from_rows()]
    is_kept = ~is_paused_at(pauses, (starts + ends) / 2) & (starts >= start_s)
    for key in dict.fromkeys([*final.lines, *final.adjustments_s]):
        if key[0] not in tree.places or key[1] < 0:
            continue
        hits = np.diff([each.lines.get(key, (0, 0.0))[0] for each in snapshots], prepend=0) * is_kept
        own_s = np.array([each.lines.get(key, (0, 0.0))[1] + each.adjustments_s.get(key, 0.0) for each in snapshots])
        # A callee's time comes off when it returns, and the line's own comes on later.
        own_s = np.diff(np.maximum.accumulate(own_s.clip(0, max(own_s[-1], 0))), prepend=0) * is_kept
        step, _, (time_s,) = shares.spread(np.zeros_like(hits), starts, ends, own_s)
        for rank, (lane, node, share) in enumerate(tree.shares(*key)):
            parts.append(_rows(step, lane, node, np.zeros_like(step), time_s * share))
            if rank == 0 and tree.places[key[0]].has_lines:
                parts.append(_rows(steps, lane, node, hits, np.zeros(len(hits))))

    counts: dict[tuple[int, int], int] = defaultdict(int)
    for label in final.calls.keys() & tree.places.keys():
        gains = np.diff([each.calls.get(label, 0) for each in snapshots], prepend=0) * is_kept
        for number, count in zip(steps[gains > 0].tolist(), gains[gains > 0].tolist(), strict=True):
            counts[number, tree.places[label].function] += count
    return merged(model.Costs.concat(parts)), model.Calls.from_rows((*key, count) for key, count in counts.items())


def _rows(step: Ints, lane: int, node: int, hits: Ints, time_s: Floats) -> model.Costs:
    rows = model.Costs(step, np.full_like(step, lane), np.full_like(step, node), hits, time_s, np.zeros(len(step)))
    return rows.take((hits > 0) | (time_s > 0))
