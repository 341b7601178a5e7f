"""What a finding can point at: the measured lines, or the functions where no line was measured."""

import re
import sys
from dataclasses import replace
from functools import cached_property

import numpy as np

from jupyter_prof.analysis.findings.activities import Activities
from jupyter_prof.analysis.findings.critical_path import along_critical_path
from jupyter_prof.analysis.findings.ranks import ranks_of
from jupyter_prof.analysis.gpu.stalls import Stalls
from jupyter_prof.analysis.gpu.use import gpu_of
from jupyter_prof.analysis.processes.lanes import lane_processes
from jupyter_prof.analysis.processes.waiting import BLOCKING, DASK, POOLS, nodes_in
from jupyter_prof.analysis.steps.recorded import without_pauses
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.analysis.wording import code, name_line, without_arguments, without_comment
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import NO_PARENT, OUTSIDE, Function, Recording

NOWHERE = -1

_SLEEP = re.compile(r"\bsleep\s*\(")
_WAIT_FOR_OTHERS = re.compile(
    r"\.(join|result|wait|acquire|i?map\w*|starmap|put|shutdown|run_until_complete|run_in_executor)\s*\("
    r"|\.get\s*\(\s*(\)|timeout|block)|\b(gather|wait|wait_for|as_completed|to_thread|asyncio\.run|TaskGroup)\s*\("
    r"|\bawait\s+[\w.\[\]]+\s*($|[#,)\]]|for\b)|\bwith\s.*(?i:lock|sem|cond|pool|executor)"
)
_WAIT_FOR_PROCESSES = re.compile(r"\.(compute|apply|recv)\s*\(|\b(Parallel|spawn)\s*\(|\bn_jobs\b|\bin\s.*(?i:loader)")
_JOINS_TEXT = re.compile(r"""(['"]|\bpath)\.join""")
_CALL = re.compile(r"(\w*)\s*(?<=[\w\])])\(")
_MAY_BLOCK = re.compile(r"\b(await|async|with|yield|import)\b|\bfor\b(?!.*\bin range\()")
_INSTANT_CALLS = {"append", "add", "len", "range", "abs", "min", "max", "int", "float", "isinstance"}
QUICK_HIT_S = 2e-4
_LIBRARY_FILE = re.compile(r"(site|dist)-packages|[/\\][Ll]ib[/\\](python\d|\w+\.py)|^<frozen ")
_COORDINATING_FILE = re.compile(r"(^|[/\\])(threading\.py|queue\.py|concurrent[/\\]futures|asyncio[/\\]base_events)")


class Places:
    def __init__(self, totals: Totals) -> None:
        self.whole = totals.recording
        recording = totals.recording
        self.are_lines = len(totals.lines) > 0
        if self.are_lines:
            lines, self.paths = totals.lines, totals.line_paths
            self.function, self.line, self.exact, self.hits = lines.function, lines.line, lines.exact, lines.hits
        else:
            functions = recording.functions
            self.function = np.arange(len(functions))
            self.line = np.array([function.line for function in functions], np.int64)
            self.exact = np.array([function.exact for function in functions], bool)
            self.hits = sum_by(recording.calls.function, recording.calls.count, len(functions)).astype(np.int64)
            self.paths = totals.function_paths
        self.ranks = ranks_of(totals)
        self.rows: Ints | slice = slice(None)
        """Where its costs are in those of the whole."""
        self.process_of_lane = lane_processes(recording)
        self.is_remote = self.process_of_lane > 0
        """For each lane, whether it is in a process that works for the cell or for its ranks."""
        if recording.processes:
            recording = self._with_telling_costs(recording)
        self.recording = recording = without_pauses(recording)
        """Only its recorded time, so that no pause is blamed on a line or thins out a share."""
        self.gpu = gpu_of(totals)
        self.stalls = self.gpu and Stalls(self.gpu)
        costs = recording.costs
        self.of_cost = self.paths.nearest[costs.node]
        self._slot_of_cost = self.of_cost + 1
        self.knows_waiting = bool(costs.wait_s.any())
        if self.are_lines and recording.engine == "line_profiler":
            costs = replace(costs, wait_s=costs.time_s * np.append(self._reads_as_waiting(), False)[self.of_cost])
            self.recording = replace(recording, costs=costs)
        self.time_s, self.wait_s = self.own(costs.time_s), self.own(costs.wait_s)

    def _with_telling_costs(self, recording: Recording) -> Recording:
        """Those of one rank in each step. A worker's time outside all lines stays with the line that waits for it."""
        rows = np.arange(len(recording.costs))
        if self.ranks:
            recording, rows = along_critical_path(recording, self.ranks, self.paths)
            self.is_remote &= self.ranks.of_lane < 0
            hits = sum_by(self.paths.nearest[recording.costs.node] + 1, recording.costs.hits, len(self) + 1)[1:]
            self.hits = hits.astype(np.int64) if self.are_lines else -(-self.hits // len(self.ranks))
        costs = recording.costs
        is_kept = ~self.is_remote[costs.lane] | (self.paths.nearest[costs.node] >= 0)
        self.rows = rows[is_kept]
        return replace(recording, costs=costs.take(is_kept))

    def _reads_as_waiting(self) -> Bools:
        """For an engine that measures no waiting. In one thread alone, `map` and `join` are something else."""
        has_threads = bool(self.recording.costs.lane.any() or self.is_remote.any())
        texts = [self.statement(place) for place in range(len(self))]
        return np.array(
            [
                bool(_SLEEP.search(text) or ((has_threads or "await" in text) and self._names_a_wait(text)))
                for text in (_JOINS_TEXT.sub("", text) for text in texts)
            ],
            bool,
        )

    def _names_a_wait(self, text: str) -> bool:
        return bool(_WAIT_FOR_OTHERS.search(text) or (self.is_remote.any() and _WAIT_FOR_PROCESSES.search(text)))

    def __len__(self) -> int:
        return len(self.line)

    def own(self, by_cost: Floats) -> Floats:
        """Sums a value of each row of the costs for each place, without its callees."""
        return sum_by(self._slot_of_cost, by_cost, len(self) + 1)[1:]

    def total(self, by_cost: Floats) -> Floats:
        """The same with its callees."""
        return self.paths.totals(sum_by(self.recording.costs.node, by_cost, len(self.recording.nodes)), len(self))

    def file(self, place: int) -> str:
        return self.recording.sources[self.function_at(place).source].file

    def text(self, place: int) -> str:
        return self.recording.sources[self.function_at(place).source].line(int(self.line[place])).strip()

    def statement(self, place: int) -> str:
        """Its text for patterns to search: without the comment, and of a bounded length."""
        return without_comment(self.text(place)[:500])

    def function_at(self, place: int) -> Function:
        return self.recording.functions[int(self.function[place])]

    def name(self, place: int, briefly: bool = False) -> str:
        """For a sentence. `briefly` leaves out long arguments."""
        function = self.function_at(place).name
        if not self.are_lines:
            return code(function)
        text = without_arguments(self.text(place)) if briefly else self.text(place)
        return name_line(text, function, self.file(place), int(self.line[place]))

    @property
    def spread_over_callees(self) -> str:
        return f"spread over {'the lines that' if self.are_lines else 'what'} it calls"

    def is_users_function(self, place: int) -> bool:
        """In a trace, by the file's name alone. PyTorch leaves out the folder of the import path."""
        file, package = self.file(place), re.split(r"[/\\.]", self.file(place))[0]
        is_library = _LIBRARY_FILE.search(file) or package == "torch" or package in sys.stdlib_module_names
        return bool(self.line[place] > 0 and not is_library and self.function_at(place).name != "<module>")

    def says(self, place: int, function: Function) -> bool:
        """Whether the line's text names this function."""
        *owners, name = function.name.split(".")
        words = set(re.findall(r"\w+", self.text(place)))
        return name in words or (name == "__init__" and not words.isdisjoint(owners))

    @cached_property
    def activities(self) -> Activities:
        return Activities(self.recording)

    @cached_property
    def sampled_s(self) -> Floats:
        """For each node, the samples that ended there."""
        return sum_by(self.recording.samples.node, self.recording.samples.weight_s, len(self.recording.nodes))

    @cached_property
    def _tree(self) -> tuple[list[int], list[int], list[int]]:
        nodes = self.recording.nodes
        return nodes.parent.tolist(), self.recording.sites.function[nodes.site].tolist(), self.paths.nearest.tolist()

    def frames_to(self, node: int) -> list[int]:
        """The distinct library functions from the node's place down to it."""
        parents, functions, nearest = self._tree
        stack, place = [], nearest[node]
        own = int(self.function[place])
        while node != NO_PARENT and nearest[node] == place and functions[node] != own:
            stack.append(functions[node])
            node = parents[node]
        return list(dict.fromkeys(reversed(stack)))

    def sleeps(self, place: int) -> bool:
        return bool(_SLEEP.search(self.text(place)))

    @cached_property
    def waits_for_turn(self) -> Bools:
        """Whether it is quick and has nothing to block on, so that it can only have waited for the GIL or a CPU."""
        found = (self.wait_s > 0) & (~self.exact | (self.time_s < QUICK_HIT_S * self.hits)) & self.are_lines
        for place in np.flatnonzero(found).tolist():
            text = self.statement(place)
            found[place] = bool(text) and not _MAY_BLOCK.search(text) and set(_CALL.findall(text)) <= _INSTANT_CALLS
        return found

    @cached_property
    def _node_time_s(self) -> Floats:
        return sum_by(self.recording.costs.node, self.recording.costs.time_s, len(self.recording.nodes))

    def callers(self, place: int) -> Floats:
        """For each place, how much of this one's own time was spent directly beneath it."""
        nodes = np.flatnonzero(self.paths.nearest == place)
        parents = self.recording.nodes.parent[nodes]
        callers = np.where(parents == NO_PARENT, NOWHERE, self.paths.nearest[parents])
        return sum_by(callers + 1, self._node_time_s[nodes] * (callers != place), len(self) + 1)[1:]

    def beneath(self, place: int) -> Bools:
        """For each node, whether this place is on its path."""
        nodes, above = self.paths.spread(np.arange(len(self.recording.nodes)))
        return np.bincount(nodes[above == place], minlength=len(self.recording.nodes)) > 0

    def with_callees(self, place: int) -> Bools:
        """For each place, whether it is this one or runs beneath it."""
        found = np.zeros(len(self) + 1, bool)
        found[self.paths.nearest[self.beneath(place)]] = True
        return found[:-1]

    def deepest(self, eligible: Bools) -> int:
        """The eligible place with the most callers above it, or `NOWHERE`."""
        nearest = self.paths.nearest
        depths = np.bincount(self.paths.spread(np.arange(len(nearest)))[0], minlength=len(nearest))
        nodes = np.flatnonzero(np.append(eligible, False)[nearest])
        return int(nearest[nodes[depths[nodes].argmax()]]) if len(nodes) else NOWHERE

    @cached_property
    def is_elsewhere(self) -> Bools:
        """Whether it ran mostly outside the cell's thread."""
        costs = self.recording.costs
        if not costs.lane.any():
            return np.zeros(len(self), bool)
        return self.own(costs.time_s * (costs.lane != 0)) > self.time_s / 2

    @cached_property
    def is_concurrent(self) -> Bools:
        """Whether its time overlaps that of other places: it is in another thread, or is one of several awaits."""
        recording, costs = self.recording, self.recording.costs
        in_cell_thread = costs.time_s * (costs.lane == 0)
        in_steps_s = in_cell_thread[costs.step != OUTSIDE].sum()
        if in_cell_thread.sum() <= 1.1 * recording.wall_s and in_steps_s <= 1.1 * recording.steps.duration_s.sum():
            return self.is_elsewhere
        awaits = np.array([bool(re.search(r"\b(await|async)\b", self.text(place))) for place in range(len(self))], bool)
        return np.where(awaits & (self.wait_s > self.time_s / 2), True, self.is_elsewhere)

    @cached_property
    def is_relay(self) -> Bools:
        """Whether it waits for another thread, task or process, so that its time is a symptom of work done there."""
        recording, sampled = self.recording, self.sampled_s
        coordinates = np.array([bool(_COORDINATING_FILE.search(each.file)) for each in recording.sources], bool)
        source = np.array([function.source for function in recording.functions], np.int64)
        node_coordinates = coordinates[source[recording.sites.function[recording.nodes.site]]]
        if self.is_remote.any():
            node_coordinates |= nodes_in(recording, POOLS, DASK, BLOCKING)
        relays = self.paths.own(sampled * node_coordinates, len(self)) > self.paths.own(sampled, len(self)) / 2
        waits = self.wait_s > 0.3 * self.time_s
        for place in np.flatnonzero(waits & ~relays).tolist():
            relays[place] = self._names_a_wait(self.text(place))
        return relays & waits


def places_of(totals: Totals) -> Places:
    """Made once, and kept as long as the totals are."""
    if Places not in totals.derived:
        totals.derived[Places] = Places(totals)
    known: Places = totals.derived[Places]
    return known
