"""Where host and GPU wait for each other: calls that block on the GPU, and what runs while it has nothing to do."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jupyter_prof.analysis.gpu.use import DeviceWork, GpuTime
from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.nesting import innermost_nodes
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Floats, Ints, Table
from jupyter_prof.model.recording import Spans

CLOCK_ERROR_S = 10e-6
"""Between a device's clock and the host's."""
SLOW_CALL_S = 50e-6
"""A call that may or may not wait returns sooner than this if it does not."""
FULL_QUEUE, LONG_QUEUE, STUCK_CALL_S = 500, 50, 1e-3
"""A call that is slow behind so many launches waits for room. A trace that is cut lacks some of them."""
LEAST_LAUNCHED = 0.1
"""Of a process's GPU time. A thread that launches less does not keep the GPU going."""

_ALWAYS_WAITS = re.compile(r"Synchronize")
_MAY_WAIT = re.compile(r"Memcpy|Free(Host|Array)?(_v2)?$|HostAlloc|MallocHost|HostMalloc")


@dataclass(frozen=True, eq=False)
class Waits(Table):
    """One row for each piece of work that a call waited for. The rows of one call do not overlap."""

    start_s: Floats
    end_s: Floats
    node: Ints
    call: Ints
    """Its label."""
    work_label: Ints
    work_node: Ints


@dataclass(frozen=True, eq=False)
class Idling(Table):
    """What the host ran while the GPUs had nothing queued. The node is -1 where that is unknown."""

    time_s: Floats
    node: Ints
    idle_s: Floats


class Stalls:
    """Times add up over `processes`, each of which has devices of its own."""

    def __init__(self, gpu: GpuTime) -> None:
        self._gpu, recording = gpu, gpu.recording
        self.processes = list(dict.fromkeys(process for process, _ in gpu.devices))
        is_call = np.array([label.kind == "runtime" for label in recording.labels], bool)
        is_on_host = np.array([lane.kind != "device" for lane in recording.lanes], bool)
        self.calls = recording.spans.take(is_call[recording.spans.label] & is_on_host[recording.spans.lane])
        """Of the devices' API."""

    def _work_of(self, process: str) -> DeviceWork:
        """A stream runs in order, so work whose launch is unknown was launched no later than what follows it."""
        is_own = np.array([owner == process for owner, _ in self._gpu.devices], bool)
        work = self._gpu.work.take(is_own[self._gpu.work.device])
        for lane in np.unique(work.lane).tolist():
            rows = np.flatnonzero(work.lane == lane)[::-1]
            work.cause_s[rows] = np.minimum.accumulate(work.cause_s[rows])
        return work

    def _lanes_of(self, process: str) -> list[int]:
        lanes = self._gpu.recording.lanes
        return [index for index, lane in enumerate(lanes) if lane.process == process and lane.kind != "device"]

    @cached_property
    def _launched_s(self) -> Floats:
        """For each lane, the GPU time of the nodes that it ran. A node that several ran is divided among them."""
        recording, costs, work = self._gpu.recording, self._gpu.recording.costs, self._gpu.work
        by_node = sum_by(work.node + 1, work.end_s - work.start_s, len(recording.nodes) + 1)[1:]
        weight = costs.time_s + 1e-12
        part = weight / sum_by(costs.node, weight, len(recording.nodes))[costs.node]
        return sum_by(costs.lane, by_node[costs.node] * part, len(recording.lanes))

    def _drivers(self, process: str) -> list[int]:
        """The threads that keep the GPU going."""
        lanes = self._lanes_of(process)
        least_s = LEAST_LAUNCHED * self._launched_s[lanes].sum()
        return [lane for lane in lanes if self._launched_s[lane] >= least_s]

    @cached_property
    def waits(self) -> Waits:
        recording, found = self._gpu.recording, [Waits.from_rows()]
        has_costs = np.bincount(recording.costs.lane, minlength=len(recording.lanes)) > 0
        names = [label.name if label.kind == "runtime" else "" for label in recording.labels]
        always, maybe = (np.array([bool(each.search(n)) for n in names], bool) for each in (_ALWAYS_WAITS, _MAY_WAIT))
        calls = self.calls.take(always[self.calls.label] | (self.calls.duration_s >= SLOW_CALL_S))
        for process in self.processes:
            work, drivers = self._work_of(process), self._drivers(process)
            work = work.take(np.argsort(work.end_s, kind="stable"))
            queued = np.searchsorted(np.sort(work.cause_s), calls.start_s) - np.searchsorted(work.end_s, calls.start_s)
            may_block = always[calls.label] | maybe[calls.label] | (queued >= FULL_QUEUE)
            may_block |= (queued >= LONG_QUEUE) & (calls.duration_s >= STUCK_CALL_S)
            for lane in self._lanes_of(process):
                # A thread without lines, such as autograd's, works for one that has them.
                if lane == 0 or lane in drivers or not has_costs[lane]:
                    found.append(_waited_for(calls.take(may_block & (calls.lane == lane)), work))
        return Waits.concat(found)

    @cached_property
    def starved(self) -> list[Intervals]:
        """For each process, when none of its GPUs had work: from the end of all work to the end of the next launch."""
        found = []
        for process in self.processes:
            work = self._work_of(process)
            calls = self.calls.take(np.isin(self.calls.lane, self._lanes_of(process)))
            call = np.searchsorted(calls.start_s, work.cause_s - 1e-9)
            is_found = np.append(calls.start_s, np.inf)[call] <= work.cause_s + 1e-9
            # Without its call, as where another thread passes it on, work is known to be queued only as it starts.
            queued_s = np.where(is_found, work.cause_s + np.append(calls.duration_s, 0)[call], np.inf)
            found.append(self._gpu.watched - Intervals.union(np.minimum(queued_s, work.start_s), work.end_s))
        return found

    def idling(self, during: Intervals) -> Idling:
        found = [Idling.from_rows()]
        for process, starved in zip(self.processes, self.starved, strict=True):
            drivers, left = self._drivers(process), starved & during
            if self._gpu.recording.cell >= 0 or len(self._gpu.recording.samples):
                found.append(self._sampled(max(drivers, key=self._launched_s.__getitem__, default=0), left))
                continue
            # Where the first thread is in no span, as while autograd's works, the next one's spans count.
            for lane in dict.fromkeys([*drivers, *self._lanes_of(process)[:1]]):
                idling, left = self._spanned(lane, left)
                found.append(idling)
            found.append(self._unknown(left))
        return Idling.concat(found)

    def _sampled(self, lane: int, time: Intervals) -> Idling:
        samples = self._gpu.recording.samples
        samples = samples.take(samples.lane == lane)
        if not len(samples):
            return self._unknown(time)
        samples = samples.take(time.holds(samples.time_s))
        # A sample stands for the time around it, which can be more than a few short gaps have.
        scale = min(time.length_s / (float(samples.weight_s.sum()) or 1), 1)
        return Idling(samples.time_s, samples.node, samples.weight_s * scale)

    def _spanned(self, lane: int, time: Intervals) -> tuple[Idling, Intervals]:
        """With the time in which the lane was in no span."""
        spans = self._gpu.recording.spans
        spans = spans.take((spans.lane == lane) & (spans.node >= 0))
        spans = spans.take(time.within(spans.start_s, spans.start_s + spans.duration_s) > 0)
        end_s = spans.start_s + spans.duration_s
        middle_s, idle_s = self._cut(time, spans.start_s, end_s)
        node = innermost_nodes(spans, middle_s)
        return Idling(middle_s, node, idle_s).take(node >= 0), time - Intervals.union(spans.start_s, end_s)

    def _unknown(self, time: Intervals) -> Idling:
        middle_s, idle_s = self._cut(time)
        return Idling(middle_s, np.full(len(middle_s), -1), idle_s)

    def _cut(self, time: Intervals, *at_s: Floats) -> tuple[Floats, Floats]:
        """The middles and lengths of its pieces, when cut at these times and at the steps."""
        edges_s = np.unique(np.concatenate([time.start_s, time.end_s, self._gpu.recording.steps.start_s, *at_s]))
        middle_s = (edges_s[:-1] + edges_s[1:]) / 2
        is_inside = time.holds(middle_s)
        return middle_s[is_inside], np.diff(edges_s)[is_inside]


def _waited_for(calls: Spans, work: DeviceWork) -> Waits:
    """A call waited for the work that ended during it. The calls are one thread's, and the work in order of its end."""
    end_s = calls.start_s + calls.duration_s
    is_outermost = end_s > np.append(-np.inf, np.maximum.accumulate(end_s)[:-1])
    calls, end_s = calls.take(is_outermost), end_s[is_outermost]
    if not len(calls):
        return Waits.from_rows()
    call = np.searchsorted(calls.start_s, work.end_s) - 1
    is_awaited = (call >= 0) & (work.end_s <= end_s[call] + CLOCK_ERROR_S) & (work.cause_s < end_s[call])
    work, call = work.take(is_awaited), call[is_awaited]
    until_s = np.minimum(work.end_s, end_s[call])
    # Before its own copy or launch is under way, a call is at work on the host.
    ready_s = np.where(work.cause_s >= calls.start_s[call], work.start_s, calls.start_s[call])
    from_s = np.minimum(np.maximum(np.append(-np.inf, until_s[:-1]), ready_s), until_s)
    return Waits(from_s, until_s, calls.node[call], calls.label[call], work.label, work.node)
