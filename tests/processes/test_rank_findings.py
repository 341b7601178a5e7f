"""Findings on made-up ranks in lockstep."""

from dataclasses import replace

import numpy as np
import pytest
from made_up import Library, Run
from made_up_processes import as_ranks

from jupyter_prof.analysis.processes.rank_waits import rank_waits
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.reshaping.combining import as_process, combine, with_steps_of_ranks
from jupyter_prof.analysis.reshaping.narrowing import narrow_to_steps
from jupyter_prof.analysis.reshaping.restepping import in_steps_of
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.recording import Process

FORWARD = "train(x)", ("train", "y = model(x)")
SLEEP = "x = load(step)", ("load", "time.sleep(delay)")
REDUCE = "train(x)", ("train", "dist.all_reduce(grad)")


def same_source(ranks, *stacks):
    """A run lays out its source in the order in which lines first run."""
    runs = [Run() for _ in range(ranks)]
    for run in runs:
        for stack in stacks:
            run.spend(0, *stack)
    return runs


def lockstep(
    delay=lambda rank, step: 0, ranks=4, steps=40, seed=None, own=SLEEP, meet=REDUCE, work=FORWARD, waits=True
):
    """With a seed, lines vary by 15%, and now and then a rank loses its core."""
    random, runs = np.random.default_rng(seed), same_source(ranks, own, work, meet)
    for step in range(steps):
        work_s = 0.02 * random.lognormal(0, 0.15 * (seed is not None), ranks)
        lost_s = random.exponential(0.008, ranks) * (random.random(ranks) < 0.3) * (seed is not None)
        delay_s = np.array([delay(rank, step) for rank in range(ranks)])
        for rank, run in enumerate(runs):
            with run.step():
                if delay_s[rank]:
                    run.spend(delay_s[rank], *own, waiting=waits)
                run.spend(work_s[rank], *work)
                run.spend(lost_s[rank], *work, waiting=True)
                busy_s = work_s + lost_s + delay_s
                run.spend(0.002 + busy_s.max() - busy_s[rank], *meet, waiting=True)
    return as_ranks([run.recording() for run in runs])


def summary_of(recording):
    return Summary(Totals(recording))


def stragglers(recording):
    return [each for each in summary_of(recording).findings if each.kind == "straggler"]


def steady(rank, step):
    return 0.03 * (rank == 1)


@pytest.mark.parametrize(
    "meet",
    [
        REDUCE,
        ("loss.backward()",),
        ("total = comm.Allreduce(a, b)",),
        ("turn = queue.get()",),
        ("sync()", Library("torch/distributed/distributed_c10d.py", "barrier")),
    ],
)
def test_the_others_wait_as_long_as_one_sleeps(meet):
    recording = lockstep(steady, steps=3, meet=meet)
    assert rank_waits(Totals(recording)) == pytest.approx(0.03 * (recording.rank_steps.process != 1))


def test_waiting_is_found_inside_a_frameworks_loop():
    line = "trainer.train()"
    forward = line, Library("torch/nn/modules/module.py", "Module._call_impl")
    backward = line, Library("torch/_tensor.py", "Tensor.backward")
    (found,) = stragglers(lockstep(steady, work=forward, meet=backward, own=(line, ("collate", "time.sleep(1)"))))
    assert found.source == "time.sleep(1)"


def test_a_queue_of_data_is_not_a_wait_for_ranks():
    (found,) = stragglers(lockstep(steady, own=("x = batches.get()",)))
    assert found.source == "x = batches.get()"


def test_a_steady_straggler_is_named_once_with_its_line():
    summary = summary_of(lockstep(steady))
    first, *rest = summary.verdict
    assert first.message == (
        "Rank 1 holds up the other 3 ranks in every step: +30 ms a step waiting at `time.sleep(delay)` in `load`, "
        "which costs 58% of the steps’ time."
    )
    assert (first.kind, first.steps, first.cost_s) == ("straggler", list(range(40)), pytest.approx(1.2))
    assert [each.message for each in rest] == ["Steady cost: `model(x)` in `train`, 38%."]


@pytest.mark.parametrize("ranks", [2, 8])
@pytest.mark.parametrize("seed", [None, 1, 2])
@pytest.mark.parametrize(
    ("steps", "delay_s"),
    [
        (range(40), 0.03),
        (range(4, 40, 5), 0.08),
        ([11], 0.2),
        (range(20, 40), 0.05),
        ([2, 3, 7, 13, 14, 22, 29, 31, 38], 0.1),
    ],
)
def test_a_planted_rank_is_named_with_its_steps(ranks, seed, steps, delay_s):
    recording = lockstep(lambda rank, step: delay_s * (rank == 1 and step in steps), ranks, seed=seed)
    (found,) = [each for each in summary_of(recording).findings if each.source == "time.sleep(delay)"]
    assert found.kind == "straggler"
    assert found.message.startswith("Rank 1 holds up")
    assert found.steps == list(steps)


@pytest.mark.parametrize("ranks", [2, 3, 16])
@pytest.mark.parametrize("steps", [2, 8, 60])
def test_noise_makes_no_straggler(ranks, steps):
    assert [each for seed in range(4) for each in stragglers(lockstep(ranks=ranks, steps=steps, seed=seed))] == []


def test_what_all_ranks_do_is_an_ordinary_finding():
    first = summary_of(lockstep(lambda rank, step: 0.1 * (step % 10 == 9))).verdict[0]
    assert (first.kind, first.source) == ("periodic", "time.sleep(delay)")
    assert "rank" not in first.message


def test_a_rank_that_once_loses_its_core_is_no_straggler():
    first = summary_of(lockstep(lambda rank, step: 0.2 * (step == 9 and rank == 2), own=FORWARD)).verdict[0]
    assert (first.kind, first.steps) == ("spike", [9])
    assert first.message.endswith("in rank 2.")


def test_a_warm_up_in_one_rank_names_it():
    first = summary_of(lockstep(lambda rank, step: 0.3 * (step == 0 and rank == 2))).verdict[0]
    assert first.kind == "warmup"
    assert first.message.endswith("in rank 2.")


def test_ranks_that_are_slow_together_are_one_finding():
    (found,) = stragglers(lockstep(lambda rank, step: 0.01 * (4 <= rank < 8), ranks=16, own=FORWARD, waits=False))
    assert found.message.startswith("Ranks 4–7 hold up the other 12 ranks in every step: +10 ms a step at `model(x)`")


def test_ranks_that_do_not_meet_only_lag():
    runs = [Run(), Run()]
    for rank, run in enumerate(runs):
        for _ in range(30):
            with run.step():
                run.spend(0.01 * (1 + rank), *FORWARD)
    (found,) = stragglers(as_ranks([run.recording() for run in runs]))
    assert found.message.startswith("Rank 1 lags behind rank 0 in every step")


def test_ranks_without_steps():
    runs = [Run(), Run(), Run()]
    for rank, run in enumerate(runs):
        run.spend(0.5 + (rank == 2), "data = prepare()")
        run.spend(0.01 + (rank != 2), "dist.barrier()", waiting=True)
    (found,) = stragglers(as_ranks([run.recording() for run in runs]))
    assert (found.steps, found.source, found.cost_s) == ([], "data = prepare()", pytest.approx(1))


def test_a_delay_after_the_meeting_stays_in_its_own_step():
    runs = [Run(), Run()]
    for step in range(30):
        for rank, run in enumerate(runs):
            with run.step():
                run.spend(0.02 + 0.001 * rank, *FORWARD)
                run.spend(0.002 - 0.001 * rank + 0.2 * (rank == 1 and step == 13), *REDUCE, waiting=True)
                run.spend(0.2 * (rank == 0 and step == 12), "save(model)")
    summary = summary_of(as_ranks([run.recording() for run in runs]))
    assert [(each.kind, each.source) for each in summary.verdict] == [
        ("straggler", "save(model)"),
        ("hotspot", "y = model(x)"),
    ]
    assert summary.verdict[0].steps == [12]
    assert np.bincount(summary.recording.costs.step, summary.elapsed_s) == pytest.approx(
        summary.recording.steps.duration_s
    )


def test_the_cell_that_forked_the_ranks_is_not_blamed():
    ranks, cell = lockstep(steady, ranks=2), Run()
    cell.spend(ranks.wall_s, "launch()", Library("multiprocessing/popen_fork.py", "Popen.poll"), waiting=True)
    main = as_process(cell.recording(), Process("main", "main", duration_s=ranks.wall_s))
    joined = with_steps_of_ranks(combine([in_steps_of(ranks, main, 1000), ranks], 1), ranks)
    summary = summary_of(joined)
    assert [each.source for each in summary.findings] == ["time.sleep(delay)", "y = model(x)"]
    assert summary.elapsed_s.sum() == pytest.approx(ranks.wall_s)


def test_a_stall_on_the_beat_of_a_small_rhythm_is_not_its_cause():
    runs = same_source(2, SLEEP, FORWARD, REDUCE)
    for step in range(30):
        for rank, run in enumerate(runs):
            with run.step():
                run.spend(0.15 * (step == 11 and rank == 1), *SLEEP, waiting=True)
                run.spend(0.002, *FORWARD)
                run.spend(0.001 + 0.15 * (step == 11 and rank == 0), *REDUCE, waiting=True)
                run.now += 0.003 * (step % 3 == 2)
    assert [each.steps for each in stragglers(as_ranks([run.recording() for run in runs]))] == [[11]]


def test_a_step_keeps_its_straggler():
    whole = summary_of(lockstep(lambda rank, step: 0.2 * (rank == 3 and step == 11)))
    slow, usual = (Summary(Totals(narrow_to_steps(whole.recording, n, n)), within=whole) for n in (11, 12))
    assert slow.verdict[0] == whole.verdict[0]
    assert slow.change.endswith("mostly at `time.sleep(delay)` in `load`.")
    assert "in rank 3" in slow.verdict[1].message
    assert [each.kind for each in usual.verdict] == ["hotspot"]


def test_in_traces_a_collective_in_another_thread_is_the_wait():
    runs = [Run(), Run()]
    for rank, run in enumerate(runs):
        for _ in range(12):
            with run.step():
                run.spend(0.02, ("aten::mm", ""))
                run.spend(0.03 * rank, ("augment", ""))
                run.spend(0.032 - 0.03 * rank, ("gloo:all_reduce", ""), thread="gloo")
                run.now += 0.032 - 0.03 * rank
    traces = [run.recording(engine="kineto") for run in runs]
    traces = [replace(each, functions=tuple(replace(f, has_lines=False) for f in each.functions)) for each in traces]
    (found,) = stragglers(as_ranks(traces))
    assert found.message.startswith("Rank 1 holds up rank 0 in every step: +30 ms a step at `augment`")
