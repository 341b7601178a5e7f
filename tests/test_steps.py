"""Which loop is taken as the steps, and where they begin and end. Sleeps give the parts their lengths."""

import pytest
from profiling import ENGINES, load, profile_main, rows

import jupyter_prof as jp

pytestmark = pytest.mark.usefixtures("native")
both_engines = pytest.mark.parametrize("engine", ENGINES)


def origin(profile):
    return profile._recording.step_origin


def steps_of(profile, text):
    """The steps in which the line took a millisecond or more."""
    costs = profile.step_lines
    there = costs[costs.file.str.endswith("work.py") & (costs.line == rows(profile)[text].line)]
    return there.step[there.total_s >= 0.001].tolist()


def profile_block(folder, body, **options):
    """Both engines see the loops of the block itself."""
    indented = "\n".join(f"    {line}" for line in body.split("\n"))
    source = f"import time, jupyter_prof as jp\nwith jp.Profiler(quiet=True, **{options!r}) as profiler:\n{indented}\n"
    return load(folder, source)["profiler"].profile


NESTS = {
    "epochs and batches": (
        "for epoch in range(3):\n  for x in range(4):\n    time.sleep(0.003)",
        12,
        "for x in range(4)",
    ),
    "quick batches": (
        "for epoch in range(3):\n  for batch in range(9):\n    time.sleep(2e-4)",
        27,
        "for batch in range(9)",
    ),
    "layers": ("for x in range(5):\n  for layer in range(3):\n    time.sleep(0.002)", 5, "for x in range(5)"),
    "applied items": (
        "for i in range(4):\n  x = 0.002\n  for f in [lambda x: time.sleep(x) or x] * 3:\n    x = f(x)",
        4,
        "for i in range(4)",
    ),
    "files and rows": ("for file in range(4):\n  for row in range(3000):\n    str(row)", 4, "for file in range(4)"),
    "inside a batch": (
        "for batch in range(4):\n  for k in range(3):\n    time.sleep(0.002)",
        4,
        "for batch in range(4)",
    ),
    "a single outer pass": ("for once in [1]:\n  for k in range(6):\n    time.sleep(0.002)", 6, "for k in range(6)"),
    "the longer of two": ("for a in range(9):\n  pass\nfor b in range(3):\n  time.sleep(0.03)", 3, "for b in range(3)"),
    "while": ("n = 0\nwhile n < 5:\n  n += 1\n  time.sleep(0.004)", 5, "while n < 5"),
    "continue": (
        "n = 0\nwhile n < 6:\n  n += 1\n  time.sleep(0.004)\n  if n % 2:\n    continue\n  n += 0",
        6,
        "while n < 6",
    ),
    "while True": ("n = 0\nwhile True:\n  n += 1\n  time.sleep(0.004)\n  if n == 4:\n    break", 4, "while True"),
    "one line": ("for a, b in enumerate('xyz'): time.sleep(0.005)", 3, "for a, b in enumerate('xyz')"),
    "break": ("for n in range(9):\n  time.sleep(0.005)\n  if n == 2:\n    break", 3, "for n in range(9)"),
    "a long header": ("for n in (\n  1,\n  2,\n):\n  time.sleep(0.01)", 2, "for n in (1, 2)"),
}


@both_engines
@pytest.mark.parametrize("name", NESTS)
def test_the_loop_is_the_one_that_a_person_would_pick(tmp_path, name, engine):
    body, count, description = NESTS[name]
    profile = profile_block(tmp_path, body, **engine)
    assert origin(profile).description == description
    assert profile.steps.step.tolist() == list(range(count))


@both_engines
def test_a_loop_that_covers_under_half_gives_no_steps(tmp_path, engine):
    profile = profile_block(tmp_path, "for n in range(3):\n  pass\ntime.sleep(0.2)", **engine)
    assert profile.steps.empty
    assert profile.step_lines.empty


@both_engines
def test_a_step_begins_with_its_fetch_and_runs_until_the_next(tmp_path, engine):
    body = """\
def batches():
  for n in range(3):
    if n == 1:
      time.sleep(0.011)
    yield n
time.sleep(0.005)
for epoch in range(2):
  for batch in batches():
    time.sleep(0.02)
  time.sleep(0.012)"""
    profile = profile_block(tmp_path, body, **engine)
    assert len(profile.steps) == 6
    assert origin(profile).others[0] == "for epoch in range(2)"
    assert steps_of(profile, "time.sleep(0.011)") == [1, 4]
    assert steps_of(profile, "time.sleep(0.02)") == [0, 1, 2, 3, 4, 5]
    assert steps_of(profile, "time.sleep(0.012)") == [2]
    assert steps_of(profile, "time.sleep(0.005)") == []
    ends = profile.steps.start_s + profile.steps.duration_s
    assert ends[:-1].tolist() == pytest.approx(profile.steps.start_s[1:].tolist())
    assert profile.steps.start_s[0] >= 0.005
    assert ends.iloc[-1] <= profile.wall_s - 0.012


def test_loops_are_found_in_functions_and_a_models_own_is_passed_over(tmp_path):
    source = """
        import time
        class Net:
            def forward(self):
                for part in range(3):
                    time.sleep(0.002)
        def train(net):
            for x in range(4):
                net.forward()
        def main():
            for repeat in range(2):
                train(Net())
    """
    profile = profile_main(tmp_path, source)
    assert (origin(profile).description, len(profile.steps)) == ("for x in range(4)", 8)


@pytest.mark.parametrize(
    ("statement", "count"),
    [
        ("[time.sleep(0.004) for item in range(5)]", 5),
        ("sum(time.sleep(0.004) or 0 for item in range(5))", 5),
        ("asyncio.run(consume())", 4),
        ("asyncio.run(side_by_side())", 0),
        ("(worker := threading.Thread(target=work)).start(); worker.join()", 6),
    ],
)
def test_comprehensions_coroutines_and_threads(tmp_path, statement, count):
    source = f"""
        import asyncio, threading, time
        async def produce():
            for n in range(4):
                await asyncio.sleep(0.02)
                yield n
        async def consume():
            async for item in produce(): pass
        async def side_by_side():
            await asyncio.gather(consume(), consume())
        def work():
            for n in range(6):
                time.sleep(0.02)
        def main():
            {statement}
    """
    assert len(profile_main(tmp_path, source).steps) == count


@pytest.mark.parametrize("header", ["for n in range(20_000_000)", "while (n := n + 1) < 10_000_000"])
def test_very_short_passes_are_taken_in_runs_with_a_note(tmp_path, header):
    profile = profile_main(tmp_path, f"def main(n=0):\n    {header}:\n        n % 7\n")
    assert len(profile.steps) > 1
    assert any("run of" in note for note in profile.notes)
    assert profile.steps.duration_s.sum() > 0.8 * profile.wall_s
    assert profile.step_lines.step.nunique() == len(profile.steps)


def test_a_wait_in_a_sampled_loop_stays_in_its_step_and_on_its_line(tmp_path):
    source = """
        import time
        def main():
            for n in range(8_000_000):
                n % 7
                if n == 5_555_555:
                    time.sleep(0.3)
    """
    profile = profile_main(tmp_path, source)
    slowest = profile.step(int(profile.steps.duration_s.idxmax()))
    assert rows(slowest)["time.sleep(0.3)"].wait_s > 0.25
    assert " passes of `for n in range(8000000)`" in str(profile)


def test_exact_marks_runs_of_passes_past_its_limit(tmp_path):
    profile = profile_main(tmp_path, "def main():\n    for n in range(1_000_000):\n        pass\n", exact=True)
    assert rows(profile)["for n in range(1_000_000):"].hits == 1_000_000
    assert len(profile.steps) == 10_000
    assert any("run of 100." in note for note in profile.notes)


@both_engines
def test_step_ends_a_step_and_the_first_begins_with_the_run(tmp_path, engine):
    body = """\
time.sleep(0.003)
for n in range(6):
  time.sleep(0.002)
  if n % 2:
    jp.step()
time.sleep(0.004)"""
    profile = profile_block(tmp_path, body, **engine)
    assert (len(profile.steps), profile.steps.start_s[0]) == (3, 0)
    assert steps_of(profile, "time.sleep(0.003)") == [0]
    assert steps_of(profile, "time.sleep(0.004)") == []


@both_engines
def test_steps_wins_over_any_loop_and_runs_on(tmp_path, engine):
    body = """\
items = jp.steps([1, 2])
for epoch in range(2):
  for item in items:
    for batch in range(3):
      time.sleep(0.002)
time.sleep(0.1)"""
    profile = profile_block(tmp_path, body, **engine)
    assert (origin(profile).description, len(profile.steps)) == ("jp.steps()", 4)
    assert steps_of(profile, "time.sleep(0.1)") == []


@both_engines
def test_a_step_can_be_a_call(tmp_path, engine):
    namespace = load(tmp_path, "import time\ndef update(n):\n    time.sleep(0.002)\n")
    with jp.Profiler(quiet=True, step=namespace["update"], **engine) as profiler:
        list(map(namespace["update"], range(7)))
    assert (origin(profiler.profile).description, len(profiler.profile.steps)) == ("update()", 7)
    assert steps_of(profiler.profile, "time.sleep(0.002)") == list(range(7))


@both_engines
def test_a_step_can_be_a_pass_of_a_given_line(tmp_path, engine):
    profile = profile_block(tmp_path, NESTS["epochs and batches"][0], step=3, **engine)
    assert (origin(profile).description, len(profile.steps)) == ("for epoch in range(3)", 3)


@both_engines
def test_a_step_function_that_never_runs_is_noted(tmp_path, engine):
    unused = load(tmp_path, "def unused():\n    pass\n", "other")["unused"]
    profile = profile_main(tmp_path, "def main():\n    for n in range(3):\n        pass\n", step=unused, **engine)
    assert profile.steps.empty
    assert any("never ran" in note for note in profile.notes)


def test_a_cancelled_loop_keeps_its_steps(tmp_path):
    source = """
        import asyncio, contextlib
        async def work(task):
            for n in range(1000):
                if n == 5:
                    task.cancel()
                await asyncio.sleep(0.03)
        async def run():
            with contextlib.suppress(asyncio.CancelledError):
                await work(asyncio.current_task())
        def main():
            asyncio.run(run())
    """
    assert len(profile_main(tmp_path, source).steps) == 6


@pytest.mark.parametrize("form", ["[x {}]", "{{x {}}}", "{{x: x {}}}"])
def test_each_kind_of_comprehension_is_named_by_its_header(kernel, form, native):
    kernel.check("import time")
    kernel.check("%%profile\nitems = " + form.format("for x in range(9) if time.sleep(0.005) is None"))
    assert "9 steps of `for x in range(9)`" in kernel.value("str(jp.last())")
