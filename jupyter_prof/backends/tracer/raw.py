"""What `_native.collect` returns, with names, and with times as seconds since the start.

The rows repeat the structs of native/recorder.h, sampler.h and stack_reader.h.
"""

from functools import cached_property
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jupyter_prof.analysis.keys import looked_up
from jupyter_prof.analysis.steps.pauses import is_paused_at
from jupyter_prof.backends.shared.timeline import pauses_and_gaps
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import Pauses

NONE = -1
MARKERS = 0
"""The loop that stands for `jp.step` and `jp.steps`."""
FIRST_FRAMEWORK = 1
"""The frameworks' loops follow it, in their order."""


class Probe(NamedTuple):
    offset: int
    line: int
    loop: int
    pass_of: int
    """The loop that has decided on another pass here."""
    is_traced: bool


class Code(NamedTuple):
    """A context of this code has a node for each probe, then one for each loop's passes, then one for its calls."""

    id: int
    object: CodeType
    is_everywhere: bool
    """Its calls are recorded wherever they come from: it is user code, or was asked for."""
    is_cell: bool
    is_named: bool
    has_lines: bool
    was_missed: bool
    is_retired: bool
    probes: list[Probe]
    first_loop: int
    loop_count: int
    callers: list[CodeType]
    """The library code through which it was first called."""


class Loop(NamedTuple):
    id: int
    code: int
    parent: int
    line: int
    """0 where a pass is a call of the `--step` function."""
    is_comprehension: bool
    is_requested: bool
    is_muted: bool
    is_retired: bool
    is_shared: bool
    """It ran in several threads, tasks or recursive calls at once."""
    is_folded: bool
    """Some of its cuts are gone."""
    skips_fetch: bool
    """Its later passes were marked only where the body starts."""
    passes: int
    entries: int
    stride: int
    """One pass in this many has a cut."""
    busy: int


class Description(NamedTuple):
    """A code object as the sampler read it."""

    name: str
    file: str
    first_line: int
    code: int
    has_lines: bool
    is_user_code: bool


def _rows(data: bytes, **columns: str) -> NDArray[Any]:
    return np.frombuffer(data, list(columns.items()))


class Raw:
    def __init__(
        self,
        exported: dict[str, Any],
        started: tuple[int, float],
        stopped: tuple[int, float],
        is_sampling: bool,
        ends_with_cell: bool,
    ) -> None:
        self.is_sampling = is_sampling
        self.tick_s = (stopped[1] - started[1]) / max(stopped[0] - started[0], 1)
        self._origin: int = exported["start"]
        self.monotonic_origin = started[1] + (self._origin - started[0]) * self.tick_s

        self.codes = {
            row[0]: Code._make((*row[:8], list(map(Probe._make, row[8])), *row[9:])) for row in exported["codes"]
        }
        self.loops = list(map(Loop._make, exported["loops"]))
        self.descriptions = list(map(Description._make, exported["descriptions"]))
        self.threads: list[tuple[int, int, str | None]] = sorted(exported["threads"], key=lambda row: row[0])
        """Index, native id and name. The first ran the cell."""
        self.thread_names = {native_id: name for _, native_id, name in self.threads}

        self.contexts = _rows(exported["contexts"], first_node="i4", caller="i4", code="i4", thread="i4")
        self.costs = _rows(exported["costs"], node="i8", count="i8", time="i8", wait="i8")
        self.intervals = _rows(
            exported["intervals"], start="i8", end="i8", time="i8", wait="i8", node="i4", is_settled="i4"
        )
        self.spans = _rows(exported["spans"], start="i8", end="i8", code="i4", lane="i4")
        self.trail = _rows(exported["trail"], start="i8", end="i8", node="i4", thread="i4")
        self.trail_end_s = self._time(exported["trail_lost_since"]) or np.inf
        self.cuts = _rows(
            exported["cuts"],
            time="i8",
            overhead="i8",
            costs_before="i8",
            number="i8",
            count="u4",
            longest="f4",
            loop="i4",
            kind="i2",
            by_owner="?",
            is_settled="?",
        )
        self.collections = _rows(exported["collections"], start="i8", end="i8")
        self.switches = _rows(exported["switches"], time="i8", reasons="i8")
        self.stacks = _rows(exported["stacks"], parent="i4", description="i4", offset="i4", line="i4")
        self.samples = _rows(
            exported["samples"], time="i8", weight="i8", wait="i8", native="i8", thread="i8", node="i4", stack="i4"
        )
        self.gauges = _rows(exported["gauges"], time="i8", loop="i8", passes="i8")

        self.cut_times = self.times(self.cuts["time"])
        stopped_s = float(self.cut_times[-1]) if len(self.cuts) else 0.0
        # After the cell's last statement the shell formats a traceback, or waits in the debugger.
        self.wall_s = (ends_with_cell and self._time(exported["last_cell_exit"])) or stopped_s
        # A part of a run has the cut at which it begins as its first.
        opening = self.cuts[0] if exported["first_cut"] else {"time": self._origin, "overhead": 0, "costs_before": 0}
        self.start_s = float(opening["time"] - self._origin) * self.tick_s
        self._earlier_costs = int(opening["costs_before"])
        self.last_cut: int = exported["last_cut"]
        self.live_step: int = exported["live_step"]
        overhead_s = float(exported["overhead"] - opening["overhead"]) * self.tick_s
        self.overhead_s = min(overhead_s, self.wall_s - self.start_s)
        self.missed_samples: int = exported["missed_samples"]
        self.dropped_spans: int = exported["dropped_spans"]
        self.shared_threads: int = exported["shared_threads"]
        self.folding_s: float = exported["folding_time"] * self.tick_s
        self.are_samples_thinned: bool = exported["are_samples_thinned"]
        self.are_stacks_cut: bool = exported["are_stacks_cut"]
        self.is_tree_flat: bool = exported["is_tree_flat"]
        self.is_tree_full: bool = exported["is_tree_full"]
        self.followed_loop: int = exported["followed_loop"]
        self.has_switched_loops: bool = exported["has_switched_loops"]
        self.failure: str | None = exported["failure"]
        if len(self.switches):
            self._drop_what_was_paused()

    def _drop_what_was_paused(self) -> None:
        """The recorder keeps nothing in a pause, but it can learn afterwards that a fetch belonged to one."""
        pauses, intervals = self.pauses[0], self.intervals
        edges_s = self._period_edges()
        is_dropped = is_paused_at(pauses, (edges_s[:-1] + edges_s[1:]) / 2) & ~np.append(self.cuts["is_settled"], False)
        if (is_paused := np.repeat(is_dropped, self._period_sizes())).any():
            self.costs = self.costs.copy()
            for column in ("count", "time", "wait"):
                self.costs[column][is_paused] = 0
        is_paused = is_paused_at(pauses, self.times((intervals["start"] + intervals["end"]) // 2))
        self.intervals = intervals[~is_paused | (intervals["is_settled"] != 0)]
        self.samples = self.samples[~is_paused_at(pauses, self.times(self.samples["time"]))]

    @cached_property
    def pauses(self) -> tuple[Pauses, Pauses]:
        """All of them since the run began, and those that are off the clock."""
        return pauses_and_gaps(self.times(self.switches["time"]), self.switches["reasons"], self.wall_s)

    def _time(self, ticks: int) -> float | None:
        return (ticks - self._origin) * self.tick_s if ticks else None

    def times(self, ticks: Ints) -> Floats:
        time_s = np.empty(len(ticks))
        np.subtract(ticks, self._origin, out=time_s)
        time_s *= self.tick_s
        return time_s

    def context_of(self, nodes: Ints) -> Ints:
        return np.searchsorted(self.contexts["first_node"], nodes, "right") - 1

    def thread_of(self, nodes: Ints) -> Ints:
        threads = self.contexts["thread"].astype(np.int64)
        return looked_up(lambda each: threads[self.context_of(each)], nodes)

    def _period_edges(self) -> Floats:
        return np.concatenate([[0.0], self.cut_times, self.cut_times[-1:] if len(self.cuts) else [0.0]])

    def _period_sizes(self) -> Ints:
        """How many rows of `costs` lie before each cut, and after the last."""
        counts = np.diff(self.cuts["costs_before"], prepend=self._earlier_costs)
        return np.append(counts, len(self.costs) - int(counts.sum()))

    def cost_periods(self) -> tuple[Floats, Ints]:
        """The edges of the periods between cuts, and the period of each row of `costs`."""
        sizes = self._period_sizes()
        return self._period_edges(), np.repeat(np.arange(len(sizes)), sizes)
