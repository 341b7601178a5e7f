from dataclasses import replace

import numpy as np
import pytest
from made_up import Run, training_run

from jupyter_prof.analysis.comparison.changes import change_line
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.comparison import compare
from jupyter_prof.profile import Profile


def cell(*lines):
    """Each line is its cost and then its stack."""
    run = Run()
    for cost_s, *stack in lines:
        run.spend(cost_s, *stack)
    return run


def noisy(seed, factor=1.0, noise=0.1):
    run, rng = Run(), np.random.default_rng(seed)
    for _ in range(40):
        with run.step():
            run.spend(0.02 * rng.lognormal(0, noise), "forward()")
            run.spend(0.002 * factor * rng.lognormal(0, noise), "log()")
    return run


def compared(before, after):
    return compare(Profile(before.recording()), Profile(after.recording()))


def matches(before, after):
    lines = compared(before, after).lines.fillna(0)
    return sorted(zip(lines.line_before, lines.line_after, lines.status, strict=True))


def test_an_inserted_line_shifts_nothing():
    before, after = cell((1, "a()"), (2, "b()")), cell((4, "import os"), (1, "a()"), (2, "b( )  # why"))
    assert matches(before, after) == [(0, 2, "added"), (2, 3, "same"), (3, 4, "same")]
    assert compared(before, after).lines.change_s.tolist() == [4, 0, 0]


def test_equal_lines_stay_in_their_functions_and_in_their_order():
    before = cell((1, ("f", "sync()")), (2, ("g", "sync()")), (3, ("g", "x()")), (4, ("g", "sync() ")))
    after = cell((3, ("g", "x()")), (4, ("g", "sync()")), (1, ("f", "sync()")))
    assert matches(before, after) == [(2, 5, "same"), (4, 0, "removed"), (5, 2, "same"), (6, 3, "same")]


def test_a_line_is_followed_into_another_function():
    before, after = cell((1, "a()"), (2, "solve(x)")), cell((1, "a()"), (2, "run()", ("run", "solve(x)")))
    assert matches(before, after) == [(0, 3, "added"), (2, 2, "same"), (3, 2, "same")]


def test_an_edited_line_is_paired_and_an_unrelated_one_is_not():
    before = cell((1, "gzip.compress(data, 9)"), (1, "a()"), (1, "time.sleep(1)"))
    after = cell((0.1, "gzip.compress(data, 1)"), (1, "a()"), (1, "print(total)"))
    assert matches(before, after) == [(0, 4, "added"), (2, 2, "edited"), (3, 3, "same"), (4, 0, "removed")]


def test_a_cell_s_number_does_not_matter():
    before = training_run().recording()
    sources = tuple(replace(each, file=each.file.replace("In[", "In[1")) for each in before.sources)
    comparison = compare(Profile(before), Profile(replace(before, sources=sources)))
    assert set(comparison.lines.status) == set(comparison.functions.status) == {"same"}


def test_the_tables():
    comparison = compared(training_run(), training_run(20, backward_s=0.005))
    line, function = comparison.lines.iloc[0], comparison.functions.iloc[0]
    assert (line.source, line.hits_before, line.hits_after) == ("loss.backward()", 30, 20)
    assert (line.self_before_s, line.self_after_s, line.change_s) == pytest.approx((0.6, 0.1, -0.5))
    assert (function.function, function.change_s) == ("train_step", pytest.approx(-0.6))
    assert comparison.steps.step.tolist() == list(range(30))
    assert comparison.steps.change_s[:20].tolist() == pytest.approx([-0.015] * 20)
    assert comparison.steps.duration_after_s[20:].isna().all()


def test_empty_runs_have_the_same_columns():
    empty, full = compared(Run(), Run()), compared(training_run(), training_run())
    for table in ("lines", "functions", "steps"):
        assert getattr(empty, table).empty
        assert getattr(empty, table).dtypes.to_dict() == getattr(full, table).dtypes.to_dict()


def test_noise_is_within_the_spread():
    comparison = compared(noisy(1), noisy(2))
    assert comparison.within_spread
    assert comparison.lines.within_spread.all()
    assert change_line(noisy(1).totals(), noisy(2).totals()).endswith(", within the steps’ own spread.")


def test_a_small_line_is_judged_by_its_own_spread():
    comparison = compared(noisy(1), noisy(2, factor=1.6))
    assert comparison.within_spread
    assert comparison.lines.set_index("source").within_spread.to_dict() == {"forward()": True, "log()": False}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            training_run(),
            training_run(backward_s=0.005),
            "28% faster than the previous run (1.63 s → 1.18 s): −450 ms at `loss.backward()` in `train_step`.",
        ),
        (
            training_run(6),
            training_run(5, backward_s=0.22),
            "3.3× slower than the previous run (413 ms → 1.38 s, 6 → 5 steps): "
            "+980 ms at `loss.backward()` in `train_step`.",
        ),
        (
            cell((1, "a()"), (2, "b()")),
            cell((1, "a()")),
            "3.0× faster than the previous run (3.00 s → 1.00 s): −2.00 s at `b()`, which no longer runs.",
        ),
        (cell((1, "a()")), cell((1.02, "a()")), "About the same as the previous run (1.00 s → 1.02 s)."),
        (cell((1e-5, "a()")), cell((4e-5, "a()")), "About the same as the previous run (10 µs → 40 µs)."),
        (Run(), Run(), "About the same as the previous run (0 s → 0 s)."),
        (Run(), cell((1, "a()")), "Slower than the previous run (0 s → 1.00 s): +1.00 s at `a()`, which is new."),
    ],
)
def test_the_line_against_the_previous_run(before, after, expected):
    assert change_line(before.totals(), after.totals()) == expected


@pytest.mark.parametrize("option", ["torch", "graph"])
def test_no_line_is_blamed_for_the_cost_of_an_option(option):
    runs = [cell((cost_s, "train()")).recording() for cost_s in (1, 2)]
    runs = [replace(run, provenance=replace(run.provenance, options={option: bool(on)})) for on, run in enumerate(runs)]
    assert change_line(*map(Totals, runs)).endswith(f", but the runs differ in `--{option}`.")


def test_nothing_is_new_beside_a_run_that_recorded_nothing():
    blank, whole = Run(), cell((2, "train()", ("train", "backward()")))
    with blank.paused():
        blank.spend(1, "train()")
    assert change_line(Totals(blank.recording()), Totals(whole.recording())).endswith("2.00 s).")
    assert "which is new" not in str(compared(blank, whole))


def test_a_change_in_workers_is_theirs():
    def run_with(scan_s):
        run = Run()
        for thread in "ab":
            run.spend(scan_s, ("scan", "key in seen"), thread=thread)
        run.spend(scan_s, "list(pool.map(scan, shards))", waiting=True)
        return run.totals()

    assert change_line(run_with(2.0), run_with(0.5)).endswith("−1.50 s at `key in seen` in `scan`.")


def test_only_profiles_compare():
    with pytest.raises(TypeError, match="`before` has to be a Profile, not NoneType"):
        compare(None, Profile(Run().recording()))
