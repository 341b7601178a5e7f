"""Finds the steps among the cuts that the recorder made at every loop's passes."""

import inspect
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jupyter_prof.analysis.steps.buckets import weighted_median
from jupyter_prof.analysis.steps.choice import Candidate, choose_loop, least_busy_s, without_set_up_s
from jupyter_prof.analysis.steps.pauses import paused_before
from jupyter_prof.analysis.steps.shares import steps_from
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.backends.shared.assembly import Assembly
from jupyter_prof.backends.shared.framework_loops import FrameworkLoop, FrameworkLoops
from jupyter_prof.backends.shared.statements import Header
from jupyter_prof.backends.tracer.raw import FIRST_FRAMEWORK, MARKERS, NONE, Loop, Raw
from jupyter_prof.backends.tracer.tree import Tree
from jupyter_prof.contract.context import STEP_NEVER_RAN, Context, LoopPlace
from jupyter_prof.contract.engine import StepEvent
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import StepOrigin

SHORTEST_RUN_S = 0.005
"""A run of passes is timed by samples, so it has to span a few."""
MOST_RUNS, MOST_UNEVEN_RUNS, FEWEST_SLOW_PASSES = 1000, 250_000, 20
MOST_OTHERS = 5
GENERATORS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


@dataclass
class FoundSteps:
    boundaries: Floats = field(default_factory=lambda: np.zeros(0))
    origin: StepOrigin | None = None
    loop: int = NONE
    numbers: Ints | None = None
    """Where they do not count from 0."""
    framework: FrameworkLoop | None = None
    counts: Ints | None = None
    longest_s: Floats | None = None
    """Both where old steps have been folded into buckets."""

    def first(self, count: int) -> "FoundSteps":
        columns = {name: getattr(self, name) for name in ("numbers", "counts", "longest_s")}
        return replace(self, **{name: each[:count] for name, each in columns.items() if each is not None})


def _passes_in_a_run(numbers: Ints, times: Floats) -> int:
    """By the passes that hold most of the time, as the real ones do in a loop that first skips thousands."""
    is_new = np.append(True, np.diff(numbers) > 0)
    spent_s, total_s = np.diff(times[is_new]), times[-1] - times[0]
    mean_s = total_s / numbers[-1]
    # A lone stall must not decide it.
    weights = np.ceil(1000 * np.minimum(spent_s / total_s, 1 / FEWEST_SLOW_PASSES)).astype(np.int64)
    usual_s = weighted_median(spent_s / np.diff(numbers[is_new]), weights) if len(spent_s) else mean_s
    pass_s = usual_s if usual_s > 10 * mean_s else mean_s
    most = min(MOST_RUNS * pass_s / mean_s, MOST_UNEVEN_RUNS)
    return int(10 ** math.ceil(math.log10(max(SHORTEST_RUN_S / pass_s, numbers[-1] / most, 1))))


class StepFinder:
    def __init__(self, raw: Raw, context: Context, tree: Tree, assembly: Assembly, frameworks: FrameworkLoops) -> None:
        self._frameworks = {FIRST_FRAMEWORK + each.index: each for each in frameworks.loops}
        self._raw, self._context, self._tree, self._assembly = raw, context, tree, assembly
        self._passes_a_step = 1
        self._openings: NDArray[Any] | None = None
        """The cuts at which the steps begin, once they are found."""
        self._pauses, self._gaps = raw.pauses

    def find(self) -> FoundSteps:
        found = self._with_buckets(self._find())
        # The user's code can run on after the cell, as in a thread or while a traceback is formatted.
        starts = found.boundaries[:-1][found.boundaries[:-1] < self._raw.wall_s]
        if not len(starts) or not found.origin:
            return FoundSteps()
        end_s = min(found.boundaries[len(starts)], self._raw.wall_s)
        origin = replace(found.origin, passes=self._passes_a_step)
        return replace(found.first(len(starts)), boundaries=np.append(starts, end_s), origin=origin)

    def _with_buckets(self, found: FoundSteps) -> FoundSteps:
        cuts, size = self._openings, self._passes_a_step
        if cuts is None or not (cuts["count"] > 1).any():
            return found
        cuts = cuts[: len(found.boundaries) - 1]
        counts = cuts["count"].astype(np.int64) if size == 1 else np.diff(cuts["number"] // size, append=0).clip(1)
        longest_s = np.where((counts > 1) & (size == 1), cuts["longest"].astype(np.float64) * self._raw.tick_s, np.nan)
        return replace(found, numbers=np.cumsum(counts) - counts, counts=counts, longest_s=longest_s)

    def followed(self) -> FoundSteps:
        """The steps of a part of the run, as they are followed while it lasts."""
        raw = self._raw
        loop = raw.loops[MARKERS if raw.followed_loop == NONE else raw.followed_loop]
        if raw.live_step < 0 or loop.is_retired or loop.is_muted:
            return FoundSteps()
        rows = np.flatnonzero(raw.cuts["loop"] == loop.id)
        is_start = np.isin(raw.cuts["kind"][rows], [StepEvent.PASS, StepEvent.MARK])
        is_start[-1:] |= raw.cuts["kind"][rows[-1:]] == StepEvent.FETCH
        numbers, firsts = np.unique(raw.cuts["number"][rows[is_start]], return_index=True)
        earlier = int(numbers[0] - 1 if len(numbers) else raw.live_step) // loop.stride * loop.stride
        starts = np.maximum.accumulate(raw.cut_times[rows[is_start]][firsts])
        boundaries, numbers = steps_from(raw.start_s, raw.wall_s, starts, numbers, earlier)
        if loop.id == MARKERS:
            origin = StepOrigin("jp.step()" if raw.followed_loop == NONE else "jp.steps()")
        elif loop.id in self._frameworks:
            origin = StepOrigin(self._description(loop))
        else:
            origin = self._loop_origin(loop, []) if loop.line else self._call_origin(loop)
        found = FoundSteps(boundaries, origin, loop.id, numbers)
        if not loop.is_folded or loop.stride > 1:
            return found
        # The part's first step may have begun before it, and then has no cut here.
        counts = np.diff(numbers, append=numbers[-1:] + 1)
        longest_s = raw.cuts["longest"][rows[is_start]][firsts].astype(np.float64) * raw.tick_s
        longest_s = np.where(counts > 1, np.append([np.nan] * (len(numbers) - len(firsts)), longest_s), np.nan)
        return replace(found, counts=counts, longest_s=longest_s) if (counts > 1).any() else found

    def _find(self) -> FoundSteps:
        if marked := self._from_markers():
            return marked
        if (wanted := self._context.options.step) is None:
            return self._from_best_loop()
        found = self._from_requested_loop() if isinstance(wanted, int) else self._from_calls()
        if not found:
            self._context.note(STEP_NEVER_RAN)
        return found or FoundSteps()

    def _cuts(self, loops: list[int], kind: StepEvent) -> Ints:
        return np.flatnonzero(np.isin(self._raw.cuts["loop"], loops) & (self._raw.cuts["kind"] == kind))

    def _from_markers(self) -> FoundSteps | None:
        marks, markers = self._cuts([MARKERS], StepEvent.MARK), self._raw.loops[MARKERS]
        counts = self._raw.cuts["count"]
        if counts[self._cuts([MARKERS], StepEvent.PASS)].sum() > counts[marks].sum():
            return FoundSteps(self._boundaries([markers]), StepOrigin("jp.steps()"), MARKERS)
        if len(marks):
            # Step 0 has no cut, and is never folded.
            self._openings = self._raw.cuts[np.append(marks[0], marks)]
            self._openings["count"][0] = 1
            return FoundSteps(np.append(0.0, self._raw.cut_times[marks]), StepOrigin("jp.step()"), MARKERS)
        return None

    def _from_calls(self) -> FoundSteps | None:
        loops = [loop for loop in self._raw.loops if loop.code != NONE and loop.line == 0 and loop.passes]
        return FoundSteps(self._boundaries(loops), self._call_origin(loops[0]), loops[0].id) if loops else None

    def _call_origin(self, loop: Loop) -> StepOrigin:
        function = self._assembly.functions[self._tree.place(self._raw.codes[loop.code]).function]
        return StepOrigin(f"{function.name}()", function.source, function.line)

    def _from_requested_loop(self) -> FoundSteps | None:
        file, first_line, last_line = self._context.scope.loop or ("", 0, 0)
        there = [
            loop
            for loop in self.user_loops()
            if first_line <= loop.line <= last_line and self._raw.codes[loop.code].object.co_filename == file
        ]
        return self._from_loop(min(there, key=lambda loop: loop.is_comprehension), []) if there else None

    def user_loops(self) -> list[Loop]:
        codes = self._raw.codes
        return [each for each in self._raw.loops if each.line and each.passes and codes[each.code].is_everywhere]

    def _from_best_loop(self) -> FoundSteps:
        raw, run_s = self._raw, self._time_in_cell()
        busy_s = {loop: self._busy_s(loop) for loop in self.user_loops() if not self._is_shared(loop)}
        frameworks = [
            each.candidate(key, raw.monotonic_origin, self._first_cut(raw.loops[key])[1])
            for key, each in self._frameworks.items()
            if raw.loops[key].passes
        ]
        longest_s = max([*busy_s.values(), *(each.busy_s for each in frameworks)], default=0)
        if self._context.target.has_set_up:
            run_s = without_set_up_s(longest_s, max(run_s - self._importing_s(), longest_s))
        least_s = min(least_busy_s(longest_s, run_s), longest_s)
        long_enough = [self._candidate(loop, busy_s[loop]) for loop in busy_s if busy_s[loop] >= least_s]
        chosen, others = choose_loop([*long_enough, *frameworks], run_s)
        if not chosen:
            return FoundSteps()
        take = self._from_framework if chosen.is_framework else self._from_loop
        return take(raw.loops[chosen.key], [raw.loops[each.key] for each in others])

    def _is_shared(self, loop: Loop) -> bool:
        """Also a generator that threads take turns to advance: joblib draws tasks from it whenever there is room."""
        if loop.is_shared or not self._raw.codes[loop.code].object.co_flags & GENERATORS:
            return bool(loop.is_shared)
        by_owner = self._raw.cuts["by_owner"][self._cuts([loop.id], StepEvent.PASS)]
        return bool(by_owner.any() and not by_owner.all())

    def _from_framework(self, loop: Loop, others: list[Loop]) -> FoundSteps:
        followed = self._frameworks[loop.id]
        origin = StepOrigin(followed.known.name, others=tuple(map(self._description, others[:MOST_OTHERS])))
        boundaries = self._boundaries([loop])
        if loop.stride == 1 and len(boundaries) == followed.passes + 1:
            boundaries, self._openings = np.delete(boundaries, followed.merged_passes), None
        return FoundSteps(boundaries, origin, loop.id, framework=followed)

    def _description(self, loop: Loop) -> str:
        return self._frameworks[loop.id].known.name if loop.id in self._frameworks else self.header(loop).description

    def _first_cut(self, loop: Loop) -> tuple[float, bool]:
        """Its time, and whether the cell's thread made it."""
        first = int(np.argmax(self._raw.cuts["loop"] == loop.id))
        return float(self._raw.cut_times[first]), bool(self._raw.cuts["by_owner"][first])

    def _time_in_cell(self) -> float:
        """Without the shell's work between statements, which would outweigh the loop of a short cell."""
        raw = self._raw
        ticks = sum(
            int(rows["time"].sum(where=len(raw.threads) == 1 or raw.thread_of(rows["node"]) == 0))
            for rows in (raw.costs, raw.intervals)
        )
        paused_s = float(self._pauses.duration_s.sum() - self._gaps.duration_s.sum())
        return min(raw.wall_s, ticks * raw.tick_s + paused_s)

    def _busy_s(self, loop: Loop) -> float:
        traced_s = loop.busy * self._raw.tick_s
        if len(self._gaps) and loop.entries == 1 and len(rows := np.flatnonzero(self._raw.cuts["loop"] == loop.id)):
            traced_s -= float(np.diff(paused_before(self._gaps, self._raw.cut_times[rows[[0, -1]]]))[0])
        return (
            max(traced_s, float(self._samples_in(loop)["weight"].sum()) * self._raw.tick_s)
            if loop.is_retired
            else traced_s
        )

    def _samples_in(self, loop: Loop) -> Any:
        raw, probes = self._raw, self._raw.codes[loop.code].probes
        descriptions = [index for index, each in enumerate(raw.descriptions) if each.code == loop.code]
        inside = np.isin(raw.stacks["description"], descriptions)
        covering = np.searchsorted([probe.offset for probe in probes], raw.stacks["offset"][inside], "right") - 1
        inside[inside] = np.array([self._holds(loop, probe.loop) for probe in probes])[covering.clip(0)]
        return self._samples_beneath(inside)

    def _importing_s(self) -> float:
        """In the cell's thread. Importing torch can take ten times as long as a short training run."""
        raw = self._raw
        importers = [index for index, each in enumerate(raw.descriptions) if each.name == "_find_and_load"]
        samples = self._samples_beneath(np.isin(raw.stacks["description"], importers))
        return float(samples["weight"][samples["thread"] == raw.threads[0][1]].sum()) * raw.tick_s

    def _samples_beneath(self, inside: Bools) -> Any:
        """`inside` is for each frame of the stacks."""
        raw, parents = self._raw, self._raw.stacks["parent"]
        while (beneath := inside[parents] & (parents != NONE) & ~inside).any():
            inside |= beneath
        return raw.samples[inside[raw.samples["stack"]]]

    def _holds(self, outer: Loop, inner: int) -> bool:
        while inner not in (NONE, outer.id):
            inner = self._raw.loops[inner].parent
        return inner != NONE

    def header(self, loop: Loop) -> Header:
        code = self._raw.codes[loop.code]
        header = self._tree.statements(code).header_at(loop.line, loop.is_comprehension)
        return header or Header(loop.line, loop.line, f"the loop on line {loop.line} of {code.object.co_qualname}")

    def _candidate(self, loop: Loop, busy_s: float) -> Candidate:
        code, header = self._raw.codes[loop.code].object, self.header(loop)
        first_s, in_cell_thread = self._first_cut(loop)
        return Candidate(
            loop.id,
            # A retired loop's passes are not counted, but it had many.
            max(loop.passes, 2**40 * loop.is_retired),
            busy_s,
            first_s,
            header.target,
            header.iterable,
            code.co_qualname,
            in_cell_thread=in_cell_thread,
            is_partly_marked=loop.is_muted or loop.is_retired,
            is_auxiliary=loop.is_comprehension or bool(code.co_flags & GENERATORS),
            calls_its_item=header.calls_its_item,
        )

    def _from_loop(self, loop: Loop, others: list[Loop]) -> FoundSteps:
        file, header = self._raw.codes[loop.code].object.co_filename, self.header(loop)
        self._context.step_loop = LoopPlace(file, header.first_line, header.last_line)
        return FoundSteps(self._boundaries([loop]), self._loop_origin(loop, others), loop.id)

    def _loop_origin(self, loop: Loop, others: list[Loop]) -> StepOrigin:
        text, header = self._tree.place(self._raw.codes[loop.code]).text, self.header(loop)
        descriptions = tuple(self._description(each) for each in others[:MOST_OTHERS])
        line = text.shown_line(header.first_line)
        source = self._assembly.source(text)
        fetches = tuple((source, each) for each in range(line, text.shown_line(header.last_line) + 1))
        return StepOrigin(
            header.description, source, line, descriptions, fetches=() if loop.is_comprehension else fetches
        )

    def _boundaries(self, loops: list[Loop]) -> Floats:
        raw, ids = self._raw, [loop.id for loop in loops]
        passes, exits = self._cuts(ids, StepEvent.PASS), self._cuts(ids, StepEvent.EXIT)
        if not len(passes):
            return np.zeros(0)
        end_s = (
            min(float(raw.cut_times[exits[-1]]), raw.wall_s) if len(exits) and exits[-1] > passes[-1] else raw.wall_s
        )
        if loops[0].is_retired or loops[0].is_muted:
            return self._sampled_boundaries(loops[0], passes, end_s)
        if (stride := max(loop.stride for loop in loops)) > 1:
            passes = passes[raw.cuts["number"][passes] % stride == 0]
            self._note_runs(stride)
        starts, self._openings = raw.cut_times[passes], raw.cuts[passes]
        return np.append(starts[starts <= end_s], end_s)

    def _note_runs(self, size: int, remark: str = "") -> None:
        self._passes_a_step = size
        self._context.note(f"The passes were too short to mark each, so a step is a run of {size:,}{remark}.")

    def _sampled_boundaries(self, loop: Loop, passes: Ints, end_s: float) -> Floats:
        """The loop was left unwatched. The sampler may have read how far its iterator had come."""
        raw, start_s = self._raw, float(self._raw.cut_times[passes[0]])
        last_seen_s = float(raw.times(self._samples_in(loop)["time"]).max(initial=0))
        numbers, times = raw.cuts["number"][passes], raw.cut_times[passes]
        gauge_numbers, gauge_times = self._gauge(loop, end_s)
        if (
            len(gauge_numbers) > 2
            and last_seen_s <= end_s
            and end_s - gauge_times[-1] < 0.1 * (end_s - start_s) + 0.003
        ):
            numbers, times = np.append(numbers, gauge_numbers), np.append(times, gauge_times)
            size = _passes_in_a_run(numbers, times)
            if size > 1:
                self._note_runs(size, ", timed by samples. The last may be shorter")
            else:
                self._context.note("The first passes were too short to mark each, so steps are timed by samples.")
            return np.append(np.interp(np.arange(0, numbers[-1], size), numbers, times), end_s)
        end_s = min(max(end_s, last_seen_s), raw.wall_s)
        self._passes_a_step = 0
        count = int(np.clip((end_s - start_s) / (2 * SHORTEST_RUN_S), 1, MOST_RUNS))
        self._context.note(
            "The passes were too short to mark or count, so a step is the run of passes in "
            f"{format_seconds((end_s - start_s) / count)}. Use --exact to count them."
        )
        return np.linspace(start_s, end_s, count + 1)

    def _gauge(self, loop: Loop, end_s: float) -> tuple[Ints, Floats]:
        rows = self._raw.gauges[self._raw.gauges["loop"] == loop.id]
        numbers, times = rows["passes"], self._raw.times(rows["time"])
        # Once the iterator is freed its memory can hold anything. No loop makes a pass in under a nanosecond.
        gains = np.diff(numbers.astype(np.float64))
        is_sound = np.logical_and.accumulate(np.append(True, (gains >= 0) & (gains <= np.diff(times) * 1e9)))
        is_kept = is_sound[: len(rows)] & (times < end_s)
        return numbers[is_kept], times[is_kept]
