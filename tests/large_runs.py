"""Made-up recordings of any size. Their times are noisy, so they compress as badly as real ones."""

from dataclasses import replace

import numpy as np
from made_up import Run

from jupyter_prof.model import recording as model

SPIKE_LINE = "flush(cache)"


def large_run(steps, spans, lines=12, lanes=4, depths=3, step_s=0.004):
    """The step two thirds of the way is 30 times as slow, at `SPIKE_LINE`."""
    random = np.random.default_rng(0)
    outline = Run(f"for step in range({steps})")
    with outline.step():
        for line in range(lines):
            stage = f"stage_{line // 4}"
            outline.spend(0, f"x = {stage}(x)", (stage, f"x = transform_{line}(x, {random.integers(10**9)})"))
        outline.spend(0, SPIKE_LINE)
    recording = outline.recording()
    leaves = np.setdiff1d(np.arange(len(recording.nodes)), recording.nodes.parent)
    shares = random.dirichlet(np.ones(lines))
    time_s = np.column_stack([step_s * shares * random.lognormal(0, 0.15, (steps, lines)), np.zeros(steps)])
    time_s[spike_step(steps), -1] = 29 * step_s
    step, column = np.nonzero(time_s)
    zeros, durations = np.zeros(len(step), np.int64), time_s.sum(axis=1)
    return replace(
        recording,
        wall_s=float(durations.sum()),
        lanes=(model.Lane("MainThread"), *(model.Lane(f"worker_{lane}") for lane in range(1, lanes))),
        steps=model.Steps(np.arange(steps), np.cumsum(durations) - durations, durations, np.zeros(steps)),
        costs=model.Costs(step, zeros, leaves[column], zeros + 1, time_s[step, column], zeros * 0.0),
        samples=model.Samples.from_rows(),
        spans=_nested_spans(random, spans, lanes, depths, float(durations.sum()), len(recording.labels)),
    )


def spike_step(steps):
    return steps * 2 // 3


def _nested_spans(random, count, lanes, depths, wall_s, labels):
    tracks = []
    for lane in range(lanes):
        turns = random.lognormal(0, 1, -(-count // (lanes * depths)))
        length = turns * wall_s / (turns.sum() or 1)
        start = np.cumsum(length) - length
        for depth in range(depths):
            inset, kept = random.uniform(0, 0.1, len(turns)), random.uniform(0.5, 0.9, len(turns))
            start, length = start + inset * length, kept * length
            same = np.zeros(len(turns), np.int64)
            tracks.append(model.Spans(random.integers(1, labels, len(turns)), same + lane, same + depth, start, length))
    spans = model.Spans.concat(tracks)
    return spans.take(np.argsort(spans.start_s, kind="stable")[:count])
