"""Puts a worker's tasks into its recording, in place of the function through which the engine called them."""

import re
from collections.abc import Iterable
from dataclasses import replace
from types import CodeType

import numpy as np

from jupyter_prof.analysis.nesting import restacked
from jupyter_prof.analysis.steps.shares import merged
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.wording import code
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.names import NO_FILE, TRAVELLED_FILE
from jupyter_prof.model.recording import (
    NO_PARENT,
    Calls,
    Costs,
    Function,
    Lane,
    Nodes,
    Recording,
    Sites,
    Source,
    SpanLabel,
    Spans,
    Tasks,
)
from jupyter_prof.worker.tasks import TaskLog

_DISPATCHER = re.compile(
    r"[/\\](multiprocess(ing)?[/\\]pool|concurrent[/\\]futures[/\\]\w+|joblib[/\\].*|sklearn[/\\]utils[/\\]parallel"
    r"|distributed[/\\]\w+|dask[/\\](_task_spec|core|utils|optimization)|data[/\\]_utils[/\\]fetch|contextlib)\.py$"
)
"""The files whose frames only pass a task on."""
_ROUNDING_S = 1e-6
_MERGED = "There were too many tasks to keep each, so the timeline leaves out later, short ones. They are all counted."


def with_tasks(recording: Recording, log: TaskLog, origin: float, anchors: Iterable[CodeType]) -> Recording:
    known = {(each.co_filename, each.co_qualname) for each in anchors}
    is_anchor = np.array(
        [(recording.sources[each.source].file, each.name) in known for each in recording.functions], bool
    )
    name, thread, start_s, end_s, count, busy_s, in_row = np.array(log.rows).reshape(-1, len(log.COLUMNS)).T
    order = np.argsort(start_s, kind="stable")
    lanes = {each.name: index for index, each in enumerate(recording.lanes)}
    lane = np.array([lanes.setdefault(each, len(lanes)) for each in log.threads], np.int64)[
        thread[order].astype(np.int64)
    ]
    start_s, end_s = ((each[order] - origin).clip(0, recording.wall_s) for each in (start_s, end_s))
    label, zeros = len(recording.labels) + name[order].astype(np.int64), np.zeros(len(order), np.int64)
    is_single, duration_s = in_row[order] == 1, end_s - start_s
    busy_s = np.where(is_single, duration_s, np.minimum(busy_s[order], duration_s))
    tasks = Tasks(zeros, label, start_s, duration_s, busy_s, count[order].astype(np.int64))

    names = {name for _, name in known}
    is_own = np.array([each.kind == "function" and each.name in names for each in recording.labels], bool)
    spans = [
        Spans(label, lane, zeros, start_s, duration_s).take(is_single),
        recording.spans.take(~is_own[recording.spans.label]),
    ]
    cut_off = [f"{code(each)} was still running when the recording ended." for each in dict.fromkeys(log.unfinished)]
    recording = replace(
        recording,
        lanes=(*recording.lanes, *map(Lane, list(lanes)[len(recording.lanes) :])),
        labels=(*recording.labels, *(SpanLabel(each, "task") for each in log.names)),
        tasks=tasks,
        spans=restacked(Spans.concat(spans)),
        notes=(*cut_off[:3], *[_MERGED] * (not is_single.all()), *recording.notes),
    )
    if not is_anchor.any():
        return recording
    return _with_task_times(_without_anchors(recording, _Tree(recording, is_anchor, log.places), is_anchor, lane))


def _with_task_times(recording: Recording) -> Recording:
    """The engine's step lasts until the next task begins, but its costs arose before its own ended."""
    steps, tasks = recording.steps, recording.tasks
    if not (len(steps) and len(tasks)):
        return recording
    end_s, task_end_s = steps.start_s + steps.duration_s, np.maximum.accumulate(tasks.start_s + tasks.duration_s)
    latest_s = task_end_s[(np.searchsorted(tasks.start_s, end_s - _ROUNDING_S) - 1).clip(0)]
    duration_s = np.where(latest_s > steps.start_s, np.minimum(end_s, latest_s), end_s) - steps.start_s
    return replace(recording, steps=replace(steps, duration_s=duration_s), step_origin=None)


def _task_at(recording: Recording, task_lane: Ints, lane: Ints, time_s: Floats) -> Ints:
    """The label of the task that each thread had begun last, or -1."""
    found = np.full(len(lane), -1)
    for each in np.unique(task_lane).tolist():
        own, rows = recording.tasks.take(task_lane == each), lane == each
        found[rows] = own.label[(np.searchsorted(own.start_s, time_s[rows], "right") - 1).clip(0)]
    return found


class _Tree:
    """The call tree, made again without the anchors."""

    def __init__(self, recording: Recording, is_anchor: Bools, places: dict[str, tuple[str, int]]) -> None:
        self._is_anchor, self._places = is_anchor, places
        self.sources, self.functions = list(recording.sources), list(recording.functions)
        self.sites = list(zip(*(each.tolist() for each in recording.sites.columns().values()), strict=True))
        self.nodes: dict[tuple[int, int], int] = {}
        self._function: list[int] = recording.sites.function[recording.nodes.site].tolist()
        self._parent: list[int] = recording.nodes.parent.tolist()
        self._site: list[int] = recording.nodes.site.tolist()
        self._passes_on = [
            bool(is_anchor[index] or (not each.has_lines and _DISPATCHER.search(recording.sources[each.source].file)))
            for index, each in enumerate(recording.functions)
        ]
        self._roots: dict[str, int] = {}
        self.functions_of_tasks: dict[str, int] = {}
        self._sampled: dict[tuple[int, str], int] = {}
        self.place: list[int] = []
        """For each old node, its new one. It is -1 for an anchor and for the library frames beneath it."""
        for parent, function, site in zip(self._parent, self._function, self._site, strict=True):
            above, own = NO_PARENT if parent == NO_PARENT else self.place[parent], recording.functions[function]
            is_in_task = parent != NO_PARENT and above == NO_PARENT and not (own.has_lines or own.has_row)
            self.place.append(NO_PARENT if is_anchor[function] or is_in_task else self._node(above, site))

    def _node(self, parent: int, site: int) -> int:
        return self.nodes.setdefault((parent, site), len(self.nodes))

    def root(self, task: str) -> int:
        if task not in self._roots:
            namesakes = ((self.sources[each.source].file, each.line) for each in self.functions if each.name == task)
            file, line = self._places.get(task) or next(namesakes, (NO_FILE, 0))
            if file == TRAVELLED_FILE:
                file, line = NO_FILE, 0
            if file not in (files := [each.file for each in self.sources]):
                self.sources.append(Source(file, ""))
            self.functions_of_tasks[task] = len(self.functions)
            self.sites.append((len(self.functions), line, False))
            self.functions.append(Function(task, [*files, file].index(file), line, has_lines=False, exact=False))
            self._roots[task] = self._node(NO_PARENT, len(self.sites) - 1)
        return self._roots[task]

    def beneath(self, node: int, task: str) -> int:
        """For a sample in library code: its path from a function that stands for the task."""
        if (node, task) not in self._sampled:
            path, each = [], node
            while not self._is_anchor[self._function[each]]:
                path.append(each)
                each = self._parent[each]
            while path and self._passes_on[self._function[path[-1]]]:
                path.pop()
            is_itself = bool(path) and self.functions[self._function[path[-1]]].name == task
            place = self.root(task)
            for each in reversed(path[: len(path) - is_itself]):
                place = self._node(place, self._site[each])
            self._sampled[node, task] = place
        return self._sampled[node, task]


def _without_anchors(recording: Recording, tree: _Tree, is_anchor: Bools, task_lane: Ints) -> Recording:
    """The user's functions become roots. So does each other task, whose time is then that of its samples."""
    costs, samples, tasks = recording.costs, recording.samples, recording.tasks
    place, names = np.array([*tree.place, NO_PARENT], np.int64), [each.name for each in recording.labels]
    measured = {each.name for each in recording.functions if each.has_lines or each.has_row}
    is_measured = np.array([*(each in measured for each in names), True])

    node, task = place[samples.node], _task_at(recording, task_lane, samples.lane, samples.time_s)
    rows = np.flatnonzero((node == NO_PARENT) & ~is_measured[task])
    pairs = zip(samples.node[rows].tolist(), task[rows].tolist(), strict=True)
    node[rows] = [tree.beneath(each, names[label]) for each, label in pairs]
    root = np.array([tree.root(names[label]) for label in task[rows].tolist()], np.int64)
    own = costs.take(place[costs.node] == NO_PARENT)
    waiting = sum_by(own.lane, own.wait_s, len(recording.lanes)) / sum_by(
        own.lane, own.time_s, len(recording.lanes)
    ).clip(1e-12)
    found = samples.take(rows)
    sampled = Costs(
        found.step, found.lane, root, np.zeros_like(root), found.weight_s, found.weight_s * waiting[found.lane]
    )

    function = np.full(len(names), -1)
    for label in np.unique(tasks.label[~is_measured[tasks.label]]).tolist():
        tree.root(names[label])
        function[label] = tree.functions_of_tasks[names[label]]
    counted, steps = tasks.take(function[tasks.label] >= 0), recording.steps
    step = np.append(steps.number, -1)[np.searchsorted(steps.start_s, counted.start_s + _ROUNDING_S, "right") - 1]
    calls = [
        recording.calls.take(~is_anchor[recording.calls.function]),
        Calls(step, function[counted.label], counted.count),
    ]
    work = replace(recording.native_work, node=place[recording.native_work.node])
    costs = replace(costs, node=place[costs.node])
    return replace(
        recording,
        sources=tuple(tree.sources),
        functions=tuple(tree.functions),
        sites=Sites.from_rows(tree.sites),
        nodes=Nodes.from_rows(tree.nodes),
        costs=merged(Costs.concat([costs.take(costs.node != NO_PARENT), sampled])),
        calls=Calls.concat(calls),
        samples=replace(samples, node=node).take(node != NO_PARENT),
        native_work=work.take(work.node != NO_PARENT),
    )
