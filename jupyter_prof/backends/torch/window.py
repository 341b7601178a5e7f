"""Which steps are recorded when there is no schedule, and what recording cost them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jupyter_prof.analysis.steps.pauses import is_paused_at, paused_before
from jupyter_prof.analysis.units import format_count, format_seconds
from jupyter_prof.analysis.wording import name_steps
from jupyter_prof.backends.torch.trace import only
from jupyter_prof.contract.reported import Work
from jupyter_prof.model.columns import Bools, Floats
from jupyter_prof.model.recording import Pauses, Recording

WARMUP_STEPS, WINDOW_STEPS = 3, 5
MOST_LOOPS = 4
"""How many loops of one run get a window, as each takes over as the steps."""
FEWEST_SPANS = 2000
MOST_COST_A_SPAN_S = 30e-6
STEPS_TO_COMPARE = 20


class Window:
    """Nobody knows how many steps will come, so recording begins with the run, for a short one's sake."""

    def __init__(self, has_graph: bool) -> None:
        self._number, self._loops = -1, 1
        # --graph captures the last step of the warm-up, and with it the fetch of the next.
        self._earliest = self._first = WARMUP_STEPS + has_graph
        self._end = self._first + WINDOW_STEPS

    def move_to(self, number: int, is_paused: bool) -> None:
        is_new_loop = not 0 < number - self._number <= WARMUP_STEPS and self._loops < MOST_LOOPS
        if is_new_loop or (is_paused and self._number < self._first):
            self._loops += is_new_loop
            self._first = max(number + 1 + is_paused, self._earliest)
            self._end = self._first + WINDOW_STEPS
        self._number = number

    @property
    def is_opening(self) -> bool:
        """A backend hears of a step only after its fetch, so the one before the first is recorded too."""
        return self._number in (self._first - 1, self._first)

    @property
    def is_over(self) -> bool:
        return self._number >= self._end

    def lengthen(self) -> None:
        """A loop that did next to nothing, such as one that builds layers, may only come before the real work."""
        self._end += self._end - self._first


class Periods(NamedTuple):
    """When Kineto ran, in a recording that still has its gaps."""

    start_s: Floats
    end_s: Floats

    def before(self, time_s: Floats) -> Floats:
        return paused_before(Pauses(self.start_s, self.end_s - self.start_s), time_s)


def _on_clock_s(gaps: Pauses, start_s: Floats, end_s: Floats) -> Floats:
    return end_s - start_s - (paused_before(gaps, end_s) - paused_before(gaps, start_s))


def _shares(recording: Recording, gaps: Pauses, periods: Periods) -> Floats:
    """For each step, the part of it in which Kineto ran."""
    steps = recording.steps
    start_s, end_s, *moved = (
        each - paused_before(gaps, each) for each in (steps.start_s, steps.start_s + steps.duration_s, *periods)
    )
    recorded_s = Periods(*moved).before(end_s) - Periods(*moved).before(start_s)
    return np.divide(recorded_s, end_s - start_s, out=np.zeros(len(steps)), where=end_s > start_s)


def _causes(work: Work) -> Floats:
    return work.start if work.launch is None else np.fmin(work.launch, work.start)


def _within(work: Work, first: float, last: float) -> Work:
    """With earlier launches that kept a GPU busy then."""
    is_launched = False if work.launch is None else ~np.isnan(work.launch)
    work = only(work, ((_causes(work) >= first) | (is_launched & (work.end > first))) & (_causes(work) < last))
    return work._replace(watched=work.watched and (max(work.watched[0], first), min(work.watched[1], last)))


def with_overhead(
    recording: Recording, gaps: Pauses, periods: Periods, work: list[Work], origin: float, folded_until: float
) -> Recording:
    """What the recorded steps took beyond the others is the profiler's doing, and must not become a finding."""
    steps, shares = recording.steps, _shares(recording, gaps, periods)
    end_s = steps.start_s + steps.duration_s
    own_s = _on_clock_s(gaps, steps.start_s, end_s) - steps.overhead_s
    slowed, plain = np.flatnonzero(shares > 0.1), np.flatnonzero(shares <= 0.1)
    if not (len(slowed) and len(plain) and work):
        return recording
    times_s = np.sort(np.concatenate([each.start for each in work])) - origin
    most_s = (np.searchsorted(times_s, end_s) - np.searchsorted(times_s, steps.start_s)) * MOST_COST_A_SPAN_S
    most_s[steps.start_s + origin < folded_until] = np.inf
    added_s = np.zeros(len(steps))
    for rows in np.split(slowed, np.flatnonzero(np.diff(slowed) > 1) + 1):
        after = int(np.searchsorted(plain, rows[-1]))
        usual_s = np.median(own_s[plain[max(after - STEPS_TO_COMPARE // 4, 0) : after + STEPS_TO_COMPARE]])
        added_s[rows] = np.minimum(np.median(own_s[rows]), own_s[rows]) - usual_s
    added_s = added_s.clip(0, most_s)
    steps = replace(steps, overhead_s=steps.overhead_s + added_s)
    return replace(recording, steps=steps, overhead_s=recording.overhead_s + float(added_s.sum()))


def narrowed(
    recording: Recording,
    gaps: Pauses,
    periods: Periods,
    work: list[Work],
    origin: float,
    captures: list[tuple[float, float]],
) -> tuple[list[Work], str]:
    """Only the window's part, and a note that says which. The steps are now those of the report."""
    steps, shares = recording.steps, _shares(recording, gaps, periods)
    end_s = steps.start_s + steps.duration_s
    is_whole = (shares > 0.999) & ~is_paused_at(recording.pauses, steps.start_s + steps.duration_s / 2)
    is_whole |= (shares > 0.999) & is_paused_at(gaps, steps.start_s + steps.duration_s / 2)
    is_typical = is_whole & (steps.number >= WARMUP_STEPS)
    is_plain = is_typical.copy()
    for first, last in captures:
        is_plain &= (end_s + origin <= first) | (steps.start_s + origin >= last)
    rows = np.flatnonzero(is_plain if is_plain.any() else is_typical)
    if len(rows) and not (len(steps) <= WARMUP_STEPS + WINDOW_STEPS and is_whole.all()):
        rows = max(np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1), key=lambda run: min(len(run), WINDOW_STEPS))
        rows = rows[:WINDOW_STEPS]
        first, last = steps.start_s[rows[0]] + origin, end_s[rows[-1]] + origin
        work = [_within(each, first, last) for each in work]
        return work, (
            f"--torch recorded {name_steps(steps.number[rows].tolist())} of {len(steps):,}, after the warm-up, so "
            "operators and modules show only there. It slowed the steps up to those. --schedule chooses other steps."
        )
    return work, _describe(recording, gaps, periods, shares > 0, shares > 0.999)


def _describe(recording: Recording, gaps: Pauses, periods: Periods, is_touched: Bools, is_whole: Bools) -> str:
    steps, edges_s = recording.steps, np.array([0.0, recording.wall_s])
    recorded_s = float(_on_clock_s(gaps, *(each.clip(*edges_s) for each in periods)).sum())
    wall_s = float(_on_clock_s(gaps, edges_s[:1], edges_s[1:])[0])
    if recorded_s >= 0.999 * wall_s:
        only_steps = (
            f"--torch recorded the whole run, warm-up included, since it had only {format_count(len(steps), 'step')}."
        )
        return only_steps if len(steps) else ""
    parts = [
        f"{words} {name_steps(steps.number[chosen].tolist())}"
        for words, chosen in (("all of", is_whole), ("a part of", is_touched & ~is_whole))
        if chosen.any()
    ]
    where = f", with {' and '.join(parts)}" if parts else ""
    return (
        f"--torch recorded {'the first ' * (len(periods.start_s) == 1)}{format_seconds(recorded_s)} of the run's "
        f"{format_seconds(wall_s)}{where}, to keep its memory bounded. --step and --schedule choose what it records."
    )
