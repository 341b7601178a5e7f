"""What is measured, through `Profiler`. Times are only compared with the sleeps that bound them from below."""

import gc
import json
import os
import subprocess
import sys
import textwrap
import threading

import pytest
from profiling import ENGINES, calls, load, profile_main, rows

import jupyter_prof as jp

pytestmark = pytest.mark.usefixtures("native")
both_engines = pytest.mark.parametrize("engine", ENGINES)

NESTED = """
    import textwrap, time
    def inner():
        time.sleep(0.02)
    def outer():
        inner()
        textwrap.dedent(" x")
    def main():
        outer()
        outer()
"""


@both_engines
def test_totals_hold_callees_and_self_does_not(tmp_path, engine):
    profile = profile_main(tmp_path, NESTED, **engine)
    lines, functions = rows(profile), profile.functions.set_index("function")
    assert lines["time.sleep(0.02)"].self_s >= 0.04
    assert lines["inner()"].total_s == pytest.approx(lines["inner()"].self_s + functions.total_s["inner"])
    assert functions.total_s["outer"] == pytest.approx(functions.self_s["outer"] + functions.total_s["inner"])
    assert functions.total_s["main"] <= profile.wall_s
    assert {name: calls(profile)[name] for name in ("main", "outer", "inner")} == {"main": 1, "outer": 2, "inner": 2}
    assert "dedent" not in calls(profile)
    assert list(profile.lines) == ["file", "line", "function", "source", "hits", "total_s", "self_s", "wait_s", "exact"]


@both_engines
def test_recursion_is_counted_once(tmp_path, engine):
    source = """
        import time
        def down(n):
            time.sleep(0.002)
            if n:
                down(n - 1)
        def main():
            down(20)
    """
    profile = profile_main(tmp_path, source, **engine)
    assert 0.04 <= rows(profile)["down(n - 1)"].total_s <= profile.wall_s
    assert calls(profile)["down"] == 21


@both_engines
def test_levels(tmp_path, engine):
    marks, functions = (profile_main(tmp_path, NESTED, level=level, **engine) for level in ("marks", "functions"))
    assert (len(marks.lines), len(marks.functions), len(marks.spans)) == (0, 0, 0)
    assert functions.lines.empty
    assert functions.functions.set_index("function").self_s["inner"] >= 0.04
    assert functions.spans.name.tolist().count("main") == 1


def test_level_all_measures_libraries(tmp_path):
    profile = profile_main(tmp_path, NESTED, level="all", exact=True)
    assert calls(profile)["dedent"] == 2
    assert profile.lines.file.str.endswith("textwrap.py").any()


@both_engines
@pytest.mark.parametrize(
    "options",
    [
        {"functions": textwrap.dedent},
        {"functions": ["textwrap.dedent"]},
        {"functions": [textwrap]},
        {"modules": "textwrap"},
        {"modules": [textwrap], "skip": [textwrap]},
    ],
)
def test_library_code_is_measured_when_asked_for(tmp_path, engine, options):
    code = textwrap.dedent.__code__
    profile = profile_main(tmp_path, NESTED, **options, **engine)
    assert calls(profile)["dedent"] == 2
    assert profile.lines[profile.lines.function == "dedent"].hits.min() >= 0
    assert 2 in profile.lines[profile.lines.function == "dedent"].hits.tolist()
    assert textwrap.dedent.__code__ is code


@both_engines
def test_a_class_stands_for_its_methods(tmp_path, engine):
    source = "import json\ndef main():\n    json.dumps([1], indent=1)\n"
    assert calls(profile_main(tmp_path, source, functions=json.JSONEncoder, **engine))["JSONEncoder.encode"] == 1


@both_engines
def test_skip_matches_whole_path_components(tmp_path, engine):
    (tmp_path / "données").mkdir()
    (tmp_path / "donné").mkdir()
    assert rows(profile_main(tmp_path / "données", NESTED, skip=tmp_path / "donné", **engine))
    assert not rows(profile_main(tmp_path / "données", NESTED, skip=tmp_path / "données", **engine))


@both_engines
def test_named_functions_are_spans_and_others_are_not(tmp_path, engine):
    source = """
        import functools, statistics
        def logged(function):
            @functools.wraps(function)
            def wrapper():
                return function()
            return wrapper
        def unnamed():
            pass
        @logged
        def decorated():
            unnamed()
        def mentioned(item):
            pass
        def block():
            with jp.Profiler(quiet=True, **engine) as profiler:
                decorated()
                list(map(mentioned, "ab"))
                statistics.mean([1])
            return profiler
        profiler = block()
    """
    spans = load(tmp_path, f"import jupyter_prof as jp\nengine = {engine}" + textwrap.dedent(source))[
        "profiler"
    ].profile.spans
    names = [name for name in spans.name if "wrapper" not in name]
    assert names == ["decorated", "mentioned", "mentioned", "mean"]


def test_waiting_is_told_from_running(tmp_path):
    source = """
        import asyncio, time
        async def fetch():
            await asyncio.sleep(0.05)
        async def both():
            await asyncio.gather(fetch(), fetch())
        def produce():
            yield 1
            yield 2
        def main():
            asyncio.run(both())
            for item in produce():
                time.sleep(0.03)
    """
    profile = profile_main(tmp_path, source)
    lines = rows(profile)
    assert lines["await asyncio.sleep(0.05)"].wait_s >= 0.095
    assert lines["time.sleep(0.03)"].wait_s >= 0.05
    assert lines["asyncio.run(both())"].total_s <= profile.wall_s - 0.06
    assert lines["yield 1"].total_s <= lines["for item in produce():"].total_s <= profile.wall_s - 0.06


@both_engines
def test_new_threads_are_measured_and_left_without_hooks(tmp_path, engine):
    source = """
        import sys, time
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(2)
        def work(n):
            time.sleep(0.02)
        def main():
            list(pool.map(work, range(4)))
    """
    namespace = load(tmp_path, source)
    with jp.Profiler(quiet=True, **engine) as profiler:
        namespace["main"]()
    with namespace["pool"] as pool:
        assert pool.submit(lambda: sys.gettrace()).result() is None
    assert rows(profiler.profile)["time.sleep(0.02)"].hits == 4
    assert rows(profiler.profile)["time.sleep(0.02)"].total_s >= 0.08


def test_an_idle_thread_costs_nothing(tmp_path):
    done = threading.Event()
    idle = threading.Thread(target=load(tmp_path, "def idle(done):\n    done.wait()\n", "other")["idle"], args=[done])
    idle.start()
    profile = profile_main(tmp_path, NESTED)
    done.set()
    idle.join()
    assert "done.wait()" not in profile.lines.source.tolist()


def test_hot_code_is_sampled_and_says_so_while_the_rest_stays_exact(tmp_path):
    source = """
        import time
        def tiny(n):
            return n + 1
        def hot():
            for n in range(3_000_000):
                tiny(n)
        def main():
            hot()
            time.sleep(0.01)
    """
    for _ in range(2):
        profile = profile_main(tmp_path, source)
        lines = rows(profile)
        assert not lines["tiny(n)"].exact
        assert 0 < lines["tiny(n)"].hits < 3_000_000
        assert (lines["time.sleep(0.01)"].exact, lines["time.sleep(0.01)"].hits) == (True, 1)
        assert any("sampled" in note and "`hot`" in note for note in profile.notes)
        assert profile.lines.self_s.sum() == pytest.approx(profile.wall_s, rel=0.02)
    assert calls(profile_main(tmp_path, source, exact=True))["tiny"] == 3_000_000


def test_a_file_that_changed_since_its_import_is_noted(tmp_path):
    main = load(tmp_path, NESTED)["main"]
    (tmp_path / "work.py").write_text("# rewritten\n")
    with jp.Profiler(quiet=True) as profiler:
        main()
    assert any("has changed" in note for note in profiler.profile.notes)
    assert calls(profiler.profile)["inner"] == 2


@both_engines
def test_an_error_leaves_a_profile_and_no_hook(engine):
    def hooks():
        tools = [sys.monitoring.get_tool(each) for each in range(6)] if hasattr(sys, "monitoring") else []
        return sys.gettrace(), sys.getprofile(), threading.gettrace(), list(gc.callbacks), tools

    before, profiler = hooks(), jp.Profiler(quiet=True, name="failed", **engine)
    with pytest.raises(KeyboardInterrupt), profiler:
        raise KeyboardInterrupt
    assert hooks() == before
    assert jp.last() is profiler.profile is jp.history()[-1]
    assert profiler.profile.name == "failed"


@both_engines
@pytest.mark.parametrize("loop", ["for item in endless: total = item", "{item for item in endless}"])
def test_an_interrupt_in_a_loop_on_one_line_reaches_the_users_handler(tmp_path, engine, loop):
    source = f"""
        import _thread, itertools, threading
        def main(profiler):
            endless = itertools.repeat(0)
            with profiler:
                try:
                    threading.Timer(0.02, _thread.interrupt_main).start()
                    {loop}
                except KeyboardInterrupt:
                    return "saved"
    """
    main = load(tmp_path, source)["main"]
    for _ in range(5):
        try:
            outcome = main(jp.Profiler(quiet=True, **engine))
        except KeyboardInterrupt:
            outcome = "lost"
        assert outcome == "saved"


@both_engines
def test_a_later_tool_gets_the_lines_of_the_blocks_frame(engine):
    with jp.Profiler(quiet=True, **engine):
        pass
    assert sys._getframe().f_trace_lines


def test_profiles_do_not_nest():
    with jp.Profiler(quiet=True) as outer, pytest.raises(RuntimeError, match="running already"), jp.Profiler():
        pass
    assert outer.profile.engine == "native"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"exakt": True}, TypeError, "Did you mean exact"),
        ({"level": "line"}, ValueError, "Did you mean lines"),
        ({"nvtx": "yes"}, ValueError, "True or False"),
        ({"level": "all", "line_profiler": True}, ValueError, "cannot go with"),
        ({"functions": [3]}, ValueError, "not a function"),
        ({"modules": ["no_such_module"]}, ValueError, "no such module"),
        ({"step": len}, ValueError, "not a Python function"),
    ],
)
def test_a_bad_option_is_refused_before_the_block(options, error, message):
    with pytest.raises(error, match=message), jp.Profiler(**options):
        pytest.fail("the block ran")


@pytest.mark.parametrize("moment", ["prepare", "start", "collect"])
def test_a_fault_in_the_engine_is_a_note(moment, monkeypatch):
    from jupyter_prof.backends.tracer import Tracer

    def fail(*_):
        raise OSError("planted")

    monkeypatch.setattr(Tracer, moment, fail)
    with jp.Profiler(quiet=True) as profiler:
        work = sum(range(5))
    assert work == 10
    assert any("OSError: planted" in note for note in profiler.profile.notes)
    assert "planted" in str(profiler.profile)


def test_history_is_bounded():
    for _ in range(22):
        with jp.Profiler(quiet=True):
            pass
    assert len(jp.history()) == 20


def test_a_script_needs_no_ipython_and_may_end_with_its_profile_running(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, jupyter_prof as jp\nassert jp.last() is None\n"
        "with jp.Profiler():\n    total = sum(range(1000))\nassert 'IPython' not in sys.modules\n"
        "jp.Profiler().__enter__()\nfor n in range(10**6):\n    pass\n"
    )
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    finished = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True, env=ascii_only)
    assert "total = sum(range(1000))" in finished.stdout
    assert not finished.stderr


def test_samples_of_a_hot_constructor_land_on_lines_that_run(tmp_path):
    source = """
        class Point:
            def __init__(self, n):
                self.x = n
        def main():
            for step in range(10):
                points = [Point(n) for n in range(100_000)]
    """
    for exact in (False, True):
        profile = profile_main(tmp_path, source, exact=exact)
        assert "__init__" not in profile.lines.file.tolist()
        assert "def __init__(self, n):" not in rows(profile)
        assert not (exact and profile.notes)
