"""The costs of each step: traced counts and times, with samples dividing the time that the tracer did not look into."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jupyter_prof.analysis.keys import distinct, grouped, looked_up
from jupyter_prof.analysis.steps.shares import StepShares, merged
from jupyter_prof.analysis.totals import expand, sum_by
from jupyter_prof.backends.tracer.crowds import in_crowd, take_turns
from jupyter_prof.backends.tracer.raw import NONE, Raw
from jupyter_prof.backends.tracer.tree import Tree
from jupyter_prof.model.columns import Bools, Floats, Ints, Table
from jupyter_prof.model.recording import NO_PARENT, Calls, Costs, NativeWork, Samples

FEWEST_SAMPLES = 3
"""A node with fewer in one step is divided as it is in all such steps together."""
LEAST_SAMPLED_WAIT = 0.25
"""Waiting that samples hardly saw is a suspended `await`, and stays at its line."""
LEAST_SAMPLED_TIME = 0.6
MOST_POOLED_ROWS = 2_000_000
LEAST_NATIVE_SHARE = 0.1
"""Below this share of a node's time, native threads only did their housekeeping while it ran."""


@dataclass(frozen=True, eq=False)
class Landed(Table):
    """Samples, with their places in the tree."""

    time_s: Floats
    step: Ints
    lane: Ints
    raw_node: Ints
    target: Ints
    """The node that is owed this sample's share of the raw node's time."""
    leaf: Ints
    is_untraced: Bools
    weight_s: Floats
    wait_s: Floats
    native_s: Floats


@dataclass(frozen=True, eq=False)
class Stays(Table):
    """Long stretches that a thread or task spent at one raw node."""

    node: Ints
    start: Floats
    end: Floats
    time_s: Floats
    wait_s: Floats


class CostReader:
    has_crowd = False

    def __init__(self, raw: Raw, tree: Tree, shares: StepShares, thread_lanes: Ints) -> None:
        self._raw, self._tree, self._shares, self._thread_lanes = raw, tree, shares, thread_lanes
        self._edges_s, self._periods = raw.cost_periods()

    def _lanes(self, raw_nodes: Ints) -> Ints:
        return looked_up(lambda each: self._thread_lanes[self._raw.thread_of(each)], raw_nodes)

    def counts(self) -> tuple[Costs, Calls]:
        rows = np.flatnonzero(self._raw.costs["count"] > 0)
        count, step = self._raw.costs["count"][rows], self._shares.step_at(self._edges_s)[self._periods[rows]]
        raw_nodes, inverse = grouped(self._raw.costs["node"][rows])
        hit_nodes, functions = self._tree.counted(raw_nodes)

        lengths = np.array([len(each) for each in hit_nodes], np.int64)
        flat = np.array([node for each in hit_nodes for node in each], np.int64)
        owners, ranks = expand(lengths[inverse])
        counted, nothing = inverse[owners], np.zeros(len(owners))
        nodes = flat[(np.cumsum(lengths) - lengths)[counted] + ranks]
        hits = Costs(step[owners], self._lanes(raw_nodes)[counted], nodes, count[owners], nothing, nothing)

        calls, width = np.flatnonzero((functions != NONE)[inverse]), int(functions.max(initial=0)) + 1
        keys, groups = grouped(step[calls] * width + functions[inverse[calls]])
        return hits, Calls(*np.divmod(keys, width), sum_by(groups, count[calls], len(keys)).astype(np.int64))

    def traced_times(self) -> Costs:
        """With raw nodes in place of nodes. A step and node can have several rows."""
        raw, intervals = self._raw, self._raw.intervals
        start, end = raw.times(intervals["start"]), raw.times(intervals["end"])
        # A task or thread can still be waiting when the cell ends. The recorder stops later, after any traceback.
        share = ((raw.wall_s - start) / np.maximum(end - start, 1e-12)).clip(0, 1)
        end = np.where(share < 1, np.maximum(start, raw.wall_s), end)
        time_s, wait_s = (intervals[name] * raw.tick_s * share for name in ("time", "wait"))
        stays = Stays(intervals["node"].astype(np.int64), start, end, time_s, wait_s)
        is_crowded = in_crowd(self._shares, self._lanes(stays.node), start, end)
        self.has_crowd = bool(is_crowded.any())
        traced = self._spread(stays.where(~is_crowded))
        if self.has_crowd:
            traced = Costs.concat([traced, self._in_turns(stays.take(is_crowded))])
        # A wait is cut down to its time only once the rows are added up.
        return merged(traced) if (traced.wait_s > traced.time_s).any() else traced.where(traced.time_s > 0)

    def _in_turns(self, stays: Stays) -> Costs:
        lines = self._tree.nodes(stays.node)
        stay, step, time_s, wait_s = take_turns(self._shares, lines, stays.start, stays.end, stays.time_s, stays.wait_s)
        nodes = stays.node[stay]
        return Costs(step, self._lanes(nodes), nodes, np.zeros_like(nodes), time_s, wait_s)

    def _spread(self, stays: Stays) -> Costs:
        """The recorder's costs between cuts, and these stays."""
        raw = self._raw
        rows = np.flatnonzero(raw.costs["time"] > 0)
        time_s = np.append(raw.costs["time"][rows] * raw.tick_s, stays.time_s)
        wait_s = np.append(raw.costs["wait"][rows] * raw.tick_s, stays.wait_s)
        nodes = np.append(raw.costs["node"][rows], stays.node)
        start, end = np.append(self._edges_s[:-1], stays.start), np.append(self._edges_s[1:], stays.end)
        periods = np.append(self._periods[rows], np.arange(len(self._edges_s) - 1, len(start)))
        step, nodes, (time_s, wait_s) = self._shares.spread(nodes, start, end, time_s, wait_s, periods=periods)
        return Costs(step, self._lanes(nodes), nodes, np.zeros_like(nodes), time_s, wait_s)

    def land(self, traced: Costs, lane_of: Callable[[int], int]) -> Landed:
        raw = self._raw
        rows = raw.samples[raw.times(raw.samples["time"]) <= raw.wall_s]
        # A thread that sat idle in user code from before the start has samples and no time.
        rows = rows[(rows["node"] == NONE) | np.isin(rows["node"], distinct(traced.node))]
        raw_node = rows["node"].astype(np.int64)
        is_anchored = raw_node != NONE
        keys, inverse = np.unique((raw.context_of(raw_node) + 1) << 32 | rows["stack"], return_inverse=True)
        landings = [self._tree.land((key >> 32) - 1, key & 0xFFFFFFFF) for key in keys.tolist()]
        target = np.array([each.measured for each in landings], np.int64)[inverse]
        leaf = np.array([each.leaf for each in landings], np.int64)[inverse]
        is_untraced = np.array([each.is_untraced for each in landings], bool)[inverse]
        # Where the tracer saw the path, a sample on another line only caught the thread moving on.
        stays = is_anchored & ~is_untraced
        target[stays] = self._tree.nodes(raw_node[stays])
        lane, is_loose = np.zeros(len(rows), np.int64), ~is_anchored & (target != NO_PARENT)
        lane[is_loose] = [lane_of(each) for each in rows["thread"][is_loose].tolist()]
        lane[is_anchored] = self._lanes(raw_node[is_anchored])
        time_s, weight_s, wait_s = raw.times(rows["time"]), rows["weight"] * raw.tick_s, rows["wait"] * raw.tick_s
        step, native_s = self._shares.step_at(time_s), rows["native"] * raw.tick_s
        return Landed(time_s, step, lane, raw_node, target, leaf, is_untraced, weight_s, wait_s, native_s).take(
            target != NO_PARENT
        )

    def divide(self, traced: Costs, landed: Landed) -> list[Costs]:
        """Gives traced times their nodes, and adds the time that only samples saw."""
        is_loose = landed.raw_node == NONE
        loose = landed.take(is_loose)
        parts = [Costs(loose.step, loose.lane, loose.target, np.zeros_like(loose.step), loose.weight_s, loose.wait_s)]

        open_nodes = np.unique(landed.raw_node[landed.is_untraced & ~is_loose])
        is_open = np.isin(traced.node, open_nodes)
        closed, cells = traced.where(~is_open), merged(traced.take(is_open))
        parts.append(
            Costs(closed.step, closed.lane, self._tree.nodes(closed.node), closed.hits, closed.time_s, closed.wait_s)
        )

        samples, own = landed.take(np.isin(landed.raw_node, open_nodes)), self._tree.nodes(cells.node)
        cell = _cells_of(samples, cells)
        cells = replace(cells, wait_s=_waits_as_sampled(cells, samples, cell))
        running = (cells.time_s - cells.wait_s, samples.weight_s - samples.wait_s, 0.0, 0.0)
        waiting = (cells.wait_s, samples.wait_s, LEAST_SAMPLED_WAIT, 1.0)
        for amount, weight, least_coverage, waited in (running, waiting):
            rows, targets, part_s = _divide(cells, amount, samples, cell, weight, least_coverage)
            nodes = np.where(targets == NONE, own[rows], targets)
            parts.append(Costs(cells.step[rows], cells.lane[rows], nodes, np.zeros_like(rows), part_s, part_s * waited))
        return parts


def as_samples(landed: Landed) -> Samples:
    return Samples(landed.time_s, landed.step, landed.lane, landed.leaf, landed.weight_s)


def _with_native_work(landed: Landed) -> Landed:
    """The samples of the nodes that native threads worked for."""
    size = int(landed.target.max(initial=-1)) + 1
    native_s, time_s = (sum_by(landed.target, each, size) for each in (landed.native_s, landed.weight_s))
    return landed.take((native_s > LEAST_NATIVE_SHARE * time_s)[landed.target])


def native_work(landed: Landed) -> NativeWork:
    landed = _with_native_work(landed)
    keys, groups = np.unique((landed.step + 1) << 32 | landed.target, return_inverse=True)
    work = NativeWork((keys >> 32) - 1, keys & 0xFFFFFFFF, sum_by(groups, landed.native_s, len(keys)))
    return work.take(work.cpu_s > 0)


def without_native_waits(costs: Costs, landed: Landed) -> Costs:
    """A line that waits for busy native threads is computing."""
    landed = _with_native_work(landed)
    if not len(landed):
        return costs
    size = int(max(costs.node.max(initial=0), landed.target.max())) + 1
    native_s, wait_s = (sum_by(landed.target, each, size) for each in (landed.native_s, landed.wait_s))
    share = np.where(wait_s > 0, native_s / np.maximum(wait_s, 1e-12), native_s > 0)
    return replace(costs, wait_s=costs.wait_s * (1 - share[costs.node]).clip(0))


def _cells_of(samples: Landed, cells: Costs) -> Ints:
    """For each sample, the row of its step and raw node, or -1."""
    if not len(cells):
        return np.full(len(samples), NONE)
    cell_keys, sample_keys = (cells.step + 1) << 32 | cells.node, (samples.step + 1) << 32 | samples.raw_node
    order = np.argsort(cell_keys, kind="stable")
    cell = order[np.searchsorted(cell_keys, sample_keys, sorter=order).clip(max=len(cells) - 1)]
    return np.where(cell_keys[cell] == sample_keys, cell, NONE)


def _waits_as_sampled(cells: Costs, samples: Landed, cell: Ints) -> Floats:
    """The tracer has one sum for all the steps of a retired loop. Only samples know in which of them it waited."""
    found = samples.take(cell != NONE)
    seen_s, waited_s = (sum_by(cell[cell != NONE], each, len(cells)) for each in (found.weight_s, found.wait_s))
    is_seen = (seen_s > 0) & (seen_s >= LEAST_SAMPLED_TIME * cells.time_s)
    sampled_s = np.where(is_seen, cells.time_s * waited_s / np.where(is_seen, seen_s, 1), 0)
    # The other steps share what is left.
    nodes, node = grouped(cells.node)
    left_s = sum_by(node, cells.wait_s - sampled_s, len(nodes)).clip(0)
    unseen_s = sum_by(node, cells.wait_s * ~is_seen, len(nodes))
    scale = np.minimum(left_s / np.where(unseen_s > 0, unseen_s, 1), 1)
    return np.where(is_seen, sampled_s, cells.wait_s * scale[node])


def _divide(
    cells: Costs, amount: Floats, samples: Landed, cell: Ints, weight: Floats, least_coverage: float
) -> tuple[Ints, Ints, Floats]:
    """Divides each cell's amount as its samples are. Returns cells, targets and parts; a target of -1 stays put."""
    if not amount.any():
        return cells.step[:0], cells.step[:0], amount[:0]
    is_usable = (cell != NONE) & (weight > 0)
    cell, target, weight = cell[is_usable], samples.target[is_usable], weight[is_usable]

    # A group is a cell with samples enough, or else all such cells of one node.
    is_rich = np.bincount(cell, minlength=len(cells)) >= FEWEST_SAMPLES
    group = np.where(is_rich, np.arange(len(cells)), len(cells) + grouped(cells.node)[1])
    size = 2 * len(cells)
    seen = sum_by(group[cell], weight, size)
    keys, inverse = np.unique(group[cell] << 32 | target, return_inverse=True)
    share = sum_by(inverse, weight, len(keys)) / seen[keys >> 32]
    is_kept = (seen >= least_coverage * sum_by(group, amount, size))[keys >> 32]
    is_kept &= _among_greatest(
        keys >> 32, share, np.maximum(MOST_POOLED_ROWS // np.bincount(group, minlength=size).clip(1), 1)
    )
    keys, share = keys[is_kept], share[is_kept]

    lengths = np.bincount(keys >> 32, minlength=size)
    rows, picked = expand(lengths[group] * (amount > 0))
    picked += (np.cumsum(lengths) - lengths)[group][rows]
    rest = amount * (1 - sum_by(keys >> 32, share, size)[group]).round(12)
    left = np.flatnonzero(rest > 0)
    return (
        np.concatenate([rows, left]),
        np.concatenate([(keys & 0xFFFFFFFF)[picked], np.full(len(left), NONE)]),
        np.concatenate([amount[rows] * share[picked], rest[left]]),
    )


def _among_greatest(groups: Ints, values: Floats, most: Ints) -> Bools:
    """Whether each value is among the greatest `most[group]` of its group. The groups are in order."""
    rank = np.empty(len(groups), np.int64)
    rank[np.lexsort((-values, groups))] = np.arange(len(groups)) - np.searchsorted(groups, groups)
    return rank < most[groups]
