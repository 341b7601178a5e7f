"""The places that GPU findings point at, and their names."""

import re
from functools import cached_property

import numpy as np

from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.gpu.stalls import Stalls, Waits
from jupyter_prof.analysis.gpu.use import GpuTime
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.wording import code
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import NO_PARENT

MOST_PICKED = 3
ALL, MOSTLY, MUCH = 0.95, 0.6, 1 / 3
WRAPS = 0.9
"""A range that holds this much of the run says nothing about where something is."""
_BRACKETS = re.compile(r"<[^<>()]*>|\([^<>()]*\)")


class GpuPlaces:
    def __init__(self, places: Places, gpu: GpuTime, stalls: Stalls) -> None:
        self.places, self.gpu, self.stalls = places, gpu, stalls

    @cached_property
    def _kinds(self) -> list[str]:
        """For each node of a loaded trace, the kind of its spans."""
        recording, spans = self.gpu.recording, self.gpu.recording.spans
        names = ["", "op", "range", "function"]
        kind = np.zeros(len(recording.nodes), np.int64)
        if recording.cell < 0 and not self.places.are_lines:
            # `emit_nvtx` makes ranges of PyTorch's operators.
            kinds = ("op" if each.name.startswith("aten::") else each.kind for each in recording.labels)
            of_label = np.array([names.index(each) if each in names else 0 for each in kinds], np.int64)
            rows = np.flatnonzero((spans.node >= 0) & (of_label[spans.label] > 0))
            kind[spans.node[rows]] = of_label[spans.label[rows]]
        return [names[each] for each in kind.tolist()]

    @cached_property
    def _owner(self) -> Ints:
        """For each node, itself or the outermost operator around it, since that is the one that was called."""
        owners: list[int] = []
        for node, parent in enumerate(self.gpu.recording.nodes.parent.tolist()):
            is_inner = parent != NO_PARENT and self._kinds[node] == self._kinds[parent] == "op"
            owners.append(owners[parent] if is_inner else node)
        return np.array([*owners, -1], np.int64)

    def by_node(self, node: Ints, seconds: Floats) -> Floats:
        return sum_by(self._owner[node] + 1, seconds, len(self._owner))[1:]

    def of_nodes(self, node: Ints) -> Ints:
        return np.append(self.places.paths.nearest, NOWHERE)[self._owner[node]]

    def is_beneath(self, place: int, node: Ints) -> Bools:
        return np.append(self.places.beneath(place), False)[self._owner[node]]

    def pick(self, node: Ints, seconds: Floats, least_s: float) -> tuple[list[tuple[int, Bools]], Bools]:
        """The places that hold this much, alone or else with their callees, each with its rows. And the other rows."""
        picked: dict[int, Bools] = {}
        paths, size, is_left = self.places.paths, len(self.places), np.ones(len(node), bool)
        while size:
            by_node = self.by_node(node, seconds * is_left)
            if (own_s := paths.own(by_node, size)).max() >= least_s:
                place = int(own_s.argmax())
                rows = is_left & (self.of_nodes(node) == place)
            elif (place := self.places.deepest(paths.totals(by_node, size) >= least_s)) != NOWHERE:
                is_beneath = self.is_beneath(place, node)
                rows, spread_s = is_left & is_beneath, seconds[is_left & is_beneath].sum()
                # A callee is no news if more is spread thinly around it.
                for callee, own in list(picked.items()):
                    if callee == place or (is_beneath[own].all() and seconds[own].sum() < spread_s):
                        rows = rows | picked.pop(callee)
            else:
                break
            picked[place] = rows
            is_left &= ~rows
        return sorted(picked.items(), key=lambda each: -seconds[each[1]].sum())[:MOST_PICKED], is_left

    def name(self, place: int, node: Ints, seconds: Floats) -> str:
        """In a trace, with the range or function of the user's that holds most of these seconds."""
        places = self.places
        if places.are_lines:
            return places.name(place, briefly=len(places.text(place)) > 60)
        total_s = places.paths.totals(self.by_node(node, seconds * self.is_beneath(place, node)), len(places))
        kind_of = dict(zip(places.paths.nearest.tolist(), self._kinds, strict=True))
        eligible = (total_s >= MOSTLY * total_s[place]) & (total_s > 0) & ~places.with_callees(place)
        is_wrapper = places.total(places.recording.costs.time_s) >= WRAPS * places.recording.wall_s
        for each in np.flatnonzero(eligible).tolist():
            eligible[each] = (kind_of.get(each) == "range" and not is_wrapper[each]) or places.is_users_function(each)
        around = NOWHERE if places.is_users_function(place) else places.deepest(eligible)
        own = code(places.function_at(place).name.removeprefix("autograd::engine::evaluate_function: "))
        return own + (f" in {places.name(around)}" if around != NOWHERE else "")

    def main_place(self, node: Ints, seconds: Floats, apart_from: int = NOWHERE) -> tuple[int, Bools]:
        """Where most of these seconds are, with its rows. A caller stands for many small places."""
        paths, size, by_node = self.places.paths, len(self.places), self.by_node(node, seconds)
        own_s = paths.own(by_node, size)
        if not own_s.any():
            return NOWHERE, np.ones(len(node), bool)
        if own_s.max() < MUCH * seconds.sum():
            eligible = paths.totals(by_node, size) >= MUCH * seconds.sum()
            if apart_from != NOWHERE:
                eligible &= paths.totals(1.0 * (paths.nearest == apart_from), size) == 0
            if (caller := self.places.deepest(eligible)) != NOWHERE:
                return caller, self.is_beneath(caller, node)
        return int(own_s.argmax()), self.of_nodes(node) == own_s.argmax()

    def awaited(self, waits: Waits, seconds: Floats, waiter: int) -> str:
        """mostly for `gemm`, launched by `loss.backward()`"""
        launcher, rows = self.main_place(waits.work_node, seconds, waiter)
        labels, by_name = self.gpu.recording.labels, dict[str, float]()
        by_label = sum_by(waits.work_label, seconds * rows, len(labels))
        for label in np.flatnonzero(by_label).tolist():
            name = work_name(labels[label].name, labels[label].kind)
            by_name[name] = by_name.get(name, 0) + by_label[label]
        main = max(by_name, key=by_name.__getitem__, default="")
        share, is_alone = by_label.sum() / (seconds.sum() or 1), by_name.get(main, 0) >= MOSTLY * by_label.sum()
        is_all = share >= ALL and (not is_alone or by_name.get(main, 0) >= ALL * by_label.sum())
        what = f"{'' if is_all else 'mostly ' if share > 0.5 else 'partly '}for {code(main)}"
        what += "" if is_alone else " and other work"
        if launcher == NOWHERE:
            return what
        if launcher == waiter:
            return f"{what}{', which' if is_alone else ' that'} it launched itself"
        return f"{what}{',' if is_alone else ''} launched by {self.name(launcher, waits.work_node, seconds)}"


def gpu_places(places: Places) -> GpuPlaces | None:
    """None where no device was recorded."""
    return GpuPlaces(places, places.gpu, places.stalls) if places.gpu and places.stalls else None


def work_name(name: str, kind: str) -> str:
    """A kernel without its return type, namespaces, template arguments and parameters."""
    if kind != "kernel":
        return name
    short, count = name[:5000].replace("->", "").replace("(anonymous namespace)", ""), 1
    while count:
        short, count = _BRACKETS.subn("", short)
    is_signature = short != name and not re.search("[<(]", short) and short.split()
    return (short.split()[-1].rpartition("::")[2] if is_signature else "") or name
