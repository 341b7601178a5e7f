"""The run as series over its steps: the whole step, garbage collection, and each place that costs enough."""

from dataclasses import dataclass

import numpy as np

from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.robust import median
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import Steps

MOST_VALUES, MOST_TRACKS, FEWEST_TRACKS = 1_500_000, 100, 10
LEAST_SHARE, LEAST_COST_S = 0.005, 0.05


@dataclass(frozen=True, eq=False)
class Track:
    place: int
    time_s: Floats
    wait_s: Floats
    hits: Floats


def positions(steps: Steps, numbers: Ints) -> Ints:
    """Where each of these step numbers is in the table. A number that is not there gets the position past the end."""
    if len(steps) == 0:
        return np.zeros(len(numbers), np.int64)
    found = np.minimum(np.searchsorted(steps.number, numbers), len(steps) - 1)
    return np.where(steps.number[found] == numbers, found, len(steps))


class Series:
    def __init__(self, places: Places) -> None:
        recording = places.recording
        steps, costs, collections = recording.steps, recording.costs, recording.collections
        self.places, self.size = places, len(steps)
        self.overhead_s = steps.overhead_s
        self.step_s = np.maximum(steps.duration_s - steps.overhead_s, 0)
        self.total_s = float(self.step_s.sum())
        self.typical_s = median(self.step_s) or 0.01 * self.total_s / max(self.size, 1)
        self.of_cost = positions(steps, costs.step)
        self.collecting_s = self._by_step(positions(steps, collections.step), collections.duration_s)
        self.tracks = self._tracks()
        self.computes = (places.wait_s < 0.7 * places.time_s) & ~places.is_relay & ~places.is_concurrent
        """For each place, whether it mostly keeps the CPU busy in the cell's own thread."""
        of_computing = np.append(self.computes, False)[places.of_cost]
        self.computing = Track(
            NOWHERE,
            self._by_step(self.of_cost, costs.time_s * of_computing),
            self._by_step(self.of_cost, costs.wait_s * of_computing),
            np.zeros(self.size),
        )
        """All of those together. They show how fast the machine was in each step."""

    def _by_step(self, where: Ints, values: Floats | Ints) -> Floats:
        return sum_by(where, values, self.size + 1)[:-1]

    def _tracks(self) -> list[Track]:
        costs = self.places.recording.costs
        in_steps_s = self.places.own(costs.time_s * (self.of_cost < self.size))
        count = min(max(MOST_VALUES // max(self.size, 1), FEWEST_TRACKS), MOST_TRACKS)
        chosen = np.argsort(-in_steps_s, kind="stable")[:count]
        chosen = chosen[in_steps_s[chosen] > min(LEAST_SHARE * self.total_s, LEAST_COST_S)]
        track_of_place = np.full(len(self.places) + 1, len(chosen))
        track_of_place[chosen] = np.arange(len(chosen))
        shape = (len(chosen) + 1, self.size + 1)
        cells = track_of_place[self.places.of_cost] * shape[1] + self.of_cost
        time_s, wait_s, hits = (
            sum_by(cells, values, shape[0] * shape[1]).reshape(shape)[:, :-1]
            for values in (costs.time_s, costs.wait_s, costs.hits)
        )
        return [Track(place, time_s[row], wait_s[row], hits[row]) for row, place in enumerate(chosen.tolist())]
