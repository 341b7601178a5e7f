"""Joins made-up runs of `made_up.py` as the processes of one recording.

    recording = as_ranks([run.recording() for run in runs])
    recording = with_workers(cell.recording(), [worker(run.recording(), "worker 1"), ...])

A worker's steps stand for its tasks. Let it idle with `run.now += seconds`, between them.
"""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.nesting import restacked
from jupyter_prof.analysis.reshaping.combining import as_process, as_rank, combine, with_steps_of_ranks
from jupyter_prof.analysis.reshaping.restepping import in_steps_of
from jupyter_prof.model.recording import Process, SpanLabel, Spans, Tasks


def as_ranks(recordings):
    ranks = [
        as_rank(as_process(each, Process(f"rank {rank}", "rank", rank=rank, duration_s=each.wall_s)))
        for rank, each in enumerate(recordings)
    ]
    return replace(with_steps_of_ranks(combine(ranks), ranks[0]), wall_s=max(each.wall_s for each in ranks))


def worker(recording, name, task="work", role="worker", pool="Pool 1", **fields):
    steps = recording.steps
    zeros, label = np.zeros(len(steps), np.int64), np.full(len(steps), len(recording.labels))
    spans = Spans.concat([Spans(label, zeros, zeros, steps.start_s, steps.duration_s), recording.spans])
    recording = replace(
        recording,
        labels=(*recording.labels, SpanLabel(task, "task")),
        spans=restacked(spans),
        tasks=Tasks(zeros, label, steps.start_s, steps.duration_s, steps.duration_s, zeros + 1),
    )
    return as_process(recording, Process(name, role, pool, **{"duration_s": recording.wall_s} | fields))


def with_workers(main, workers):
    main = as_process(main, Process("main", "main", duration_s=main.wall_s))
    return combine([main, *(in_steps_of(main, each, 2_000_000) for each in workers)])
