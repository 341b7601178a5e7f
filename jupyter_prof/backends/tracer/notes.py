"""Says what a native run sampled, folded or lost."""

from collections.abc import Iterator

import numpy as np

from jupyter_prof.analysis.keys import grouped
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.units import format_count, format_seconds
from jupyter_prof.backends.shared.assembly import Assembly
from jupyter_prof.backends.tracer.raw import NONE, Raw
from jupyter_prof.backends.tracer.steps import FoundSteps
from jupyter_prof.backends.tracer.tree import Tree
from jupyter_prof.contract.buffer import to_keep_within
from jupyter_prof.contract.context import Context
from jupyter_prof.model.recording import Costs

MOST_NAMES = 3
NOTABLE_MISSED_SHARE, NOTABLE_FOLDING_S = 0.1, 0.1


def _listed(names: list[str]) -> str:
    shown, more = [f"`{name}`" if name != "<module>" else "top-level code" for name in names], len(names) - MOST_NAMES
    shown[MOST_NAMES:] = [f"{more:,} more"] if more > 0 else []
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _sampled_functions(assembly: Assembly, tree: Tree, costs: Costs) -> list[str]:
    """The costliest first."""
    sites, (nodes, of_cost) = assembly.sites(), grouped(costs.node)
    site = assembly.nodes().site[nodes]
    is_sampled = ~sites.exact[site] & ~np.isin(site, list(tree.uncounted_sites))
    functions = sites.function[site[is_sampled]]
    time_s = sum_by(functions, sum_by(of_cost, costs.time_s, len(nodes))[is_sampled], len(assembly.functions))
    ranked = sorted(np.unique(functions).tolist(), key=lambda function: -time_s[function])
    return list(dict.fromkeys(assembly.functions[function].name for function in ranked))


def notes(
    raw: Raw, context: Context, assembly: Assembly, tree: Tree, costs: Costs, found: FoundSteps, is_part: bool
) -> Iterator[str]:
    step_loop = found.loop
    if raw.failure:
        yield f"Recording stopped early, because {raw.failure}. What ran after that is missing."
    elif sampled := _sampled_functions(assembly, tree, costs):
        why = "Lines that the hooks could not follow" if context.options.exact else "Hot lines"
        advice = "" if context.options.exact else " Use --exact to count them all."
        yield f"{why} in {_listed(sampled)} were sampled: times are estimates, and counts are lower bounds.{advice}"
    if retired := [code.object.co_qualname for code in raw.codes.values() if code.is_named and code.is_retired]:
        what = "spans and NVTX ranges" if context.options.nvtx else "spans"
        yield f"{_listed(retired)} ran too often to mark each call, so later calls have no {what}."
    if context.emitter:
        yield from _step_range_notes(raw, step_loop)
    if context.options.schedule and _followed_another(raw, step_loop):
        yield "For part of the run, the schedule followed another loop than the report's. Use --step to fix one."
    if not raw.is_sampling:
        yield (
            "This system does not let the sampler read the process's own memory, so all user code was traced, "
            "which slows it, and nothing is known of what ran inside library calls."
        )
    if raw.missed_samples > max(NOTABLE_MISSED_SHARE * len(raw.samples), 10):
        yield f"{format_count(raw.missed_samples, 'sample')} of a changing stack could not be read, and were left out."
    yield from _folding_notes(raw, found, context, is_part)
    if np.isin(assembly.nodes().site[costs.node], list(tree.uncounted_sites)).any():
        yield "A loop whose body opens with a `while` can share that loop's instructions. Its header then has no hits."
    for file in sorted(tree.stale_files):
        yield f"`{file}` has changed since it was imported, so its text may not match its costs, and hits may be off."


def _followed_another(raw: Raw, step_loop: int) -> bool:
    return raw.has_switched_loops or raw.followed_loop not in (NONE, step_loop)


def _step_range_notes(raw: Raw, step_loop: int) -> Iterator[str]:
    if step_loop != NONE and raw.loops[step_loop].is_retired:
        yield "NVTX `step` ranges mark single passes, and stop where the loop proved too hot to mark."
    elif step_loop != NONE and raw.loops[step_loop].stride > 1:
        yield "NVTX `step` ranges mark single passes, not the report's runs of passes."
    elif _followed_another(raw, step_loop):
        yield "For part of the run, NVTX `step` ranges followed another loop than the report's. Use --step to fix one."


def _folding_notes(raw: Raw, found: FoundSteps, context: Context, is_part: bool) -> Iterator[str]:
    """Those of a part have no figures, since parts are joined with their notes."""
    within, markers_s = to_keep_within(context.options.buffer_mb), context.reported.buffer.folding_s
    if found.counts is not None and is_part:
        yield f"{within}, older steps were folded into buckets. The slowest kept their own rows."
    elif found.counts is not None:
        buckets = found.counts[found.counts > 1]
        yield (
            f"{within}, {format_count(int(buckets.sum()), 'older step')} were folded into "
            f"{format_count(len(buckets), 'bucket')}. Totals are exact, and the slowest steps kept their own rows."
        )
    pauses, gaps = raw.pauses
    # The count includes calls in pauses, which would have been left out anyway.
    if raw.dropped_spans and (is_part or len(pauses) > len(gaps)):
        yield f"{within}, the timeline leaves out older, short calls."
    elif raw.dropped_spans:
        yield f"{within}, the timeline leaves out {format_count(raw.dropped_spans, 'older, short call')}."
    if raw.are_samples_thinned:
        yield f"{within}, older samples were thinned out."
    if raw.are_stacks_cut:
        yield f"{within}, later samples leave out the frames that had not been seen before."
    if raw.is_tree_flat:
        yield f"{within}, later call paths start at their function, so their callers' totals are too low."
    if raw.is_tree_full:
        yield f"{within}, functions that were first called late have no hits, and their time is on their callers."
    if raw.shared_threads:
        yield f"{format_count(raw.shared_threads, 'thread')} took over the lanes of threads that had ended."
    if raw.folding_s + markers_s > NOTABLE_FOLDING_S and not is_part:
        yield f"Folding took {format_seconds(raw.folding_s + markers_s)}, which is off the clock."
