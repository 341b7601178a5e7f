"""Puts causes and hotspots into one sentence each."""

from dataclasses import replace
from pathlib import PurePath

import numpy as np

from jupyter_prof.analysis.findings.causes import Cause
from jupyter_prof.analysis.findings.hotspots import Hotspot
from jupyter_prof.analysis.findings.library import IMPORTING, call_that_costs, call_that_differs
from jupyter_prof.analysis.findings.pattern import Pattern
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.robust import median
from jupyter_prof.analysis.findings.series import Series, positions
from jupyter_prof.analysis.findings.spread import is_steady, time_by_step
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.units import format_change, format_count, format_ratio, format_seconds, format_share
from jupyter_prof.analysis.wording import code, list_steps, ordinal
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.finding import Finding, FindingKind

MOSTLY, MOSTLY_AMONG_THREADS = 0.6, 0.95
"""Threads wait for the GIL while they work, so more waiting is needed before it is called the cause."""
STRAGGLER = 0.75


def describe_cause(cause: Cause, series: Series, collects: bool) -> Finding:
    """`collects` says that the loop only collects results."""
    pattern, places = cause.pattern, series.places
    numbers = places.recording.steps.number[pattern.steps].tolist()
    extra_s = pattern.typical_s
    others_s = extra_s * cause.others_s / float(pattern.excess_s.sum())
    usual_s = median(pattern.baseline(series.step_s))
    slow_s = usual_s + max(pattern.middle(pattern.rise(series.step_s)), extra_s + others_s)
    # Most results are there already when they are asked for, so a ratio to the usual step would say nothing.
    kind, opening = _opening(
        pattern, numbers, 0.0 if collects and not pattern.is_growth else usual_s, slow_s, series.size
    )
    amount = format_change(extra_s) + (" a step" if pattern.shape == "warmup" and len(numbers) > 1 else "")
    collecting = pattern.middle(pattern.rise(series.collecting_s)) >= extra_s / 2
    if collecting:
        amount += " of garbage collection"
    elif cause.place != NOWHERE and _mostly_waits(places, cause.place, cause.waiting):
        amount += " waiting"
    if cause.place == NOWHERE:
        where = " outside the measured lines" if len(series.tracks) and not collecting else ""
        return Finding(kind, numbers, "", "", 0, cause.cost_s, f"{opening}: {amount}{where}.")
    sample_steps = positions(places.recording.steps, places.recording.samples.step)
    slow_steps, usual_steps = pattern.weights(series.size + 1)
    slow, usual = slow_steps[sample_steps], usual_steps[sample_steps]
    call = "" if collecting or cause.with_callees else call_that_differs(places, cause.place, slow, usual)
    details = [
        *_beneath(places, cause.place, call, cause.with_callees),
        *_caller(places, cause.place, slow_steps[series.of_cost], usual_steps[series.of_cost]),
        *_lanes(places, cause.place, slow_steps[series.of_cost]),
        *([f"and {format_change(others_s)} on other lines"] if others_s >= 0.25 * extra_s else []),
    ]
    message = ", ".join([f"{opening}: {amount} at {places.name(cause.place)}", *details]) + "."
    return _finding(kind, numbers, places, cause.place, cause.cost_s, message)


def describe_hotspot(hotspot: Hotspot, places: Places, collects: bool) -> Finding:
    recording, place, numbers = places.recording, hotspot.place, places.recording.steps.number
    time_s = time_by_step(hotspot, places)
    by_step_s = time_s[:-1]
    in_loop = bool(by_step_s.sum() - hotspot.anomalous_s > time_s[-1])
    steps = numbers[by_step_s > 0].tolist() if in_loop else []
    # What every job does is steady, and so is the wait for it, whichever steps the time falls in.
    recurs = collects and len(steps) > 1 and (not places.exact[place] or places.hits[place] >= len(numbers) / 2)
    of_every_job = recurs and (places.is_concurrent[place] or places.is_relay[place])
    is_lump = len(steps) > 2 and not hotspot.anomalous_s and by_step_s.max() > MOSTLY * by_step_s.sum()
    in_one_step = is_lump and not (of_every_job and places.is_concurrent[place])
    steady = in_loop and not in_one_step and (of_every_job or is_steady(hotspot, places, by_step_s))
    share = hotspot.cost_s / recording.wall_s
    details = [("another " if hotspot.anomalous_s else "") + format_share(share)]
    if not in_loop and len(recording.steps):
        details.append("outside the steps")
    elif in_one_step:
        details.append(f"most of it in step {numbers[by_step_s.argmax()]}")
    elif in_loop and not (steady or hotspot.anomalous_s):
        details += _in_steps(numbers, by_step_s, bool(places.is_concurrent[place]))
    if (collecting := _collecting_share(places, place)) >= 0.25:
        details.append(f"{format_share(collecting)} of it garbage collection")
    elif not hotspot.with_callees and _mostly_waits(places, place, places.wait_s[place] / (places.time_s[place] or 1)):
        details.append("spent waiting")
    if hotspot.callback != NOWHERE:
        details.append(_callback(places, hotspot.callback))
    else:
        holds_the_loop = steady and places.hits[place] <= 1 and bool(places.exact[place])
        call = "" if hotspot.with_callees else call_that_costs(places, place, holds_the_loop)
        details += _beneath(places, place, call, hotspot.with_callees, "largely" if holds_the_loop else "mostly")
    opening = f"{'Steady cost' if steady else 'Hotspot'}: {places.name(place)}"
    message = ", ".join([opening, *details, *_lanes(places, place)]) + "."
    return _finding("hotspot", steps, places, place, hotspot.cost_s, message)


def tell_apart(findings: list[Finding], at: list[int], places: Places) -> list[Finding]:
    """Adds line numbers where different lines read the same. `at` is the place of each finding."""
    names, told = {place: places.name(place) for place in at if place != NOWHERE}, []
    for finding, place in zip(findings, at, strict=True):
        alike = [other for other, name in names.items() if name == names.get(place)]
        message = finding.message
        if len(alike) > 1:
            file = f" of {code(PurePath(finding.file).name)}" if len(set(map(places.file, alike))) > 1 else ""
            message = message.replace(names[place], f"{names[place]} (line {finding.line}{file})", 1)
        told.append(replace(finding, message=message))
    return told


def _in_steps(numbers: Ints, by_step_s: Floats, is_concurrent: bool) -> list[str]:
    """Leaves out the steps that have next to none of the time, unless a worker's line just went on through them."""
    holds = by_step_s > (0 if is_concurrent else 0.05 * (by_step_s**2).sum() / by_step_s.sum())
    if holds.all():
        return []
    extent = "in" if by_step_s[holds].sum() > 0.95 * by_step_s.sum() else "mostly in"
    return [f"{extent} step{'s' * (int(holds.sum()) > 1)} {list_steps(numbers[holds].tolist())}"]


def _caller(places: Places, place: int, slow: Floats, usual: Floats) -> list[str]:
    """Where the usual steps run the line too: the call that only the slow ones make. Weights are for each cost."""
    own_s = places.recording.costs.time_s * (places.of_cost == place)
    usual_s, extra_s = places.total(own_s * usual), places.total(own_s * (slow - usual))
    if not usual_s[place] > 0 < extra_s[place]:
        return []
    caller = places.deepest((extra_s >= MOSTLY * extra_s[place]) & (usual_s <= 0.1 * usual_s[place]))
    return [] if caller == NOWHERE else [f"called from {places.name(caller)}"]


def _finding(kind: FindingKind, steps: list[int], places: Places, place: int, cost_s: float, message: str) -> Finding:
    return Finding(kind, steps, places.text(place), places.file(place), int(places.line[place]), cost_s, message)


def _opening(pattern: Pattern, numbers: list[int], usual_s: float, slow_s: float, size: int) -> tuple[FindingKind, str]:
    slower = f"{format_ratio(slow_s / usual_s)} slower" if slow_s < 1e6 * usual_s else "slower"
    listed, is_one = list_steps(numbers), len(numbers) == 1
    if pattern.shape == "warmup":
        return "warmup", f"Step {listed} is warm-up" if is_one else f"Steps {listed} are warm-up"
    if pattern.shape == "ramp":
        return "growth", f"Steps grow from {format_seconds(usual_s)} to {format_seconds(slow_s)}"
    if pattern.shape == "shift":
        return "growth", f"From step {numbers[0]} on, steps are {slower}"
    if pattern.shape == "periodic":
        if (phases := len(np.unique(pattern.steps % pattern.period))) > 1:
            return "periodic", f"{phases} in every {pattern.period:,} steps ({listed}) are {slower}"
        return "periodic", f"Every {ordinal(pattern.period)} step ({listed}) is {slower}"
    if period := _rough_period(numbers, size):
        return "periodic", f"About every {ordinal(period)} step ({listed}) is {slower}"
    if is_one:
        return "spike", f"Step {listed} is {slower}"
    return (
        "spike",
        f"{len(numbers):,} steps ({listed}) are {slower}" if "…" in listed else f"Steps {listed} are {slower}",
    )


def _rough_period(numbers: list[int], size: int) -> int:
    """Work that a timer or a filling buffer sets off comes at nearly even gaps. Otherwise 0."""
    gaps = np.diff(numbers).astype(np.float64)
    period = median(gaps)
    if len(gaps) < 3 or period < 3 or numbers[-1] - numbers[0] + 3 * period < size:
        return 0
    return round(period) if (np.abs(gaps - period) <= max(1, 0.15 * period)).mean() >= 0.85 else 0


def _mostly_waits(places: Places, place: int, share: float) -> bool:
    among_threads = places.is_concurrent[place] and not places.sleeps(place)
    return share >= (MOSTLY_AMONG_THREADS if among_threads else MOSTLY) and not places.waits_for_turn[place]


def _beneath(places: Places, place: int, call: str, with_callees: bool, extent: str = "mostly") -> list[str]:
    if with_callees:
        return ["spread over the lines that it calls"]
    if call == IMPORTING:
        return [f"{extent} importing modules"]
    return [f"{extent} inside {code(call)}"] if call and not places.is_relay[place] else []


def _lanes(places: Places, place: int, weights: Floats | float = 1.0) -> list[str]:
    """The weights are for each row of the costs. A straggler is named alone."""
    if not places.is_elsewhere[place]:
        return []
    recording, costs = places.recording, places.recording.costs
    time_s = sum_by(costs.lane, costs.time_s * weights * (places.of_cost == place), len(recording.lanes))[1:]
    is_named = time_s > (STRAGGLER * time_s.sum() if time_s.max() > STRAGGLER * time_s.sum() else 0)
    lanes = [recording.lanes[lane + 1] for lane in np.flatnonzero(is_named)]
    if not lanes:
        return []
    return [f"in {lanes[0].kind} {code(lanes[0].name)}" if len(lanes) == 1 else f"in {len(lanes):,} {lanes[0].kind}s"]


def _callback(places: Places, place: int) -> str:
    recording, function = places.recording, places.function[place]
    count = int(recording.calls.count[recording.calls.function == function].sum())
    calls = format_count(count, "call") if recording.functions[function].exact else "its many calls"
    return f"with {calls} of {code(places.function_at(place).name.rpartition('<locals>.')[2])}"


def _collecting_share(places: Places, place: int) -> float:
    """Collections know their time but not their line. The samples that fell inside them do."""
    collections, samples = places.recording.collections, places.recording.samples
    samples = samples.take(places.paths.nearest[samples.node] == place)
    if len(collections) == 0 or samples.weight_s.sum() <= 0:
        return 0.0
    collections = collections.take(np.argsort(collections.start_s))
    latest = np.searchsorted(collections.start_s, samples.time_s, side="right") - 1
    inside = (latest >= 0) & (samples.time_s < (collections.start_s + collections.duration_s)[latest])
    return float(samples.weight_s[inside].sum() / samples.weight_s.sum())
