"""What the tracer gives up to stay cheap, and what it must keep. Its costs are counted, not timed."""

import timeit

import pytest
from profiling import profile_main, rows

pytestmark = pytest.mark.usefixtures("native")

SIZED = ["range({})", "[0] * {}", "(0,) * {}", "dict.fromkeys(range({}))", "enumerate([0] * {})"]


@pytest.mark.parametrize("items", SIZED)
def test_a_loop_that_is_sure_to_be_too_long_is_not_traced_for_as_long_as_one_that_may_end(tmp_path, items):
    def hits(ending):
        source = f"""
            def main():
                for item in {items.format(500_000)}:
                    id(item)
                    if item is None:
                        {ending}
        """
        return rows(profile_main(tmp_path, source))["id(item)"].hits

    assert 4 * hits("id(main)") < hits("break")


@pytest.mark.parametrize("items", SIZED)
def test_a_loop_that_the_allowance_covers_stays_exact(tmp_path, items):
    row = rows(profile_main(tmp_path, f"def main():\n    for item in {items.format(5000)}:\n        id(item)\n"))
    assert (row["id(item)"].hits, row["id(item)"].exact) == (5000, True)


@pytest.mark.parametrize("ending", ["break", "return", "raise KeyError", "yield"])
def test_a_long_loop_that_is_left_early_stays_exact(tmp_path, ending):
    source = f"""
        def search():
            for number in range(10**9):
                id(number)
                if number == 1999:
                    {ending}
        def main():
            try:
                next(search() or iter([0]))
            except KeyError:
                pass
    """
    row = rows(profile_main(tmp_path, source))["id(number)"]
    assert (row.hits, row.exact) == (2000, True)


def work_of_twenty_microseconds():
    size = 2000
    return f"sum(range({round(size * 20e-6 / min(timeit.repeat(f'sum(range({size}))', number=1, repeat=200)))}))"


@pytest.mark.parametrize("items", [*SIZED, "(each for each in range({}))"])
def test_short_steps_keep_their_numbers_and_their_lines(tmp_path, items):
    work = work_of_twenty_microseconds()
    source = f"""
        import time
        def helper():
            return 0
        def main(number=0):
            for item in {items.format(20_000)}:
                {work}
                helper(), helper(), helper()
                if number == 17_000:
                    time.sleep(0.3)
                number += 1
            time.sleep(0.1)
    """
    profile = profile_main(tmp_path, source)
    assert len(profile.steps) == 20_000
    assert profile.steps.duration_s.idxmax() == 17_000
    assert rows(profile.step(17_000))["time.sleep(0.3)"].wait_s > 0.2
    assert "time.sleep(0.1)" not in rows(profile.step(19_999))
    assert not any("ended early" in note for note in profile.notes)
    assert rows(profile)[f"for item in {items.format(20_000)}:"].hits == 20_000


def test_a_slow_fetch_among_short_steps_is_in_the_step_that_it_fetches(tmp_path):
    source = f"""
        import time
        def main():
            pauses = [None] * 20_000
            pauses[17_000] = 0.3
            for item in map(lambda pause: pause and time.sleep(pause), pauses):
                {work_of_twenty_microseconds()}
                id(item)
                id(item)
                id(item)
                id(item)
    """
    assert profile_main(tmp_path, source).steps.duration_s.idxmax() == 17_000


@pytest.mark.parametrize(
    "opening", ["while number < 0: pass", "for _ in (): pass", "while True: break", "[0 for _ in ()]"]
)
def test_short_steps_that_open_with_a_loop_are_all_counted(tmp_path, opening):
    header, _, body = opening.partition(": ")
    source = f"""
        def main():
            for number in range(20_000):
                {header}{":" * bool(body)}
                    {body}
                {work_of_twenty_microseconds()}
                id(number), id(number)
    """
    profile = profile_main(tmp_path, source)
    assert len(profile.steps) == 20_000 or any("run of" in note for note in profile.notes)


def test_short_steps_go_on_in_a_second_call(tmp_path):
    source = f"""
        import time
        def epoch():
            for number in range(10_000):
                {work_of_twenty_microseconds()}
                if number == 7001:
                    time.sleep(0.2)
        def main():
            epoch()
            epoch()
    """
    steps = profile_main(tmp_path, source).steps
    assert (len(steps), sorted(steps.duration_s.nlargest(2).index)) == (20_000, [7001, 17_001])


def test_a_loop_that_skips_thousands_of_passes_keeps_its_real_steps(tmp_path):
    source = """
        import time
        def main():
            for step in range(100_060):
                if step < 100_000:
                    continue
                time.sleep(0.5 if step == 100_030 else 0.02)
    """
    profile = profile_main(tmp_path, source)
    assert len(profile.steps) == 100_060 and profile.steps.duration_s.idxmax() == 100_030
    assert any("timed by samples" in note for note in profile.notes)
