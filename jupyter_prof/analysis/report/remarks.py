"""The sentences of a verdict that sum up over lines, or give advice."""

import numpy as np

from jupyter_prof.analysis.findings.activities import ONCE, OUTPUT
from jupyter_prof.analysis.findings.beneath import doing
from jupyter_prof.analysis.findings.devices import SYNC_ADVICE, device_names
from jupyter_prof.analysis.findings.fetching import Fetching, find_fetching
from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.findings.splits import find_splits
from jupyter_prof.analysis.report.gpu_remarks import gpu_remarks
from jupyter_prof.analysis.report.step_hint import step_hint
from jupyter_prof.analysis.steps.buckets import name_rows, usual_rows
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.units import format_seconds, format_share
from jupyter_prof.analysis.wording import capitalized
from jupyter_prof.model.columns import Bools
from jupyter_prof.model.finding import Finding

LEAST_FETCHING, LEAST_FETCHING_S, UNEVEN = 0.05, 1e-4, 0.1
LEAST_OUTPUT, LEAST_ONCE, LEAST_COST_S = 0.05, 0.1, 0.02
LEAST_PHASE = 0.01


def remarks(places: Places, findings: list[Finding], shown: list[Finding], is_part: bool) -> list[str]:
    """`shown` are the findings that come before the remarks, which do not repeat them."""
    if not len(places) or places.recording.wall_s <= 0:
        return gpu_remarks(places, is_part)
    said = " ".join(finding.message for finding in shown)
    fetching = find_fetching(places)
    sentences = gpu_remarks(places, is_part)
    waiting = [] if any(finding.kind == "data_wait" for finding in shown) else _fetching(places, fetching)
    sentences += [*_phases(places, fetching), *waiting, *_output(places), *_once(places, said)]
    if SYNC_ADVICE not in said and any(SYNC_ADVICE in finding.message for finding in findings):
        sentences.append(f"Some lines only wait for earlier {device_names(places.recording)} work. {SYNC_ADVICE}.")
    if not is_part and (hint := step_hint(places)):
        # Not through `code`, which would shorten a name that is there to be copied.
        sentences.append(f"To see this call step by step, add `--step {hint}`, which it enters repeatedly.")
    return sentences


def _phases(places: Places, fetching: Fetching | None) -> list[str]:
    steps, costs, usual = places.recording.steps, places.recording.costs, usual_rows(places.recording.steps)
    sentences = []
    for split in (each for each in find_splits(places) if each.has_phases):
        line_s = sum_by(positions(steps, costs.step), costs.time_s * (places.of_cost == split.place), len(steps) + 1)
        time_s = split.shares(places) * line_s
        is_of_steps = bool(min(line_s[:-1][usual].sum(), steps.duration_s[usual].sum()) > 0)
        counts = np.append(usual, False) if is_of_steps else np.ones(len(steps) + 1, bool)
        whole_s = steps.duration_s[usual].sum() if is_of_steps else places.recording.wall_s
        shares = time_s[:, counts].sum(axis=1) / whole_s
        called_back = places.total(costs.time_s * counts[positions(steps, costs.step)])[split.place] / whole_s
        called_back -= shares.sum()
        phases = {piece.name: float(share) for piece, share in zip(split.pieces, shares, strict=True) if piece.activity}
        if is_of_steps and fetching and fetching.place == split.place:
            # The user's dataset and collator are data too.
            in_callbacks = max(min(fetching.time_s[usual].sum() / whole_s - phases.get("data", 0), called_back), 0)
            phases["data"], called_back = phases.get("data", 0) + in_callbacks, called_back - in_callbacks
        ranked = sorted(phases.items(), key=lambda phase: -phase[1])
        named = [f"{name} {format_share(share)}" for name, share in ranked if share >= LEAST_PHASE]
        if len(named) > 1:
            of = f", as shares of {'a typical' if steps.total > 1 else 'the'} step" if is_of_steps else ""
            rest = f", and {format_share(called_back)} in functions of yours" * bool(called_back >= 2 * LEAST_PHASE)
            sentences.append(f"Inside {places.name(split.place, briefly=True)}{of}: {', '.join(named)}{rest}.")
    return sentences


def _fetching(places: Places, fetching: Fetching | None) -> list[str]:
    steps, origin = places.recording.steps, places.recording.step_origin
    if not fetching or (origin and origin.passes != 1):
        return []
    usual = usual_rows(places.recording.steps)
    typical, overall = (
        float(np.clip(fetching.time_s[rows].sum() / (steps.duration_s[rows].sum() or 1), 0, 1))
        for rows in (usual, slice(None))
    )
    is_worth_saying = (
        max(typical, overall) >= LEAST_FETCHING and fetching.time_s.sum() / steps.total >= LEAST_FETCHING_S
    )
    if not (is_worth_saying or (fetching.has_loader and typical >= LEAST_PHASE)):
        return []
    step = "a typical step" if steps.total > 1 else "the step"
    usual_s = float(steps.duration_s[usual].sum() / steps.count[usual].sum())
    amount = f"{format_share(typical)} of {step} ({format_seconds(typical * usual_s)})"
    where = f"to fetching at {places.name(fetching.place, briefly=True)}"
    if overall > typical + UNEVEN:
        return [f"Waiting for data: {format_share(overall)} of the steps’ time goes {where}, but {amount}."]
    return [f"Waiting for data: {amount} goes {where}."]


def _in_own_thread(places: Places, nodes: Bools) -> Bools:
    """For each sample."""
    samples = places.recording.samples
    found: Bools = nodes[samples.node] & (samples.lane == 0)
    return found


def _output(places: Places) -> list[str]:
    wall_s, amounts = places.recording.wall_s, []
    for activity, subject in zip(OUTPUT, ("progress bars take", "printing and logging take"), strict=True):
        rows = _in_own_thread(places, places.activities.among(activity))
        if (time_s := float(places.recording.samples.weight_s[rows].sum())) >= max(LEAST_OUTPUT * wall_s, LEAST_COST_S):
            amounts.append(f"{subject} {format_share(time_s / wall_s)} of the time ({format_seconds(time_s)})")
    return [capitalized(", and ".join(amounts)) + "."] if amounts else []


def _once(places: Places, said: str) -> list[str]:
    """For compiling and importing that is spread over lines or steps, or whose finding has no place in the verdict."""
    recording, sentences = places.recording, []
    for activity, stem in zip(ONCE, ("compil", "import"), strict=True):
        samples = recording.samples.take(_in_own_thread(places, places.activities.among(activity)))
        time_s = float(samples.weight_s.sum())
        if time_s < max(LEAST_ONCE * recording.wall_s, LEAST_COST_S) or stem in said:
            continue
        by_step_s = sum_by(positions(recording.steps, samples.step), samples.weight_s, len(recording.steps) + 1)[:-1]
        holding = recording.steps.take(by_step_s > 0.05 * by_step_s.max(initial=0))
        where = f", in {name_rows(holding)}" if by_step_s.sum() > 0.9 * time_s else ""
        amount = f"{format_share(time_s / recording.wall_s)} of the time ({format_seconds(time_s)})"
        sentences.append(f"{amount} goes to {doing(places, activity, places.sampled_s)}{where}.")
    return sentences
