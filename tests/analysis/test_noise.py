"""What a busy machine and the profiler itself do to steps is no finding."""

import numpy as np
import pytest
from made_up import Run

from jupyter_prof.analysis.findings import find


def anomalies(run):
    return [finding for finding in find(run.totals()) if finding.kind != "hotspot"]


def loop(factors):
    """Three computing lines, each slowed by its row of factors."""
    run = Run()
    for column in np.broadcast_to(factors, (3, np.shape(factors)[-1])).T:
        with run.step():
            for line, cost, factor in zip("abc", (0.02, 0.01, 0.005), column, strict=True):
                run.spend(cost * factor, line)
    return run


NOISES = {
    "jitter": lambda rng, n: rng.lognormal(0, 0.25, (3, n)),
    "heavy tails": lambda rng, n: 1 + 0.1 * np.abs(rng.standard_t(3, (3, n))),
    "uneven items": lambda rng, n: rng.exponential(1, n),
    "drift": lambda rng, n: np.linspace(1, 1.7, n) * rng.lognormal(0, 0.05, (3, n)),
    "a slow start": lambda rng, n: np.where(np.arange(n) < 3, 2.2, 1) * rng.lognormal(0, 0.05, (3, n)),
    "a slow second half": lambda rng, n: np.where(np.arange(n) > n / 2, 2, 1) * rng.lognormal(0, 0.05, (3, n)),
    "a slow moment": lambda rng, n: np.where(np.arange(n) == n // 2, 2.5, 1) * rng.lognormal(0, 0.05, (3, n)),
}


@pytest.mark.parametrize("noise", NOISES)
def test_a_steady_loop_on_a_noisy_machine(noise):
    runs = [loop(NOISES[noise](np.random.default_rng(seed), (20, 60, 300)[seed % 3])) for seed in range(30)]
    assert sum(bool(anomalies(run)) for run in runs) <= 1


def test_a_rhythm_stands_out_of_heavy_noise():
    factors = np.random.default_rng(0).lognormal(0, 0.2, (3, 200))
    factors[1, 7::8] += 3
    assert [(each.kind, each.steps, each.source) for each in anomalies(loop(factors))] == [
        ("periodic", list(range(7, 200, 8)), "b")
    ]


def test_all_lines_growing_far_is_growth():
    assert anomalies(loop(np.linspace(1, 8, 60)))[0].source == "a"


@pytest.mark.parametrize(("is_preempted", "wait_s"), [(lambda i: i == 20, 0.04), (lambda i: i % 4 == 1, 0.008)])
def test_a_computing_line_that_waits_for_the_cpu(is_preempted, wait_s):
    run = Run()
    for step in range(60):
        with run.step():
            run.spend(0.005, "compute()")
            run.spend(wait_s * is_preempted(step), "compute()", waiting=True)
    assert anomalies(run) == []


@pytest.mark.parametrize("error", [1, 0.6, 1.5])
def test_steps_that_were_traced_before_their_code_was_retired(error):
    run = Run()
    for step in range(60):
        overhead_s = 0.05 * (step < 3)
        with run.step(overhead_s * error):
            run.spend(0.01 + overhead_s, "work()")
    assert anomalies(run) == []


def test_a_true_warmup_beside_the_overhead():
    run = Run()
    for step in range(60):
        with run.step(0.02 * (step == 0)):
            run.spend(0.01 + 0.32 * (step == 0), "work()")
    (found,) = anomalies(run)
    assert (found.kind, found.steps) == ("warmup", [0])
    assert found.cost_s == pytest.approx(0.3, rel=0.1)


def test_samples_that_land_on_every_tenth_short_step():
    """Each holds a millisecond, though its step took a tenth of that."""
    run = Run(sampled=("<module>",))
    for step in range(3000):
        with run.step():
            run.spend(0.001 * (step % 10 == 0), "total += i", meanwhile=True)
            run.now += 0.0001
    assert anomalies(run) == []


def test_a_shift_shows_through_waits_for_the_cpu():
    run, rng = Run(), np.random.default_rng(1)
    for step in range(60):
        with run.step():
            run.spend(0.004 if step < 35 else 0.016, "sort()")
            run.spend(rng.uniform(0, 0.04), "sort()", waiting=True)
    assert [(each.kind, each.steps[0]) for each in anomalies(run)] == [("growth", 35)]
