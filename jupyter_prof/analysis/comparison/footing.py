"""Puts two runs on one footing: equal items, equally many recorded steps, and the functions that both could see."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.comparison.matching import ABSENT, file_name, match_functions
from jupyter_prof.analysis.findings.items import counted_items
from jupyter_prof.analysis.steps.recorded import without_pauses
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.recording import Recording


class Footing:
    def __init__(self, before: Totals, after: Totals) -> None:
        runs = before.recording, after.recording
        (old_items, old_s), (new_items, _) = map(counted_items, runs)
        self.by_item = min(old_items, new_items) > 0 and old_items != new_items
        self.wall_before_s = runs[0].wall_s + (old_s * (new_items / old_items - 1) if self.by_item else 0)
        """What the first run would have taken for the second's items."""
        recorded = [without_pauses(run) for run in runs]
        old, new = (counted_items(run)[0] if self.by_item else run.steps.total for run in recorded)
        is_partial = any(run.steps.total < whole.steps.total for run, whole in zip(recorded, runs, strict=True))
        self.units = new if min(old, new) > 0 and (self.by_item or is_partial) else 0
        """How many items or recorded steps the costs of both runs are for. 0 if they are simply those of the runs."""
        self.factor = new / old if self.units else 1.0
        self.reach = (new_items if self.by_item else runs[1].steps.total) / new if self.units else 1.0
        """From the second run's recorded steps to all of them."""
        self.before = before if self.factor == 1 else Totals(_scaled(recorded[0], self.factor, self.by_item))
        self.after = after
        self.has_lines = all(len(each.lines) or not each.recording.wall_s for each in (before, after))
        self.left_out = 0
        """How many functions only one of the tools measures."""
        if not self.has_lines and runs[0].engine != runs[1].engine:
            self._keep_shared_functions()

    def _keep_shared_functions(self) -> None:
        """cProfile has a row for every library function. Their time goes to the callers, as in a run of ours."""
        both = self.before, self.after
        own_files = {file_name(source.file) for each in both for source in each.recording.sources if source.text}
        pairs, narrowed = match_functions(*both), []
        if all(ABSENT in pair for pair in pairs):
            return
        for side, totals in enumerate(both):
            recording, functions = totals.recording, list(totals.recording.functions)
            for index in (totals.functions.function[pair[side]] for pair in pairs if pair[1 - side] == ABSENT):
                function = functions[index]
                if function.name.endswith(">") or file_name(recording.sources[function.source].file) not in own_files:
                    functions[index] = replace(function, has_row=False)
                    self.left_out += 1
            narrowed.append(Totals(replace(recording, functions=tuple(functions))))
        self.before, self.after = narrowed


def _scaled(recording: Recording, factor: float, by_item: bool) -> Recording:
    """What lies outside the steps, or in steps that counted no items, stays as it is."""
    steps, costs = recording.steps, recording.costs
    is_scaled = np.isfinite(recording.step_tags.items) if by_item else np.ones(len(steps), bool)
    of_step, of_cost = (
        np.where(each, factor, 1.0) for each in (is_scaled, np.isin(costs.step, steps.number[is_scaled]))
    )
    return replace(
        recording,
        wall_s=recording.wall_s + float((steps.duration_s * (of_step - 1)).sum()),
        steps=replace(steps, duration_s=steps.duration_s * of_step),
        costs=replace(costs, time_s=costs.time_s * of_cost, wait_s=costs.wait_s * of_cost),
    )
