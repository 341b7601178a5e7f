"""How much of each step goes to fetching its item."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from jupyter_prof.analysis.findings.activities import ONCE, OUTPUT
from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import Paths, sum_by
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.frameworks import DATA_CALLBACKS
from jupyter_prof.model.recording import NO_PARENT

_HEADER = re.compile(r"(async\s+)?for\b.*[:(\[,]$")
_MARKED = re.compile(r"\bin\s.*\bsteps\s*\(")
_NEXT = re.compile(r"[\w\s,.()*]+=\s*(await\s+a)?next\s*\([\w.,\s]+(\([\w.]*\))?\)$")
_COUNTING = re.compile(r"\bin\s(\s|\(|\w+\s*:=|(\w+\.)*(enumerate|reversed|tqdm|track|steps)\()*(\w+\.)*t?range\s*\(")


@dataclass(frozen=True, eq=False)
class Fetching:
    time_s: Floats
    """For each recorded step. Progress bars, printing, compiling and imports are left out.

    They are known from samples, so only a sum over many short steps means something.
    """
    place: int
    """The line with most of it."""
    has_loader: bool
    """Whether a framework's data loader was seen."""


def find_fetching(places: Places) -> Fetching | None:
    recording, nearest = places.recording, places.paths.nearest
    steps, costs, samples = recording.steps, recording.costs, recording.samples
    if not len(steps) or not len(places):
        return None
    is_data = places.activities.among("data")
    loads = places.paths.own(places.sampled_s * is_data, len(places)) > 0
    owner = _owners(places, _fetching_lines(places, loads), loads)
    is_aside = places.activities.among(*OUTPUT, *ONCE)
    # A fetching line is measured whole, and samples say what to take off. Elsewhere they are all there is.
    sign = np.where(owner >= 0, -1.0 * is_aside, is_data & (nearest >= 0))
    node, lane = np.append(costs.node, samples.node), np.append(costs.lane, samples.lane)
    step = positions(steps, np.append(costs.step, samples.step))
    time_s = np.append(costs.time_s * (owner >= 0)[costs.node], samples.weight_s * sign[samples.node])
    # A thread that fetches ahead holds up a step only by as much as the steps' own thread waits.
    time_s *= (lane == 0) & (step < len(steps))
    by_place = sum_by(np.where(owner >= 0, owner, nearest)[node] + 1, time_s, len(places) + 1)[1:]
    if by_place.max() <= 0:
        return None
    place = int(by_place.argmax())
    return Fetching(sum_by(step, time_s, len(steps) + 1)[:-1], place, bool(loads[place]))


def _fetching_lines(places: Places, loads: Bools) -> Bools:
    """Those that do nothing else. A loop on one line does, and counting is no fetching."""
    origin, found = places.recording.step_origin, np.zeros(len(places), bool)
    if not (origin and places.are_lines):
        return found
    for place in range(len(places)):
        text = places.statement(place)
        where = places.function_at(place).source, int(places.line[place])
        is_loop = where in origin.fetches or (where == (origin.source, origin.line) and not origin.fetches)
        if _HEADER.match(text):
            found[place] = (is_loop or loads[place] or _MARKED.search(text)) and not _COUNTING.search(text)
        else:
            is_continued = where in origin.fetches and not re.search(r"\bfor\b", text)
            found[place] = is_continued or _NEXT.match(text)
    return found


def _owners(places: Places, is_fetching: Bools, loads: Bools) -> Ints:
    """For each node, the line that it fetches for, or -1. The frames between a loader and its callback are not kept."""
    recording, nodes, nearest = places.recording, places.recording.nodes, places.paths.nearest
    names = [function.name.rpartition(".")[2] * function.has_lines for function in recording.functions]
    is_callback = np.array([bool(name) and any(fnmatchcase(name, each) for each in DATA_CALLBACKS) for name in names])
    caller = np.where(nodes.parent == NO_PARENT, -1, nearest[nodes.parent])
    function = recording.sites.function[nodes.site]
    is_called_back = is_callback[function] & np.append(loads, False)[caller]
    is_called_back |= np.array([each.fetches_data for each in recording.functions])[function]
    keys = np.where(is_called_back, caller, np.where(np.append(is_fetching, False)[nearest], nearest, -1))
    return Paths(nodes.parent, keys).nearest
