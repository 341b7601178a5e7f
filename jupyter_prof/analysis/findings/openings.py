"""The first half of a finding's sentence: which steps were slow, and by how much."""

import numpy as np

from jupyter_prof.analysis.findings.causes import Cause
from jupyter_prof.analysis.findings.robust import median
from jupyter_prof.analysis.findings.series import Series
from jupyter_prof.analysis.steps.buckets import list_rows, rows_of
from jupyter_prof.analysis.units import format_ratio, format_seconds
from jupyter_prof.analysis.wording import code, list_steps, ordinal
from jupyter_prof.model.columns import Ints
from jupyter_prof.model.finding import FindingKind
from jupyter_prof.model.recording import Recording

MOSTLY = 0.75
MOST_LABELS = 3


def opening(cause: Cause, series: Series, collects: bool) -> tuple[FindingKind, str]:
    """`collects` says that the loop only collects results."""
    pattern, whole, recorded = cause.pattern, series.places.whole, series.places.recording.steps.number
    numbers, own = np.array(series.numbers_of(pattern)), series.rows(pattern.steps)
    rows, is_one = np.searchsorted(whole.steps.number, own.number), len(numbers) == 1
    usual_s, slow_s = _levels(cause, series)
    # Most results are there already when they are asked for, so a ratio to the usual step would say nothing.
    has_ratio = slow_s < 1e6 * usual_s and (pattern.is_growth or not collects)
    slower = f"{format_ratio(slow_s / usual_s)} slower" if has_ratio else "slower"
    one, many = (f"{slower} for {whose} items" if series.by_item else slower for whose in ("its", "their"))
    if pattern.shape == "ramp":
        subject = "Steps of equal items" if series.by_item else "Steps"
        return "growth", f"{subject} grow from {format_seconds(usual_s)} to {format_seconds(slow_s)}"
    if pattern.shape == "shift":
        return "growth", f"From step {numbers[0]} on, steps are {many}"
    listed, labels = list_steps(numbers.tolist()) if pattern.phases else list_rows(own), _labels(whole, rows)
    named, bracket = f"{listed} ({labels})" if labels else listed, f"({listed}; {labels})" if labels else f"({listed})"
    # Another tool's trace can begin in the middle of a run, or count from 1.
    if pattern.shape == "warmup" and rows[0] == 0 and numbers[0] <= (series.size > 2):
        return "warmup", f"Step {named} is warm-up" if is_one else f"Steps {named} are warm-up"
    end, is_each = _end_of_epoch(whole, numbers)
    if is_each:
        return "periodic", f"The {end} step of each epoch {bracket} is {one}"
    if series.step_count < whole.steps.total and not pattern.phases:
        # The detectors counted only the recorded steps.
        if not series.folds and (period := _period_among(numbers, recorded)):
            return "periodic", f"Every {ordinal(period)} step {bracket} is {one}"
    elif pattern.shape == "periodic":
        if (phases := len(pattern.phases or np.unique(pattern.steps % pattern.period))) > 1:
            return "periodic", f"{phases} in every {pattern.period:,} steps {bracket} are {many}"
        return "periodic", f"Every {ordinal(pattern.period)} step {bracket} is {one}"
    elif period := _rough_period(numbers, series.step_count):
        return "periodic", f"About every {ordinal(period)} step {bracket} is {one}"
    if is_one:
        return "spike", f"Step {named}{f', the {end} of its epoch,' if end else ''} is {one}"
    # Buckets can hide more of the kind.
    at_least = "At least " * bool(series.folds and (series.folds.hidden_s > pattern.typical_s / 2).any())
    return (
        "spike",
        f"{at_least}{own.total:,} steps {bracket} are {many}" if "…" in listed else f"Steps {named} are {many}",
    )


def _levels(cause: Cause, series: Series) -> tuple[float, float]:
    """A usual step and a slow one. With items, the usual one is of the slow one's size."""
    pattern = cause.pattern
    extra_s = pattern.typical_s * cause.cost_s / (pattern.cost_s or 1)
    if series.by_item and not pattern.is_growth:
        slow_s = pattern.middle(series.measured_s[pattern.slow])
        return max(slow_s - extra_s, 0), slow_s
    usual_s = median(pattern.baseline(series.step_s))
    return usual_s, usual_s + max(pattern.middle(pattern.rise(series.step_s)), extra_s)


def _labels(whole: Recording, rows: Ints) -> str:
    """In the order of the steps. A label that all steps have tells none apart."""
    labels = whole.step_tags.label
    if not len(labels) or (labels == labels[0]).all():
        return ""
    found = [label for label in dict.fromkeys(labels[rows].tolist()) if label >= 0]
    return ", ".join(
        [code(whole.step_labels[label]) for label in found[:MOST_LABELS]] + ["…"] * (len(found) > MOST_LABELS)
    )


def _end_of_epoch(whole: Recording, numbers: Ints) -> tuple[str, bool]:
    """`first`, `last` or nothing, and whether that goes for each epoch.

    The run's own first step is often taken for warm-up, and what follows its last is outside the steps.
    """
    epochs, steps = whole.step_tags.epoch, whole.steps
    starts = np.flatnonzero(np.diff(epochs)) + 1
    if not len(starts) or 2 * len(starts) >= steps.total:
        return "", False
    ends = ("first", steps.number[starts], steps.number[0]), ("last", steps.last[starts - 1], steps.last[-1])
    for end, inner, outer in ends:
        if np.isin(numbers, np.append(inner, outer)).all() and (epochs[rows_of(steps, numbers)] >= 0).all():
            return end, len(numbers) > 1 and bool(np.isin(inner, numbers).mean() >= MOSTLY)
    return "", False


def _period_among(numbers: Ints, recorded: Ints) -> int:
    if len(numbers) < 3 or (period := int(np.gcd.reduce(np.diff(numbers)))) < 2:
        return 0
    return period if len(numbers) >= MOSTLY * (recorded % period == numbers[0] % period).sum() else 0


def _rough_period(numbers: Ints, size: int) -> int:
    """Work that a timer or a filling buffer sets off comes at nearly even gaps. Otherwise 0."""
    gaps = np.diff(numbers).astype(np.float64)
    period = median(gaps)
    if len(gaps) < 3 or period < 3 or numbers[-1] - numbers[0] + 3 * period < size:
        return 0
    return round(period) if (np.abs(gaps - period) <= max(1, 0.15 * period)).mean() >= 0.85 else 0
