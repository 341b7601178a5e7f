"""Where no line explains a pattern, as under `--level marks`: the annotation that does."""

import numpy as np

from jupyter_prof.analysis.findings.causes import EXPLAINS
from jupyter_prof.analysis.findings.pattern import Pattern
from jupyter_prof.analysis.span_totals import with_families
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.recording import Recording, Spans

MOST_CANDIDATES = 100


def range_that_differs(recording: Recording, pattern: Pattern) -> str:
    """The name of the innermost range that holds most of the extra time, or nothing."""
    recording = with_families(recording)
    spans, steps = recording.spans, recording.steps
    is_range = np.array([label.kind == "range" for label in recording.labels], bool)
    total_s = sum_by(spans.label, spans.duration_s, len(is_range)) * is_range
    least_s = EXPLAINS * pattern.middle(pattern.rise(steps.mean_s))
    found = []
    for label in np.argsort(-total_s)[:MOST_CANDIDATES].tolist():
        if total_s[label] >= least_s > 0:
            own = spans.take(spans.label == label)
            in_steps_s = _time_before(own, steps.start_s + steps.duration_s) - _time_before(own, steps.start_s)
            in_steps_s = steps.per_step(in_steps_s)
            if pattern.middle(pattern.rise(in_steps_s)) >= least_s:
                # Another thread's range may only have waited.
                found.append((bool(own.lane.min() > 0), float(in_steps_s[pattern.slow].sum()), label))
    return recording.labels[min(found)[2]].name if found else ""


def _time_before(spans: Spans, time_s: Floats) -> Floats:
    def since(edges_s: Floats) -> Floats:
        edges_s = np.sort(edges_s)
        passed = np.searchsorted(edges_s, time_s)
        return np.asarray(passed * time_s - np.append(0, np.cumsum(edges_s))[passed])

    return since(spans.start_s) - since(spans.start_s + spans.duration_s)
