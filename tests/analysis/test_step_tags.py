"""Epochs, labels and items."""

import numpy as np
import pytest
from made_up import Run

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.comparison import compare
from jupyter_prof.profile import Profile


def anomalies(run):
    return [finding.message for finding in Summary(run.totals()).findings if finding.kind != "hotspot"]


def epochs_run(lengths, is_slow):
    run = Run("for batch in loader")
    for epoch, length in enumerate(lengths):
        for index in range(length):
            with run.step(epoch=epoch, items=32):
                run.spend(0.02, "train(batch)")
                if is_slow(epoch, index, length):
                    run.spend(0.2, "extra()")
    return run


def files_run(sizes, fixed_s=0.0, item_s=1e-5, stalls=(), noise=0.0, seed=0):
    run, rng = Run("for file in files"), np.random.default_rng(seed)
    for step, size in enumerate(sizes):
        with run.step(label=f"{step}.csv", items=size):
            run.spend(0.002 * rng.lognormal(0, noise), "open(file)")
            run.spend((fixed_s + item_s * size) * rng.lognormal(0, noise) + 0.06 * (step in stalls), "parse(file)")
    return run


def test_the_headline_gives_epochs_and_throughput():
    assert Summary(epochs_run([10] * 3, lambda *_: False).totals()).headline == (
        "600 ms · 30 steps of `for batch in loader` in 3 epochs · typical step 20 ms · 1,600 items/s"
    )


@pytest.mark.parametrize(
    ("lengths", "is_slow", "opening"),
    [
        ([16] * 3, lambda e, i, n: i == n - 1 and e < 2, "The last step of each epoch (15, 31) is"),
        ([9, 14, 11, 20], lambda e, i, n: i == 0 and e, "The first step of each epoch (9, 23, 34) is"),
        ([16] * 2, lambda e, i, n: (e, i) == (0, 15), "Step 15, the last of its epoch, is"),
        ([5] * 9, lambda e, i, n: i == 4 and e % 2, "Every 10th step (9, 19, 29, 39) is"),
    ],
)
def test_the_ends_of_epochs(lengths, is_slow, opening):
    assert anomalies(epochs_run(lengths, is_slow)) == [f"{opening} 11× slower: +200 ms at `extra()`."]


@pytest.mark.parametrize("fixed_s", [0, 0.01])
@pytest.mark.parametrize(
    "sizes",
    [
        [1000] * 10 + [50_000] + [1000] * 10,
        [50_000, 990, 1000, 1010, 0, 1020, 980, 0, 1000, 1000],
        list(range(100, 4000, 100)),
        [100, 100, 100, 5000] * 8,
        [0] * 12 + [3000, 9000],
    ],
)
def test_more_items_are_no_finding(sizes, fixed_s):
    assert anomalies(files_run(sizes, fixed_s, noise=0.05)) == []


def test_files_of_any_size_raise_no_alarm():
    sizes = np.random.default_rng(0).lognormal(7, 1.5, (30, 40)).round()
    assert [anomalies(files_run(each, noise=0.1, seed=seed)) for seed, each in enumerate(sizes)] == [[]] * 30


@pytest.mark.parametrize(("size", "ratio"), [(100, "21×"), (0, "31×")])
def test_a_slow_small_file_is_a_spike_though_large_ones_take_longer(size, ratio):
    sizes = [2000, 9000, 3000, 20_000, 1500, size, 4000, 2500, 8000, 3000, 1000, 2000]
    assert anomalies(files_run(sizes, stalls=[5])) == [
        f"Step 5 (`5.csv`) is {ratio} slower for its items: +60 ms at `parse(file)`."
    ]


def test_a_large_file_does_not_excuse_a_stall_in_another_line():
    run = Run()
    for step in range(20):
        with run.step(items=(size := 10_000 if step == 8 else 1000)):
            run.spend(1e-5 * size, "parse(file)")
            if step == 8:
                run.spend(0.1, "retry()")
    assert anomalies(run) == ["Step 8 is 2.0× slower for its items: +100 ms at `retry()`."]


def test_growth_for_each_item():
    run, rng = Run(), np.random.default_rng(0)
    for step, size in enumerate(rng.integers(500, 4000, 60)):
        with run.step(items=size):
            run.spend(1e-5 * size * (1 + step / 20), "merge(file)")
    (message,) = anomalies(run)
    assert message.startswith("Steps of equal items grow from")


def test_runs_are_compared_for_each_item():
    def compared(**changes):
        runs = files_run([10_000] * 10, noise=0.01), files_run([10_000] * 20, noise=0.01, **changes)
        return compare(*(Profile(run.recording()) for run in runs))

    assert "About the same as before for each item" in str(compared())
    assert compared().within_spread
    faster = compared(item_s=0.5e-5)
    assert "2.0× faster than before for each item" in str(faster)
    assert "−5.0 µs an item at `parse(file)`." in str(faster)
    assert faster.lines.change_s[0] == pytest.approx(-1, rel=0.02)
