"""The findings across processes, and the patterns that they leave to be said."""

import numpy as np

from jupyter_prof.analysis.findings.blame import Blame
from jupyter_prof.analysis.findings.data_waits import find_data_wait
from jupyter_prof.analysis.findings.idle_pools import find_idle_pool
from jupyter_prof.analysis.findings.late_ranks import ranks_behind
from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.findings.pools import find_pools
from jupyter_prof.analysis.findings.slow_ranks import find_slow_ranks
from jupyter_prof.analysis.findings.slow_workers import find_slow_workers
from jupyter_prof.analysis.findings.unrecorded import Anomaly
from jupyter_prof.analysis.steps.buckets import holding
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.model.columns import Ints

MOSTLY = 0.75


def find_across(places: Places, anomalies: list[Anomaly], is_part: bool) -> tuple[list[Blame], list[Anomaly]]:
    """A part with steps has its stragglers from the whole run."""
    if not places.recording.processes or places.recording.wall_s <= 0:
        return [], anomalies
    pools = find_pools(places.whole, "worker")
    found, feeding = find_data_wait(places, pools)
    stragglers = [blame for blame in find_slow_ranks(places) if not _is_a_pattern(blame, anomalies, places)]
    for pool in pools:
        slow = find_slow_workers(places, pool)
        stragglers += slow
        if pool is not feeding:
            others = [each for each in pools if each is not pool]
            found += find_idle_pool(places, pool, others, sum(each.finding.cost_s for each in slow))
    found += [each for each in stragglers if not (is_part and len(places.recording.steps))]
    return found, [each for each in anomalies if not any(_is_part_of(each, blame) for blame in found)]


def _rows(anomaly: Anomaly) -> Ints:
    """In the whole run."""
    places = anomaly.seen.series.places
    return positions(places.whole.steps, places.recording.steps.number[anomaly.seen.cause.pattern.steps])


def _is_a_pattern(blame: Blame, anomalies: list[Anomaly], places: Places) -> bool:
    """A pattern of the same ranks says more: its beat, or since when."""
    same = [each for each in anomalies if each.blamed and each.blamed.cause.place == blame.place]
    said = [_rows(each) for each in same if each.blamed and ranks_behind(each.blamed.cause, places) is not None]
    own = np.flatnonzero(holding(places.whole.steps, blame.finding.steps))
    return bool(said) and bool(np.isin(own, np.concatenate(said)).mean() >= MOSTLY)


def _is_part_of(anomaly: Anomaly, blame: Blame) -> bool:
    if not anomaly.blamed or anomaly.blamed.cause.place not in blame.explained_s:
        return False
    pattern = anomaly.blamed.cause.pattern
    if pattern.is_growth or pattern.typical_s > 2 * blame.usual_s:
        return False
    return bool(holding(anomaly.seen.series.places.whole.steps, blame.finding.steps)[_rows(anomaly)].mean() >= MOSTLY)
