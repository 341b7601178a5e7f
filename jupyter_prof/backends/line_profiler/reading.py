"""Makes the recording of a line_profiler run."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.pauses import is_paused_at
from jupyter_prof.analysis.step_choice import Candidate, choose_loop, without_set_up_s
from jupyter_prof.analysis.units import format_count
from jupyter_prof.backends.assembly import Assembly, Place, Timeline, pauses_and_gaps
from jupyter_prof.backends.line_profiler.calls import Calls, Path, Snapshot
from jupyter_prof.backends.line_profiler.lines import Label
from jupyter_prof.backends.line_profiler.passes import Loop, Passes
from jupyter_prof.backends.statements import Statements
from jupyter_prof.backends.step_shares import StepShares, merged, steps_from
from jupyter_prof.contract.context import Context, LoopPlace
from jupyter_prof.contract.engine import Part
from jupyter_prof.contract.reported import Range
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.model import recording as model
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.names import is_comprehension


def read(
    context: Context, calls: Calls, statements: dict[SourceText, Statements], ranges: list[Range], start: int | None
) -> Part:
    """With a `start`, the part after that many snapshots. Other threads may be adding to the lists meanwhile."""
    assembly, timeline, passes = Assembly(context, statements), Timeline(*calls.owner), calls.passes
    end = len(calls.snapshots)
    snapshots = calls.snapshots[max((start or 0) - 1, 0) : end]
    start_s, end_s = snapshots[0].time_s if start else 0.0, calls.end if start is None else snapshots[-1].time_s
    tree = _Tree(context, list(calls.paths), assembly, timeline)
    if start is None:
        boundaries, origin = _find_steps(context, passes, assembly, end_s)
        numbers = None
    else:
        boundaries, numbers, origin = _followed_steps(context, passes, assembly, start_s, end_s)
    switches = np.array(passes.switches, np.float64).reshape(-1, 2)
    pauses, gaps = pauses_and_gaps(switches[:, 0], switches[:, 1].astype(np.int64), max(end_s, snapshots[-1].time_s))
    shares = StepShares(boundaries, numbers)
    costs, call_counts = _costs(snapshots, tree, shares, pauses, start_s)

    spans = [each for each in list(calls.spans) if start is None or start_s < each[2] - calls.origin <= end_s]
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
        pauses=pauses,
        notes=notes,
    )
    return Part(recording, calls.origin, gaps, end)


def _notes(calls: Calls, tree: "_Tree", assembly: Assembly) -> Iterator[str]:
    for label in calls.lines.confused & tree.places.keys():
        assembly.mark_function_inexact(tree.places[label])
        yield f"line_profiler cannot tell `{label[2]}` from an equal function, and mixes their lines."
    if calls.dropped_spans:
        yield f"The timeline is full, and leaves out the last {format_count(calls.dropped_spans, 'call')}."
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


def _find_steps(
    context: Context, passes: Passes, assembly: Assembly, wall_s: float
) -> tuple[Floats, model.StepOrigin | None]:
    loop, origin = _choose(context, passes, assembly)
    if loop is None:
        if context.options.step is not None:
            context.notes.append("What --step names never ran where this engine can see it, so there are no steps.")
        return np.zeros(0), None
    if loop.stride > 1:
        context.notes.append(f"There were too many passes to keep each, so a step is a run of {loop.stride:,}.")
    if loop.has_skipped_snapshots:
        context.notes.append(
            "The steps were too short to read line_profiler after each, so neighbours share line costs."
        )
    for follower, is_used in (("NVTX `step` ranges", context.emitter), ("The schedule", context.options.schedule)):
        if is_used and (passes.has_switched or passes.followed is not loop):
            context.notes.append(f"{follower} followed another loop than the report's. Use --step to fix one.")
    starts = np.array(loop.starts)
    end_s = loop.end_s if loop.end_s >= starts[-1] else wall_s
    return (starts if loop is passes.marked else np.append(starts, end_s)).clip(0, wall_s), origin and replace(
        origin, passes=loop.stride
    )


def _followed_steps(
    context: Context, passes: Passes, assembly: Assembly, start_s: float, end_s: float
) -> tuple[Floats, Ints, model.StepOrigin | None]:
    loop = passes.followed or Loop()
    starts = np.array([*loop.starts, *filter(None, [loop.fetched_s])])
    first, last = np.searchsorted(starts, [start_s, end_s])
    numbers, earlier = np.arange(first, last) * loop.stride, int(first - 1) * loop.stride
    origin = _origin(context, passes, assembly, loop, ()) if len(starts) else None
    return *steps_from(start_s, end_s, starts[first:last], numbers, earlier), origin


def _origin(
    context: Context, passes: Passes, assembly: Assembly, loop: Loop, others: tuple[str, ...]
) -> model.StepOrigin:
    if loop.header:
        text = context.target.find_source(loop.file, "<module>", 1)
        line = text.shown_line(loop.header.first_line)
        return model.StepOrigin(loop.header.description, assembly.source(text), line, others)
    if loop is passes.called and passes.step_function:
        return model.StepOrigin(f"{passes.step_function[2]}()")
    return model.StepOrigin("jp.step()" if loop is passes.marked else "jp.steps()")


def _choose(context: Context, passes: Passes, assembly: Assembly) -> tuple[Loop | None, model.StepOrigin | None]:
    marked = max(passes.iterated, passes.marked, key=lambda loop: loop.passes)
    for each in (marked, passes.called):
        if each.passes:
            return each, _origin(context, passes, assembly, each, ())
    loops = [(loop, loop.header) for each in passes.loops.values() for loop in each if loop.passes and loop.header]
    run_s = passes.in_cell_s
    if context.target.has_set_up:
        run_s = without_set_up_s(max((loop.busy_s for loop, _ in loops), default=0), run_s)
    if context.options.step is not None:
        wanted, run_s = context.scope.loop, 0.0
        loops = [(loop, header) for loop, header in loops if wanted and (loop.file, header.first_line) == wanted[:2]]
    chosen, others = choose_loop(
        [
            Candidate(
                key,
                loop.passes,
                loop.busy_s,
                loop.starts[0],
                each.target,
                each.iterable,
                calls_its_item=each.calls_its_item,
            )
            for key, (loop, each) in enumerate(loops)
        ],
        run_s,
    )
    if chosen is None:
        return None, None
    loop, header = loops[chosen.key]
    context.step_loop = LoopPlace(loop.file, header.first_line, header.last_line)
    return loop, _origin(context, passes, assembly, loop, tuple(loops[each.key][1].description for each in others))
