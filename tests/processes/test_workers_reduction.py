"""What a worker hands in is bounded, and adds up as its whole recording did."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from made_up import Library, Run
from made_up_processes import with_workers, worker

import jupyter_prof as jp
from jupyter_prof.analysis.reshaping.combining import as_process
from jupyter_prof.analysis.reshaping.restepping import THINNED, in_steps_of
from jupyter_prof.backends.shared.briefing import hand_in, handed_in
from jupyter_prof.backends.shared.origins import Origins
from jupyter_prof.model.recording import Process
from jupyter_prof.worker import reduction
from jupyter_prof.worker.tasks import task_name, unwrapped


def busy_run(count, slow=-1):
    run = Run()
    for number in range(count):
        with run.step():
            run.spend(0.5 if number == slow else 0.001, ("work", "x = f()"), Library("lib/a.py", f"f{number % 3000}"))
            run.spend(0.002, ("work", "y = g()"))
        run.now += 1.0 * (number == count // 2)
    return run.recording()


def sums(recording):
    profile = jp.Profile(recording)
    return [*profile.lines[["hits", "total_s", "wait_s"]].to_numpy().ravel(), *profile.functions.calls]


def test_a_worker_with_many_tasks_keeps_its_totals_its_slowest_task_and_its_longest_gap():
    whole = worker(busy_run(30_000, slow=777), "worker 1")
    small = reduction.reduced(whole)
    assert sums(small) == pytest.approx(sums(whole))
    assert (small.tasks.count.sum(), small.tasks.busy_s.sum()) == (30_000, pytest.approx(whole.tasks.busy_s.sum()))
    assert small.samples.weight_s.sum() == pytest.approx(whole.samples.weight_s.sum())
    assert small.tasks.count[small.tasks.busy_s.argmax()] == 1
    assert (small.tasks.start_s[1:] - (small.tasks.start_s + small.tasks.duration_s)[:-1]).max() == pytest.approx(1)
    assert len(small.tasks) <= reduction.MOST_TASKS + 1 and len(small.spans) == reduction.MOST_SPANS
    assert len(small.nodes) <= reduction.MOST_SAMPLED_NODES + 2 and len(small.samples) <= reduction.MOST_SAMPLES + 1
    assert any("longest 10,000 spans" in each for each in small.notes)
    assert sums(handed_in(hand_in(small, 5.0), Process("worker 1", "worker")).recording) == sums(small)


def test_a_rank_with_many_steps_sends_buckets_and_its_slowest(monkeypatch):
    monkeypatch.setattr(reduction, "MOST_STEPS", 100)
    monkeypatch.setattr(reduction, "MOST_COSTS_OF_STEPS", 80)
    whole = as_process(busy_run(505, slow=203), Process("", "child"))
    small = reduction.reduced(whole)
    assert (small.steps.total, small.step_origin.passes, len(small.notes)) == (505, 1, 2)
    assert len(small.steps) <= 100 and small.steps.count[small.steps.number == 203].tolist() == [1]
    monkeypatch.setattr(reduction, "MOST_STEPS", 20)
    assert reduction.reduced(small).steps.total == 505
    assert (small.costs.step >= 0).sum() == 80
    assert sums(small) == pytest.approx(sums(whole))


def test_what_cannot_be_read_is_a_loss():
    (process,) = handed_in(b"0123456789", Process("worker 1", "worker")).recording.processes
    assert "could not be read" in process.loss


def waiting(count, step_s, paused=()):
    run = Run()
    for number in range(count):
        with run.step(), run.paused(number in paused):
            run.spend(step_s, "pool.map(work, items)", waiting=True)
    return run.recording()


def one_task(seconds, after_s=0.0):
    run = Run()
    run.now += after_s
    with run.step():
        run.spend(seconds, ("work", "x = f()"))
    return worker(run.recording(), "worker 1")


def by_step(recording):
    lines = jp.Profile(recording).step_lines.query("file == 'Cell In[1]'")
    return dict(zip(lines.step, lines.self_s.round(6), strict=True))


def test_a_task_is_shared_out_over_the_steps_that_it_overlaps():
    assert by_step(with_workers(waiting(5, 1), [one_task(2, after_s=1.5)])) == {1: 0.5, 2: 1, 3: 0.5}


def test_a_pause_takes_its_share_of_a_task():
    assert by_step(with_workers(waiting(4, 1, paused=[1]), [one_task(3)])) == {0: 1, 2: 1}


def test_too_many_steps_get_fewer_rows_and_the_same_total():
    moved = in_steps_of(waiting(1000, 0.01), one_task(10), most_rows=100, stagger=3)
    assert len(moved.costs) <= 102 and THINNED in moved.notes
    assert (moved.costs.time_s.sum(), moved.costs.hits.sum()) == (pytest.approx(10), 1)


def test_a_run_without_steps_has_all_outside_them():
    main = replace(Run().recording(), wall_s=3.0)
    assert set(in_steps_of(main, one_task(2), 100).costs.step) == {-1}


def test_a_task_is_named_after_the_function_inside_its_wrappers():
    from concurrent.futures.process import _process_chunk
    from multiprocessing.pool import mapstar

    class Model:
        def __call__(self):
            raise AssertionError

        def __getattr__(self, name):
            raise AssertionError

    assert unwrapped(mapstar, ((partial(busy_run, slow=1), [1, 2, 3]),)) == (busy_run, 3)
    assert unwrapped(partial(_process_chunk, np.sqrt), ([(1,), (2,)],)) == (np.sqrt, 2)
    assert [task_name(each) for each in (busy_run, np.sqrt, Model())] == ["busy_run", "sqrt", Model.__qualname__]


def test_travelled_code_is_traced_to_the_text_that_it_was_compiled_from():
    texts = {"new": "def f(x):\n    return x + 2\n", "old": "def f(x):\n    return x + 1\n", "bad": "def f(:"}
    texts["same"] = texts["old"]
    origins = Origins(lambda: texts)
    for file, found in (("new", "new"), ("old", "old"), ("same", "old")):
        assert origins.file_of("f", 1, compile(texts[file], "", "exec").co_consts[0]) == found
    assert origins.file_of("<lambda>", 1) == "<dynamic-code>"


def test_the_lines_of_a_process_without_steps_fall_where_their_samples_were():
    run = Run()
    run.spend(1, ("prepare", "x = f()"))
    run.spend(2, "launch()")
    process = as_process(run.recording(), Process("main", "main", duration_s=3))
    assert by_step(
        with_workers(waiting(3, 1), [replace(process, processes=(Process("p", "child", duration_s=3),))])
    ) == {0: 1}


def test_gathering_texts_for_workers_does_not_search_the_libraries(monkeypatch):
    searched = []
    monkeypatch.setattr("jupyter_prof.profiler.lookup.objects.codes_in", lambda owner: searched.append(owner) or [])
    with jp.Profiler(workers=True, quiet=True):
        pass
    assert searched
    assert not any(each is np for each in searched)
