"""Generated programs: the true counts come from the same program with a counter before each statement."""

import statistics

import pytest
from profiling import calls, profile_main

from recorder.checks import HOT, by_line, check_program, features_of

SEEDS_THAT_FOUND_FAULTS = [90, 105, 176, 271, 400, 450, 482, 514, 521, 1515]
SEEDS_WITHOUT_COROUTINES = [0, 3, 6]

pytestmark = [pytest.mark.filterwarnings("ignore::SyntaxWarning"), pytest.mark.usefixtures("native")]


def test_exact_counts_are_true(tmp_path):
    for seed in range(24):
        check_program(tmp_path, seed, features_of(seed), exact=True)
    for seed in SEEDS_THAT_FOUND_FAULTS:
        check_program(tmp_path, seed, [], exact=True)


def test_default_counts_are_never_too_high_and_true_where_they_say_so(tmp_path):
    profiles = [check_program(tmp_path, seed, features_of(seed), HOT) for seed in range(0, 16, 3)]
    assert not all(profile.lines.exact.all() for profile in profiles)


def test_folding_keeps_the_counts_and_the_sums(tmp_path):
    profiles = [check_program(tmp_path, seed, features_of(seed), HOT, exact=True, buffer_mb=1) for seed in (0, 3, 14)]
    assert any("--buffer-mb" in note for profile in profiles for note in profile.notes)


@pytest.mark.parametrize("exact", [False, True])
def test_self_times_add_up_to_the_wall_time(tmp_path, exact):
    # A busy machine can stretch the moment between the start of the clock and the first line.
    profiles = [check_program(tmp_path, seed, ["recursion"], HOT, exact=exact) for seed in SEEDS_WITHOUT_COROUTINES]
    assert statistics.median(each.lines.self_s.sum() / each.wall_s for each in profiles) == pytest.approx(1, abs=0.02)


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
    row = by_line(profile_main(tmp_path, source).lines)[6]
    assert row.hits == 10 or not row.exact


def test_an_exception_thrown_into_a_hot_loop_is_no_call(tmp_path):
    source = """
        import time
        def worker(numbers):
            while True:
                if next(numbers) % 300 == 0:
                    try:
                        yield
                    except KeyError:
                        pass
        def main():
            running = worker(iter(range(10**7)))
            next(running)
            for _ in range(100):
                running.throw(KeyError)
                time.sleep(0.001)
    """
    assert calls(profile_main(tmp_path, source))["worker"] == 1


def test_no_short_count_is_called_exact_when_the_call_tree_outgrows_the_buffer(tmp_path):
    profile = check_program(tmp_path, 410, features_of(410), HOT, exact=True, buffer_mb=1)
    assert any("later call paths start at their function" in note for note in profile.notes)


def test_one_unseen_call_of_a_running_function_is_not_taken_for_its_own_start(tmp_path):
    source = """
        def tiny(number):
            return number
        def hot(size):
            for number in range(size):
                tiny(number)
                if number == size - 1 and size > 10:
                    walk(0)
        def walk(size):
            if size == 1:
                walk(0)
            hot(size)
        def main():
            walk(1)
            walk(300_000)
    """
    row = by_line(profile_main(tmp_path, source).lines)[10]
    assert row.source == "if size == 1:"
    assert row.hits == 4 or not row.exact


def test_a_sample_of_a_frame_that_took_anothers_place_is_not_given_to_that_one(tmp_path):
    from jupyter_prof import _native

    source = """
        def first():
            return sum(range(20))
        def second():
            return max(range(20))
        def main():
            for _ in range(100_000):
                first(), second()
    """
    _native.fix_interval(1)
    try:
        recording = profile_main(tmp_path, source, exact=True)._recording
    finally:
        _native.fix_interval(0)
    names = [recording.functions[each].name for each in recording.sites.function]
    sites = set(zip(names, recording.sites.line.tolist(), strict=True))
    assert {each for each in sites if each[0] in ("first", "second")} == {("first", 3), ("second", 5)}
