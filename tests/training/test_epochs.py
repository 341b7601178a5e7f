"""Steps know the pass of the loop around them, and a loop that is cut short says so."""

import pytest
from profiling import ENGINES, profile_main

import jupyter_prof as jp

BATCH = "time.sleep(0.002)"


def epochs(tmp_path, body, **options):
    namespace = {}
    source = "import time\nimport jupyter_prof as jp\ndef work(): time.sleep(0.002)\ndef main():\n"
    path = tmp_path / "work.py"
    path.write_text(source + "".join(f"    {line}\n" for line in body.split("\n")))
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    if options.get("step"):
        options["step"] = namespace["work"]
    profiler = jp.Profiler(quiet=True, **options)
    profiler(namespace["main"])()
    steps = profiler.profile.steps
    return steps.epoch.tolist() if "epoch" in steps else [], profiler.profile


@pytest.mark.parametrize("options", ENGINES)
@pytest.mark.parametrize(
    ("inner", "step"),
    [
        ("for batch in range(2 + epoch):\n        work()", None),
        ("for batch in jp.steps(range(2 + epoch)):\n        work()", None),
        ("for batch in range(2 + epoch):\n        work()\n        jp.step()", None),
        ("for batch in range(2 + epoch):\n        work()", True),
    ],
    ids=["loop", "steps", "step", "function"],
)
def test_each_kind_of_step_knows_its_epoch(tmp_path, native, options, inner, step):
    found, profile = epochs(
        tmp_path, f"for epoch in range(3):\n    {inner}\n    time.sleep(0.001)", step=step, **options
    )
    assert found == [0, 0, 1, 1, 1, 2, 2, 2, 2]
    assert " in 3 epochs" in repr(profile)


@pytest.mark.parametrize("options", ENGINES)
def test_the_innermost_outer_loop_is_taken_and_named(tmp_path, native, options):
    body = "for fold in range(2):\n    for part in range(2):\n        for batch in range(3):\n            work()"
    found, profile = epochs(tmp_path, body, **options)
    assert found == [number for number in range(4) for _ in range(3)]
    assert " in 4 passes of `for part in range(2)`" in repr(profile)


@pytest.mark.parametrize("options", ENGINES)
def test_a_loop_inside_some_steps_makes_no_epochs(tmp_path, native, options):
    body = "for step in range(30):\n    work()\n    for each in range(0 if step % 10 else 2):\n        work()"
    assert epochs(tmp_path, body, **options)[0] == []


def test_entering_the_loop_again_begins_an_epoch(tmp_path, native):
    body = "def train():\n    for batch in range(3):\n        work()\ntrain()\ntrain()"
    assert epochs(tmp_path, body)[0] == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("loop", "ending", "is_early"),
    [
        ("for step in range(9)", "if step == 4: break", True),
        ("for step in range(9)", "if step == 4: return", True),
        ("for step in range(5)", "if step == 2: continue", False),
        ("while (step := next(numbers)) >= 0", "if step == 4: break", False),
    ],
)
def test_a_for_loop_that_is_left_early_is_noted(tmp_path, loop, ending, is_early):
    source = f"""
        import itertools, time
        def main():
            numbers = itertools.count()
            {loop}:
                {BATCH}
                {ending}
                {BATCH}
    """
    profile = profile_main(tmp_path, source)
    assert len(profile.steps) == 5
    assert any(each.startswith("The loop ended early, in step 4") for each in profile.notes) == is_early
