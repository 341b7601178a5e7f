"""Loops that only collect results. The workers go on regardless, so a step is just the gap between two arrivals."""

import re

import numpy as np

from jupyter_prof.analysis.findings.elapsed import count_lanes
from jupyter_prof.analysis.findings.pattern import Pattern
from jupyter_prof.analysis.findings.places import NOWHERE
from jupyter_prof.analysis.findings.robust import median
from jupyter_prof.analysis.findings.series import Series, Track
from jupyter_prof.analysis.totals import sum_by

STALL_IN_JOBS, GROWTH_OF_A_HIT = 3.0, 2.0
_COLLECTS = re.compile(
    r"\.(result|get|join|wait)\s*\(|\b(next|wait|as_completed)\s*\(|\bawait\s+[\w.\[\]]+\s*($|[,)\]])"
)
_HANDS_OUT = re.compile(
    r"\.(submit|i?map\w*|starmap\w*|apply_async|put\w*|start|run_in_executor)\s*\("
    r"|\b(gather|create_task|ensure_future|to_thread)\s*\("
)


def longest_gap(series: Series) -> float:
    """How long a step can be with no job slower than the others. 0 unless the loop only collects results."""
    if series.size < 3 or not _only_collects(series):
        return 0.0
    places, step_s = series.places, series.step_s
    works = places.is_concurrent & ~places.is_relay
    # One long stall would outweigh all other steps.
    rows = series.folds.telling if series.folds else np.arange(series.size)
    calm = rows[np.argsort(step_s[rows])[:-1]]
    calm_s = step_s[calm]
    if places.time_s[works].sum() > 0.1 * series.total_s:
        # A line that only one thread runs is no pool's: it may be a heartbeat, or a lone producer.
        pooled, costs = works & ((count_lanes(places) > 1) | ~places.is_elsewhere), places.recording.costs
        work_s = sum_by(series.of_cost, costs.time_s * np.append(pooled, False)[places.of_cost], series.size + 1)
        work_s = series.per_step(work_s[:-1])[calm]
        # With one job at a time, each step is one job, and its patterns are the jobs'.
        if calm_s[work_s > 1.5 * calm_s].sum() <= 0.25 * calm_s.sum():
            return 0.0
        # Threads that compete for the GIL get it unevenly, and hold up the cell's thread too.
        competes = 0.05 < 1 - places.wait_s[pooled].sum() / places.time_s[pooled].sum() < 0.7
        return STALL_IN_JOBS * (2 if competes else 1) * float(work_s.mean())
    lives_s = [each.duration_s for each in places.recording.processes if each.role != "main" and not each.loss]
    if series.step_count <= len(lives_s):
        return STALL_IN_JOBS * median(np.array(lives_s))
    # Processes are not measured. Several of them show in results that are there before they are asked for.
    in_bursts = np.quantile(calm_s, 0.25) < 0.2 * calm_s.mean()
    return STALL_IN_JOBS * median(calm_s[calm_s >= calm_s.mean()]) if in_bursts else 0.0


def beyond_arrivals(pattern: Pattern, track: Track, series: Series, gap_s: float) -> Pattern | None:
    """The part of a pattern in a worker, or in the wait for one, that even jobs cannot produce."""
    if pattern.is_growth:
        return pattern if _hits_grow(track, series) else None
    is_stall = pattern.pool(series.step_s[pattern.slow]) > gap_s
    if not is_stall.any():
        return None
    return pattern.only(is_stall) if pattern.shape == "spike" else pattern


def _only_collects(series: Series) -> bool:
    places, costs, origin = series.places, series.places.recording.costs, series.places.recording.step_origin
    in_own_steps = (series.of_cost < series.size) & (costs.lane == 0)
    waited_s = places.own(costs.wait_s * in_own_steps) * places.is_relay
    if origin is None or waited_s.sum() < series.total_s / 2:
        return False
    recurs = places.own(in_own_steps * np.minimum(costs.hits, 1.0)) > max(series.size / 4, 1)
    collecting_s = 0.0
    for place in np.flatnonzero(recurs | (waited_s > 0)).tolist():
        text = places.statement(place)
        is_origin = (places.function_at(place).source, places.line[place]) == (origin.source, origin.line)
        # The loop's iterable is made once, so `for r in pool.map(...)` hands out nothing in its steps.
        is_header = text == f"{origin.description}:" or (is_origin and text.endswith((":", "(", ",", "[")))
        hands_out = not is_header and bool(_HANDS_OUT.search(text))
        if hands_out and recurs[place]:
            return False
        if is_header or (not hands_out and _COLLECTS.search(text)):
            collecting_s += waited_s[place]
    return collecting_s >= series.total_s / 2


def _hits_grow(track: Track, series: Series) -> bool:
    """Whether the jobs themselves get slower, from the first third of the steps to the last."""
    if track.place == NOWHERE or series.places.is_relay[track.place]:
        return False
    early, late = slice(series.size // 3), slice(-(series.size // 3), None)
    if series.folds:
        early, late = slice(series.folds.row_at(1 / 3)), slice(series.folds.row_at(2 / 3), None)
    if min(track.hits[early].sum(), track.hits[late].sum()) < 3:
        return False
    early_s, late_s = (track.time_s[part].sum() / track.hits[part].sum() for part in (early, late))
    return bool(late_s >= GROWTH_OF_A_HIT * early_s)
