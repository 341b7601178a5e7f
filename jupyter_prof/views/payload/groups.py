"""The fields of a payload that are kept for each group of steps, beside the costs. Each is absent where it is empty."""

import numpy as np

from jupyter_prof.analysis.counters import energy_by_step
from jupyter_prof.analysis.keys import grouped, looked_up
from jupyter_prof.analysis.report.layers import Part
from jupyter_prof.analysis.report.line_use import memory_rows
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.span_totals import SpanCosts, label_totals
from jupyter_prof.analysis.steps.buckets import offsets
from jupyter_prof.analysis.steps.pauses import paused_in_steps, recorded_counts, recorded_steps
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import OUTSIDE, Recording, SpanLabel
from jupyter_prof.views.colours import checked_colour
from jupyter_prof.views.labels import name_text
from jupyter_prof.views.packing import Fields, deltas, floats, integers
from jupyter_prof.views.payload.tracks import label_fields

MOST_EDGES = 200


def edges(recording: Recording) -> list[int]:
    """The positions at which a group should begin: where an epoch does, and where recording starts or stops."""
    changes = [np.flatnonzero(np.diff(each)) + 1 for each in (recording.step_tags.epoch, recorded_steps(recording))]
    return [position for each in changes if len(each) <= MOST_EDGES for position in each.tolist()]


class Groups:
    """The group after the last is the time outside the steps."""

    def __init__(self, recording: Recording, starts: Ints) -> None:
        self._recording, self.starts = recording, starts
        self.firsts = recording.steps.number[starts]
        self._rows = np.diff(starts, append=len(recording.steps))
        self.counts = np.diff(offsets(recording.steps)[starts], append=recording.steps.total)

    def sums(self, by_step: Floats | Bools | Ints) -> Floats:
        group = np.repeat(np.arange(len(self.starts)), self._rows)
        return sum_by(group, by_step.astype(np.float64), len(self.starts))

    def cells(self, prefix: str, owner: str, owners: Ints, steps: Ints) -> tuple[Fields, Ints, int]:
        """The key columns of a sparse table, each row's cell in it, and its length."""
        width = len(self.firsts) + 1
        keys, cell_of = grouped(owners * width + looked_up(self._of_steps, steps))
        owners = keys // width
        return (
            {f"{prefix}_{owner}": deltas(owners), f"{prefix}_group": deltas(keys - owners * width)},
            cell_of,
            len(keys),
        )

    def _of_steps(self, steps: Ints) -> Ints:
        return np.where(steps == OUTSIDE, len(self.firsts), np.searchsorted(self.firsts, steps, "right") - 1)

    def facts(self) -> Fields:
        recording, tags = self._recording, self._recording.step_tags
        fields: Fields = {}
        skipped = recording.steps.last[self.starts + self._rows - 1] - (self.firsts + self.counts - 1)
        if skipped.any():
            fields["group_skipped"] = integers(skipped)
        if (steps := recording.steps).is_folded:
            longest_s = np.maximum.reduceat(np.where(steps.count > 1, steps.longest_s, steps.duration_s), self.starts)
            fields["group_longest_s"] = floats(np.nan_to_num(longest_s))
        if len(recording.pauses):
            fields["group_paused_s"] = floats(self.sums(paused_in_steps(recording)))
            fields["group_recorded"] = integers(self.sums(recorded_counts(recording)).astype(np.int64))
        if (joules := energy_by_step(recording)) is not None:
            fields["group_joules"] = floats(self.sums(joules))
        if len(np.unique(tags.epoch[tags.epoch >= 0])) > 1 or (tags.epoch > 0).any():
            fields["group_epoch"] = deltas(tags.epoch[self.starts])
        if np.isfinite(tags.items).any():
            fields["group_items"] = floats(self.sums(tags.items).clip(-1e38, 1e38), 4)
        if (tags.label >= 0).any():
            is_shared = np.minimum.reduceat(tags.label, self.starts) == np.maximum.reduceat(tags.label, self.starts)
            labels, label_of = np.unique(np.where(is_shared, tags.label[self.starts], -1), return_inverse=True)
            fields["step_labels"] = [name_text(recording.step_labels[each]) if each >= 0 else "" for each in labels]
            fields["group_label"] = deltas(label_of)
        return fields

    def parts(self, parts: list[Part], line_index: dict[int, int], typical: Floats) -> Fields:
        """`typical` is each step's weight in the typical one."""
        if not parts:
            return {}
        return {
            "parts": [
                [
                    name_text(each.name),
                    line_index.get(each.row, -1),
                    float((each.seconds * typical).sum()),
                    checked_colour(each.colour),
                ]
                for each in parts
            ],
            "part_outside_s": floats(np.array([each.outside_s for each in parts])),
            "part_s": floats(np.concatenate([self.sums(each.seconds) for each in parts])),
        }

    def memory(self, totals: Totals, rows: list[int]) -> Fields:
        memory, row = self._recording.line_memory, memory_rows(totals)
        is_kept = np.isin(row, rows) & ((memory.growth_bytes != 0) | (memory.peak_bytes != 0))
        if not is_kept.any():
            return {}
        memory, line = memory.take(is_kept), np.searchsorted(rows, row[is_kept])
        keys, cell_of, size = self.cells("memory", "slot", 2 * line + memory.on_gpu, memory.step)
        peak = np.zeros(size)
        np.maximum.at(peak, cell_of, memory.peak_bytes)
        return {
            **keys,
            "memory_growth": floats(sum_by(cell_of, memory.growth_bytes, size)),
            "memory_peak": floats(peak),
        }

    def native_work(self, place: Ints) -> Fields:
        work = self._recording.native_work.take(place[self._recording.native_work.node] >= 0)
        if not len(work):
            return {}
        keys, cell_of, size = self.cells("native", "node", place[work.node], work.step)
        return {**keys, "native_s": floats(sum_by(cell_of, work.cpu_s, size), 2)}

    def operators(self, summary: Summary, line_index: dict[int, int], most: int) -> Fields:
        found, of_cost = summary.line_operators
        if not len(found := found.take(slice(most))):
            return {}
        is_kept = (of_cost >= 0) & (of_cost < len(found))
        costs, labels = summary.span_costs.take(is_kept), summary.by_family.labels
        keys, cell_of, size = self.cells("operator", "index", of_cost[is_kept], costs.step)
        return {
            **keys,
            "operators": [
                [line_index.get(row, -1), name_text(labels[label].name)]
                for row, label in zip(found.row.tolist(), found.label.tolist(), strict=True)
            ],
            "operator_count": integers(np.bincount(cell_of, minlength=size)),
            "operator_self_s": floats(sum_by(cell_of, costs.self_s, size)),
        }

    def span_totals(self, names: tuple[SpanLabel, ...], costs: SpanCosts, most: int) -> Fields:
        """Of the labels with the most time of their own, and those with the most in all."""
        totals = label_totals(costs)
        labels = np.union1d(totals.label[:most], totals.label[np.argsort(-totals.total_s, kind="stable")[: most // 4]])
        if not len(labels):
            return {}
        costs = costs.take(np.isin(costs.label, labels))
        keys, cell_of, size = self.cells("ranked", "label", np.searchsorted(labels, costs.label), costs.step)
        return {
            **keys,
            "ranked_labels": [label_fields(names[each]) for each in labels],
            "unranked_labels": len(totals) - len(labels),
            "ranked_count": integers(np.bincount(cell_of, costs.count, size).astype(np.int64)),
            "ranked_total_s": floats(sum_by(cell_of, costs.total_s, size)),
            "ranked_self_s": floats(sum_by(cell_of, costs.self_s, size)),
        }
