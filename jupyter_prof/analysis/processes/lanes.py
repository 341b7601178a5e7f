"""Which process each lane belongs to, and which of a rank's own steps something happened in."""

import re

import numpy as np

from jupyter_prof.analysis.steps.pauses import ROUNDING_S
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import OUTSIDE, Process, RankSteps, Recording


def processes_of(recording: Recording) -> tuple[Process, ...]:
    """A run that followed no others has one."""
    origin, name = recording.provenance, recording.lanes[0].process
    itself = Process(
        name, "main", "", origin.host, origin.process_id, start_s=recording.start_s, duration_s=recording.wall_s
    )
    return recording.processes or (itself,)


def lane_processes(recording: Recording) -> Ints:
    """The lanes of a trace that had several processes are named `rank 0: python`."""
    numbers = {each.name: index for index, each in enumerate(recording.processes)}

    def owner(name: str) -> int:
        while name and name not in numbers:
            name = name.rpartition(": ")[0]
        return numbers.get(name, 0)

    return np.array([owner(lane.process) for lane in recording.lanes], np.int64)


def natural_key(name: str) -> list[str]:
    """Puts `worker 2` before `worker 10`."""
    return [part.zfill(20) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def steps_by_process(recording: Recording) -> RankSteps:
    """Each rank's own steps, and the run's as those of the first process, unless that is a rank."""
    steps, own = recording.steps, recording.rank_steps
    whole = RankSteps(np.zeros(len(steps), np.int64), steps.number, steps.start_s, steps.duration_s)
    return own if (own.process == 0).any() else RankSteps.concat([whole, own])


def with_own_steps(recording: Recording, lane: Ints, time_s: Floats, step: Ints) -> Ints:
    """`step` has the run's step at each time. In a rank's lanes its own, which may be ahead, takes the place."""
    rows = recording.rank_steps
    if not len(rows) or not len(lane):
        return step
    rows, process = rows.take(np.lexsort((rows.start_s, rows.process))), lane_processes(recording)[lane]
    # Complex numbers sort by their real part first.
    row = np.searchsorted(rows.process + 1j * rows.start_s, process + 1j * (time_s + ROUNDING_S), "right") - 1
    is_within = (row >= 0) & (rows.process[row] == process) & (time_s < (rows.start_s + rows.duration_s)[row])
    return np.where(np.isin(process, rows.process), np.where(is_within, rows.step[row], OUTSIDE), step)
