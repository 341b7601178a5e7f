"""Puts anomalies and hotspots into one sentence each."""

from dataclasses import replace
from pathlib import PurePath

import numpy as np

from jupyter_prof.analysis.findings.activities import ONCE, PHASES
from jupyter_prof.analysis.findings.beneath import doing, name_activity, name_piece, sampled_beneath, side_work
from jupyter_prof.analysis.findings.blame import finding_at
from jupyter_prof.analysis.findings.causes import Cause, Precedence
from jupyter_prof.analysis.findings.devices import (
    SYNC_ADVICE,
    cores_in_use,
    device_names,
    synchronizes,
    waits_for_device,
)
from jupyter_prof.analysis.findings.gpu import awaited_in
from jupyter_prof.analysis.findings.handover import awaited_work, in_wall_time, starting_s
from jupyter_prof.analysis.findings.hotspots import Hotspot
from jupyter_prof.analysis.findings.items import level
from jupyter_prof.analysis.findings.late_ranks import holding_up, name_ranks, ranks_behind, ranks_that_run
from jupyter_prof.analysis.findings.library import call_that_costs, call_that_differs
from jupyter_prof.analysis.findings.openings import opening
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.process_names import count_processes
from jupyter_prof.analysis.findings.ranges import range_that_differs
from jupyter_prof.analysis.findings.series import OCCASIONAL, Series
from jupyter_prof.analysis.findings.splits import Piece
from jupyter_prof.analysis.findings.spread import is_steady, time_by_step
from jupyter_prof.analysis.findings.unrecorded import Anomaly
from jupyter_prof.analysis.steps.buckets import name_rows, numbers_in
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.units import format_change, format_count, format_share
from jupyter_prof.analysis.wording import code
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.finding import Finding
from jupyter_prof.model.frameworks import Activity

MOSTLY, MOSTLY_AMONG_THREADS = 0.6, 0.95
"""Threads wait for the GIL while they work, so more waiting is needed before it is called the cause."""
STRAGGLER = 0.75
LEAST_PORTION, MOST_PORTIONS = 0.03, 4


def describe_anomaly(anomaly: Anomaly, collects: bool) -> Finding:
    """`collects` says that the loop only collects results."""
    seen, blamed = anomaly.seen, anomaly.blamed
    kind, start = opening(seen.cause, seen.series, collects)
    numbers = seen.series.numbers_of(seen.cause.pattern)
    amount = format_change((blamed or seen).cause.pattern.typical_s)
    amount += " a step" if kind == "warmup" and len(numbers) > 1 else ""
    if blamed is None:
        return Finding(kind, numbers, "", "", 0, seen.cause.cost_s, f"{start}: {amount} where no lines were recorded.")
    places, what = blamed.series.places, amount + _blame(blamed.cause, blamed.series)
    message = f"{start}: {what}."
    if places.ranks and (late := ranks_behind(blamed.cause, places)) is not None:
        # A line that computes and is once kept off the CPU shows the machine, not the rank.
        is_mishap = kind == "spike" and blamed.cause.precedence == Precedence.HELD_UP
        if len(late) and kind != "warmup" and not is_mishap:
            who = holding_up(places, places.ranks, late, blamed.cause.cost_s)
            kind, message = "straggler", f"{who}: {start[0].lower()}{start[1:]}, {what}."
        else:
            who = name_ranks(places, places.ranks, late) if len(late) else "one rank or another"
            message = f"{start}: {what}, in {who}."
    return finding_at(kind, numbers, places, blamed.cause.place, seen.cause.cost_s, message)


def _blame(cause: Cause, series: Series) -> str:
    """What follows the amount."""
    pattern, places, place = cause.pattern, series.places, cause.place
    collecting = pattern.middle(pattern.rise(series.collecting_s)) >= pattern.typical_s / 2 and not cause.activity
    if place == NOWHERE:
        name = range_that_differs(places.recording, pattern)
        inside = f" in the range {code(name)}" * bool(name)
        return (
            f" of garbage collection{inside}"
            if collecting
            else inside or " outside the measured lines" * bool(series.tracks)
        )
    slow, usual = series.weights(pattern)
    extra_s = sampled_beneath(places, place, slow - usual, cause.with_callees)
    is_loop = any(split.place == place and split.has_phases for split in series.splits)
    if is_loop and not cause.activity:
        extra_s *= ~places.activities.among(*OCCASIONAL)
    has_run = bool(places.recording.costs.time_s[(places.of_cost == place) & (series.of_cost < pattern.steps[0])].any())
    aside = [] if cause.activity else side_work(places, place, extra_s, has_run)
    cores = cores_in_use(places, place, slow)
    others_s = pattern.typical_s * cause.others_s / pattern.cost_s
    details = [
        *_cores(cores),
        *_caller(places, place, slow[series.of_cost], usual[series.of_cost]),
        *_lanes(places, place, slow[series.of_cost]),
        *([f"and {format_change(others_s)} on other lines"] if others_s >= 0.25 * pattern.typical_s else []),
    ]
    at, sample_steps = f"at {places.name(place)}", positions(places.recording.steps, places.recording.samples.step)
    if awaited := awaited_in(places, place, places.recording.steps.number[pattern.steps], pattern.typical_s / 2):
        return f" {', '.join([at, f'which waits {awaited}', *details])}"
    if not (aside or collecting or cause.with_callees) and waits_for_device(places, place, extra_s):
        waits = f"which waits for earlier {device_names(places.recording)} work"
        return f" {', '.join([at, waits, *details])}; {SYNC_ADVICE}"
    if phase := cause.activity or (_main_phase(places, extra_s) if is_loop and not (aside or collecting) else None):
        return ", ".join(
            [f" in {name_activity(places, phase, extra_s)} under {places.name(place, briefly=True)}", *details]
        )
    if collecting and not aside:
        return ", ".join([f" of garbage collection {at}", *[places.spread_over_callees] * cause.with_callees, *details])
    waiting = " waiting" * (_mostly_waits(places, place, cause.waiting) and not (cores or aside))
    if waiting and pattern.steps[0] == 0 and starting_s(places, place) > pattern.excess_s.sum() / 2:
        aside = ["for its workers to get started"]
    if not aside and not cause.with_callees:
        aside = _inside(places, place, call_that_differs(places, place, slow[sample_steps], usual[sample_steps]))
    return ", ".join([f"{waiting} {at}", *aside, *[places.spread_over_callees] * cause.with_callees, *details])


def _main_phase(places: Places, by_node: Floats) -> Activity | None:
    sums = places.activities.sums(by_node)
    main = max(PHASES, key=sums.__getitem__)
    return main if sums[main] > MOSTLY * by_node.sum() > 0 else None


def describe_hotspot(hotspot: Hotspot, series: Series, collects: bool) -> Finding:
    places, place = series.places, hotspot.place
    steps, steady, when = _when(hotspot, series, collects)
    share = ("another " if hotspot.anomalous_s else "") + format_share(hotspot.cost_s / places.recording.wall_s)
    label, subject = "Steady cost" if steady else "Hotspot", places.name(place)
    calm = np.ones(series.size + 1) if hotspot.calm is None else hotspot.calm.astype(np.float64)
    by_node = sampled_beneath(places, place, calm, hotspot.with_callees)
    cores, ending = cores_in_use(places, place, calm), ""
    if _is_device_wait(hotspot, places, by_node):
        label, details = "Waiting for the device", _cores(cores)
        ending = f". It only waits for earlier {device_names(places.recording)} work; {SYNC_ADVICE}"
    elif hotspot.portion:
        subject = f"{_name_portion(hotspot.portion.piece, places, by_node)} under {places.name(place, briefly=True)}"
        details = []
    else:
        aside = side_work(places, place, by_node)
        details = [*_nature(hotspot, places, cores, bool(aside)), *(aside or _callees(hotspot, places, calm, steady))]
    if places.ranks and len(some := ranks_that_run(places, place)):
        details.append(f"in {name_ranks(places, places.ranks, some)}")
    message = ", ".join([f"{label}: {subject}", share, *when, *details, *_lanes(places, place)]) + f"{ending}."
    return finding_at("hotspot", steps, places, place, hotspot.cost_s, message)


def _is_device_wait(hotspot: Hotspot, places: Places, by_node: Floats) -> bool:
    if hotspot.portion:
        return hotspot.portion.piece.activity == "device wait"
    return not hotspot.with_callees and hotspot.callback == NOWHERE and waits_for_device(places, hotspot.place, by_node)


def _name_portion(piece: Piece, places: Places, by_node: Floats) -> str:
    if piece.activity in OCCASIONAL:
        return name_activity(places, piece.activity, by_node)
    return doing(places, piece.activity, by_node) if piece.activity in ONCE else name_piece(piece)


def _when(hotspot: Hotspot, series: Series, collects: bool) -> tuple[list[int], bool, list[str]]:
    """The steps that it ran in, whether it is steady, and otherwise where its time lies."""
    places, place, rows = series.places, hotspot.place, series.places.recording.steps
    time_s = time_by_step(hotspot, places)
    by_step_s = time_s[:-1]
    if by_step_s.sum() - hotspot.included_s <= time_s[-1]:
        return [], False, ["outside the steps"] * bool(len(rows))
    steps = series.numbers.copy() if (by_step_s > 0).all() else numbers_in(series.rows(by_step_s > 0))
    if series.sizes is not None:
        by_step_s = level(rows.per_step(by_step_s), series.sizes)[0] * rows.count
    # What every job does is steady, and so is the wait for it, whichever steps the time falls in.
    recurs = collects and len(steps) > 1 and (not places.exact[place] or places.hits[place] >= rows.total / 2)
    of_every_job = recurs and (places.is_concurrent[place] or places.is_relay[place])
    is_lump = len(steps) > 2 and not hotspot.anomalous_s and by_step_s.max() > MOSTLY * by_step_s.sum()
    if is_lump and len(rows) > 1 and not (of_every_job and places.is_concurrent[place]):
        return steps, False, [f"most of it in {name_rows(series.rows(np.array([by_step_s.argmax()])))}"]
    steady = bool(of_every_job or is_steady(hotspot, places, by_step_s))
    is_placed = not (steady or hotspot.included_s)
    return steps, steady, _in_steps(series, by_step_s, bool(places.is_concurrent[place])) if is_placed else []


def _nature(hotspot: Hotspot, places: Places, cores: float, is_explained: bool) -> list[str]:
    place = hotspot.place
    if (collecting := _collecting_share(places, place)) >= 0.25:
        return [f"{format_share(collecting)} of it garbage collection", *_cores(cores)]
    if synchronizes(places, place):
        return ["spent waiting for the device"]
    if awaited := awaited_work(places, place):
        return [f"spent waiting {awaited}"]
    waits = _mostly_waits(places, place, places.wait_s[place] / (places.time_s[place] or 1))
    return ["spent waiting"] if waits and not (cores or hotspot.with_callees or is_explained) else _cores(cores)


def _callees(hotspot: Hotspot, places: Places, calm: Floats, steady: bool) -> list[str]:
    recording, place = places.recording, hotspot.place
    if hotspot.callback != NOWHERE:
        return [_callback(places, hotspot.callback)]
    if hotspot.with_callees:
        return [places.spread_over_callees]
    if not places.are_lines:
        return _python_caller(places, place, calm[positions(recording.steps, recording.costs.step)])
    named = [each for each in hotspot.portions if each.piece.is_call or each.piece.activity]
    named = [each for each in named if each.cost_s >= LEAST_PORTION * recording.wall_s][:MOST_PORTIONS]
    if len(named) > 1 or (named and named[0].piece.activity in PHASES):
        shares = [f"{format_share(each.cost_s / recording.wall_s)} in {name_piece(each.piece)}" for each in named]
        return [f"with {', '.join(shares[:-1])}{' and ' * (len(shares) > 1)}{shares[-1]}"]
    holds_the_loop = steady and places.hits[place] <= 1 and bool(places.exact[place])
    call = call_that_costs(places, place, calm[positions(recording.steps, recording.samples.step)], holds_the_loop)
    if not call and named and named[0].piece.is_call and named[0].cost_s >= MOSTLY * hotspot.cost_s:
        return _inside(places, place, named[0].piece.name)
    return _inside(places, place, call, "largely" if holds_the_loop else "mostly")


def _cores(cores: float) -> list[str]:
    """Under one, other programs had the cores."""
    return [f"on {cores:.1f} cores"] if cores >= 0.95 else []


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


def _in_steps(series: Series, by_step_s: Floats, is_concurrent: bool) -> list[str]:
    """Leaves out the steps that have next to none of the time, unless a worker's line just went on through them."""
    mean_s = series.per_step(by_step_s)
    holds = mean_s > (0 if is_concurrent else 0.05 * (by_step_s * mean_s).sum() / by_step_s.sum())
    if series.folds:
        # A bucket has a part of the time however few of its steps do.
        is_bucket = series.folds.is_bucket & (mean_s > 0)
        if by_step_s[is_bucket].sum() > 0.05 * by_step_s.sum():
            holds |= is_bucket
            if not holds[series.folds.telling].all() and holds[series.folds.telling].any():
                return ["in some of the steps"]
    if holds.all():
        return []
    extent = "in" if by_step_s[holds].sum() > 0.95 * by_step_s.sum() else "mostly in"
    return [f"{extent} {name_rows(series.rows(holds))}"]


def _caller(places: Places, place: int, slow: Floats, usual: Floats) -> list[str]:
    """Where the usual steps run the line too: the call that only the slow ones make. Weights are for each cost."""
    own_s = places.recording.costs.time_s * (places.of_cost == place)
    usual_s, extra_s = places.total(own_s * usual), places.total(own_s * (slow - usual))
    if not usual_s[place] > 0 < extra_s[place]:
        return [] if places.are_lines else _python_caller(places, place, slow)
    caller = places.deepest((extra_s >= MOSTLY * extra_s[place]) & (usual_s <= 0.1 * usual_s[place]))
    return [] if caller == NOWHERE else [f"called from {places.name(caller)}"]


def _python_caller(places: Places, place: int, weights: Floats) -> list[str]:
    """For a built-in or an operator in a trace: the nearest function above most of its time that is no library's."""
    if places.line[place]:
        return []
    beneath_s = places.total(places.recording.costs.time_s * (places.of_cost == place) * weights)
    eligible = (beneath_s >= MOSTLY * beneath_s[place]) & (beneath_s > 0) & (places.line > 0)
    for each in np.flatnonzero(eligible).tolist():
        eligible[each] = places.is_users_function(each)
    caller = places.deepest(eligible)
    extent = "" if beneath_s[caller] >= MOSTLY_AMONG_THREADS * beneath_s[place] else "mostly "
    return [] if caller == NOWHERE else [f"{extent}called from {places.name(caller)}"]


def _mostly_waits(places: Places, place: int, share: float) -> bool:
    among_threads = places.is_concurrent[place] and not places.sleeps(place)
    return share >= (MOSTLY_AMONG_THREADS if among_threads else MOSTLY) and not places.waits_for_turn[place]


def _inside(places: Places, place: int, call: str, extent: str = "mostly") -> list[str]:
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
    first, is_device = lanes[0], lanes[0].kind == "device"
    if places.is_remote[1:][is_named].all() and not is_device:
        # A quick worker takes most of the tasks, which does not make a steady cost its own.
        numbers = np.unique(places.process_of_lane[1:][time_s > 0 if np.isscalar(weights) else is_named]).tolist()
        wall_s = in_wall_time(places) * weights * (places.of_cost == place)
        cell = "the cell and in " * bool(wall_s[costs.lane == 0].sum() > wall_s.sum() / 4)
        return [f"in {cell}{count_processes([recording.processes[number] for number in numbers])}"]
    if places.ranks and len(lanes) == 1:
        # One lane stands for its like in all ranks.
        return ["on a device stream" if is_device else f"in another {first.kind}"]
    if len(lanes) > 1:
        return [f"on {len(lanes):,} device streams" if is_device else f"in {len(lanes):,} {first.kind}s"]
    if is_device:
        return [f"on {code(first.name)}"]
    process = f" of {code(first.process)}" * (first.process != recording.lanes[0].process)
    return [f"in {first.kind} {code(first.name)}{process}"]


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
