"""The few sentences that open a report. `wording.split_code` finds the code in them."""

import numpy as np

from jupyter_prof.analysis.findings.elapsed import elapsed_by_cost
from jupyter_prof.analysis.findings.items import counted_items
from jupyter_prof.analysis.findings.places import places_of
from jupyter_prof.analysis.steps.buckets import middle_rows, typical_step_s
from jupyter_prof.analysis.steps.pauses import recorded_counts
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import format_change, format_count, format_seconds, format_share
from jupyter_prof.analysis.wording import code, format_amount, split_code
from jupyter_prof.model.finding import GPU_KINDS, PROCESS_KINDS, STEADY_KINDS, Finding
from jupyter_prof.model.recording import Recording, StepOrigin

MOST_FINDINGS, MOST_IDLING = 4, 2


def headline(totals: Totals, is_part: bool = False) -> str:
    recording, steps = totals.recording, totals.recording.steps
    parts = [format_seconds(recording.wall_s)]
    origin = _origin(recording.step_origin) if recording.step_origin else ""
    if len(steps) == 0:
        end_s = recording.start_s + recording.wall_s
        parts.append(f"from {format_seconds(recording.start_s)} to {format_seconds(end_s)}" if is_part else "no steps")
    elif not is_part:
        parts.append(format_count(steps.total, "step") + origin)
    elif steps.total == 1:
        parts.append(f"step {steps.number[0]}{origin}")
    else:
        parts.append(f"steps {steps.number[0]}–{steps.last[-1]}{origin}")
    epochs = recording.step_tags.epoch
    epochs = np.unique(epochs[epochs >= 0])
    # A bucket has the epoch of its first step.
    if (count := int(np.ptp(epochs)) + 1 if steps.is_folded and len(epochs) else len(epochs)) > 1:
        outer = recording.step_origin.outer if recording.step_origin else ""
        is_epoch = not outer or "epoch" in outer.lower()
        parts[-1] += f" in {count:,} " + ("epochs" if is_epoch else f"passes of {code(outer)}")
    if len(recording.pauses) and (recorded := int(recorded_counts(recording).sum())) < steps.total:
        parts.append(f"{recorded:,} recorded" if recorded else "no lines recorded")
    if steps.total > 1:
        parts.append(f"{'typical' if len(steps) > 1 else 'mean'} step {format_seconds(typical_step_s(steps))}")
    items, time_s = counted_items(recording)
    if items and time_s:
        parts.append(f"{format_amount(items / time_s)} items/s")
    return " · ".join(parts)


def overhead(recording: Recording) -> str:
    """An engine that cannot estimate its cost leaves it at zero, which is not to be taken for none."""
    if not recording.overhead_s:
        is_costly = recording.engine == "line_profiler"
        return "Times include line_profiler’s own cost, of which there is no estimate." if is_costly else ""
    share = f" ({format_share(recording.overhead_s / recording.wall_s)})" if recording.wall_s else ""
    return f"Estimated overhead: {format_seconds(recording.overhead_s)}{share}."


def _origin(origin: StepOrigin) -> str:
    passes = {0: " of many passes", 1: ""}.get(origin.passes, f" of {origin.passes:,} passes")
    return f"{passes} of {code(origin.description)}"


def verdict(findings: list[Finding]) -> list[Finding]:
    """The greatest of each kind has a place before a second of any. Steady costs go last, as tables show them too."""
    idling = [each for each in findings if each.kind == "gpu_idle"]
    findings = [each for each in findings if each not in idling[MOST_IDLING:]]
    findings = [each for each in findings if not any(_repeats(each, other) for other in idling[:MOST_IDLING])]
    # A hotspot that says what the workers ran adds to what an idle pool says of its line.
    serial = {(each.file, each.line) for each in findings if each.kind == "idle_pool"}
    repeats = [each for each in findings if each.kind == "hotspot" and (each.file, each.line) in serial]
    findings = [each for each in findings if each not in repeats or " to run `" in each.message]
    ranked = sorted(findings, key=lambda finding: (finding.kind in STEADY_KINDS, finding.kind == "hotspot"))
    kinds = [finding.kind for finding in ranked]
    # No table of times would show memory, or what the GPU and other processes wait for.
    order = sorted(
        range(len(ranked)),
        key=lambda i: (kinds.index(kinds[i]) < i, kinds[i] not in ("memory", *GPU_KINDS, *PROCESS_KINDS)),
    )
    return [ranked[index] for index in sorted(order[: MOST_FINDINGS + bool(set(GPU_KINDS) & set(kinds))])]


def _repeats(finding: Finding, idling: Finding) -> bool:
    """Whether it is the cost of the same line or call during which the GPU idles."""
    own, named = ([text for is_code, text in split_code(each.message) if is_code] for each in (finding, idling))
    is_same_line = not finding.line or (finding.file, finding.line) == (idling.file, idling.line)
    return finding.kind == "hotspot" and is_same_line and " under `" not in finding.message and own[0] in named


def against_typical_step(part: Totals, whole: Totals) -> str:
    """One line on how some steps differ from the run's typical step, which is the one that the viewer shows."""
    steps, selected = whole.recording.steps, part.recording.steps
    if not 0 < len(selected) < len(steps) or len(steps) < 3:
        return ""
    middle, costs = steps.take(middle_rows(steps)), whole.recording.costs
    typical_s, places = float(middle.duration_s.sum()) / middle.total, places_of(whole)
    change_s = float(selected.duration_s.sum()) / selected.total - typical_s
    opening = f"Against the typical step of {format_seconds(typical_s)}: {format_change(change_s)}"
    opening += " a step" if selected.total > 1 else ""
    recorded = places.recording.steps
    if not np.isin(selected.number, recorded.number).all():
        return f"{opening}. No lines were recorded {'there' if selected.total == 1 else 'in some of them'}."
    middle, count = (
        recorded.take(middle_rows(recorded)),
        int(recorded.count[np.isin(recorded.number, selected.number)].sum()),
    )
    weights = np.isin(costs.step, selected.number) / count - np.isin(costs.step, middle.number) / middle.total
    towards_s = places.own((elapsed_by_cost(places) * weights)[places.rows]) * np.sign(change_s)
    working_s = np.where(places.is_relay, 0, towards_s)
    for parts_s in (working_s, towards_s):
        if abs(change_s) > 0.1 * typical_s and parts_s.max(initial=0) >= abs(change_s) / 4:
            extent = "mostly" if parts_s.max() > abs(change_s) / 2 else "partly"
            return f"{opening}, {extent} at {places.name(int(parts_s.argmax()))}."
    return f"{opening}."
