"""Damaged input is refused with our own error, or else it loads, shows and exports."""

import time

import pytest
from stress.parsers import PARSERS, check_line, damaged_input
from traces import loaded, span

import jupyter_prof as jp

SEEDS = dict.fromkeys(PARSERS, 400) | {"line": 20_000, "schedule": 20_000}
LONGEST_S = 20
"""Of processor time, for an input of a few kilobytes. It tells a loop without end from a slow machine."""


@pytest.mark.stress
@pytest.mark.parametrize("name", PARSERS)
def test_damaged_input(rounds, name):
    parser, outcomes = PARSERS[name], set()
    assert all(map(parser.check, parser.inputs()))
    for seed in range(SEEDS[name] * rounds):
        start = time.process_time()
        try:
            outcomes.add(parser.check(damaged_input(name, seed)))
            assert time.process_time() - start < LONGEST_S
        except BaseException as error:
            error.add_note(f"The input is damaged_input({name!r}, {seed}).")
            raise
    assert outcomes == {True, False}


@pytest.mark.parametrize("line", ["--step {}", "--schedule active={}", "--buffer-mb {}"])
def test_a_number_with_more_digits_than_python_converts(line):
    assert check_line(f"{line.format(7)} f()".encode())
    with pytest.raises(jp.OptionError):
        jp.Profiler(quiet=True, **{line.split()[0][2:].replace("-", "_"): line.split()[1].format("9" * 5000)}).start()


def test_steps_that_are_numbered_by_a_clock_can_be_saved_and_loaded_again(tmp_path):
    events = [span(f"ProfilerStep#{1_700_000_000_000 + n}", 10 * n, 10, "user_annotation") for n in range(3)]
    loaded(tmp_path, events).save(tmp_path / "saved.jprof")
    again = jp.load(tmp_path / "saved.jprof")
    assert again.steps.step.tolist() == [0, 1, 2] and "too large" in str(again.notes)
