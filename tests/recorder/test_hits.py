"""A hit is one execution of a statement. The truth comes from the same program with a counter before each."""

import os

import pytest
from profiling import profile_main

from recorder.programs import program, true_hits

PROGRAMS = int(os.environ.get("JUPYTER_PROF_PROGRAMS", "60"))
SEEDS_THAT_FOUND_FAULTS = [90, 105, 176, 271, 400, 450, 482, 514, 521, 1515]

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


def measured(profile):
    lines = profile.lines[profile.lines.file.str.endswith("work.py")]
    return {row.line: row for row in lines.itertuples()}


def describe(source, line):
    return "\n".join(
        f"{'>' if number == line else ' '} {text}"
        for number, text in enumerate(source.split("\n"), 1)
        if abs(number - line) < 9
    )


def test_exact_counts_are_true(tmp_path):
    for seed in [*range(PROGRAMS), *SEEDS_THAT_FOUND_FAULTS]:
        source = program(seed)
        found, truth = measured(profile_main(tmp_path, source, exact=True)), true_hits(source)
        uncounted = [line for line, row in found.items() if not row.exact]
        assert all(found[line].source.startswith(("for", "while")) for line in uncounted)
        for line, hits in truth.items():
            expected = 0 if line in uncounted else hits
            assert (found[line].hits if line in found else 0) == expected, f"seed {seed}\n{describe(source, line)}"
        assert all(
            row.hits == 0 or row.source.startswith(("except", "case"))
            for line, row in found.items()
            if line not in truth
        )


def test_default_counts_are_never_too_high_and_true_where_they_say_so(tmp_path):
    sampled = 0
    for seed in range(PROGRAMS // 3):
        source = program(seed, rounds=400, most=30, odds=0.8)
        found, truth = measured(profile_main(tmp_path, source)), true_hits(source)
        for line in truth.keys() & found.keys():
            row, place = found[line], f"seed {seed}\n{describe(source, line)}"
            assert row.hits == truth[line] if row.exact else row.hits <= truth[line], place
            sampled += not row.exact
    assert sampled


def test_a_loop_on_the_way_out_of_a_hot_one_is_not_called_exact_with_passes_missing(tmp_path):
    source = """
        def search(size):
            for number in range(size):
                if number == size - 1:
                    for last in range(5):
                        abs(last)
                    break
        def main():
            search(1)
            search(3_000_000)
    """
    row = measured(profile_main(tmp_path, source))[6]
    assert row.hits == 10 or not row.exact
