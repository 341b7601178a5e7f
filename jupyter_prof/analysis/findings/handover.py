"""What other processes did while each of the cell's lines waited for them."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from jupyter_prof.analysis.findings.library import HOLDS_MOST, full_name, is_plumbing, is_private
from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.findings.pools import Level, busy_slots
from jupyter_prof.analysis.findings.process_names import count_processes
from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.units import format_share
from jupyter_prof.analysis.wording import code
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import Recording, Samples

SOME = 0.15


@dataclass(frozen=True, eq=False)
class Whereabouts:
    """Where the cell's thread was, from its samples, in order of time."""

    start_s: Floats
    end_s: Floats
    place: Ints

    def place_at(self, time_s: Floats) -> Ints:
        latest = np.searchsorted(self.start_s, time_s, "right").clip(min(len(self.place), 1))
        places: Ints = np.append(-1, self.place)[latest]
        return places

    def among(self, places: Bools) -> Intervals:
        rows = np.append(places, False)[self.place]
        return Intervals.union(self.start_s[rows], self.end_s[rows])


@dataclass(frozen=True, eq=False)
class Handover:
    """Its arrays have a value for each place."""

    cell: Whereabouts
    in_libraries: Floats
    """The share of the other processes' work meanwhile that has no line."""
    unserved: Floats
    """The share of its time in which no other process was at work."""
    starting: Floats
    """The part of that share that lies before their first work."""
    to_wall: Floats
    """The wall time that a second of it takes in other processes, of which several work side by side."""

    @property
    def kept(self) -> Floats:
        """The share of its wait that no line of another process can answer for."""
        return 1 - (1 - self.in_libraries) * (1 - self.unserved)


_known: WeakKeyDictionary[Places, Handover] = WeakKeyDictionary()


def handover_of(places: Places) -> Handover:
    if places not in _known:
        _known[places] = _handover(places)
    return _known[places]


def _handover(places: Places) -> Handover:
    recording, size, nearest = places.recording, len(places), places.paths.nearest
    own = recording.samples.take(recording.samples.lane == 0)
    own = own.take(np.argsort(own.time_s - own.weight_s / 2, kind="stable"))
    cell = Whereabouts(*bounds(own), nearest[own.node])

    def share(keys: Ints, part: Floats, whole: Floats, otherwise: float = 0.0) -> Floats:
        part, whole = (sum_by(keys + 1, each, size + 1)[1:] for each in (part, whole))
        shares: Floats = np.divide(part, whole, out=np.full(size, otherwise), where=whole > 0).clip(0, 1)
        return shares

    costs, remote, busy = places.whole.costs, _remote_samples(places), _busy(recording)
    remote_s = costs.time_s * places.is_remote[costs.lane]
    overall = float(remote_s[nearest[costs.node] < 0].sum() / (remote_s.sum() or 1))
    has_no_line = nearest[remote.node] < 0
    in_libraries = share(cell.place_at(remote.time_s), remote.weight_s * has_no_line, remote.weight_s, overall)
    wall_s = _wall_of(remote, busy)
    usual = float(wall_s.sum() / remote.weight_s.sum()) if wall_s.any() else 1.0
    to_wall = share(nearest[remote.node], wall_s, remote.weight_s * (wall_s > 0), usual)

    at_work = busy.above(0)
    unserved_s = own.weight_s - at_work.within(cell.start_s, cell.end_s)
    costs, is_relay = recording.costs, np.append(places.is_relay, False)
    in_threads = (costs.lane != 0) & ~places.is_remote[costs.lane] & ~is_relay[places.of_cost]
    # The cell's own threads may be what it waited for.
    if costs.time_s[in_threads].sum() > unserved_s[is_relay[cell.place]].sum() / 2:
        in_libraries *= 1 - share(cell.place, unserved_s, own.weight_s)
        unserved_s = np.zeros(len(own))
    first_s = at_work.start_s[0] if len(at_work) else -np.inf
    starting_s = np.minimum((first_s - cell.start_s).clip(0), unserved_s)
    unserved, starting = (share(cell.place, each, own.weight_s) for each in (unserved_s, starting_s))
    return Handover(cell, in_libraries, unserved, starting, to_wall)


def _wall_of(samples: Samples, busy: Level) -> Floats:
    """Each moment is shared among those that were at work in it."""
    return np.minimum(busy.inverse().area(*bounds(samples)), samples.weight_s)


def bounds(samples: Samples) -> tuple[Floats, Floats]:
    return samples.time_s - samples.weight_s / 2, samples.time_s + samples.weight_s / 2


def _remote_samples(places: Places) -> Samples:
    samples = places.recording.samples
    return samples.take(places.is_remote[samples.lane])


def _busy(recording: Recording) -> Level:
    """How many are at work. A process that takes no tasks is, for as long as it runs."""
    tasks = recording.tasks
    others = [each for each in recording.processes if each.role in ("child", "rank") and not each.loss]
    return Level(
        np.append(tasks.start_s, [each.start_s for each in others]),
        np.append(tasks.duration_s, [each.duration_s for each in others]),
        np.append(busy_slots(tasks), np.ones(len(others))),
    )


def in_wall_time(places: Places) -> Floats:
    """For each row of the costs, with those of processes that work side by side scaled down."""
    costs = places.recording.costs
    if not places.is_remote.any():
        return costs.time_s
    to_wall = np.append(handover_of(places).to_wall, 1)[places.of_cost]
    return costs.time_s * np.where(places.is_remote[costs.lane], to_wall, 1)


def to_wall_in_steps(places: Places) -> Floats:
    """`Handover.to_wall` for each row of the costs, by how many were at work beside its line in its step."""
    recording, costs, remote = places.recording, places.recording.costs, _remote_samples(places)
    wall_s = _wall_of(remote, _busy(recording))
    steps = positions(recording.steps, np.append(remote.step, costs.step))
    cells = steps * (len(places) + 1) + np.append(places.paths.nearest[remote.node], places.of_cost) + 1
    keys, cell = np.unique(cells, return_inverse=True)
    of_sample, of_cost = cell[: len(remote)], cell[len(remote) :]
    part_s, whole_s = (sum_by(of_sample, each, len(keys))[of_cost] for each in (wall_s, remote.weight_s * (wall_s > 0)))
    to_wall = np.divide(
        part_s, whole_s, out=np.append(handover_of(places).to_wall, 1)[places.of_cost], where=whole_s > 0
    )
    return np.where(places.is_remote[costs.lane], to_wall, 1)


def _awaits_processes(places: Places, place: int) -> bool:
    return bool(places.is_remote.any() and places.is_relay[place] and not places.is_elsewhere[place])


def starting_s(places: Places, place: int) -> float:
    """How long the line waited before any other process had begun to work."""
    if not _awaits_processes(places, place):
        return 0.0
    return float(handover_of(places).starting[place] * places.time_s[place])


def awaited_work(places: Places, place: int) -> str:
    """For a line that keeps its wait: for 2 workers to run `_fit_and_score`, mostly inside `SVC.fit`. Or nothing."""
    if not _awaits_processes(places, place):
        return ""
    handover, samples = handover_of(places), _remote_samples(places)
    samples = samples.take((handover.cell.place_at(samples.time_s) == place) & (places.paths.nearest[samples.node] < 0))
    kept = float(handover.kept[place]) or 1
    starting, running = handover.starting[place] / kept, 1 - handover.unserved[place] / kept
    if running < SOME or starting + running < 0.5 or not (calls := library_work(places, samples)):
        return "for its workers to get started" * bool(starting > 0.5)
    processes = [places.recording.processes[each] for each in np.unique(places.process_of_lane[samples.lane])]
    start = f" to get started ({format_share(starting)} of it) and" * bool(starting >= SOME)
    return f"for {count_processes(processes)}{start} to run {calls}"


def library_work(places: Places, samples: Samples) -> str:
    """`_fit_and_score`, mostly inside `SVC.fit`. The samples have no lines."""
    recording, functions = places.recording, places.recording.functions
    by_node = sum_by(samples.node, samples.weight_s, len(recording.nodes))
    inside_s, depth_s, root_s = np.zeros((3, len(functions)))
    for node in np.flatnonzero(by_node).tolist():
        stack = places.frames_to(node)
        inside_s[stack] += by_node[node]
        depth_s[stack] += by_node[node] * np.arange(len(stack))
        root_s[next((each for each in stack if not is_plumbing(functions[each])), stack[:1])] += by_node[node]
    if not root_s.any():
        return ""
    root, least_s = int(root_s.argmax()), HOLDS_MOST * by_node.sum()
    named = code(functions[root].name if is_private(functions[root]) else full_name(recording, functions[root]))
    if root_s[root] < least_s:
        return f"{named} and other tasks"
    holding = np.flatnonzero(inside_s >= least_s)
    for function in (functions[each] for each in holding[np.argsort(depth_s[holding] / inside_s[holding])]):
        if function is not functions[root] and not (is_private(function) or is_plumbing(function)):
            return f"{named}, mostly inside {code(full_name(recording, function))}"
    return named
