"""The findings survive any recording as a rank, a worker or a loader."""

from dataclasses import replace

import numpy as np
import pytest
from made_up import Run, awkward_runs, blocked_loop_run, training_run
from made_up_processes import as_ranks, with_workers, worker

from jupyter_prof.analysis.processes.rank_waits import rank_waits
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.reshaping.narrowing import narrow
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.recording import Samples


def scheduled():
    run = Run()
    for step in range(30):
        with run.step(), run.paused(step % 5 < 2):
            run.spend(0.01 + 0.2 * (step % 7 == 3), "dist.barrier()", waiting=True)
    return run.recording()


TRAINING = training_run().recording()
RUNS = awkward_runs() | {
    "training": TRAINING,
    "tasks": blocked_loop_run().recording(),
    "scheduled": scheduled(),
    "no samples": replace(TRAINING, engine="line_profiler", samples=Samples.from_rows()),
    "no lines": replace(TRAINING, functions=tuple(replace(each, has_lines=False) for each in TRAINING.functions)),
}
del RUNS["many steps"]
JOINS = {
    "ranks": lambda run: as_ranks([run, run]),
    "one rank": lambda run: as_ranks([run]),
    "unlike ranks": lambda run: as_ranks([TRAINING, run, TRAINING]),
    "workers": lambda run: with_workers(run, [worker(run, "worker 1"), worker(TRAINING, "worker 2")]),
    "idle workers": lambda run: with_workers(run, [worker(run, "worker 1", slots=8)]),
    "loaders": lambda run: with_workers(TRAINING, [worker(run, "loader 1", role="loader")]),
    "lost": lambda run: with_workers(run, [worker(Run().recording(), "worker 1", loss="was killed")]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("name", RUNS)
def test_every_summary_is_finite(name, join):
    recording = JOINS[join](RUNS[name])
    whole = Summary(Totals(recording))
    part = Summary(Totals(narrow(recording, 0.3 * recording.wall_s, 0.4 * recording.wall_s)), within=whole)
    for summary in (whole, part):
        said = " ".join([summary.change, *summary.remarks, *(each.message for each in summary.findings)])
        assert "nan" not in said
        assert all(0 <= each.cost_s <= recording.wall_s * 1.001 for each in summary.findings)
        assert len(summary.elapsed_s) == len(summary.recording.costs)
        assert np.isfinite(summary.elapsed_s).all()
        assert np.isfinite(summary.parts.costs.time_s).all()
        waits_s = rank_waits(summary.totals)
        assert ((waits_s >= 0) & (waits_s <= summary.recording.rank_steps.duration_s)).all()
