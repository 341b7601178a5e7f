import math
import random
import re
import subprocess
import sys

import pandas as pd
import pytest
from made_up import Library, Run, training_run

from jupyter_prof.comparison import compare
from jupyter_prof.profile import Profile
from jupyter_prof.views import report


@pytest.fixture
def profile():
    return Profile(training_run().recording())


def assert_same(one, other):
    assert one.wall_s == pytest.approx(other.wall_s)
    for table in ("lines", "functions", "steps", "step_lines", "spans"):
        pd.testing.assert_frame_equal(getattr(one, table), getattr(other, table))


def self_s(profile):
    return dict(zip(profile.lines.source, profile.lines.self_s, strict=True))


def test_a_step_holds_its_own_costs(profile):
    step = profile.step(7)
    assert step.wall_s == pytest.approx(0.144)
    assert step.steps.step.tolist() == [7]
    assert self_s(step)["return gzip.compress(data)"] == pytest.approx(0.112)
    assert "median = X.sort(0)" not in self_s(step)
    assert step.lines.self_s.sum() == pytest.approx(profile.step_lines.query("step == 7").self_s.sum())


def test_a_step_says_why_it_was_slow(profile):
    assert [each.kind for each in profile.step(7).findings if each.kind != "hotspot"] == ["periodic"]
    assert {each.kind for each in profile.step(8).findings} == {"hotspot"}
    text = " ".join(str(profile.between(0.3, 1.0).step(7)).split())
    assert text.startswith("144 ms · step 7 of")
    assert "Against the typical step of 32 ms: +112 ms, mostly at `gzip.compress(data)` in `save_checkpoint`." in text


def test_step_between_and_selection_give_the_same_numbers(profile, monkeypatch):
    shown = []
    monkeypatch.setattr(report, "show", lambda summary, view, on_select: shown.append((view, on_select)))
    profile.show("widget")
    ((view, select),) = shown
    assert view == "widget"
    start, duration = profile.steps.start_s, profile.steps.duration_s
    for first, last in ((7, 7), (0, 0), (29, 29), (5, 15)):
        select(first, last)
        assert profile.selection.steps.step.tolist() == list(range(first, last + 1))
        assert_same(profile.selection, profile.between(start[first], start[last] + duration[last]))
    select(7, 7)
    assert_same(profile.selection, profile.step(7))
    select(None, None)
    assert profile.selection is profile


def test_a_range_widens_to_whole_steps(profile):
    start = profile.steps.start_s[7]
    assert_same(profile.between(start + 0.01, start + 0.02), profile.step(7))
    assert profile.between(0, float("inf")) is profile


def test_a_range_says_when_it_leaves_time_out(profile):
    assert "the time outside them is left out" in profile.between(0, 0.1).notes[0]


def test_a_range_without_steps_goes_by_samples():
    run = Run()
    run.spend(1.0, "load()")
    run.spend(1.0, "time.sleep(1)", waiting=True)
    part = Profile(run.recording()).between(1.0, 2.0)
    assert part.lines[["source", "self_s", "wait_s", "exact"]].values.tolist() == [["time.sleep(1)", 1.0, 1.0, False]]
    assert "estimated from samples" in part.notes[0]
    assert repr(part) == "<Profile 1.00 s · from 1.00 s to 2.00 s>"


def test_negative_steps_count_from_the_end(profile):
    assert_same(profile.step(-1), profile.step(29))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: p.step(30), IndexError, "no step 30: its steps are 0 to 29"),
        (lambda p: p.step(-31), IndexError, "no step -31"),
        (lambda p: p.step(7).step(8), IndexError, "no step 8: its steps are 7 to 7"),
        (lambda p: Profile(Run().recording()).step(0), IndexError, "it has no steps"),
        (lambda p: p.step(1.5), TypeError, "whole number, not float"),
        (lambda p: p.between("0", 1), TypeError, "start_s is a number of seconds, not str"),
        (lambda p: p.between(1, 0.5), ValueError, "start before it ends"),
        (lambda p: p.between(0, float("nan")), ValueError, "start before it ends"),
        (lambda p: p.between(7, 14), ValueError, "outside this profile, which spans 0 to 1.629 s"),
        (lambda p: p.plot("flame"), ValueError, "no plot called 'flame'. Choose from 'steps', 'processes', 'lines'"),
    ],
)
def test_bad_input(profile, call, error, message):
    with pytest.raises(error, match=message):
        call(profile)


def test_it_displays_as_its_report():
    profile = Profile(training_run().recording(name="baseline"), "About the same as the previous run.")
    assert repr(profile) == "<Profile baseline: 1.63 s · 30 steps of `for step in range(30)` · typical step 32 ms>"
    assert profile._repr_mimebundle_()["text/plain"] == str(profile)
    assert "About the same as the previous run." in str(profile)


def test_a_text_report_imports_neither_pandas_nor_plotly():
    program = """
import sys
from jupyter_prof.comparison import compare
from jupyter_prof.model.recording import Recording
from jupyter_prof.profile import Profile
profile = Profile(Recording("native", 1.0))
str(profile), str(compare(profile, profile))
print([name for name in ("pandas", "plotly") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


def random_run(rng):
    """Threads, waits, collections, empty steps and wrong overheads, in any mix."""
    run = Run(sampled=("f",) * (rng.random() < 0.3))
    stacks = [
        ("job.result()",),
        ("f()", ("f", "await g()")),
        ("df.apply(f)", ("f", "x += 1"), Library("a.py", "call")),
        (("g", "time.sleep(1)"),),
        ("run()", Library("queue.py", "Queue.get")),
    ]
    shapes = [lambda i: 0, lambda i: 1, lambda i: i, lambda i: 9 * (i % 4 == 1), lambda i: 50 * (rng.random() < 0.1)]
    work = [
        (rng.choice(shapes), rng.choice(stacks), rng.choice(["MainThread", "MainThread", "worker"]), rng.random() < 0.4)
        for _ in range(rng.randint(1, 5))
    ]
    for step in range(rng.choice([0, 1, 2, 3, 5, 8, 13, 40])):
        with run.step(overhead_s=0.05 * (rng.random() < 0.1)):
            for shape, stack, thread, waiting in work:
                cost_s = 0.01 * shape(step) * rng.choice([1, 1, rng.random()])
                run.spend(cost_s, *stack, thread=thread, waiting=waiting, collecting=rng.random() < 0.05)
    return run


@pytest.mark.filterwarnings("error")
def test_any_run_gets_a_sound_report():
    previous = Profile(Run().recording())
    for seed in range(150):
        profile = Profile(random_run(random.Random(seed)).recording())
        for finding in profile.findings:
            assert 0 < finding.cost_s < math.inf, seed
            assert set(finding.steps) <= set(profile.steps.step), seed
        reports = [profile, profile.between(profile.wall_s / 3, profile.wall_s / 2), compare(previous, profile)]
        assert not re.search(r"\b(nan|inf)\b", " ".join(map(str, reports))), seed
        previous = profile
