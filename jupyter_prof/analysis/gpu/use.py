"""GPU time: which line and step launched it, and what the GPUs did during each step. See `docs/reference.md`."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.launches import ROUNDING_S, cause_times, is_device_work, steps_begun_at, watches_of
from jupyter_prof.analysis.nesting import innermost_nodes
from jupyter_prof.analysis.steps.pauses import recorded_time
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import Paths, Totals, sum_by
from jupyter_prof.model.columns import Bools, Floats, Ints, Table
from jupyter_prof.model.recording import OUTSIDE, Recording, Spans

PARTS = ("compute", "communication", "copy", "idle")
"""They add up to the time. A moment belongs to the first that applies."""
SPLIT = (*PARTS, "overlap")
"""The last is the communication that ran during compute."""
LEAST_WATCHED = 0.9
"""Of a step. A tool starts a moment after the step does."""

_COMMUNICATES = re.compile(
    r"(void )?(nccl|rccl|msccl|hccl|hcom_|nvshmem|deep_ep::)|[^(<]*(all_?reduce|cross_device_reduce)", re.IGNORECASE
)
_AUTOGRAD = "autograd::engine::"
_DEVICE_NAME = re.compile(r"(GPU|NPU|XPU|MTIA)( \d+)?\b|/device:\S+")


@dataclass(frozen=True, eq=False)
class DeviceWork(Table):
    """Kernels, copies and memsets, in order of their start."""

    label: Ints
    lane: Ints
    device: Ints
    start_s: Floats
    end_s: Floats
    cause_s: Floats
    """Its launch, or else its start."""
    node: Ints


@dataclass(frozen=True, eq=False)
class Launched(Table):
    """The work that was launched in the watched time."""

    step: Ints
    node: Ints
    client: Ints
    """In a trace, the node of the first thread that autograd's thread launched it for, or -1."""
    device: Ints
    gpu_s: Floats
    """Work that ran at once on one device shares that time equally."""


class GpuTime:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        spans, watches = recording.spans.take(is_device_work(recording)), watches_of(recording)
        lanes = np.union1d(watches.lane, spans.lane)
        keys = [(recording.lanes[each].process, _device_name(recording.lanes[each].name)) for each in lanes.tolist()]
        self.devices = sorted(set(keys), key=lambda key: (key[0], len(key[1]), key[1]))
        """The process and the name of each. Empty if no device was recorded."""
        device = np.array([self.devices.index(key) for key in keys], np.int64)[np.searchsorted(lanes, spans.lane)]
        self._off_clock_s = spans.duration_s * (_ran_off_clock(spans) & (recording.cell >= 0))
        end_s = spans.start_s + (spans.duration_s - self._off_clock_s)
        self.work = DeviceWork(spans.label, spans.lane, device, spans.start_s, end_s, cause_times(spans), spans.node)
        self.end_s = recording.start_s + recording.wall_s
        self.watched = Intervals.union(watches.start_s, watches.start_s + watches.duration_s) & recorded_time(recording)
        """When the devices were being recorded."""

    @cached_property
    def launched(self) -> Launched:
        work, gpu_s = self.work, np.zeros(len(self.work))
        for device in range(len(self.devices)):
            rows = np.flatnonzero(work.device == device)
            gpu_s[rows] = _shares(work.start_s[rows], work.end_s[rows])
        step = steps_begun_at(self.recording.steps, work.cause_s)
        is_within = (work.cause_s >= self.recording.start_s - ROUNDING_S) & (work.cause_s < self.end_s - ROUNDING_S)
        is_within &= self.watched.holds(work.cause_s + ROUNDING_S) | self.watched.holds(work.cause_s - ROUNDING_S)
        return Launched(step, work.node, self._clients(), work.device, gpu_s + self._off_clock_s).take(is_within)

    def _clients(self) -> Ints:
        """A backward pass on a GPU runs in another thread, while the one that asked for it waits."""
        recording, work, spans = self.recording, self.work, self.recording.spans
        is_autograd = np.array([each.name.startswith(_AUTOGRAD) for each in recording.functions], bool)
        if recording.cell >= 0 or not is_autograd.any():
            return np.full(len(work), -1)
        marks = np.where(is_autograd[recording.sites.function[recording.nodes.site]], 0, -1)
        is_backward = np.append(Paths(recording.nodes.parent, marks).nearest == 0, False)
        is_near = np.array([process == recording.lanes[0].process for process, _ in self.devices])[work.device]
        client = innermost_nodes(spans.take((spans.lane == 0) & (spans.node >= 0)), work.cause_s)
        return np.where(is_backward[work.node] & is_near & ~is_backward[client], client, -1)

    @cached_property
    def by_node(self) -> Floats:
        """What each node launched itself."""
        return sum_by(self.launched.node + 1, self.launched.gpu_s, len(self.recording.nodes) + 1)[1:]

    @cached_property
    def watched_in_steps_s(self) -> Floats:
        steps = self.recording.steps
        return self.watched.within(steps.start_s, steps.start_s + steps.duration_s)

    @cached_property
    def is_watched(self) -> Bools:
        """For each step."""
        steps = self.recording.steps
        is_covered = self.watched_in_steps_s >= LEAST_WATCHED * steps.duration_s
        return np.where(steps.duration_s > 0, is_covered, self.watched.holds(steps.start_s))

    @cached_property
    def by_step(self) -> Floats:
        """What each step launched. NaN where it was not watched and nothing of it is known."""
        steps = self.recording.steps
        gpu_s = sum_by(positions(steps, self.launched.step), self.launched.gpu_s, len(steps) + 1)[:-1]
        return np.where(self.is_watched | (gpu_s > 0), gpu_s, np.nan)

    @cached_property
    def step_split(self) -> Floats:
        """A row for each of `SPLIT` and a column for each step, as the mean over the devices. NaN where unwatched."""
        steps = self.recording.steps
        splits = [self._split(each, steps.start_s, steps.start_s + steps.duration_s) for each in self._busy]
        return np.where(self.is_watched, np.mean(splits, axis=0), np.nan)

    @cached_property
    def watched_steps(self) -> Intervals:
        steps = self.recording.steps.take(self.is_watched)
        return Intervals.union(steps.start_s, steps.start_s + steps.duration_s)

    @cached_property
    def has_steps(self) -> bool:
        """Whether the watched steps hold enough of the watched time to speak for it."""
        return self.watched_steps.length_s > self.watched.length_s / 2

    @property
    def summed_up(self) -> Intervals:
        """The time that a report's shares are of."""
        return self.watched_steps if self.has_steps else self.watched

    @cached_property
    def summed_split(self) -> Floats:
        """A value for each of `SPLIT` in that time, as the mean over the devices."""
        mean_s: Floats = np.mean([self.split_during(each, self.summed_up) for each in range(len(self.devices))], axis=0)
        return mean_s

    def split_during(self, device: int, time: Intervals) -> Floats:
        """A value for each of `SPLIT`."""
        total_s: Floats = self._split(self._busy[device], time.start_s, time.end_s).sum(axis=1)
        return total_s

    def in_use(self, device: int) -> Intervals:
        """The watched time from its first work to its last."""
        busy = self._busy[device][2]
        return self.watched & Intervals.union(busy.start_s[:1], busy.end_s[-1:])

    @cached_property
    def _busy(self) -> list[tuple[Intervals, ...]]:
        """For each device, when it computed; computed or communicated; did anything; communicated."""
        labels, work = self.recording.labels, self.work
        is_kernel = np.array([each.kind == "kernel" for each in labels], bool)[work.label]
        talks = np.array(
            [each.kind == "kernel" and bool(_COMMUNICATES.match(each.name[:200])) for each in labels], bool
        )
        kinds = is_kernel & ~talks[work.label], is_kernel, True, talks[work.label]
        return [
            tuple(Intervals.union(work.start_s[rows], work.end_s[rows]) for rows in (own & kind for kind in kinds))
            for own in (work.device == device for device in range(len(self.devices)))
        ]

    @staticmethod
    def _split(busy: tuple[Intervals, ...], start_s: Floats, end_s: Floats) -> Floats:
        compute_s, kernels_s, busy_s, communication_s = (each.within(start_s, end_s) for each in busy)
        bare_s = kernels_s - compute_s
        split = np.array([compute_s, bare_s, busy_s - kernels_s, end_s - start_s - busy_s, communication_s - bare_s])
        return np.where(split > ROUNDING_S / 10, split, 0.0)

    def spread(self, paths: Paths, size: int) -> tuple[Floats, Floats]:
        """For each key of the paths, with and without its callees. NaN for what ran only while nothing was watched."""
        recording, costs, steps = self.recording, self.recording.costs, self.recording.steps
        outside_s = recording.wall_s - steps.duration_s.sum() - recording.pauses.duration_s.sum()
        is_seen = np.append(self.is_watched, self.watched.length_s - self.watched_in_steps_s.sum() >= outside_s / 2)
        seen = sum_by(costs.node, is_seen[positions(steps, costs.step)].astype(np.float64), len(recording.nodes))
        all_s = self.by_node + sum_by(self.launched.client + 1, self.launched.gpu_s, len(seen) + 1)[1:]
        unknown = np.where(paths.totals(seen + all_s, size) > 0, 0, np.nan)
        return paths.totals(all_s, size) + unknown, paths.own(self.by_node, size) + unknown


def _device_name(lane: str) -> str:
    found = _DEVICE_NAME.match(lane)
    return found[0] if found else "NPU" if lane.startswith("Ascend") else "GPU"


def _ran_off_clock(spans: Spans) -> Bools:
    """While a tool waits for a stream to drain, the run's clock stands, so all that work starts at one moment."""
    order = np.lexsort((spans.start_s, spans.lane))
    is_tie = (np.diff(spans.lane[order]) == 0) & (np.diff(spans.start_s[order]) < ROUNDING_S / 2)
    is_tie &= np.minimum(spans.duration_s[order][1:], spans.duration_s[order][:-1]) > 0
    found = np.zeros(len(spans), bool)
    found[order[1:][is_tie]] = found[order[:-1][is_tie]] = True
    return found


def _shares(start_s: Floats, end_s: Floats) -> Floats:
    edges_s = np.append(start_s, end_s)
    order = np.argsort(edges_s, kind="stable")
    running = np.cumsum(np.where(order < len(start_s), 1, -1))[:-1]
    shared_s = np.zeros(len(edges_s))
    shared_s[order[1:]] = np.cumsum(np.diff(edges_s[order]) / running.clip(1) * (running > 0))
    return shared_s[len(start_s) :] - shared_s[: len(start_s)]


def gpu_of(totals: Totals) -> GpuTime | None:
    """None where no device was recorded. Made once, and kept as long as the totals are."""
    if GpuTime not in totals.derived:
        totals.derived[GpuTime] = GpuTime(totals.recording) if len(watches_of(totals.recording)) else None
    known: GpuTime | None = totals.derived[GpuTime]
    return known


def gpu_by_line(totals: Totals) -> tuple[Floats, Floats] | None:
    """For each row of `Totals.lines`, with and without its callees."""
    gpu = gpu_of(totals)
    return gpu.spread(totals.line_paths, len(totals.lines)) if gpu and _is_placed(gpu) else None


def gpu_by_function(totals: Totals) -> tuple[Floats, Floats] | None:
    """For each row of `Totals.functions`, with and without its callees."""
    gpu, rows = gpu_of(totals), totals.functions.function
    if not (gpu and _is_placed(gpu)):
        return None
    total_s, self_s = gpu.spread(totals.function_paths, len(totals.recording.functions))
    return total_s[rows], self_s[rows]


def gpu_by_step_line(totals: Totals) -> tuple[Floats, Floats] | None:
    """For each row of `Totals.step_lines`, with and without its callees."""
    gpu, table, paths, width = gpu_of(totals), totals.step_lines, totals.line_paths, len(totals.lines)
    if not (gpu and _is_placed(gpu)):
        return None
    launched = gpu.launched.take((gpu.launched.node >= 0) & (gpu.launched.step != OUTSIDE))
    at, rows = paths.spread(launched.node)
    keys, wanted = np.append(table.step * width + table.row, -1), launched.step[at] * width + rows
    cell = np.searchsorted(keys[:-1], wanted)
    gpu_s = launched.gpu_s[at] * (keys[cell] == wanted)
    unknown = 0 * np.append(gpu.by_step, np.nan)[positions(totals.recording.steps, table.step)]
    own_s = gpu_s * (rows == paths.nearest[launched.node[at]])
    return sum_by(cell, gpu_s, len(keys))[:-1] + unknown, sum_by(cell, own_s, len(keys))[:-1] + unknown


def _is_placed(gpu: GpuTime) -> bool:
    """False where there is work but none has a known launch, since zeros would then say that nothing launched any."""
    return not len(gpu.work) or bool((gpu.work.node >= 0).any())
