"""The fields of a payload for the verdict, the source and the call tree, with their costs in each group of steps."""

import re

import numpy as np

from jupyter_prof.analysis.detail import group_rows
from jupyter_prof.analysis.report.call_tree import CallTree
from jupyter_prof.analysis.report.evidence import row_of, steps_to_select, typical_steps
from jupyter_prof.analysis.report.layers import Layers
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.span_totals import SpanCosts
from jupyter_prof.analysis.steps.buckets import typical_step_s
from jupyter_prof.analysis.steps.pauses import recorded_s
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.wording import code
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.finding import Finding
from jupyter_prof.model.recording import Recording
from jupyter_prof.views.labels import name_text, place_of, sentence
from jupyter_prof.views.listing import listing
from jupyter_prof.views.packing import Fields, deltas, floats, integers, pack, tick_for
from jupyter_prof.views.payload.gpu import gpu_edges, gpu_fields
from jupyter_prof.views.payload.groups import Groups, edges
from jupyter_prof.views.tables import run_facts, setup, shown_notes

MOST_MARKS, MOST_OTHER_LOOPS = 200, 20
FEWEST_GROUPS, MOST_RANKED_LABELS, MOST_COMPILED = 300, 200, 20
MOST_PRECISE_COSTS = 10_000
SAMPLE_UNIT_S = 1e-4


def fit_costs(summary: Summary, most_bytes: int) -> tuple[Fields, int]:
    recording = summary.recording
    # A measured cost takes two bytes or more, so a finer first try would be time lost.
    most_groups = max(len(recording.steps) * most_bytes // max(2 * len(recording.costs), most_bytes), FEWEST_GROUPS)
    most_nodes, most_labels = most_bytes // 20, MOST_RANKED_LABELS
    layers, spans = Layers(summary), summary.span_costs
    while True:
        tree = CallTree(summary.totals, most_nodes)
        fields = _costs(summary, tree, most_groups, layers, spans, most_labels)
        size = len(pack(fields))
        if size <= most_bytes or most_nodes == most_labels == 0:
            return fields, size
        shrink = 0.85 * most_bytes / size
        if min(most_groups, len(recording.steps)) > FEWEST_GROUPS:
            most_groups = max(int(min(most_groups, len(recording.steps)) * shrink), FEWEST_GROUPS)
        else:
            most_nodes, most_labels = int(min(most_nodes, len(tree)) * shrink), int(most_labels * shrink)


def _costs(
    summary: Summary, tree: CallTree, most_groups: int, layers: Layers, spans: SpanCosts, most_labels: int
) -> Fields:
    totals, recording, steps = summary.totals, summary.recording, summary.recording.steps
    ranges = [steps_to_select(totals, finding) for finding in summary.verdict]
    cuts = np.searchsorted(steps.number, [edge for each in ranges if each for edge in (each[0], each[1] + 1)])
    starts = group_rows(steps, most_groups, [*cuts.tolist(), *edges(recording), *gpu_edges(totals)])
    groups, typical = Groups(recording, starts), _typical_weights(recording)
    rows = np.unique(tree.row[tree.row >= 0]).tolist()
    line_index = {row: index for index, row in enumerate(rows)}
    compiled = [index for index, function in enumerate(recording.functions) if function.compiled_by][:MOST_COMPILED]
    functions = sorted({*tree.function.tolist(), *totals.lines.function[rows].tolist(), *compiled})
    function_index = {function: index for index, function in enumerate(functions)}
    reductions = []
    if len(starts) < len(steps):
        reductions.append(f"Its {steps.total:,} steps are in {len(starts):,} groups, with the slowest on their own.")
    if tree.folded:
        reductions.append(f"The {tree.folded:,} cheapest call paths are counted in their callers.")
    findings = [
        {
            "kind": finding.kind,
            "message": sentence(finding.message),
            "line": line_index.get(row_of(totals, finding), -1),
            "part": layers.part_named(finding.message, row_of(totals, finding)),
            "function": "" if finding.source else _function_named(recording, finding),
            "select": selected,
            "marks": finding.steps
            if selected and finding.kind != "growth" and len(finding.steps) <= MOST_MARKS
            else [],
        }
        for finding, selected in zip(summary.verdict, ranges, strict=True)
    ]
    return {
        **_run(summary),
        "findings": findings,
        "coloured": [line_index[row] for row in layers.rows if row in line_index],
        "functions": [_function(recording, function) for function in functions],
        "blocks": listing(totals, rows, function_index),
        "line_function": deltas(np.searchsorted(functions, totals.lines.function[rows])),
        "line_row": deltas(np.array(rows, np.int64)),
        "line_exact": integers(totals.lines.exact[rows]),
        "node_parent": deltas(tree.parent),
        "node_function": deltas(np.searchsorted(functions, tree.function)),
        "node_line": deltas(np.where(tree.row >= 0, np.searchsorted(rows, tree.row), -1)),
        "node_sampled": integers(tree.is_sampled),
        **_typical_step(summary, tree, typical),
        **_groups(recording, groups),
        **_by_group(summary, tree, groups, np.array(functions, np.int64)),
        **groups.facts(),
        **groups.parts(layers.parts, line_index, typical),
        **groups.memory(totals, rows),
        **groups.native_work(tree.place),
        **gpu_fields(totals, groups, tree.place),
        **groups.span_totals(summary.by_family.labels, spans, most_labels),
        **groups.operators(summary, line_index, most_labels),
        "reductions": reductions,
    }


def _function_named(recording: Recording, finding: Finding) -> str:
    """What a finding is about in a trace that has no lines."""
    names = (each.name for each in recording.functions if each.has_row and not each.has_lines)
    named = [name for name in names if name[:20] in finding.message and code(name) in finding.message]
    return name_text(min(named, key=lambda name: finding.message.index(code(name)), default=""))


def _run(summary: Summary) -> Fields:
    recording, origin = summary.recording, summary.recording.step_origin
    return {
        "name": name_text(recording.name),
        "engine": name_text(recording.engine),
        "start_s": float(recording.start_s),
        "wall_s": float(recording.wall_s),
        "recorded_s": float(recorded_s(recording)),
        "facts": [sentence(fact) for fact in run_facts(summary.totals)],
        "setup": setup(recording),
        "overhead_s": float(recording.overhead_s),
        "concurrent": bool(recording.costs.lane.any() or (recording.spans.lane != recording.spans.lane[:1]).any()),
        "headline": sentence(summary.headline),
        "remarks": [sentence(remark) for remark in summary.remarks],
        "change": sentence(summary.change),
        "other_loops": [name_text(other) for other in origin.others[:MOST_OTHER_LOOPS]] if origin else [],
        "notes": [sentence(note) for note in shown_notes(recording)],
    }


def _function(recording: Recording, index: int) -> Fields:
    function = recording.functions[index]
    file = recording.sources[function.source].file
    in_package = re.split(r"[/\\](?:site|dist)-packages[/\\]", file)[1:]
    return {
        "name": name_text(function.name),
        "place": name_text(f"{in_package[-1]}:{function.line}" if in_package else place_of(file, function.line)),
        "has_lines": bool(function.has_lines),
        "has_row": bool(function.has_row),
        "exact": bool(function.exact),
        **({"compiled_by": name_text(function.compiled_by)} if function.compiled_by else {}),
    }


def _typical_weights(recording: Recording) -> Floats:
    """For each step, what it adds to a typical step that is as long as the median one."""
    steps, middle = recording.steps, typical_steps(recording)
    middle_s = float(middle.duration_s.sum())
    scale = float(np.median(middle.mean_s)) / middle_s if middle_s else 0.0
    return np.where(np.isin(steps.number, middle.number), scale, 0.0)


def _typical_step(summary: Summary, tree: CallTree, weights: Floats) -> Fields:
    steps, costs = summary.recording.steps, summary.recording.costs
    typical_s = typical_step_s(steps)
    counts = np.isin(costs.step, steps.number[weights > 0]) & (tree.place[costs.node] >= 0)
    by_node, overlap = (
        floats(sum_by(tree.place[costs.node[counts]], each[counts] * weights.max(initial=0), len(tree)))
        for each in (costs.time_s, costs.time_s - summary.elapsed_s)
    )
    return {"typical_s": typical_s, "node_typical_s": by_node, "node_typical_overlap_s": overlap}


def _groups(recording: Recording, groups: Groups) -> Fields:
    durations = groups.sums(recording.steps.duration_s)
    tick_s = tick_for(float(np.median(durations)) if len(durations) else 0.0)
    start = np.rint((recording.steps.start_s[groups.starts] - recording.start_s) / tick_s).astype(np.int64)
    return {
        "group_tick_s": tick_s,
        "group_first": deltas(groups.firsts),
        "group_count": integers(groups.counts),
        "group_start": deltas(start),
        "group_s": floats(durations),
    }


def _by_group(summary: Summary, tree: CallTree, groups: Groups, functions: Ints) -> Fields:
    recording = summary.recording
    is_placed = tree.place[recording.costs.node] >= 0
    costs = recording.costs if is_placed.all() else recording.costs.take(is_placed)
    cost_keys, cost_of, cost_cells = groups.cells("cost", "node", tree.place[costs.node], costs.step)
    time_s = sum_by(cost_of, costs.time_s, cost_cells)
    waiting, overlap = (
        np.divide(sum_by(cost_of, part_s, len(time_s)), time_s, out=np.zeros(len(time_s)), where=time_s > 0)
        if part_s.any()
        else np.zeros(len(time_s))
        for part_s in (costs.wait_s, costs.time_s - summary.elapsed_s[is_placed])
    )
    own_hits = costs.hits * tree.is_kept[costs.node]

    calls = recording.calls.take(np.isin(recording.calls.function, functions))
    call_keys, call_of, call_cells = groups.cells(
        "call", "function", np.searchsorted(functions, calls.function), calls.step
    )

    # A sample matters only where it divides a line's time among the frames beneath it.
    divided = np.union1d(np.flatnonzero(tree.is_sampled), tree.parent[tree.is_sampled])
    samples = recording.samples.take(np.isin(tree.place[recording.samples.node], divided))
    sample_keys, sample_of, sample_cells = groups.cells("sample", "node", tree.place[samples.node], samples.step)
    weights = np.ceil(sum_by(sample_of, samples.weight_s, sample_cells) / SAMPLE_UNIT_S)
    return {
        **cost_keys,
        "cost_s": floats(time_s, 3 if len(time_s) <= MOST_PRECISE_COSTS else 2),
        "cost_wait_percent": integers(np.rint(100 * waiting).astype(np.int64)),
        "cost_elapsed": floats(1 - overlap),
        "cost_hits": integers(sum_by(cost_of, own_hits, cost_cells).astype(np.int64)),
        **call_keys,
        "call_count": integers(sum_by(call_of, calls.count, call_cells).astype(np.int64)),
        **sample_keys,
        "sample_weight": integers(weights.astype(np.int64)),
    }
