"""The GPU idles while this line runs; this line blocks on the GPU."""

from dataclasses import dataclass

import numpy as np

from jupyter_prof.analysis.findings.activities import PHASES
from jupyter_prof.analysis.findings.beneath import name_activity, side_work
from jupyter_prof.analysis.findings.blame import finding_at
from jupyter_prof.analysis.findings.gpu_places import MOSTLY, GpuPlaces, gpu_places
from jupyter_prof.analysis.findings.library import call_that_costs
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.gpu.stalls import Idling, Waits
from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.launches import steps_begun_at
from jupyter_prof.analysis.steps.buckets import holding, name_rows, numbers_in
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.units import format_seconds, format_share
from jupyter_prof.analysis.wording import code
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.finding import Finding, FindingKind

LEAST_SHARE, LEAST_SPREAD_SHARE, LEAST_COST_S = 0.1, 0.15, 1e-3
FEWEST_SAMPLES = 5
SHORT_KERNEL_S, MANY_LAUNCHES_A_SECOND = 50e-6, 4000
"""Beyond both, it is the launching that keeps the GPU waiting."""


@dataclass(frozen=True)
class GpuFinding:
    finding: Finding
    place: int
    replaces: frozenset[int] = frozenset()
    """The places whose time this explains better than a hotspot would."""


def find_gpu(places: Places, unusual: list[int]) -> list[GpuFinding]:
    """The unusual steps have findings of their own, and would drown what the others have in common."""
    if not (at := gpu_places(places)):
        return []
    finder = _Finder(at, unusual)
    return finder.idling() + finder.blocking() if finder.whole_s > 0 else []


def awaited_in(places: Places, place: int, steps: Ints, least_s: float) -> str:
    """What the place waited for in these steps, if it waited so much longer than in as many others. Or nothing."""
    if not (at := gpu_places(places)) or places.recording.provenance.options.get("sync"):
        return ""
    waits, gpu = at.stalls.waits, at.gpu
    is_call = np.array([each.name == at.places.function_at(place).name for each in gpu.recording.labels], bool)
    waits = waits.take((at.of_nodes(waits.node) == place) | is_call[waits.call])
    watched = gpu.recording.steps.number[gpu.is_watched]
    step, seconds = steps_begun_at(gpu.recording.steps, waits.start_s), waits.end_s - waits.start_s
    slow, usual = np.intersect1d(watched, steps), np.setdiff1d(watched, steps)
    rows = gpu.recording.steps
    in_slow, in_usual = (max(int(rows.count[np.isin(rows.number, each)].sum()), 1) for each in (slow, usual))
    extra_s = seconds * (np.isin(step, slow) / in_slow - np.isin(step, usual) / in_usual)
    if not extra_s.sum() >= least_s > 0:
        return ""
    # What it waits for in every step is not what made these slow.
    keys, first, group = np.unique(waits.work_label << 32 | waits.work_node + 1, return_index=True, return_inverse=True)
    return at.awaited(waits.take(first), sum_by(group, extra_s, len(keys)).clip(0), place)


class _Finder:
    def __init__(self, at: GpuPlaces, unusual: list[int]) -> None:
        self._at, self._places, self._recording = at, at.places, at.gpu.recording
        gpu, steps = at.gpu, at.gpu.recording.steps
        is_usual = gpu.is_watched & ~holding(steps, unusual)
        self._steps = steps.take((is_usual if is_usual.sum() > 1 else gpu.is_watched) & gpu.has_steps)
        ends_s = self._steps.start_s + self._steps.duration_s
        self._time = gpu.watched & Intervals.union(self._steps.start_s, ends_s) if gpu.has_steps else gpu.watched
        self._by_launch = gpu.work.take(np.argsort(gpu.work.cause_s, kind="stable"))
        self._places_word = "lines" if at.places.are_lines else "calls"
        self._processes = len(at.stalls.processes)
        self.whole_s = self._time.length_s
        self._least_s = max(LEAST_SHARE * self.whole_s, LEAST_COST_S)
        self._least_spread_s = max(LEAST_SPREAD_SHARE * self.whole_s, LEAST_COST_S)
        self._the_gpu = "the GPU" if len(gpu.devices) == self._processes else "the GPUs"

    def idling(self) -> list[GpuFinding]:
        at, idling = self._at, self._at.stalls.idling(self._time)
        seconds, found = idling.idle_s / self._processes, []
        idles = "The GPU idles" if self._the_gpu == "the GPU" else "The GPUs idle"
        picked, is_left = at.pick(idling.node, seconds, self._least_s)
        for place, rows in picked:
            if len(self._recording.samples) and rows.sum() < FEWEST_SAMPLES and seconds[rows].max() < 2 * LEAST_COST_S:
                continue
            name = at.name(place, idling.node, seconds * rows)
            opening = f"{idles} while {name} runs"
            details = self._idle_details(place, idling.take(rows))
            found.append(self._finding("gpu_idle", place, opening, idling.time_s, seconds * rows, details))
        is_unknown = is_left & (at.of_nodes(idling.node) == NOWHERE)
        if seconds[is_unknown].sum() >= self._least_spread_s:
            opening = f"{idles} while the host runs code that was not recorded"
            details = self._next_place(idling.take(is_unknown))
            found.append(self._finding("gpu_idle", NOWHERE, opening, idling.time_s, seconds * is_unknown, details))
        spread_s = seconds * (is_left & ~is_unknown)
        if spread_s.sum() >= self._least_spread_s:
            place, rows = at.main_place(idling.node, spread_s)
            name, share = at.name(place, idling.node, spread_s), spread_s[rows].sum() / self.whole_s
            opening = f"{idles} during many {self._places_word}"
            details = [
                f"led by {name} with {format_share(share)}",
                *self._launching(NOWHERE, idling.take(spread_s > 0)),
            ]
            found.append(self._finding("gpu_idle", place, opening, idling.time_s, spread_s, details))
        return found

    def _idle_details(self, place: int, idling: Idling) -> list[str]:
        places, idle_s = self._places, float(idling.idle_s.sum())
        is_spread = idling.idle_s[self._at.of_nodes(idling.node) == place].sum() < MOSTLY * idle_s
        spread = [places.spread_over_callees] * bool(is_spread)
        if cause := self._in_call(place, idle_s) or self._launching(place, idling):
            return spread + cause
        return spread or self._in_library(place, idling)

    def _in_call(self, place: int, idle_s: float) -> list[str]:
        """The call of the device's API that holds most of the idling, as `cudaMalloc` can."""
        stalls, labels = self._at.stalls, self._recording.labels
        calls, by_label = stalls.calls.take(self._at.is_beneath(place, stalls.calls.node)), np.zeros(len(labels))
        for process, starved in zip(stalls.processes, stalls.starved, strict=True):
            own = calls.take(np.array([lane.process == process for lane in self._recording.lanes])[calls.lane])
            inside_s = (starved & self._time).within(own.start_s, own.start_s + own.duration_s)
            by_label += sum_by(own.label, inside_s, len(labels))
        name = labels[int(by_label.argmax())].name
        is_news = by_label.max() > idle_s / 2 and name != self._places.function_at(place).name
        return [f"mostly inside {code(name)}"] * bool(is_news)

    def _launching(self, place: int, idling: Idling) -> list[str]:
        """The launches are the place's own, and those that end its gaps, as another thread's can."""
        work = self._by_launch
        is_counted = np.append(self._at.is_beneath(place, work.node) | (place == NOWHERE), False)
        is_counted[np.searchsorted(work.cause_s, idling.time_s)] = True
        work = work.take(is_counted[:-1] & self._time.holds(work.cause_s))
        count, idle_s = len(work) / self._processes, idling.idle_s.sum() / self._processes
        if count < max(MANY_LAUNCHES_A_SECOND * idle_s, 2 * self._steps.total, 10):
            return []
        if (usual_s := float(np.median(work.end_s - work.start_s))) > SHORT_KERNEL_S:
            return []
        launches = f"{count / self._steps.total:,.0f} launches a step" if len(self._steps) else f"{count:,.0f} launches"
        return [f"between {launches} that typically run {format_seconds(usual_s)}"]

    def _in_library(self, place: int, idling: Idling) -> list[str]:
        places, samples = self._places, self._places.recording.samples
        if not (len(samples) and places.are_lines):
            return []
        by_node = sum_by(idling.node, idling.idle_s, len(self._recording.nodes))
        if aside := side_work(places, place, by_node):
            return aside
        sums = places.activities.sums(by_node)
        phase = max(PHASES, key=sums.__getitem__)
        if sums[phase] > MOSTLY * by_node.sum():
            if not places.says(place, places.activities.main_call(phase, by_node)[0]):
                return [f"mostly in {name_activity(places, phase, by_node)}"]
            return []
        call = call_that_costs(places, place, np.isin(samples.time_s, idling.time_s).astype(np.float64), False)
        return [f"mostly inside {code(call)}"] * bool(call)

    def _next_place(self, idling: Idling) -> list[str]:
        """What launches the work that ends most of these gaps."""
        work = self._by_launch
        node = np.append(work.node, -1)[np.searchsorted(work.cause_s, idling.time_s)]
        place, rows = self._at.main_place(node, idling.idle_s)
        if place == NOWHERE or idling.idle_s[rows].sum() < MOSTLY * idling.idle_s.sum():
            return []
        return [f"mostly before {self._at.name(place, node, idling.idle_s)}"]

    def blocking(self) -> list[GpuFinding]:
        if self._recording.provenance.options.get("sync"):
            return []  # Every line then waits, on our account.
        at, waits, found = self._at, self._at.stalls.waits, []
        seconds = self._time.within(waits.start_s, waits.end_s) / self._processes
        picked, is_left = at.pick(waits.node, seconds, self._least_s)
        is_unknown = is_left & (at.of_nodes(waits.node) == NOWHERE)
        blockers = [(place, rows, f"{at.name(place, waits.node, seconds * rows)} blocks") for place, rows in picked]
        if seconds[is_unknown].sum() >= self._least_s:
            blockers.append((NOWHERE, is_unknown, "The host blocks"))
        if seconds[is_left & ~is_unknown].sum() >= self._least_spread_s:
            spread_s = seconds * (is_left & ~is_unknown)
            place = at.main_place(waits.node, spread_s)[0]
            subject = f"{at.name(place, waits.node, spread_s)} and other {self._places_word} block"
            blockers.append((place, is_left & ~is_unknown, subject))
        for place, rows, subject in blockers:
            own, own_s = waits.take(rows), seconds[rows]
            details = [*self._how(place, own, own_s), f"waiting {at.awaited(own, own_s, place)}"]
            said = self._finding("gpu_wait", place, f"{subject} on {self._the_gpu}", own.start_s, own_s, details)
            found.append(GpuFinding(said.finding, place, self._only_waiting(own, own_s)))
        return found

    def _how(self, place: int, waits: Waits, seconds: Floats) -> list[str]:
        """A wait where none was asked for: in a copy, in freeing memory, or in a launch."""
        labels = self._recording.labels
        call = labels[int(sum_by(waits.call, seconds, len(labels)).argmax())].name
        if place != NOWHERE and ("Synchronize" in call or call == self._places.function_at(place).name):
            return []
        return ["with the queue of launches full" if "Launch" in call else f"in {code(call)}"]

    def _only_waiting(self, waits: Waits, seconds: Floats) -> frozenset[int]:
        """The lines, or in a trace the calls, that spend most of their judged time in these waits."""
        places, costs, labels = self._places, self._places.recording.costs, self._recording.labels
        waited_s = sum_by(self._at.of_nodes(waits.node) + 1, seconds, len(places) + 1)[1:]
        if not places.are_lines:
            by_label = sum_by(waits.call, seconds, len(labels))
            by_name = {labels[each].name: by_label[each] for each in np.flatnonzero(by_label).tolist()}
            waited_s = np.array([by_name.get(each.name, 0) for each in self._recording.functions], np.float64)
        is_judged = np.isin(costs.step, self._steps.number) | (not len(self._steps))
        own_s = places.own(costs.time_s * is_judged) / (1 if places.ranks else self._processes)
        return frozenset(np.flatnonzero((waited_s > own_s / 2) & (waited_s > 0)).tolist())

    def _finding(
        self, kind: FindingKind, place: int, opening: str, time_s: Floats, seconds: Floats, details: list[str]
    ) -> GpuFinding:
        steps, cost_s = self._recording.steps, float(seconds.sum())
        by_step_s = sum_by(positions(steps, steps_begun_at(steps, time_s)), seconds, len(steps) + 1)[:-1]
        holds: Bools = steps.per_step(by_step_s) > 0.05 * steps.per_step(by_step_s).max(initial=0)
        amount, when = format_seconds(cost_s), []
        if len(self._steps) > 1 and steps.count[holds].sum() > self._steps.total / 2:
            amount = f"{format_seconds(cost_s / self._steps.total)} a step"
        elif len(self._steps) > 1:
            when = [f"in {name_rows(steps.take(holds))}"]
        elif len(steps) and by_step_s.sum() < cost_s / 2:
            when = ["outside the steps"]
        message = ", ".join([f"{opening}: {amount}", format_share(cost_s / self.whole_s), *when, *details]) + "."
        return GpuFinding(finding_at(kind, numbers_in(steps.take(holds)), self._places, place, cost_s, message), place)
