"""Counts, lists and typical values of steps, where a row can be a bucket of many. `docs/how-it-works.md` has more."""

from collections.abc import Iterator

import numpy as np

from jupyter_prof.analysis.totals import expand
from jupyter_prof.analysis.wording import list_runs
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import Steps

MOST_LISTED, LISTED_AT_ENDS = 100_000, 8
FEWEST_TO_VARY, FEWEST_TO_JUDGE, MOST_TO_JUDGE = 5, 32, 2000


def offsets(steps: Steps) -> Ints:
    """For each row, how many steps come before it."""
    return np.cumsum(steps.count) - steps.count


def steps_before(steps: Steps, numbers: Ints | Floats) -> Ints:
    """For the rows with these numbers."""
    return np.append(offsets(steps), steps.total)[np.searchsorted(steps.number, numbers)]


def rows_at(steps: Steps, places: Ints) -> Ints:
    """The row of the step that so many come before."""
    return np.searchsorted(offsets(steps), places, "right") - 1 if steps.is_folded else places


def number_at(steps: Steps, place: int) -> int:
    """The number of the step that so many come before."""
    row = rows_at(steps, np.array(place))
    return int(steps.number[row] + place - offsets(steps)[row])


def rows_of(steps: Steps, numbers: Ints) -> Ints:
    """The row that holds each of these steps, or the one before it."""
    return np.searchsorted(steps.number, numbers, "right") - 1


def holding(steps: Steps, numbers: list[int]) -> Bools:
    """For each row, whether it holds one of these steps."""
    if not steps.is_folded:
        return np.isin(steps.number, numbers)
    ordered = np.sort(np.array(numbers, np.int64))
    return np.searchsorted(ordered, steps.last, "right") > np.searchsorted(ordered, steps.number)


def every_number(steps: Steps) -> Ints:
    if not steps.is_folded:
        return steps.number
    numbers = np.repeat(steps.number - offsets(steps), steps.count)
    numbers += np.arange(len(numbers))
    return numbers


def beats_in(steps: Steps, period: int, phase: int) -> tuple[Ints, Ints]:
    """For each row, the first number from its own on that leaves this remainder, and how many such it holds."""
    first = steps.number + (phase - steps.number) % period
    return first, (steps.last - first) // period + 1


def numbers_in(steps: Steps, period: int = 1, phases: tuple[int, ...] = (0,)) -> list[int]:
    """Those on these beats. Of too many, it is the first and the last few, and one of each bucket."""
    if not steps.is_folded:
        own: list[int] = steps.number.tolist()
        return own
    beats = [beats_in(steps, period, phase) for phase in phases]
    is_whole, found = sum(int(counts.sum()) for _, counts in beats) <= MOST_LISTED, []
    for first, counts in beats:
        rows, within = expand(counts if is_whole else counts.clip(max=1))
        found.append(first[rows] + period * within)
        if not is_whole and len(rows):
            ends = np.append(np.arange(LISTED_AT_ENDS), counts.sum() - 1 - np.arange(LISTED_AT_ENDS))
            ends, before = ends.clip(0, counts.sum() - 1), np.cumsum(counts) - counts
            rows = np.searchsorted(before, ends, "right") - 1
            found.append(first[rows] + period * (ends - before[rows]))
    numbers: list[int] = np.unique(np.concatenate(found)).tolist()
    return numbers


def list_rows(steps: Steps) -> str:
    """As `list_steps` does for their numbers."""
    if not len(steps):
        return ""
    starts = np.flatnonzero(np.append(True, steps.number[1:] != steps.last[:-1] + 1))
    lasts = steps.last[np.append(starts[1:], 0) - 1]
    return list_runs(list(zip(steps.number[starts].tolist(), lasts.tolist(), strict=True)))


def name_rows(steps: Steps) -> str:
    """`step 7`, or `steps 0–2, 9`."""
    return f"step{'s' * (steps.total > 1)} {list_rows(steps)}"


def name_step(first: int, count: int) -> str:
    return f"step {first}" if count == 1 else f"steps {first}–{first + count - 1}"


def step_names(steps: Steps, numbers: Ints) -> Iterator[str]:
    """Of the rows with these numbers."""
    counts = np.append(steps.count, 1)[rows_of(steps, numbers)]
    return map(name_step, numbers.tolist(), counts.tolist())


def unselected(steps: Steps) -> Bools:
    """The single steps before the first bucket and after the last. Those between were kept for being slow."""
    is_bucket = steps.count > 1
    return ~(np.logical_or.accumulate(is_bucket) & np.logical_or.accumulate(is_bucket[::-1])[::-1])


def telling_rows(steps: Steps) -> Ints:
    """Those that show how steps vary: a bucket is smoother than its steps, and a slow step is no fair sample."""
    rows = np.flatnonzero(unselected(steps)) if steps.is_folded else np.arange(len(steps))
    return rows if len(rows) >= FEWEST_TO_VARY else np.arange(len(steps))


def weighted_median(values: Floats, counts: Ints) -> float:
    order = np.argsort(values, kind="stable")
    reached = np.cumsum(counts[order])
    middle = np.searchsorted(reached, [(reached[-1] - 1) // 2, reached[-1] // 2], "right")
    return float(values[order[middle]].mean())


def typical_step_s(steps: Steps) -> float:
    """The median of all steps, or 0 for none."""
    if not steps.is_folded:
        return float(np.median(steps.duration_s)) if len(steps) else 0.0
    return weighted_median(steps.mean_s * np.where(steps.count > 1, _skew(steps), 1), steps.count)


def usual_rows(steps: Steps) -> Bools:
    """Those whose steps are not much slower than the typical one."""
    middle_s = weighted_median(steps.mean_s, steps.count) if steps.is_folded else typical_step_s(steps)
    return steps.mean_s <= 1.5 * middle_s


def _skew(steps: Steps) -> float:
    """A bucket's median against its mean, as the steps after the last bucket show it."""
    buckets = np.flatnonzero(steps.count > 1)
    following_s = steps.duration_s[buckets[-1] + 1 :][:MOST_TO_JUDGE]
    # Slower ones than these would have kept rows of their own.
    alike_s = following_s[~(following_s > 1.25 * np.median(steps.longest_s[buckets[-FEWEST_TO_JUDGE:]]))]
    if len(alike_s) < max(FEWEST_TO_JUDGE, len(following_s) / 2) or alike_s.sum() <= 0:
        return 1.0
    return min(float(np.median(following_s) / alike_s.mean()), 1.0)


def middle_steps(durations: Floats) -> Ints:
    """The positions of the fifth of the steps around the median."""
    left_out = len(durations) * 2 // 5
    if not left_out:
        return np.argsort(durations, kind="stable")
    least, most = np.sort(durations)[[left_out, -left_out - 1]]
    near, below = np.flatnonzero((durations >= least) & (durations <= most)), np.count_nonzero(durations < least)
    return near[np.argsort(durations[near], kind="stable")][left_out - below : len(durations) - left_out - below]


def middle_rows(steps: Steps) -> Ints:
    """The rows around the median step. Their costs, over their steps, are a typical step that adds up."""
    if not steps.is_folded:
        return middle_steps(steps.duration_s)
    # A bucket can hide stalls, so single steps are better where enough are typical.
    typical_s = typical_step_s(steps)
    singles = np.flatnonzero(unselected(steps) & (np.abs(steps.duration_s - typical_s) <= 0.03 * typical_s))
    if len(singles) >= FEWEST_TO_JUDGE:
        return singles
    order, left_out = np.argsort(steps.mean_s, kind="stable"), steps.total * 2 // 5
    reached = np.cumsum(steps.count[order])
    return order[(reached > left_out) & (reached - steps.count[order] < steps.total - left_out)]
