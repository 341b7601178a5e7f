"""Sums over the call tree: the cost of each line and function, in the whole run and in each step."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jupyter_prof.model.columns import Bools, Floats, Ints, Table
from jupyter_prof.model.recording import NO_PARENT, OUTSIDE, Recording


@dataclass(frozen=True, eq=False)
class Lines(Table):
    """One row for each measured line that ran, in the order of the sources."""

    source: Ints
    line: Ints
    function: Ints
    """The outermost function on the line."""
    hits: Ints
    total_s: Floats
    self_s: Floats
    wait_s: Floats
    exact: Bools


@dataclass(frozen=True, eq=False)
class Functions(Table):
    function: Ints
    calls: Ints
    total_s: Floats
    self_s: Floats


@dataclass(frozen=True, eq=False)
class StepLines(Table):
    step: Ints
    row: Ints
    """In `Totals.lines`."""
    total_s: Floats
    self_s: Floats
    wait_s: Floats


def sum_by(keys: Ints, values: Floats | Ints, size: int) -> Floats:
    return np.bincount(keys, values, size).astype(np.float64, copy=False)


def expand(counts: Ints) -> tuple[Ints, Ints]:
    """For `[2, 0, 1]`, the owners `[0, 0, 2]` and their running numbers `[0, 1, 0]`."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


class Paths:
    """For each node, the distinct keys on its path from the root. A key of -1 is left out."""

    def __init__(self, parents: Ints, keys: Ints) -> None:
        paths: list[tuple[int, ...]] = []
        nearest: list[int] = []
        for parent, key in zip(parents.tolist(), keys.tolist(), strict=True):
            above = () if parent == NO_PARENT else paths[parent]
            paths.append(above if key < 0 or key in above else (*above, key))
            nearest.append(key if key >= 0 or parent == NO_PARENT else nearest[parent])
        self.nearest = np.array(nearest, np.int64)
        """The node's own key, or else its nearest ancestor's."""
        self._lengths = np.array([len(path) for path in paths], np.int64)
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._keys = np.array([key for path in paths for key in path], np.int64)

    def spread(self, nodes: Ints) -> tuple[Ints, Ints]:
        """Pair each position in `nodes` with each key on that node's path."""
        positions, depths = expand(self._lengths[nodes])
        return positions, self._keys[self._starts[nodes][positions] + depths]

    def totals(self, by_node: Floats, size: int) -> Floats:
        nodes, keys = self.spread(np.arange(len(by_node)))
        return sum_by(keys, by_node[nodes], size)

    def own(self, by_node: Floats, size: int) -> Floats:
        known = self.nearest >= 0
        return sum_by(self.nearest[known], by_node[known], size)


class Totals:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.derived: dict[type, Any] = {}
        """By its class, what other modules have worked out from these totals, and keep for as long."""
        costs, size = recording.costs, len(recording.nodes)
        self._time = sum_by(costs.node, costs.time_s, size)
        self._wait = sum_by(costs.node, costs.wait_s, size)
        self._hits = sum_by(costs.node, costs.hits, size)

    @cached_property
    def site_rows(self) -> Ints:
        """For each site, its row in `lines`, or -1. A lambda shares the row of the line that it is on."""
        recording, sites = self.recording, self.recording.sites
        source = np.array([function.source for function in recording.functions], np.int64)[sites.function]
        has_lines = np.array([function.has_lines for function in recording.functions], bool)[sites.function]
        activity = Paths(recording.nodes.parent, recording.nodes.site).totals(self._time + self._hits, len(sites))
        measured = has_lines & (activity > 0)
        rows = np.full(len(sites), -1)
        rows[measured] = np.unique((source << 32 | sites.line)[measured], return_inverse=True)[1]
        return rows

    @cached_property
    def line_paths(self) -> Paths:
        """The rows of `lines` on each node's path."""
        nodes = self.recording.nodes
        return Paths(nodes.parent, self.site_rows[nodes.site])

    @cached_property
    def lines(self) -> Lines:
        recording, sites, rows = self.recording, self.recording.sites, self.site_rows
        nesting = np.array([f.name.count(".") + (f.name != "<module>") for f in recording.functions], np.int64)
        measured = np.flatnonzero(rows >= 0)
        measured = measured[np.lexsort((nesting[sites.function[measured]], rows[measured]))]
        outermost = sites.take(measured[np.unique(rows[measured], return_index=True)[1]])
        size, paths = len(outermost), self.line_paths
        return Lines(
            source=np.array([function.source for function in recording.functions], np.int64)[outermost.function],
            line=outermost.line,
            function=outermost.function,
            hits=paths.own(self._hits, size).astype(np.int64),
            total_s=paths.totals(self._time, size),
            self_s=paths.own(self._time, size),
            wait_s=paths.totals(self._wait, size),
            exact=outermost.exact,
        )

    @cached_property
    def function_paths(self) -> Paths:
        """The functions on each node's path that have rows."""
        recording = self.recording
        has_row = np.array([function.has_row for function in recording.functions], bool)
        function = recording.sites.function[recording.nodes.site]
        return Paths(recording.nodes.parent, np.where(has_row[function], function, -1))

    @cached_property
    def functions(self) -> Functions:
        recording, size, paths = self.recording, len(self.recording.functions), self.function_paths
        has_row = np.array([function.has_row for function in recording.functions], bool)
        calls = sum_by(recording.calls.function, recording.calls.count, size).astype(np.int64)
        total = paths.totals(self._time, size)
        everything = Functions(np.arange(size), calls, total, paths.own(self._time, size))
        return everything.take(has_row & ((calls > 0) | (total > 0)))

    @cached_property
    def step_lines(self) -> StepLines:
        """In order of step, then row. Time outside the steps is left out."""
        costs = self.recording.costs.take(self.recording.costs.step != OUTSIDE)
        positions, rows = self.line_paths.spread(costs.node)
        width = max(len(self.lines), 1)
        keys, groups = np.unique(costs.step[positions] * width + rows, return_inverse=True)
        time = costs.time_s[positions]
        is_own = rows == self.line_paths.nearest[costs.node[positions]]
        return StepLines(
            step=keys // width,
            row=keys % width,
            total_s=sum_by(groups, time, len(keys)),
            self_s=sum_by(groups, time * is_own, len(keys)),
            wait_s=sum_by(groups, costs.wait_s[positions], len(keys)),
        )
