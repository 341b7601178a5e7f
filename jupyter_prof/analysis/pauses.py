"""The time in which a run recorded no detail."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.totals import expand
from jupyter_prof.model.columns import Bools, Floats
from jupyter_prof.model.recording import Pauses, Recording, Spans

LEAST_RECORDED_SHARE = 0.01
LEAST_RECORDED_S = 1e-7


def paused_before(pauses: Pauses, time_s: Floats) -> Floats:
    if not len(pauses):
        return np.zeros(len(time_s))
    latest = (np.searchsorted(pauses.start_s, time_s, "right") - 1).clip(0)
    earlier_s = np.cumsum(pauses.duration_s) - pauses.duration_s
    paused_s: Floats = earlier_s[latest] + (time_s - pauses.start_s[latest]).clip(0, pauses.duration_s[latest])
    return paused_s


def paused_in_steps(recording: Recording) -> Floats:
    """For each step, the part of its duration that has no line costs."""
    steps, pauses = recording.steps, recording.pauses
    return paused_before(pauses, steps.start_s + steps.duration_s) - paused_before(pauses, steps.start_s)


def recorded_steps(recording: Recording) -> Bools:
    """For each step, whether it has line costs."""
    duration_s, paused_s = recording.steps.duration_s, paused_in_steps(recording)
    return (paused_s == 0) | (duration_s - paused_s > np.maximum(LEAST_RECORDED_SHARE * duration_s, LEAST_RECORDED_S))


def recorded_s(recording: Recording) -> float:
    """The part of the wall time that has line costs. Shares are of this."""
    return max(recording.wall_s - float(recording.pauses.duration_s.sum()), 0.0)


def between_pauses(spans: Spans, pauses: Pauses) -> Spans:
    """The parts of the spans that lie outside the pauses."""
    if not len(pauses):
        return spans
    opens, closes = np.append(-np.inf, pauses.start_s + pauses.duration_s), np.append(pauses.start_s, np.inf)
    end_s = spans.start_s + spans.duration_s
    first = np.searchsorted(closes, spans.start_s, "right")
    rows, ranks = expand((np.searchsorted(opens, end_s, "left") - first).clip(0))
    window = first[rows] + ranks
    starts, ends = np.maximum(spans.start_s[rows], opens[window]), np.minimum(end_s[rows], closes[window])
    parts = replace(spans.take(rows), start_s=starts, duration_s=ends - starts)
    return parts.take(np.lexsort((parts.depth, starts)))
