"""Long made-up runs, and what the recorder would leave of any recording that passed its buffer."""

from dataclasses import replace

import numpy as np
from made_up import Run

from jupyter_prof.analysis.reshaping.folding import folded
from jupyter_prof.model import recording as model

STEPS, STEP_S = 20_000, 0.03


def long_run(size=STEPS, noise=0.03, seed=0, step_s=STEP_S, **extra_s):
    """Each keyword is a function that the steps call, with its time in each. `train` and `load` are always there."""
    random, run = np.random.default_rng(seed), Run("for step in range(n)")
    usual = {"train": 2 * step_s / 3, "load": step_s / 3}
    times = {name: each * random.lognormal(0, noise, size) for name, each in usual.items()}
    times |= {name: times.get(name, 0) + each for name, each in extra_s.items()}
    with run.step():
        for name in times:
            run.spend(0, f"{name}()")
    time_s = np.column_stack(list(times.values()))
    step, node = np.nonzero(time_s)
    duration_s, zeros = time_s.sum(axis=1), np.zeros(len(step))
    return run.recording(
        wall_s=float(duration_s.sum()),
        steps=model.Steps(np.arange(size), np.cumsum(duration_s) - duration_s, duration_s, np.zeros(size)),
        costs=model.Costs(step, 0 * step, node, np.ones_like(step), time_s[step, node], zeros),
        samples=model.Samples.from_rows(),
    )


def scheduled(recording, wait, active):
    """As under `--schedule wait=…,active=…`."""
    steps, costs = recording.steps, recording.costs
    skipped = steps.take(steps.number % (wait + active) < wait)
    rule = {"wait": wait, "warmup": 0, "active": active, "repeat": 0, "skip_first": 0}
    return replace(
        recording,
        costs=costs.take(~np.isin(costs.step, skipped.number)),
        pauses=model.Pauses(skipped.start_s, skipped.duration_s),
        provenance=model.Provenance(options={"schedule": rule}),
    )


def fold(recording, most=400, newest=300):
    """By the rules of `native/fold_choice.c`."""
    duration_s = recording.steps.duration_s.tolist()
    old, usual_s, slowness = len(duration_s) - newest, duration_s[0], []
    for each_s in duration_s[:old]:
        slowness.append(each_s / usual_s)
        usual_s += (min(each_s, 2 * usual_s) - usual_s) / 16
    slow = np.argsort(np.negative(slowness), kind="stable")[: most // 4]
    slow = np.append(slow[np.array(slowness)[slow] >= 1.5], np.argmax(duration_s[:old]))
    spacing = 1
    while old // spacing > most // 2:
        spacing *= 2
    epochs = np.flatnonzero(np.diff(recording.step_tags.epoch)) + 1
    firsts = [np.arange(17), np.arange(0, old, spacing), slow, slow + 1, epochs, np.arange(old, len(duration_s))]
    return folded(recording, np.unique(np.concatenate(firsts)))
