"""Splits a line that holds most of the time by the library calls beneath it, from samples."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jupyter_prof.analysis.findings.activities import ACTIVITIES, PHASES, UNKNOWN, Activities
from jupyter_prof.analysis.findings.elapsed import elapsed
from jupyter_prof.analysis.findings.library import LEAST_EVIDENCE_S, full_name, is_plumbing, is_private
from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.steps.buckets import usual_rows
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.frameworks import Activity
from jupyter_prof.model.recording import NO_PARENT, OUTSIDE, Function

HOLDS_MOST, HOLDS_SOME, HOLDS_ALL = 0.5, 0.1, 0.9
LEAST_ACTIVITY, LEAST_CALL, MOST_CALLS = 0.005, 0.02, 6
OTHER = "other"

_Paths = list[tuple[int, tuple[int, ...]]]
"""Sampled nodes, each with its library functions from the outside in."""


@dataclass(frozen=True)
class Piece:
    name: str
    activity: Activity | None = None

    @property
    def is_call(self) -> bool:
        return self.activity is None and self.name != OTHER


@dataclass(frozen=True, eq=False)
class Split:
    place: int
    pieces: tuple[Piece, ...]
    """The last is the rest of the line."""
    of_node: Ints
    """For each node, its piece, or -1 if it is another place's."""

    @property
    def has_phases(self) -> bool:
        """Whether the line runs a framework's loop."""
        return sum(piece.activity in PHASES for piece in self.pieces) > 1

    def shares(self, places: Places) -> Floats:
        """For each piece, its share of the line in each step and, last, outside them."""
        steps, samples = places.recording.steps, places.recording.samples
        samples = samples.take(self.of_node[samples.node] >= 0)
        width = len(steps) + 1
        cells = self.of_node[samples.node] * width + positions(steps, samples.step)
        seen_s = sum_by(cells, samples.weight_s, len(self.pieces) * width).reshape(-1, width)
        # A step that no sample hit was short, so it is taken to be like the usual ones.
        usual_s = seen_s[:, :-1][:, usual_rows(steps)].sum(axis=1)
        seen_s[:, seen_s.sum(axis=0) == 0] = (usual_s if usual_s.any() else seen_s.sum(axis=1))[:, None]
        shares: Floats = seen_s / seen_s.sum(axis=0)
        return shares


def find_splits(places: Places) -> list[Split]:
    """Of the lines with half of the steps' or the run's time, and of lesser ones that run a framework's loop."""
    recording, costs = places.recording, places.recording.costs
    if not len(recording.samples) or not len(places) or recording.wall_s <= 0:
        return []
    elapsed_s = elapsed(places)
    in_steps = places.own(costs.time_s * (costs.step != OUTSIDE)) / np.where(places.time_s > 0, places.time_s, 1)
    shares = np.maximum(elapsed_s / recording.wall_s, elapsed_s * in_steps / (recording.steps.duration_s.sum() or 1))
    found = (_split(places, place, shares[place]) for place in np.flatnonzero(shares >= HOLDS_SOME).tolist())
    return [split for split in found if split]


def _split(places: Places, place: int, share: float) -> Split | None:
    sampled_s = places.sampled_s * (places.paths.nearest == place)
    if (total_s := float(sampled_s.sum())) < 4 * LEAST_EVIDENCE_S:
        return None
    activities, kept = _telling_activities(places, sampled_s)
    pieces = [Piece(activity, activity) for activity in kept]
    of_node = np.full(len(sampled_s), UNKNOWN)
    for index, activity in enumerate(kept):
        of_node[activities.kind == ACTIVITIES.index(activity)] = index
    known_s = float(sampled_s[of_node >= 0].sum())
    is_seldom_run = places.hits[place] <= max(places.recording.steps.total / 4, 3)
    runs_a_loop = is_seldom_run and len(set(kept) & set(PHASES)) > 1 and known_s >= HOLDS_SOME * total_s
    if not runs_a_loop and (share < HOLDS_MOST or places.is_relay[place]):
        return None
    for name, nodes in _calls(places, place, sampled_s * (of_node < 0), total_s).items():
        of_node[nodes] = len(pieces)
        pieces.append(Piece(name))
    of_node = np.where(places.paths.nearest == place, np.where(of_node < 0, len(pieces), of_node), -1)
    is_telling = len(pieces) > 1 or bool(kept) or (bool(pieces) and places.hits[place] <= 1)
    return Split(place, (*pieces, Piece(OTHER)), of_node) if is_telling else None


def _telling_activities(places: Places, sampled_s: Floats) -> tuple[Activities, list[Activity]]:
    """That all of `model(x)` is the forward pass is no news, and hides what is beneath."""
    activities, ignored = places.activities, list[Activity]()
    while True:
        sums = activities.sums(sampled_s)
        kept = [each for each in ACTIVITIES if sums[each] >= LEAST_ACTIVITY * sampled_s.sum()]
        phases = [each for each in kept if each in PHASES]
        rest_s = sampled_s.sum() - sum(sums[each] for each in kept if each not in PHASES)
        if len(phases) != 1 or sums[phases[0]] < 0.98 * rest_s:
            return activities, kept
        ignored += phases
        activities = Activities(places.recording, tuple(ignored))


def _calls(places: Places, place: int, sampled_s: Floats, line_s: float) -> dict[str, list[int]]:
    """The nodes of each call that is worth a name. Private functions get one only where public ones explain little."""
    stacks = [(node, places.frames_to(node)) for node in np.flatnonzero(sampled_s).tolist()]
    functions = places.recording.functions

    def split(is_hidden: Callable[[Function], bool]) -> dict[str, list[int]]:
        hidden = {index for index in {index for _, stack in stacks for index in stack} if is_hidden(functions[index])}
        paths = [(node, tuple(index for index in stack if index not in hidden)) for node, stack in stacks]
        named: dict[str, list[int]] = defaultdict(list)
        for function, nodes in _branches(places, place, paths, sampled_s).items():
            named[full_name(places.recording, functions[function])] += nodes
        ranked = sorted(named.items(), key=lambda call: -sampled_s[call[1]].sum())[:MOST_CALLS]
        return {name: nodes for name, nodes in ranked if sampled_s[nodes].sum() >= LEAST_CALL * line_s}

    public = split(lambda function: is_plumbing(function) or is_private(function) or "Mixin." in function.name)
    if sum(sampled_s[nodes].sum() for nodes in public.values()) >= HOLDS_MOST * sampled_s.sum():
        return public
    return max(public, split(is_plumbing), key=len) if sampled_s.sum() >= HOLDS_MOST * line_s else public


def _branches(places: Places, place: int, paths: _Paths, sampled_s: Floats) -> dict[int, list[int]]:
    """Goes down through the call that the line itself makes, and through those that only pass the work on."""
    found: dict[int, list[int]] = defaultdict(list)
    total_s, depth, entered = sampled_s.sum(), 0, NO_PARENT
    while True:
        branches: dict[int, _Paths] = defaultdict(list)
        for node, path in paths:
            branches[path[depth] if depth < len(path) else entered].append((node, path))
        weights = {each: sum(sampled_s[node] for node, _ in beneath) for each, beneath in branches.items()}
        main = max(weights, key=weights.__getitem__, default=entered)
        is_said = main != entered and depth == 0 and places.says(place, places.recording.functions[main])
        beside_s = max((weights[each] for each in weights if each not in (main, entered)), default=0)
        is_alone = weights.get(main, 0) >= HOLDS_ALL * total_s and beside_s < LEAST_CALL / 2 * total_s
        goes_on = main != entered and weights[main] >= HOLDS_MOST * total_s and (is_said or is_alone)
        for function, beneath in branches.items():
            if function != NO_PARENT and not (goes_on and function == main):
                found[function] += [node for node, _ in beneath]
        if not goes_on:
            return found
        paths, depth, entered = branches[main], depth + 1, NO_PARENT if is_said else main
