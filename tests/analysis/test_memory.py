"""The finding for memory that climbs, on made-up growth."""

from dataclasses import replace

import numpy as np
import pytest
from made_up import DEFINITIONS, Run

from jupyter_prof.analysis.findings.memory import find_memory
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.recording import LineMemory, Pauses, StepMemory

MB = 1_000_000
KEEP, BATCH = "kept.append(make())", "batch = load()"


def recording(growth_by_line, elsewhere=0, on_gpu=False):
    """`elsewhere` is each step's growth on no line. The lines are those of a function `work`."""
    total = (sum(np.array(each) for each in growth_by_line.values()) + np.array(elsewhere)).round()
    run = Run()
    for _ in total:
        with run.step():
            for text in growth_by_line or [KEEP]:
                run.spend(0.01, "work()", ("work", text))
    lines = [
        (step, 1, line, on_gpu, round(size), round(max(size, 0)))
        for line, sizes in enumerate(growth_by_line.values(), 2)
        for step, size in enumerate(sizes)
        if size
    ]
    steps = [(step, on_gpu, size, max(size, 0)) for step, size in enumerate(total)]
    return run.recording(line_memory=LineMemory.from_rows(lines), step_memory=StepMemory.from_rows(steps))


def found(*arguments, **keywords):
    return find_memory(Totals(recording(*arguments, **keywords)))


def holding(levels):
    return np.diff(levels, prepend=0)


def test_a_leak_is_named_with_its_rate():
    [finding] = found({BATCH: [500 * MB] + [0] * 29, KEEP: [2 * MB] * 30})
    assert finding.message == f"Memory climbs by 2.0 MB a step, 60 MB in all: allocated at `{KEEP}` in `work`."
    assert (finding.kind, finding.source, finding.file, finding.line) == ("memory", KEEP, DEFINITIONS, 3)
    assert (finding.steps, finding.cost_s) == (list(range(30)), 0)


LEAKS = {
    "five steps": [MB] * 5,
    "after a load": [900 * MB] + [MB] * 29,
    "after a slow warm-up": [300 * MB] * 3 + [MB] * 37,
    "every seventh step": [5 * MB * (step % 7 == 6) for step in range(40)],
    "quicker and quicker": [step * MB for step in range(30)],
    "a few bytes a step": [16_384 * (step % 20 == 0) for step in range(2000)],
    "let go in the last step": [MB] * 29 + [-29 * MB],
    "with garbage that is collected": holding([step * MB + step % 4 * MB for step in range(40)]),
}
NO_LEAKS = {
    "nothing": [0] * 30,
    "too few steps": [50 * MB] * 4,
    "too little": [10_000] * 30,
    "one load": [0] * 12 + [500 * MB] + [0] * 17,
    "one load in the last step": [1000] * 29 + [500 * MB],
    "a cache that fills": [5 * MB] * 12 + [0] * 18,
    "a cache that fills late": [5 * MB] * 85 + [0] * 15,
    "a cache with random keys": holding(100 * MB * (1 - np.exp(-np.arange(1, 61) / 15))),
    "emptied after each epoch": holding([(step % 10 + 1) * MB for step in range(40)]),
    "falling": [-MB] * 30,
}


@pytest.mark.parametrize("name", LEAKS)
def test_leaks(name):
    assert [each.source for each in found({KEEP: LEAKS[name]})] == [KEEP]


@pytest.mark.parametrize("name", NO_LEAKS)
def test_no_leaks(name):
    assert found({KEEP: NO_LEAKS[name]}) == []


def test_a_late_leak_says_where_it_began():
    [finding] = found({KEEP: [0] * 20 + [MB] * 20})
    assert finding.steps == list(range(20, 40))
    assert "1.0 MB a step from step 20 on" in finding.message


@pytest.mark.parametrize("steps", [12, 30, 200])
def test_batches_of_random_sizes_are_no_leak_and_hide_none(steps):
    for seed in range(40):
        batches = holding(np.random.default_rng(seed).uniform(50 * MB, 200 * MB, steps))
        assert found({BATCH: batches}) == []
        assert [each.source for each in found({BATCH: batches, KEEP: [MB / 4] * steps})] == [KEEP]


def test_replacing_older_data_is_no_leak():
    assert found({KEEP: [MB] * 30}, elsewhere=[-MB] * 30) == []
    assert found({KEEP: [MB] * 30, BATCH: [-MB] * 30}) == []
    assert len(found({KEEP: [MB] * 30}, elsewhere=[-100 * MB] + [0] * 29)) == 1


def test_the_larger_leak_comes_first_and_a_far_smaller_one_is_left_out():
    findings = found({BATCH: [3 * MB] * 30, KEEP: [9 * MB] * 30, "log(x)": [MB / 10] * 30})
    assert [each.source for each in findings] == [KEEP, BATCH]


def test_a_climb_on_no_line():
    [finding] = found({}, elsewhere=[40 * MB] * 30, on_gpu=True)
    assert (finding.message, finding.line) == ("GPU memory climbs by 40 MB a step, 1.2 GB in all.", 0)


def test_a_line_is_judged_by_the_steps_that_were_recorded():
    whole = recording({KEEP: [MB] * 10 + [0] * 20}, elsewhere=[0] * 10 + [MB] * 20)
    [finding] = find_memory(Totals(replace(whole, pauses=Pauses.from_rows([(whole.steps.start_s[10], 1.0)]))))
    assert finding.source == KEEP
    assert "1.0 MB a step" in finding.message


def test_a_run_without_memory_or_steps():
    assert find_memory(Run().totals()) == []
