"""Findings on made-up pools and data loaders."""

from dataclasses import replace

import numpy as np
import pytest
from made_up import Library, Run
from made_up_processes import with_workers, worker

from jupyter_prof.analysis.findings.places import places_of
from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.processes.unfollowed import waited_for
from jupyter_prof.analysis.processes.upkeep import with_upkeep
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.reshaping.narrowing import narrow_to_steps
from jupyter_prof.analysis.reshaping.overrun import within_run
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.recording import Process

WAIT = Library("threading.py", "Condition.wait")
MAP = "results = pool.map(work, items)", Library("multiprocessing/pool.py", "Pool.map"), WAIT
SCORE = "scores = score(model)", Library("joblib/parallel.py", "Parallel._retrieve")
FETCH = "for x in loader:", Library("torch/utils/data/dataloader.py", "_BaseDataLoaderIter.__next__"), WAIT
WORK, STALL = (("work", "y = transform(x)"),), (("work", "retry(x)"),)
FIT = ("_fit_and_score", ""), Library("sklearn/tree/_classes.py", "DecisionTreeClassifier.fit")


class Job:
    """A cell whose pool gives each task to the worker that is free first."""

    def __init__(self, workers=2, loop="for step in range(30)"):
        self.cell, self.workers = Run(loop), [Run() for _ in range(workers)]
        for run in (self.cell, *self.workers):
            # So that all lay out the same source.
            for stack in (WORK, STALL, FIT[:1]):
                run.spend(0, *stack)

    def hand(self, seconds, stack=WORK, extra=lambda worker: 0, gap_s=0.0):
        run = min(self.workers, key=lambda each: max(each.now, self.cell.now))
        run.now = max(run.now, self.cell.now) + gap_s
        with run.step():
            run.spend(seconds, *stack)
            if extra_s := extra(self.workers.index(run)):
                run.spend(extra_s, *STALL)
        return run.now

    def wait(self, line=MAP, until_s=None):
        until_s = max(each.now for each in self.workers) if until_s is None else until_s
        self.cell.spend(max(until_s - self.cell.now, 0), *line, waiting=True)

    def map(self, durations, line=MAP, **how):
        for seconds in durations:
            self.hand(seconds, **how)
        self.wait(line)
        return self

    def summary(self, role="worker"):
        def recorded(run):
            own = run.recording(wall_s=self.cell.now)
            functions = (replace(f, has_lines=f.has_lines and f.name != "_fit_and_score") for f in own.functions)
            return replace(own, functions=tuple(functions))

        workers = [worker(recorded(run), f"{role} {n}", role=role) for n, run in enumerate(self.workers, 1)]
        return Summary(Totals(with_workers(recorded(self.cell), workers)))


def messages(summary):
    return [each.message for each in summary.verdict]


def test_the_workers_line_has_the_cells_wait():
    assert messages(Job(4).map([0.05] * 40).summary()) == ["Hotspot: `transform(x)` in `work`, 100%, in 4 workers."]


def test_work_without_lines_stays_with_the_line_that_waits():
    summary = Job().map([0.1] * 10, SCORE, stack=FIT).map([0.1] * 30).summary()
    assert messages(summary) == [
        "Hotspot: `transform(x)` in `work`, 75%, in 2 workers.",
        "Hotspot: `score(model)`, 25%, spent waiting for 2 workers to run `_fit_and_score`, "
        "mostly inside `DecisionTreeClassifier.fit`.",
    ]
    rows = summary.totals.line_paths.nearest[summary.recording.costs.node]
    assert summary.elapsed_s[rows >= 0].sum() == pytest.approx(2)
    assert not summary.elapsed_s[rows < 0].any()


def test_a_line_that_runs_in_the_cell_too():
    job = Job(8)
    job.cell.spend(0.8, "[work(x) for x in items]", *WORK)
    (found,) = [each for each in job.map([0.1] * 16).summary().findings if each.kind == "hotspot"]
    assert found.message == "Hotspot: `transform(x)` in `work`, 100%, in the cell and in 8 workers."


@pytest.mark.parametrize("workers", [2, 4, 32])
@pytest.mark.parametrize("spread", [0, 0.2, 0.5])
def test_a_healthy_pool_has_only_hotspots(workers, spread):
    for seed in range(3):
        job = Job(workers).map(0.02 * np.random.default_rng(seed).lognormal(0, spread, 20 * workers))
        assert {each.kind for each in job.summary().findings} == {"hotspot"}


def test_a_worker_whose_tasks_all_take_longer():
    first = Job(3).map([0.02] * 90, extra=lambda worker: 0.06 * (worker == 1)).summary().verdict[0]
    assert (first.kind, first.source, first.steps) == ("straggler", "retry(x)", [])
    assert first.message.startswith("Worker 2 is a straggler: its 10 tasks of `work` take 4.0× as long as the others’")


def test_a_long_tail_is_not_also_an_idle_pool():
    job = Job(4)
    job.hand(0.05, extra=lambda worker: 1.0)
    (found,) = job.map([0.05] * 6).summary().verdict
    assert (found.kind, found.source, found.cost_s) == ("straggler", "retry(x)", pytest.approx(0.95))
    assert found.message.startswith("Worker 1 is a straggler: it works on alone for 950 ms, in a task of `work` 21×")


def test_a_long_tail_has_its_steps():
    job = Job(4)
    for step in range(20):
        with job.cell.step():
            job.map([0.02] * 4, extra=lambda worker, step=step: 0.2 * (worker == 2 and step in (5, 13)))
    (found,) = [each for each in job.summary().findings if each.source == "retry(x)"]
    assert (found.kind, found.steps) == ("straggler", [5, 13])


def test_a_long_tail_without_lines_is_under_the_cells_line():
    first = Job().map([2.0, 0.1, 0.1, 0.1], SCORE, stack=FIT).summary().verdict[0]
    assert (first.kind, first.source) == ("straggler", SCORE[0])
    assert "mostly inside `DecisionTreeClassifier.fit`, under `score(model)`" in first.message


def test_an_idle_pool_names_what_the_cell_ran():
    job = Job(4)
    for _ in range(10):
        with job.cell.step():
            job.map([0.02] * 4).cell.spend(0.08, "total = merge(results)")
    assert messages(job.summary()) == [
        "4 workers are idle for 80% of their time, while the cell runs `merge(results)` (800 ms).",
        "Steady cost: `transform(x)` in `work`, 20%, in 4 workers.",
    ]


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        (lambda: Job(8).map([0.5, 0.5]), "there are only 2 tasks for 8 at a time"),
        (lambda: Job().map([1e-4] * 600, gap_s=1e-3), "a task takes 100 µs, less than handing it over"),
        (lambda: Job().map([0.01] * 20, gap_s=0.04), "handing them and their results over"),
        (lambda: Job(8).map([0.1] * 2).map([0.1] * 2).map([0.1] * 2).map([0.1] * 2), "2.0 on average where 8 could"),
    ],
)
def test_an_idle_pool_says_why(job, reason):
    first = job().summary().verdict[0]
    assert (first.kind, first.source) == ("idle_pool", MAP[0])
    assert reason in first.message


def training(batch_s, step_s, steps=40):
    job = Job(loop="for x in loader")
    ready_s = [job.hand(batch_s) for _ in range(4)]
    for step in range(steps):
        with job.cell.step():
            job.wait(FETCH, ready_s[step])
            if len(ready_s) < steps:
                ready_s.append(job.hand(batch_s))
            job.cell.spend(step_s, "train(x)")
    return job.summary("loader")


def test_a_loop_that_waits_for_its_loaders_is_said_once():
    summary = training(0.06, 0.01)
    (found,) = [each for each in summary.findings if each.source != "train(x)" and each.kind != "warmup"]
    assert (found.kind, found.source) == ("data_wait", "y = transform(x)")
    assert found in summary.verdict
    assert found.message == (
        "Waiting for data: 66% of the steps’ time (19 ms a step) goes to `for x in loader`, while 2 loaders are busy "
        "for 98% of their time, 100% of it at `transform(x)` in `work`. More workers, or less work there, would help."
    )
    assert summary.remarks == []
    part = Summary(Totals(narrow_to_steps(summary.recording, 10, 10)), within=summary)
    assert [each.steps for each in part.verdict if each.kind == "data_wait"] == [[10]]


def test_loaders_that_are_ahead_cost_nothing():
    findings = training(0.03, 0.02).findings
    assert [each.source for each in findings if each.kind != "warmup"] == ["train(x)"]


def test_loaders_that_start_anew_in_each_epoch():
    cell, loaders = Run("for x in loader"), []
    for epoch in range(5):
        run, start_s = Run(), cell.now
        run.now = start_s + 0.08
        for batch in range(6):
            with run.step():
                run.spend(0.005, *WORK)
            with cell.step(epoch=epoch):
                cell.spend(0.085 * (batch == 0), *FETCH, waiting=True)
                cell.spend(0.01, "train(x)")
        times = {"start_s": start_s + 0.08, "duration_s": 0.06}
        loaders.append(worker(run.recording(), f"loader {epoch}", role="loader", **times))
    first, second = Summary(Totals(with_workers(cell.recording(), loaders))).verdict
    assert (first.kind, first.steps, second.source) == ("data_wait", [6, 12, 18, 24], "train(x)")
    assert "`persistent_workers=True`" in first.message


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (MAP, "processes"),
        (SCORE, "processes"),
        (FETCH, "processes"),
        (("x.compute()", Library("distributed/utils.py", "sync"), WAIT), "dask"),
        (("work.wait()", Library("torch/distributed/distributed_c10d.py", "barrier")), ""),
        (("done.wait()", WAIT), ""),
        ((*SCORE, Library("urllib3/response.py", "read")), ""),
    ],
)
def test_what_a_run_waited_for(line, expected):
    run = Run()
    run.spend(1.0, *line, waiting=True)
    run.spend(0.3, "merge(results)")
    assert waited_for(run.recording()) == expected
    assert waited_for(run.recording(processes=(Process("main", "main"),))) == ""


@pytest.mark.parametrize("thread", ["MainThread", "pool"])
def test_a_run_that_did_the_work_itself_waited_for_nothing(thread):
    run = Run()
    run.spend(1.0, *MAP, waiting=True)
    run.spend(1.5, *WORK, thread=thread)
    assert waited_for(run.recording()) == ""


def test_a_worker_that_ends_a_step_alone_lengthens_only_its_own_line():
    job = Job(4)
    for step in range(6):
        with job.cell.step():
            job.map([0.1] * 4, extra=lambda worker, step=step: 0.2 * (step == 3 and worker == 0))
    summary = job.summary()
    places, costs = places_of(summary.totals), summary.recording.costs
    of_cost = places.paths.nearest[costs.node]
    bars = {
        places.text(place): [summary.elapsed_s[(of_cost == place) & (costs.step == step)].sum() for step in range(6)]
        for place in range(len(places))
    }
    assert bars["y = transform(x)"] == pytest.approx([0.1] * 6, abs=0.005)
    assert bars["retry(x)"] == pytest.approx([0, 0, 0, 0.2, 0, 0], abs=0.005)


def test_a_first_step_that_waits_for_the_pool_to_start_says_so():
    job = Job()
    for step in range(8):
        with job.cell.step():
            job.wait(until_s=job.cell.now + 2.0 * (step == 0))
            job.map([0.1] * 2)
    expected = "Step 0 is warm-up: +2.00 s waiting at `pool.map(work, items)`, for its workers to get started."
    assert expected in messages(job.summary())


def test_the_flush_before_a_fork_is_not_printing():
    def said(*callers):
        job = Job()
        flush = Library("ipykernel/iostream.py", "OutStream.flush")
        job.cell.spend(0.3, "pool = start()", *callers, flush, waiting=True)
        return " ".join(each.message for each in job.map([0.1] * 20).summary().findings).lower()

    assert "printing" in said()
    assert "printing" not in said(Library("multiprocessing/util.py", "_flush_std_streams"))
    assert "printing" not in said(Library("joblib/externals/loky/backend/popen_loky_posix.py", "Popen.__init__"))


def test_a_loaders_own_beat_is_no_rhythm_of_the_steps():
    """It works ahead in every fifth step, of which only those that begin an epoch are slow."""
    job = Job(1, "for x in loader")
    for step in range(40):
        with job.cell.step():
            for _ in range(step % 5 == 0):
                job.hand(0.015)
            job.wait(FETCH, job.cell.now + 0.06 * (step % 10 == 0))
            job.cell.spend(0.02, "train(x)")
    named = {step for each in job.summary("loader").findings if each.kind != "hotspot" for step in each.steps}
    assert {10, 20, 30} <= named <= {0, 10, 20, 30}


def test_a_rhythm_of_unequal_beats_in_a_line_that_waits():
    run = Run("for x in loader")
    for step in range(40):
        with run.step():
            run.spend({0: 0.1, 9: 0.025}.get(step % 10, 0.001), *FETCH, waiting=True)
            run.spend(0.02, "train(x)")
    named = {
        step for each in Summary(Totals(run.recording())).findings if each.kind != "hotspot" for step in each.steps
    }
    assert {9, 10, 19, 20, 29, 30} <= named


def test_a_wait_for_the_recorders_to_start_is_overhead_and_no_finding():
    job = Job()
    for step in range(8):
        with job.cell.step():
            job.wait(until_s=job.cell.now + 0.5 * (step == 0))
            job.map([0.1] * 2)
    workers = [worker(run.recording(wall_s=job.cell.now), f"worker {n}") for n, run in enumerate(job.workers)]
    # The second costs nothing, since a task is running then.
    upkeep = Intervals(np.array([0.0, 0.62]), np.array([0.5, 0.68]))
    cell = with_upkeep(job.cell.recording(), workers, upkeep)
    assert cell.steps.overhead_s.tolist() == pytest.approx([0.5] + [0] * 7)
    assert (cell.overhead_s, cell.costs.time_s.sum()) == pytest.approx((0.5, 0.8))
    assert "waited 500 ms" in cell.notes[0]
    found = Summary(Totals(with_workers(cell, workers))).findings
    assert [(each.kind, each.source) for each in found] == [("hotspot", "y = transform(x)")]


def test_the_first_join_of_processes_that_run_side_by_side_is_no_warm_up():
    job = Job(3, "for process in processes")
    for _ in range(3):
        job.hand(0.5, FIT)
    for step in range(3):
        with job.cell.step():
            job.wait(("process.join()", Library("multiprocessing/process.py", "BaseProcess.join")), 0.5 + 0.02 * step)
    assert {each.kind for each in job.summary().findings} == {"hotspot"}


def test_what_a_worker_does_after_the_cell_is_left_out():
    run = Run()
    for _ in range(10):
        with run.step():
            run.spend(0.1, *WORK)
    cut = within_run(worker(run.recording(), "worker 1"), 0.25)
    for time_s in (cut.costs.time_s, cut.tasks.busy_s):
        assert time_s.sum() == pytest.approx(0.25)
    assert cut.samples.weight_s.sum() == pytest.approx(0.25, abs=0.06)
    assert (cut.costs.hits.sum(), cut.tasks.count.sum(), cut.spans.start_s.max()) == (3, 3, pytest.approx(0.2))
