"""Each kind of pattern, alone and together, on runs without noise."""

import pytest
from made_up import Run, training_run

from jupyter_prof.analysis.findings import find

STEADY, EXTRA = "work()", "extra()"
either_line = pytest.mark.parametrize("line", [EXTRA, STEADY], ids=["a line of its own", "inside the steady line"])


def anomalies(steps, *causes, steady_s=0.02):
    """Each cause is a line and what it costs in a given step."""
    run = Run()
    for step in range(steps):
        with run.step():
            run.spend(steady_s, STEADY)
            for line, cost in causes:
                if cost(step):
                    run.spend(cost(step), line)
    return [finding for finding in find(run.totals()) if finding.kind != "hotspot"]


def facts(findings):
    return [(finding.kind, finding.steps, finding.source) for finding in findings]


def test_the_training_run_reads_as_a_person_would_put_it():
    findings = find(training_run().totals())
    assert [finding.message for finding in findings] == [
        "Steady cost: `loss.backward()` in `train_step`, 37%.",
        "Every 7th step (7, 14, 21, 28) is 4.5× slower: +112 ms at `gzip.compress(data)` in `save_checkpoint`.",
        "Steady cost: `model(x)` in `train_step`, 18%.",
        "Step 0 is warm-up: +220 ms at `X.sort(0)` in `load_batch`.",
    ]
    assert [finding.cost_s for finding in findings] == pytest.approx([0.6, 0.448, 0.3, 0.22])
    assert (findings[1].file, findings[1].line, findings[1].source) == ("Cell In[1]", 8, "return gzip.compress(data)")


@either_line
@pytest.mark.parametrize("costs", [[0.2], [0.3, 0.15, 0.08], [0.06] * 8])
def test_warmup(line, costs):
    found = anomalies(30, (line, lambda step: costs[step] if step < len(costs) else 0))
    assert facts(found) == [("warmup", list(range(len(costs))), line)]
    assert found[0].cost_s == pytest.approx(sum(costs))


@either_line
@pytest.mark.parametrize(
    ("steps", "slow"),
    [
        (30, range(7, 30, 7)),
        (30, range(0, 30, 10)),
        (40, range(3, 40, 10)),
        (30, range(1, 30, 2)),
        (30, range(2, 30, 3)),
        (48, [15, 31]),
        (25, [10, 20]),
        (40, [0, 20]),
        (100, range(50, 100, 5)),
        (100, [9, 19, 29, 49, 59, 69, 79, 89, 99]),
    ],
)
def test_periodic(line, steps, slow):
    found = anomalies(steps, (line, lambda step: 0.1 * (step in slow)))
    assert facts(found) == [("periodic", list(slow), line)]
    assert found[0].cost_s == pytest.approx(0.1 * len(slow))


def test_a_rhythm_that_restarts_with_each_epoch_is_one_finding():
    (found,) = anomalies(250, (EXTRA, lambda step: 0.1 * (step % 25 % 10 == 9)))
    assert found.steps == [step for step in range(250) if step % 25 % 10 == 9]
    assert found.message.startswith("2 in every 25 steps (9, 19, 34, …, 244) are 6.0× slower")


def test_work_set_off_by_a_timer_is_roughly_periodic():
    slow = [11, 23, 34, 47, 59, 70, 83]
    (found,) = anomalies(90, (EXTRA, lambda step: 0.1 * (step in slow)))
    assert (found.kind, found.steps) == ("periodic", slow)
    assert found.message.startswith("About every 12th step")


def test_a_checkpoint_that_grows_is_still_one_rhythm():
    found = anomalies(100, (EXTRA, lambda step: 0.004 * step * (step % 10 == 9)))
    assert facts(found) == [("periodic", list(range(9, 100, 10)), EXTRA)]


@either_line
@pytest.mark.parametrize("slow", [[14], [1], [39], [6, 25], [4, 9, 31], list(range(20, 30))])
def test_spikes(line, slow):
    assert facts(anomalies(40, (line, lambda step: 0.1 * (step in slow)))) == [("spike", slow, line)]


@either_line
@pytest.mark.parametrize(
    "cost",
    [lambda x: 0.06 * x, lambda x: 0.08 * x * x, lambda x: 0.1 * min(3 * x, 1), lambda x: 1e-4 * 2 ** (11 * x)],
    ids=["linear", "quadratic", "levelling off", "exponential"],
)
@pytest.mark.parametrize("steps", [20, 60, 1000])
def test_growth(line, cost, steps):
    (found,) = anomalies(steps, (line, lambda step: cost((step + 1) / steps)))
    assert (found.kind, found.source, found.steps[-1]) == ("growth", line, steps - 1)


def test_growth_gives_its_ends_and_its_cost():
    (found,) = anomalies(100, (EXTRA, lambda step: 0.004 * step))
    assert found.message == "Steps grow from 42 ms to 394 ms: +351 ms at `extra()`."
    assert found.cost_s == pytest.approx(19.8, rel=0.15)


def test_growth_under_a_line_ten_times_its_size():
    found = anomalies(60, (EXTRA, lambda step: 0.01 * step / 60), steady_s=0.1)
    assert [(each.kind, each.source) for each in found] == [("growth", EXTRA)]


@either_line
@pytest.mark.parametrize(("steps", "onset"), [(40, 25), (1000, 333)])
def test_a_level_shift_is_growth_from_its_step_on(line, steps, onset):
    found = anomalies(steps, (line, lambda step: 0.04 * (step >= onset)))
    assert facts(found) == [("growth", list(range(onset, steps)), line)]
    assert found[0].message == f"From step {onset} on, steps are 3.0× slower: +40 ms at `{line}`."


@pytest.mark.parametrize("lines", ["abcd", "aaaa"], ids=["four lines", "one line"])
def test_all_kinds_at_once(lines):
    costs = [
        lambda step: 0.5 * (step == 0),
        lambda step: 0.15 * (step % 10 == 4),
        lambda step: 0.6 * (step == 37),
        lambda step: 0.001 * (step + 1),
    ]
    found = anomalies(60, *zip(lines, costs, strict=True))
    assert {each.kind: each.source for each in found} == dict(
        zip(["warmup", "periodic", "spike", "growth"], lines, strict=True)
    )
    steps = {each.kind: each.steps for each in found}
    assert (steps["warmup"], steps["periodic"], steps["spike"]) == ([0], list(range(4, 60, 10)), [37])
    assert [each.cost_s for each in found] == sorted((each.cost_s for each in found), reverse=True)
    assert len(found) == 4


@pytest.mark.parametrize("lines", ["ab", "aa"], ids=["two lines", "one line"])
@pytest.mark.parametrize(("often", "seldom"), [(5, 7), (5, 20)])
def test_two_rhythms(lines, often, seldom):
    found = anomalies(
        140,
        (lines[0], lambda step: 0.05 * (step % often == often - 1)),
        (lines[1], lambda step: 0.3 * (step % seldom == seldom - 1)),
    )
    assert facts(found) == [
        ("periodic", list(range(seldom - 1, 140, seldom)), lines[1]),
        ("periodic", list(range(often - 1, 140, often)), lines[0]),
    ]


def test_a_spike_on_a_beat_is_told_from_the_rhythm():
    found = anomalies(60, (STEADY, lambda step: 0.1 * (step % 6 == 5) + 1.5 * (step == 29)))
    assert facts(found) == [("spike", [29], STEADY), ("periodic", list(range(5, 60, 6)), STEADY)]


def test_two_growing_lines_are_two_findings():
    found = anomalies(60, ("a", lambda step: 0.002 * step), ("b", lambda step: 0.001 * step))
    assert [(each.kind, each.source) for each in found] == [("growth", "a"), ("growth", "b")]


@pytest.mark.parametrize(
    "causes",
    [
        [("a", lambda step: 0.05 * (step % 2)), ("b", lambda step: 0.05 * (1 - step % 2))],
        [("a", lambda step: 0.05 * (step >= 30)), ("b", lambda step: 0.05 * (step < 30))],
    ],
    ids=["in turns", "halfway"],
)
def test_time_that_only_moves_between_lines_slows_no_step(causes):
    assert anomalies(60, *causes) == []


def test_effects_below_the_floor_are_left_out():
    assert anomalies(60, (EXTRA, lambda step: 0.001 * (step % 5 == 0) + 0.002 * (step == 17))) == []
    assert anomalies(60, (EXTRA, lambda step: 1e-4 * (step == 17)), steady_s=1e-6) == []


def test_a_long_stall_counts_however_long_the_run():
    assert facts(anomalies(5000, (STEADY, lambda step: 0.3 * (step == 3210)))) == [("spike", [3210], STEADY)]


@pytest.mark.parametrize("steps", [0, 1, 2, 3, 4, 5, 6, 50])
@pytest.mark.parametrize("steady_s", [0.0, 0.02])
@pytest.mark.filterwarnings("error")
def test_few_or_empty_steps_raise_no_alarm(steps, steady_s):
    assert anomalies(steps, steady_s=steady_s) == []


@pytest.mark.parametrize("steps", [2, 3, 4])
def test_a_plain_warmup_shows_in_a_few_steps(steps):
    assert facts(anomalies(steps, (EXTRA, lambda step: 0.3 * (step == 0)))) == [("warmup", [0], EXTRA)]


def test_a_few_unequal_items_are_no_pattern():
    assert anomalies(3, (STEADY, lambda step: [0.05, 0.0, 0.01][step])) == []


@pytest.mark.filterwarnings("error")
def test_one_slow_step_among_steps_that_take_no_time():
    (found,) = anomalies(20, (EXTRA, lambda step: 0.1 * (step == 9)), steady_s=0.0)
    assert found.message == "Step 9 is slower: +100 ms at `extra()`."


@pytest.mark.parametrize(("early_s", "kinds"), [(0.004, ["spike"]), (0.05, ["warmup", "spike"])])
def test_slower_early_steps_do_not_hide_a_spike_among_them(early_s, kinds):
    found = anomalies(80, (STEADY, lambda step: 1.0 if step == 30 else early_s * (step < 39)), steady_s=0.002)
    assert [each.kind for each in found] == kinds
    assert (found[-1].steps, found[-1].cost_s) == ([30], pytest.approx(1.0, rel=0.1))


def test_hiccups_do_not_join_far_greater_spikes():
    extra_s = {13: 0.23, 31: 0.25, 6: 0.012, 22: 0.011, 35: 0.013}
    found = anomalies(40, (EXTRA, lambda step: extra_s.get(step, 0)), steady_s=0.005)
    assert facts(found)[0] == ("spike", [13, 31], EXTRA)


def test_the_traces_of_two_events_are_no_rhythm():
    events = (STEADY, lambda step: {0: 2.0, 12: 0.3}.get(step, 0))
    traces = (EXTRA, lambda step: 0.02 * (step in (0, 12)))
    assert facts(anomalies(20, events, traces, steady_s=0.003)) == [("warmup", [0], STEADY), ("spike", [12], STEADY)]


@either_line
def test_the_first_and_the_last_step_are_no_rhythm(line):
    found = anomalies(20, (line, lambda step: 0.1 * (step in (0, 19))))
    assert sorted(step for each in found for step in each.steps) == [0, 19]
    assert "periodic" not in [each.kind for each in found]
