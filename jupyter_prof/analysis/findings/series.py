"""The run as series over its steps: the whole step, garbage collection, and each place that costs enough."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jupyter_prof.analysis.findings.activities import ONCE
from jupyter_prof.analysis.findings.folds import Folds
from jupyter_prof.analysis.findings.items import level, relative_items
from jupyter_prof.analysis.findings.pattern import Pattern
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.robust import median
from jupyter_prof.analysis.findings.splits import find_splits
from jupyter_prof.analysis.steps.buckets import numbers_in, weighted_median
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.frameworks import Activity
from jupyter_prof.model.recording import Steps

MOST_VALUES, MOST_TRACKS, FEWEST_TRACKS = 1_500_000, 100, 10
LEAST_SHARE, LEAST_COST_S = 0.005, 0.05
OCCASIONAL: tuple[Activity, ...] = ("evaluation", "checkpoint")


@dataclass(frozen=True, eq=False)
class Track:
    place: int
    time_s: Floats
    wait_s: Floats
    hits: Floats
    activity: Activity | None = None
    """Set if it is only this part of the place."""
    scale: Floats | None = None
    """Where steps are levelled by their items: the real seconds behind one second of excess."""

    def scale_at(self, steps: Ints) -> Floats:
        return np.ones(len(steps)) if self.scale is None else self.scale[steps]

    def levelled(self, sizes: Floats) -> "Track":
        time_s, scale = level(self.time_s, sizes)
        waiting = np.divide(self.wait_s, self.time_s, out=np.zeros(len(time_s)), where=self.time_s > 0)
        return replace(self, time_s=time_s, wait_s=time_s * waiting, scale=scale)


class Series:
    def __init__(self, places: Places) -> None:
        recording = places.recording
        steps, costs, collections = recording.steps, recording.costs, recording.collections
        self.places, self.size = places, len(steps)
        self.folds = Folds(steps, places.whole.steps) if len(steps) > 1 and steps.is_folded else None
        self.step_count, self.per_step = steps.total, steps.per_step
        """`size` counts rows. For a bucket, each series has the mean of its steps."""
        self.overhead_s = steps.per_step(steps.overhead_s)
        self.step_s = self.measured_s = steps.per_step(np.maximum(steps.duration_s - steps.overhead_s, 0))
        self.total_s = self.sum(self.step_s)
        self.of_cost = positions(steps, costs.step)
        self.collecting_s = self._by_step(positions(steps, collections.step), collections.duration_s)
        self.is_once = places.activities.among(*ONCE)[recording.samples.node]
        """For each sample, whether it is of compiling or importing."""
        self.splits = find_splits(places)
        self.tracks = [part for track in self._tracks() for part in self._apart(track)]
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
        self.sizes = relative_items(recording)
        self.by_item = self.sizes is not None
        """Whether all series but `measured_s` are as if each step had the typical number of items."""
        self.scale = None if self.sizes is None else self._level(self.sizes)
        self.typical_s = median(self.telling(self.step_s)) or 0.01 * self.total_s / max(self.step_count, 1)
        if self.folds:
            # The newest steps can have grown, and the mean of a bucket can hold stalls.
            self.typical_s = min(self.typical_s, weighted_median(self.step_s, steps.count) or math.inf)

    def sum(self, values: Floats) -> float:
        """Over all steps."""
        steps = self.places.recording.steps
        return float((values * steps.count if steps.is_folded else values).sum())

    def telling(self, values: Floats) -> Floats:
        """Those of the steps that show how steps vary."""
        return values[self.folds.telling] if self.folds else values

    def weights(self, pattern: Pattern) -> tuple[Floats, Floats]:
        """For sums by row and, last, outside the steps: they give the pattern's mean slow step, and its usual one."""
        slow, usual = pattern.weights(self.size + 1)
        return np.append(self.per_step(slow[:-1]), 0), np.append(self.per_step(usual[:-1]), 0)

    def rows(self, chosen: Ints | Bools) -> Steps:
        """With all their steps, also those that a schedule left out."""
        steps = self.places.recording.steps.take(chosen)
        whole = self.places.whole.steps
        return whole.take(positions(whole, steps.number)) if whole.is_folded else steps

    def numbers_of(self, pattern: Pattern) -> list[int]:
        rows = self.rows(pattern.steps)
        return numbers_in(rows, pattern.period, pattern.phases) if pattern.phases else numbers_in(rows)

    @cached_property
    def numbers(self) -> list[int]:
        """Of the steps. Findings that are in all of them share these objects."""
        return numbers_in(self.rows(np.arange(self.size)))

    def _apart(self, track: Track) -> list[Track]:
        """Evaluation and checkpoints get tracks of their own, as they would if each had a line."""
        split = next((each for each in self.splits if each.place == track.place and each.has_phases), None)
        if split is None:
            return [track]
        shares = dict(zip((piece.activity for piece in split.pieces), split.shares(self.places)[:, :-1], strict=True))
        apart = {activity: shares[activity] for activity in OCCASIONAL if activity in shares}
        rest = (np.ones(self.size) - sum(apart.values())).clip(0)
        return [replace(track, time_s=track.time_s * rest, wait_s=track.wait_s * rest)] + [
            Track(track.place, track.time_s * share, track.wait_s * share, np.zeros(self.size), activity)
            for activity, share in apart.items()
        ]

    def _level(self, sizes: Floats) -> Floats:
        """Each line depends on the items in its own way, and the step is their sum."""
        measured, self.tracks = self.tracks, [track.levelled(sizes) for track in self.tracks]
        before_s, after_s = (
            sum((each.time_s for each in tracks if not self.places.is_concurrent[each.place]), np.zeros(self.size))
            for tracks in (measured, self.tracks)
        )
        self.step_s = after_s + level((self.measured_s - before_s).clip(0), sizes)[0]
        self.collecting_s, self.computing = level(self.collecting_s, sizes)[0], self.computing.levelled(sizes)
        return level(self.measured_s, sizes)[1]

    def _by_step(self, where: Ints, values: Floats | Ints) -> Floats:
        return self.per_step(sum_by(where, values, self.size + 1)[:-1])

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
            self.per_step(sum_by(cells, values, shape[0] * shape[1]).reshape(shape)[:, :-1])
            for values in (costs.time_s, costs.wait_s, costs.hits)
        )
        return [Track(place, time_s[row], wait_s[row], hits[row]) for row, place in enumerate(chosen.tolist())]
