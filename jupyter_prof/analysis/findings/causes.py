"""Shares out the steps' extra time among the places that show a pattern, so that no second is blamed twice.

A line that waits for a worker mirrors the worker's pattern, and so does a thread that only looks on. Whichever is the
likelier cause takes its part first, and the mirror finds nothing left to explain.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from jupyter_prof.analysis.findings.arrivals import beyond_arrivals
from jupyter_prof.analysis.findings.confirm import confirm
from jupyter_prof.analysis.findings.detect import detect
from jupyter_prof.analysis.findings.pattern import Pattern
from jupyter_prof.analysis.findings.places import NOWHERE
from jupyter_prof.analysis.findings.robust import median
from jupyter_prof.analysis.findings.series import Series, Track
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.frameworks import Activity

MINOR = 1 / 3
EXPLAINS = 0.6
BUSY = 0.1
ECHO = 0.1


class Precedence(IntEnum):
    """The order in which suspects take their part of the extra time."""

    COLLECTOR = 0
    IN_CELL_THREAD = 1
    WORKS_ELSEWHERE = 2
    HELD_UP = 3
    """A computing line that waits, as it does while another thread holds the GIL."""
    WAITS_ELSEWHERE = 4
    POLLS_ELSEWHERE = 5
    RELAY = 6
    WHOLE_STEP = 7


@dataclass(frozen=True, eq=False)
class Cause:
    pattern: Pattern
    place: int
    precedence: Precedence
    waiting: float
    """The share of the extra time that was spent waiting."""
    with_callees: bool = False
    """Whether the time is spread over the lines that the place calls."""
    others_s: float = 0.0
    """What lesser lines add to the same steps, in all."""
    activity: Activity | None = None
    """Set if it is only this part of the place."""

    @property
    def cost_s(self) -> float:
        return self.pattern.cost_s + self.others_s


def find_causes(series: Series, gap_s: float) -> list[Cause]:
    """`gap_s` is the longest gap between results, in a loop that only collects them."""
    if series.size < 2 or series.total_s <= 0:
        return []
    unexplained_s, causes = series.step_s.copy(), []

    def patterns_in(time_s: Floats) -> list[Pattern]:
        return detect(time_s, series.typical_s, in_seconds=series.scale is None and not gap_s, folds=series.folds)

    def consider(precedence: Precedence, pattern: Pattern, track: Track) -> None:
        if gap_s and _follows_arrivals(precedence, track, series):
            if (stalls := beyond_arrivals(pattern, track, series, gap_s)) is None:
                return
            pattern = stalls
        if (confirmed := confirm(pattern, track, series, unexplained_s)) is None:
            return
        # What a mirror has left over beside the true cause is the error of measuring both.
        if (
            precedence >= Precedence.HELD_UP
            and median(confirmed.rise(series.step_s - unexplained_s)) >= confirmed.typical_s
        ):
            return
        taken_s = confirmed.excess_s
        if confirmed.is_growth and track.place != NOWHERE and series.places.exact[track.place]:
            # A fitted curve runs above some steps, and would leave a dip that makes the others look slow.
            taken_s = np.minimum(taken_s, track.time_s[confirmed.steps] - confirmed.base_s[0])
        unexplained_s[confirmed.steps] -= taken_s
        if not confirmed.is_growth:
            confirmed = replace(confirmed, excess_s=confirmed.excess_s * track.scale_at(confirmed.steps))
        cause = Cause(confirmed, track.place, precedence, _waiting(confirmed, track), activity=track.activity)
        causes.append(cause if track.place != NOWHERE else locate(cause, series))

    nothing = np.zeros(series.size)
    collector = Track(NOWHERE, series.collecting_s, nothing, nothing)
    suspects = [(Precedence.COLLECTOR, pattern, collector) for pattern in patterns_in(collector.time_s)]
    # A worker that waits for work is never a cause, unless the steps themselves run outside the cell's thread.
    places = series.places
    in_cell_thread_s = sum(series.sum(track.time_s) for track in series.tracks if not places.is_elsewhere[track.place])
    idles = places.is_relay & places.is_elsewhere & (in_cell_thread_s > series.total_s / 2)
    for track in series.tracks:
        if not idles[track.place]:
            patterns = patterns_in(track.time_s)
            if gap_s and (places.is_relay[track.place] or places.is_concurrent[track.place]):
                # The bursts of arrivals would hide a stall from the detectors.
                stalls = patterns_in(track.time_s * (series.step_s > gap_s))
                patterns = [each for each in patterns if each.is_growth] + stalls
            suspects += [(_precedence(each, track, series), each, track) for each in patterns]
    if gap_s:
        # While one job stalls, the other workers fill the step with what every job does. Rarer lines come first.
        of_every_job = np.append(places.is_concurrent & (~places.exact | (places.hits >= series.step_count / 2)), False)
        suspects = [
            (max(precedence, Precedence.POLLS_ELSEWHERE) if of_every_job[track.place] else precedence, pattern, track)
            for precedence, pattern, track in suspects
        ]
    for suspect in sorted(suspects, key=lambda suspect: (suspect[0], -suspect[1].cost_s)):
        consider(*suspect)
    # On a busy machine, a line's waits for a CPU can hide growth that is plain in its time on one.
    for track in series.tracks:
        has_grown = any(cause.place == track.place and cause.pattern.is_growth for cause in causes)
        if not (has_grown or places.is_relay[track.place]) and track.wait_s.sum() > BUSY * track.time_s.sum():
            on_cpu = replace(track, time_s=track.time_s - track.wait_s, wait_s=nothing)
            for pattern in patterns_in(on_cpu.time_s):
                if pattern.is_growth:
                    consider(_precedence(pattern, on_cpu, series), pattern, on_cpu)
    whole_step = Track(NOWHERE, unexplained_s.copy(), series.computing.wait_s, nothing, scale=series.scale)
    for pattern in patterns_in(whole_step.time_s):
        consider(Precedence.WHOLE_STEP, pattern, whole_step)
    return _without_echoes(_fold(_without_passing_collections(causes, series), series), series)


def _without_echoes(causes: list[Cause], series: Series) -> list[Cause]:
    """Separate events, such as two compilations, leave traces on other lines. Those are not a rhythm."""
    all_s = sum((_dense(each.pattern, series) for each in causes), np.zeros(series.size))

    def is_echo(pattern: Pattern) -> bool:
        is_few_beats = pattern.shape == "periodic" and not pattern.beyond_chance
        return is_few_beats and bool((pattern.excess_s < ECHO * all_s[pattern.steps]).all())

    return [cause for cause in causes if not is_echo(cause.pattern)]


def _without_passing_collections(causes: list[Cause], series: Series) -> list[Cause]:
    """Whatever does much work, such as an import, sets off some garbage collection too."""
    others_s = sum(
        (_dense(each.pattern, series) for each in causes if each.precedence != Precedence.COLLECTOR),
        np.zeros(series.size),
    )
    kept = []
    for cause in causes:
        pattern = cause.pattern
        stands_out = pattern.excess_s >= MINOR * others_s[pattern.steps]
        if cause.precedence != Precedence.COLLECTOR or pattern.shape != "spike" or stands_out.all():
            kept.append(cause)
        elif stands_out.any():
            kept.append(locate(replace(cause, pattern=pattern.only(stands_out)), series))
    return kept


def _follows_arrivals(precedence: Precedence, track: Track, series: Series) -> bool:
    """All but garbage collection and the cell's own work on the results."""
    if precedence != Precedence.IN_CELL_THREAD:
        return precedence != Precedence.COLLECTOR
    places, place = series.places, track.place
    return bool(places.is_relay[place] or (places.waits_for_turn[place] and not series.computes[place]))


def _waiting(pattern: Pattern, track: Track) -> float:
    rise_s = float(pattern.rise(track.time_s).sum())
    return float(np.clip(pattern.rise(track.wait_s).sum() / rise_s, 0, 1)) if rise_s > 0 else 0.0


def _precedence(pattern: Pattern, track: Track, series: Series) -> Precedence:
    places, place, waiting = series.places, track.place, _waiting(pattern, track)
    if places.is_relay[place] and waiting > 0.5:
        return Precedence.RELAY
    usual_s = median(pattern.baseline(track.time_s))
    if not places.is_concurrent[place]:
        usually_computes = median(pattern.baseline(track.wait_s)) < usual_s / 2 and not places.sleeps(place)
        return Precedence.HELD_UP if usually_computes and waiting > 0.5 else Precedence.IN_CELL_THREAD
    # Threads that take turns at the GIL wait for most of their time, yet they are working.
    if waiting < 0.95 and not places.sleeps(place):
        return Precedence.WORKS_ELSEWHERE
    fills_steps = usual_s > 0.8 * median(pattern.baseline(series.step_s))
    more_hits = median(track.hits[pattern.slow]) > 1.5 * median(pattern.baseline(track.hits))
    return Precedence.POLLS_ELSEWHERE if fills_steps and more_hits else Precedence.WAITS_ELSEWHERE


def locate(cause: Cause, series: Series) -> Cause:
    """For a pattern that no one line showed: the deepest line that explains most of it, or else the largest part."""
    places, pattern, costs = series.places, cause.pattern, series.places.recording.costs
    slow, usual = series.weights(pattern)
    if places.ranks and pattern.shape == "periodic":
        # Ranks jitter in rhythms of their own, and one stall on the beat would pass for the cause of all.
        rises_s = pattern.rise(series.step_s)
        slow[pattern.slow[rises_s > 10 * abs(median(rises_s))]] = 0
        slow /= series.sum(slow[:-1])
    weights = (slow - usual)[series.of_cost]
    own, total = places.own(costs.time_s * weights), places.total(costs.time_s * weights)
    rise_s = float(_dense(pattern, series)[pattern.slow].mean())
    if own.max(initial=0) <= 0.02 * rise_s:
        return cause
    works = np.where(places.is_relay, 0, own)
    place = int((works if works.max() >= MINOR * own.max() else own).argmax())
    if own[place] < EXPLAINS * rise_s and cause.precedence != Precedence.COLLECTOR:
        # The line that holds the whole loop explains everything, and so nothing.
        holds_the_loop = (places.hits <= 1) & (places.total(costs.time_s) >= 0.9 * series.total_s)
        if (caller := places.deepest((total >= EXPLAINS * rise_s) & ~places.is_relay & ~holds_the_loop)) != NOWHERE:
            return replace(cause, place=caller, with_callees=True, waiting=0.0)
        share = own[place] / rise_s
        lesser = replace(pattern, excess_s=pattern.excess_s * share)
        cause = replace(cause, pattern=lesser, others_s=cause.cost_s * (1 - share))
    return replace(cause, place=place, waiting=float(places.own(costs.wait_s * weights)[place] / own[place]))


def _fold(causes: list[Cause], series: Series) -> list[Cause]:
    """One event shows on several lines. Its lesser lines become part of its greatest."""
    leaders: list[Cause] = []
    for cause in sorted(causes, key=lambda cause: -cause.cost_s):
        index = next((i for i, leader in enumerate(leaders) if _is_part(cause, leader, series)), None)
        if index is None:
            leaders.append(cause)
        elif (leaders[index].place, leaders[index].activity) == (cause.place, cause.activity):
            pattern = leaders[index].pattern
            added_s = _dense(cause.pattern, series)[pattern.steps]
            leaders[index] = replace(leaders[index], pattern=replace(pattern, excess_s=pattern.excess_s + added_s))
        else:
            leaders[index] = replace(leaders[index], others_s=leaders[index].others_s + cause.cost_s)
    return leaders


def _dense(pattern: Pattern, series: Series) -> Floats:
    excess_s = np.zeros(series.size)
    excess_s[pattern.steps] = pattern.excess_s
    return excess_s


def _is_part(cause: Cause, leader: Cause, series: Series) -> bool:
    mine, theirs, places = cause.pattern, leader.pattern, series.places
    if cause.place == leader.place and cause.activity != leader.activity:
        is_minor = cause.cost_s < MINOR * mine.sum(_dense(theirs, series)[mine.steps])
        return cause.activity is None and is_minor and not theirs.is_growth
    if mine.is_growth or theirs.is_growth:
        is_lesser = cause.cost_s < MINOR * leader.cost_s or cause.place == leader.place
        return mine.is_growth and theirs.is_growth and is_lesser
    if np.isin(mine.steps, theirs.steps).mean() < 0.75:
        return False
    is_same_event = mine.shape == theirs.shape and (mine.shape != "periodic" or mine.period == theirs.period)
    if (
        not is_same_event
        and (mine.shape != "spike" or cause.place == leader.place)
        and cause.precedence != Precedence.COLLECTOR
    ):
        return False
    if cause.place in (leader.place, NOWHERE) or cause.cost_s < MINOR * mine.sum(_dense(theirs, series)[mine.steps]):
        return True
    if not is_same_event or leader.place == NOWHERE:
        return False
    # Lines that always run and slow down together have one cause, such as a larger batch. So have those of one call.
    both_always_run = min(median(mine.base_s), median(theirs.base_s)) > 0
    function = places.function_at(cause.place)
    return both_always_run or (function is places.function_at(leader.place) and function.name != "<module>")
