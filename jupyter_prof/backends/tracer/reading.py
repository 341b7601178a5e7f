"""Makes the recording of a native run."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.keys import distinct, grouped, looked_up
from jupyter_prof.analysis.steps.shares import StepShares, merged
from jupyter_prof.backends.shared.assembly import Assembly
from jupyter_prof.backends.shared.framework_loops import FrameworkLoops
from jupyter_prof.backends.shared.statements import Statements
from jupyter_prof.backends.shared.timeline import Timeline
from jupyter_prof.backends.tracer.costs import CostReader, as_samples, native_work, without_native_waits
from jupyter_prof.backends.tracer.crowds import CROWD_NOTE
from jupyter_prof.backends.tracer.hits import HitCounters
from jupyter_prof.backends.tracer.notes import notes
from jupyter_prof.backends.tracer.outer import early_end_notes, epochs_of
from jupyter_prof.backends.tracer.raw import MARKERS, NONE, Raw
from jupyter_prof.backends.tracer.steps import FoundSteps, StepFinder
from jupyter_prof.backends.tracer.trail import read_trail
from jupyter_prof.backends.tracer.tree import Tree
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.engine import Part
from jupyter_prof.contract.reported import Range
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.model.columns import Ints
from jupyter_prof.model.recording import Collections, Recording, Steps
from jupyter_prof.model.trail import Trail


class Reader:
    """Keeps what is slow to work out of code and source, from one part of the run to the next."""

    def __init__(self, context: Context, frameworks: FrameworkLoops) -> None:
        self._context, self._frameworks = context, frameworks
        self._statements: dict[SourceText, Statements] = {}
        self._counters: dict[int, HitCounters] = {}

    def read(self, raw: Raw, ranges: list[Range], is_part: bool) -> Part:
        context = self._context
        assembly = Assembly(context, self._statements)
        tree = Tree(raw, context, assembly, self._counters)
        finder = StepFinder(raw, context, tree, assembly, self._frameworks)
        found = finder.followed() if is_part else finder.find()
        shares = StepShares(found.boundaries, found.numbers)
        _, owner, owner_name = raw.threads[0]
        timeline = Timeline(owner, owner_name or "MainThread")
        thread_lanes = _thread_lanes(raw, timeline)

        reader = CostReader(raw, tree, shares, thread_lanes)
        hits, calls = reader.counts()
        traced = reader.traced_times()
        landed = reader.land(traced, lambda native_id: timeline.lane(native_id, raw.thread_names.get(native_id)))
        costs = merged(hits, *reader.divide(traced, landed))
        costs = without_native_waits(costs, landed)

        _add_spans(raw, timeline, thread_lanes)
        timeline.add_ranges(ranges, raw.monotonic_origin)
        trail = Trail(timeline.threads)
        if context.wants_trail:
            trail = read_trail(raw, tree, landed, thread_lanes, timeline.threads)
        pauses, gaps = raw.pauses
        recording = assembly.recording(
            "native",
            raw.start_s,
            raw.wall_s,
            timeline,
            overhead_s=raw.overhead_s,
            costs=costs,
            calls=calls,
            samples=as_samples(landed),
            steps=_steps(raw, found, shares.numbers),
            step_origin=found.origin,
            collections=_collections(raw, shares),
            native_work=native_work(landed),
            pauses=pauses,
            notes=(*notes(raw, context, assembly, tree, costs, found, is_part), *[CROWD_NOTE] * reader.has_crowd),
        )
        if not is_part:
            recording = self._with_all_steps(recording, raw, finder, found)
        return Part(recording, raw.monotonic_origin, gaps, raw.last_cut, trail)

    def _with_all_steps(self, recording: Recording, raw: Raw, finder: StepFinder, found: FoundSteps) -> Recording:
        if found.origin and (epochs := epochs_of(raw, finder, found)):
            origin = replace(found.origin, outer=epochs.description)
            recording = replace(recording, step_origin=origin, step_tags=epochs.tags)
        said = list(early_end_notes(raw, finder, found))
        if found.loop != MARKERS and self._context.options.step is None:
            functions = ((recording.sources[each.source].file, each.name) for each in recording.functions)
            said += self._frameworks.notes(found.framework, functions)
        return replace(recording, notes=(*recording.notes, *said))


def _thread_lanes(raw: Raw, timeline: Timeline) -> Ints:
    """Threads that ran none of the user's code get no lane."""
    nodes = np.append(distinct(raw.costs["node"]), raw.intervals["node"])
    active = {*raw.thread_of(nodes).tolist(), 0}
    lanes = [timeline.lane(native_id, name) if index in active else NONE for index, native_id, name in raw.threads]
    return np.array(lanes, np.int64)


def _add_spans(raw: Raw, timeline: Timeline, thread_lanes: Ints) -> None:
    rows = raw.spans
    codes, inverse = grouped(rows["code"])
    labels = [timeline.label(raw.codes[code].object.co_qualname, "function") for code in codes.tolist()]
    lanes = looked_up(lambda lane: np.where(lane < 0, lane, thread_lanes[lane.clip(0)].clip(0)), rows["lane"])
    timeline.add(np.array(labels, np.int64)[inverse], lanes, raw.times(rows["start"]), raw.times(rows["end"]))


def _steps(raw: Raw, found: FoundSteps, numbers: Ints) -> Steps:
    boundaries = found.boundaries
    overhead = np.interp(boundaries, np.append(0.0, raw.cut_times), np.append(0, raw.cuts["overhead"])) * raw.tick_s
    duration_s = np.diff(boundaries)
    steps = Steps(numbers, boundaries[:-1], duration_s, np.diff(overhead).clip(0, duration_s))
    steps = steps if found.counts is None else replace(steps, count=found.counts)
    return steps if found.longest_s is None else replace(steps, longest_s=found.longest_s)


def _collections(raw: Raw, shares: StepShares) -> Collections:
    start_s, end_s = raw.times(raw.collections["start"]), raw.times(raw.collections["end"])
    return Collections(start_s, end_s - start_s, shares.step_at(start_s)).take(start_s < raw.wall_s)
