"""Made-up jobs of several processes, for the views."""

from dataclasses import replace

import numpy as np
from made_up import Run
from made_up_processes import as_ranks, with_workers, worker

from jupyter_prof.analysis.reshaping.combining import as_process
from jupyter_prof.model import recording as model

KILLED = "was killed by SIGKILL"


def ranks(count=4, steps=30, slow=2, slow_steps=range(10, 20)):
    """Each works for 20 ms a step and waits for the slow one, which takes 10 ms more in some."""
    runs = [Run() for _ in range(count)]
    for rank, run in enumerate(runs):
        for step in range(steps):
            late_s = 0.01 * (step in slow_steps)
            with run.step():
                run.spend(0.02, "loss = train(x)", ("train", "loss = model(x)"))
                run.spend(late_s * (rank == slow), "x = load(step)", ("load", "x = decode(path)"))
                run.spend(late_s * (rank != slow) + 1e-5, "dist.all_reduce(grads)", waiting=True)
    return as_ranks([run.recording() for run in runs])


def _tasks(name, starts_s, length_s, **fields):
    run = Run()
    for start_s in starts_s:
        run.now = start_s
        with run.step():
            run.spend(length_s, ("work", "total = crunch(item)"))
    return worker(run.recording(), name, **fields)


def lost(name, loss=KILLED):
    return as_process(model.Recording("native", 0.0), model.Process(name, "worker", "Pool 1", loss=loss))


def pool(steps=10, more=()):
    """One second. Worker 1 is always busy and 2 half the time, 10 comes half-way and is then idle, and 3 is lost."""
    cell, tenths = Run(), np.arange(10) / 10
    for _ in range(steps):
        with cell.step():
            cell.spend(1 / steps, "pool.map(work, items)", waiting=True)
    if not steps:
        cell.spend(1.0, "pool.map(work, items)", waiting=True)
    workers = [
        _tasks("worker 1", tenths, 0.1, process_id=41, host="node-a"),
        _tasks("worker 2", tenths, 0.05, duration_s=1.0),
        lost("worker 3"),
        _tasks("worker 10", [0.5], 0.1, start_s=0.5, duration_s=0.5),
    ]
    return with_workers(cell.recording(), [*workers, *more])


def _copies(outline, names, role, wall_s):
    processes = (
        model.Process(name, role, rank=index if role == "rank" else -1, duration_s=wall_s)
        for index, name in enumerate(names)
    )
    lanes = tuple(model.Lane("MainThread", process=name) for name in names)
    nothing = {"samples": model.Samples.from_rows(), "calls": model.Calls.from_rows()}
    return replace(outline, wall_s=wall_s, processes=tuple(processes), lanes=lanes, **nothing)


def many_ranks(count=1000, steps=100, lines=20, slow=637):
    """With noisy times. The slow rank takes half as long again at its first line."""
    run, random = Run(), np.random.default_rng(0)
    with run.step():
        for line in range(lines - 1):
            run.spend(0, f"x = layer_{line}(x)")
        run.spend(0, "dist.all_reduce(grads)")
    time_s = random.lognormal(0, 0.05, (count, steps, lines)) * 0.001
    time_s[slow, :, 0] += 0.0005 * lines
    own_s = time_s[:, :, :-1].sum(axis=2)
    time_s[:, :, -1] = own_s.max(axis=0) - own_s + 1e-4
    step_s = time_s[0].sum(axis=1)
    start_s, (lane, step, node) = np.cumsum(step_s) - step_s, np.indices(time_s.shape).reshape(3, -1)
    rank, own = np.indices((count, steps)).reshape(2, -1)
    order = np.argsort(own, kind="stable")
    return replace(
        _copies(run.recording(), [f"rank {each}" for each in range(count)], "rank", float(step_s.sum())),
        steps=model.Steps(np.arange(steps), start_s, step_s, np.zeros(steps)),
        rank_steps=model.RankSteps(rank, own, start_s[own], step_s[own]),
        costs=model.Costs(step, lane, node, np.ones_like(node), time_s.ravel(), time_s.ravel() * (node == lines - 1)),
        labels=(model.SpanLabel("forward", "function"),),
        spans=model.Spans(own * 0, rank, own * 0, start_s[own], own_s.ravel()).take(order),
    )


def many_workers(count=1000, tasks=200, idle=637):
    """One `pool.map`, with noisy times. The idle worker's tasks are a fifth as long, which leaves gaps."""
    run, random = Run(), np.random.default_rng(0)
    run.spend(0, "pool.map(work, items)")
    run.spend(0, ("work", "total = crunch(item)"))
    slot_s = random.lognormal(0, 0.2, (count, tasks)) * 0.01
    start_s, wall_s = (np.cumsum(slot_s, axis=1) - slot_s).ravel(), float(slot_s.sum(axis=1).max())
    process = np.repeat(np.arange(count), tasks) + 1
    task_s, zeros = slot_s.ravel() * np.where(process == idle, 0.2, 0.95), np.zeros_like(process)
    recording = _copies(run.recording(), ["main", *(f"worker {n + 1}" for n in range(count))], "worker", wall_s)
    costs = [(-1, lane, 1, tasks, time_s, 0.0) for lane, time_s in enumerate(np.bincount(process, task_s)) if lane]
    return replace(
        recording,
        processes=(replace(recording.processes[0], role="main"), *recording.processes[1:]),
        labels=(model.SpanLabel("work", "task"),),
        costs=model.Costs.from_rows([(-1, 0, 0, 1, wall_s, wall_s), *costs]),
        tasks=model.Tasks(process, zeros, start_s, task_s, task_s, zeros + 1),
        spans=model.Spans(zeros, process, zeros, start_s, task_s).take(np.argsort(start_s, kind="stable")),
    )
