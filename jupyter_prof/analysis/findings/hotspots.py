"""The lines that cost most once the patterns over the steps are taken away."""

import re
from dataclasses import dataclass

import numpy as np

from jupyter_prof.analysis.findings.elapsed import elapsed
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.splits import Piece
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Bools, Floats
from jupyter_prof.model.names import CELL_RANGE

MOST_HOTSPOTS = 5
LEAST_SHARE, LEAST_SHARE_OF_FIRST = 0.1, 0.02
CHEAP_CALL_S = LEAST_COST_S = 1e-3
SHORTEST_RUN_S = 3e-3


@dataclass(frozen=True, eq=False)
class Portion:
    """A piece of a line that is split, without what other findings have blamed on it."""

    piece: Piece
    by_step_s: Floats
    """For each step and, last, for outside them."""
    anomalous_s: float
    samples: int

    @property
    def cost_s(self) -> float:
        return float(self.by_step_s.sum())


@dataclass(frozen=True, eq=False)
class Hotspot:
    place: int
    cost_s: float
    callback: int = NOWHERE
    """A line of a cheap function that the place has a library call many times. Its time is included."""
    with_callees: bool = False
    anomalous_s: float = 0.0
    """What other findings have blamed on the place, beside this."""
    calm: Bools | None = None
    """For each step and, last, for outside them: whether it is free of those."""
    portion: Portion | None = None
    """Set if it is only this part of the place."""
    portions: tuple[Portion, ...] = ()
    """What it consists of, the costliest first."""

    @property
    def included_s(self) -> float:
        """How much of `anomalous_s` is still in its times by step."""
        return 0.0 if self.portion else self.anomalous_s


def find_hotspots(places: Places, anomalous_s: Floats) -> list[Hotspot]:
    """`anomalous_s` is what other findings have blamed on each place."""
    wall_s = places.recording.wall_s
    if len(places) == 0 or wall_s <= 0:
        return []
    elapsed_s = elapsed(places)
    steady_s = np.where(anomalous_s > 0.6 * elapsed_s, 0, elapsed_s - anomalous_s)
    callbacks = _fold_callbacks(places, steady_s, wall_s)
    ranked = np.argsort(-steady_s, kind="stable")[:MOST_HOTSPOTS].tolist()
    found = [
        Hotspot(place, float(steady_s[place]), callbacks.get(place, NOWHERE), anomalous_s=float(anomalous_s[place]))
        for place in ranked
    ]
    costly = [hotspot for hotspot in found if hotspot.cost_s >= LEAST_SHARE * wall_s]
    costly += _spread_out(places, steady_s, (steady_s >= LEAST_SHARE * wall_s) | (anomalous_s > 0), wall_s)
    if not costly and not anomalous_s.any():
        least_s = max(LEAST_SHARE_OF_FIRST * wall_s, LEAST_COST_S)
        costly = [hotspot for hotspot in found[:1] if hotspot.cost_s >= least_s]
    if places.recording.engine == "nsys":
        costly = [hotspot for hotspot in costly if places.function_at(hotspot.place).name != CELL_RANGE]
    return sorted(costly, key=lambda hotspot: -hotspot.cost_s)[:MOST_HOTSPOTS]


def _fold_callbacks(places: Places, steady_s: Floats, wall_s: float) -> dict[int, int]:
    """In `df.apply(f)`, a cheap `f` is slow only for being called so often: its time moves to the calling line."""
    callbacks: dict[int, int] = {}
    for place in np.argsort(-steady_s, kind="stable")[: 4 * MOST_HOTSPOTS].tolist():
        if not places.are_lines or steady_s[place] < 0.01 * wall_s:
            break
        callers = places.callers(place)
        caller, name = int(callers.argmax()), places.function_at(place).name.rpartition(".")[2]
        is_passed = re.search(rf"[(,=]\s*(\w+\.)*{re.escape(name)}\s*[,)]", places.text(caller))
        if is_passed and callers[caller] >= 0.9 * places.time_s[place] and _is_cheap(places, place):
            steady_s[caller] += steady_s[place]
            steady_s[place] = 0
            callbacks.setdefault(caller, place)
    return callbacks


def _is_cheap(places: Places, place: int) -> bool:
    function, calls = places.function[place], places.recording.calls
    count = int(calls.count[calls.function == function].sum())
    if places.recording.functions[function].exact:
        return bool(places.time_s[places.function == function].sum() < CHEAP_CALL_S * count)
    # Only code that is hot and cheap is sampled, but a function may be so for a loop of its own.
    return bool(places.hits[place] <= 2 * count)


def _spread_out(places: Places, steady_s: Floats, is_named: Bools, wall_s: float) -> list[Hotspot]:
    """The deepest call whose lines are each too cheap to name, but together cost much."""
    recording, paths = places.recording, places.paths
    by_node = sum_by(recording.costs.node, recording.costs.time_s, len(recording.nodes))
    kept = np.append(np.divide(steady_s, places.time_s, out=np.zeros(len(places)), where=places.time_s > 0), 0)
    total_s = paths.totals(by_node * kept[paths.nearest], len(places))
    named_s = paths.totals(by_node * np.append(is_named, False)[paths.nearest], len(places))
    place = places.deepest((total_s >= 2 * LEAST_SHARE * wall_s) & (named_s == 0))
    return [] if place == NOWHERE else [Hotspot(place, min(float(total_s[place]), wall_s), with_callees=True)]
