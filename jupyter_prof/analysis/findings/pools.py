"""How busy a pool's workers were, and when."""

import numpy as np

from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import ProcessRole, Recording, Tasks

MOST_POOLS = 4


class Level:
    """A number that changes in jumps: the sum of the heights of the intervals that hold a moment."""

    def __init__(self, start_s: Floats, duration_s: Floats, height: Floats) -> None:
        self.edges_s, at = np.unique(np.append(start_s, start_s + duration_s), return_inverse=True)
        self.height = np.cumsum(sum_by(at, np.append(height, -height), len(self.edges_s)))[:-1]
        self._area_s = np.append(0, np.cumsum(self.height * np.diff(self.edges_s)))

    def area(self, start_s: Floats, end_s: Floats) -> Floats:
        if not len(self.edges_s):
            return np.zeros(len(start_s))
        before_end_s, before_start_s = (np.interp(each, self.edges_s, self._area_s) for each in (end_s, start_s))
        return np.asarray(before_end_s - before_start_s)

    def above(self, height: float) -> Intervals:
        is_high = self.height > height + 1e-6
        return Intervals.union(self.edges_s[:-1][is_high], self.edges_s[1:][is_high])

    def inverse(self) -> "Level":
        """The share that each of those at work has in a moment."""
        return Level(self.edges_s[:-1], np.diff(self.edges_s), (self.height > 1e-6) / self.height.clip(1))


def busy_slots(tasks: Tasks) -> Floats:
    """For each row, how many of its tasks ran at a time."""
    slots: Floats = np.divide(tasks.busy_s, tasks.duration_s, out=np.zeros(len(tasks)), where=tasks.duration_s > 0)
    return slots


class Pool:
    """It has at least one task."""

    def __init__(self, recording: Recording, numbers: Ints) -> None:
        self.numbers = numbers
        self.workers = workers = [recording.processes[each] for each in numbers.tolist()]
        self.tasks = tasks = recording.tasks.take(np.isin(recording.tasks.process, numbers))
        self.worker = np.searchsorted(numbers, tasks.process)
        """For each row of its tasks, the position in `workers`."""
        self.task_s = tasks.busy_s / tasks.count.clip(1)
        self.start_s, duration_s, slots = np.array([(each.start_s, each.duration_s, each.slots) for each in workers]).T
        self.ready = Level(self.start_s, duration_s, slots)
        self.slots = round(float(self.ready.height.max(initial=1)))
        self.busy = Level(tasks.start_s, tasks.duration_s, busy_slots(tasks))
        self.at_work = Intervals.union(tasks.start_s, tasks.start_s + tasks.duration_s)

    def busy_share(self, during: Intervals) -> float:
        busy_s, ready_s = (float(each.area(during.start_s, during.end_s).sum()) for each in (self.busy, self.ready))
        return min(busy_s / ready_s, 1.0) if ready_s > 0 else 0.0

    def idle_s(self, start_s: Floats, end_s: Floats) -> Floats:
        """In each of these intervals, as time of the whole pool."""
        idle_s: Floats = (self.ready.area(start_s, end_s) - self.busy.area(start_s, end_s)).clip(0)
        return idle_s / max(self.slots, 1)


def find_pools(recording: Recording, role: ProcessRole) -> list[Pool]:
    """The busiest. Pools with the same job count as one, as when a loop makes a new one in each pass."""
    tasks, members = recording.tasks, dict[str, list[int]]()
    for number, process in enumerate(recording.processes):
        if process.role == role and not process.loss:
            members.setdefault(process.pool, []).append(number)
    pool_of = np.full(len(recording.processes), -1)
    for pool, numbers in enumerate(members.values()):
        pool_of[numbers] = pool
    tasks = tasks.take(pool_of[tasks.process] >= 0)
    keys, groups = np.unique(pool_of[tasks.process] << 32 | tasks.label, return_inverse=True)
    job_of = np.full(len(members) + 1, -1)
    for key in keys[np.argsort(sum_by(groups, tasks.busy_s, len(keys)), kind="stable")].tolist():
        job_of[key >> 32] = key & 0xFFFFFFFF
    job = job_of[pool_of]
    busy_s = sum_by(job[tasks.process], tasks.busy_s, len(recording.labels))
    busiest = np.argsort(-busy_s, kind="stable")[:MOST_POOLS]
    return [Pool(recording, np.flatnonzero(job == each)) for each in busiest[busy_s[busiest] > 0].tolist()]
