"""Runs in which some steps, or parts of them, have no line costs."""

import numpy as np
import pytest
from made_up import Run

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.comparison import compare
from jupyter_prof.profile import Profile


def scheduled(is_recorded, extra=lambda step: 0, slowdown=1.0, steps=60, train_s=0.02, noise=0.0, seed=0):
    run, rng = Run(), np.random.default_rng(seed)
    for step in range(steps):
        with run.step(), run.paused(not is_recorded(step)):
            run.spend(train_s * rng.lognormal(0, noise) * (slowdown if is_recorded(step) else 1), "train()")
            run.spend(0.005 * rng.lognormal(0, noise), "load()")
            if extra(step):
                run.spend(extra(step), "save()")
    return run


def anomalies(run):
    return [finding.message for finding in Summary(run.totals()).findings if finding.kind != "hotspot"]


SCHEDULES = {
    "three of five": lambda step: step % 5 >= 2,
    "one of four": lambda step: step % 4 == 3,
    "one window": lambda step: 10 <= step < 15,
    "the first steps": lambda step: step < 4,
    "from the middle on": lambda step: step >= 30,
    "all but one": lambda step: step != 20,
    "none": lambda step: False,
}


@pytest.mark.parametrize("slowdown", [1, 5])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_alone_is_no_finding(name, slowdown):
    for seed in range(5):
        assert anomalies(scheduled(SCHEDULES[name], slowdown=slowdown, noise=0.1, seed=seed)) == []


def test_shares_are_of_the_recorded_time():
    summary = Summary(scheduled(SCHEDULES["one window"]).totals())
    assert [finding.message for finding in summary.findings] == [
        "Steady cost: `train()`, 80%.",
        "Steady cost: `load()`, 20%.",
    ]
    assert " · 5 recorded · " in summary.headline


@pytest.mark.parametrize("slowdown", [1, 3])
@pytest.mark.parametrize("name", ["three of five", "one of four", "one window", "from the middle on", "all but one"])
def test_a_period_counts_all_steps_and_a_recorded_one_gives_its_line(name, slowdown):
    run = scheduled(SCHEDULES[name], lambda step: 0.1 * (step % 7 == 6), slowdown)
    (message,) = anomalies(run)
    assert message.startswith("Every 7th step (6, 13, 20, …, 55) is")
    assert message.endswith("+100 ms at `save()`.")


def test_one_of_two_recorded_steps_can_give_the_line():
    run = scheduled(lambda step: step in (13, 14), lambda step: 0.1 * (step % 7 == 6))
    assert anomalies(run) == ["Every 7th step (6, 13, 20, …, 55) is 5.0× slower: +100 ms at `save()`."]


def test_patterns_in_unrecorded_steps_have_no_line():
    run = scheduled(SCHEDULES["three of five"], lambda step: {0: 0.5, 31: 0.2, 33: 0.3}.get(step, 0))
    assert anomalies(run) == [
        "Step 0 is warm-up: +500 ms where no lines were recorded.",
        "Step 33 is 13× slower: +300 ms at `save()`.",
        "Step 31 is 9.0× slower: +200 ms where no lines were recorded.",
    ]


def test_a_period_that_only_recorded_steps_show():
    run = scheduled(SCHEDULES["three of five"], lambda step: 0.1 * (step % 10 == 3))
    assert anomalies(run) == ["Every 10th step (3, 13, 23, …, 53) is 5.0× slower: +100 ms at `save()`."]


def test_the_first_recorded_step_is_no_warmup():
    run = scheduled(SCHEDULES["one window"], lambda step: 0.1 * (step == 10))
    assert anomalies(run) == ["Step 10 is 5.0× slower: +100 ms at `save()`."]


def test_growth_spans_the_unrecorded_steps():
    (found,) = Summary(scheduled(SCHEDULES["three of five"], lambda step: 1e-3 * step).totals()).findings[:1]
    assert (found.kind, found.source, len(found.steps)) == ("growth", "save()", 60)


def test_a_paused_part_of_a_step_is_blamed_on_no_line():
    run = Run()
    for step in range(40):
        with run.step():
            run.spend(0.03, "train()")
            with run.paused():
                run.spend(0.21 if step % 10 == 9 else 0.01, "validate()")
    assert [finding.message for finding in Summary(run.totals()).findings] == [
        "Steady cost: `train()`, 100%.",
        "Every 10th step (9, 19, 29, 39) is 6.0× slower: +200 ms where no lines were recorded.",
    ]


def test_an_unrecorded_step_is_not_explained_by_the_lines_that_it_lacks():
    profile = Profile(scheduled(SCHEDULES["three of five"], lambda step: 0.2 * (step == 31)).recording())
    assert profile.step(31)._summary.change.endswith("+200 ms. No lines were recorded there.")


def test_runs_are_compared_for_each_recorded_step():
    before = Profile(scheduled(SCHEDULES["one window"]).recording())
    same, faster = (Profile(scheduled(lambda step: True, train_s=each).recording()) for each in (0.02, 0.01))
    assert compare(before, same).lines.change_s.tolist() == pytest.approx([0, 0])
    assert "−10 ms a step at `train()`." in str(compare(before, faster))
    assert "+10 ms a step at `train()`." in str(compare(faster, before))
