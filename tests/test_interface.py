"""`Profiler`'s life cycle, `measure`, tracking, and runs over several cells."""

import asyncio
import copy
import dataclasses
import pickle
import platform
import sys
import threading
import time
import weakref

import numpy as np
import pytest
import yaml
from profiling import ENGINES, calls, load, rows

import jupyter_prof as jp

both_engines = pytest.mark.parametrize("engine", ENGINES)


@both_engines
def test_one_profiler_serves_a_block_a_call_and_start_and_stop(tmp_path, engine):
    work = load(tmp_path, "def work(depth=0):\n    return depth and work(depth - 1)")
    handed, plain = [], work["work"]
    profiler = jp.Profiler(quiet=True, on_trace_ready=handed.append, **engine)
    with profiler:
        plain()
    profiler.start()
    plain(1)
    assert (jp.running(), profiler.stop(), profiler.stop(), jp.running()) == (profiler, handed[1], handed[1], None)
    work["work"] = profiler(plain)
    assert (work["work"](2), work["work"].__name__) == (0, "work")
    with pytest.raises(TypeError):
        work["work"]("text")
    assert [calls(each)["work"] for each in handed] == [1, 2, 3, 1]
    assert profiler.profile is handed[-1] is jp.last()


def test_a_decorated_generator_or_coroutine_is_profiled_to_its_end(tmp_path):
    source = """
        import asyncio
        def produce():
            for number in range(3):
                yield number
        async def wait():
            await asyncio.sleep(0.01)
            return 7
    """
    work, profiler = load(tmp_path, source), jp.Profiler(quiet=True)
    assert list(profiler(work["produce"])()) == [0, 1, 2]
    assert rows(profiler.profile)["yield number"].hits == 3
    assert asyncio.run(profiler(work["wait"])()) == 7
    assert rows(profiler.profile)["await asyncio.sleep(0.01)"].wait_s >= 0.009


def test_a_disabled_profiler_does_nothing(tmp_path, capsys):
    before, handed = jp.last(), []
    profiler = jp.Profiler(enabled=False, backends="absent", output_dir=tmp_path / "runs", on_trace_ready=handed.append)
    assert profiler.stop() is None
    with profiler, profiler:
        profiler.step()
        assert (profiler(abs)(-1), profiler.start().stop(), jp.is_tracking(), jp.running()) == (1, None, False, None)
    assert (profiler.profile, jp.last(), handed, len(profiler.entries), len(profiler.events)) == (
        None,
        before,
        [],
        0,
        0,
    )
    assert (list(tmp_path.iterdir()), tuple(capsys.readouterr())) == ([], ("", ""))
    with jp.Profiler(quiet=True) as outer, profiler:
        profiler.step()
    assert len(outer.profile.steps) == 0


def test_wrong_order_is_an_error_that_leaves_the_run_alone():
    first, second = jp.Profiler(quiet=True), jp.Profiler(quiet=True)
    with pytest.raises(RuntimeError, match=r"before start\(\)"):
        first.stop()
    with first:
        for again in (first.start, first.__enter__, second.start, second(pytest.fail)):
            with pytest.raises(RuntimeError, match="running already"):
                again()
        jp.mark("still running")
    assert (first.profile.events.name.tolist(), second.profile) == (["still running"], None)


@both_engines
def test_stop_from_a_callback_finalizes_once(engine):
    handed = []

    def stop_at_once(profile):
        handed.append(profile.steps.step.tolist())
        profiler.stop()

    with jp.Profiler(schedule=jp.schedule(active=2), on_trace_ready=stop_at_once, quiet=True, **engine) as profiler:
        for _ in range(6):
            profiler.step()
    assert (handed, len(profiler.profile.steps), sys.gettrace()) == ([[0, 1]], 2, None)


def test_an_interrupt_in_the_callback_leaves_the_profile():
    def interrupt(profile):
        handed.append(profile is profiler.profile)
        raise KeyboardInterrupt

    handed, profiler = [], jp.Profiler(on_trace_ready=interrupt, quiet=True)
    with pytest.raises(KeyboardInterrupt), profiler:
        pass
    assert (handed, profiler.profile) == ([True], jp.last())


def test_what_holds_a_profiler_can_be_copied_and_pickled():
    with jp.Profiler(quiet=True) as profiler, jp.annotate("load", "red") as loading:
        copied, sent = copy.deepcopy([profiler, loading]), pickle.loads(pickle.dumps([profiler, loading]))
        with sent[0], sent[1], copied[1]:
            copied[0].step()
    ranges = profiler.profile.spans.query("kind == 'range'")
    assert (len(profiler.profile.steps), sent[0].profile, ranges.color.tolist()) == (1, None, ["#ff0000"] * 3)


@both_engines
def test_stop_from_another_thread(engine):
    profiler = jp.Profiler(quiet=True, **engine).start()
    jp.mark("before")
    (thread := threading.Thread(target=profiler.stop)).start()
    thread.join()
    assert (profiler.profile.events.name.tolist(), jp.running()) == (["before"], None)
    with profiler:
        total = 1
    assert (total, profiler.profile.lines.set_index("source").hits["total = 1"], sys.gettrace()) == (1, 1, None)


@both_engines
def test_measure_reaches_library_code_however_it_was_imported(tmp_path, engine):
    source = """
        import functools
        import jupyter_prof as jp

        def plain():
            return "plain"
        assert jp.measure(plain) is plain
        table = {"alias": plain}

        @jp.measure
        @functools.lru_cache
        def cached():
            return "cached"

        class Model:
            @jp.measure
            def method(self):
                return "method"
            @jp.measure
            @staticmethod
            def static():
                return "static"
            @jp.measure
            @property
            def size(self):
                return "size"
            def other(self):
                return "other"

        def run(model=Model()):
            return table["alias"](), cached(), model.method(), model.static(), model.size, model.other()
    """
    run = load(tmp_path, source)["run"]
    with jp.Profiler(skip=tmp_path, quiet=True, **engine) as profiler:
        run()
    found = {text: row.hits for text, row in rows(profiler.profile).items()}
    assert found == {f'return "{name}"': 1 for name in ("plain", "cached", "method", "static", "size")}
    with pytest.raises(TypeError, match="takes a Python function"):
        jp.measure(len)


def test_options_and_versions_are_stored(tmp_path):
    with jp.Profiler(schedule="active=2", functions=[yaml.safe_load], level="functions", quiet=True) as profiler:
        np.zeros(3), yaml.safe_load("1")
    profiler.profile.save(tmp_path / "run.jprof")
    for profile in (profiler.profile, jp.load(tmp_path / "run.jprof")):
        options, versions = profile.options, profile.versions
        assert (options["level"], options["exact"], options["schedule"]["active"]) == ("functions", False, 2)
        assert "safe_load" in options["functions"][0]
        wanted = {"python": platform.python_version(), "numpy": np.__version__, "yaml": yaml.__version__}
        assert wanted.items() <= versions.items()


def test_tracked_values_are_plain_copies():
    @dataclasses.dataclass
    class Settings:
        rate: float = 0.1
        layers: tuple = (2, 3)

    weights = np.ones(2)
    reference = weakref.ref(weights)
    jp.track("before", "lost", 0)
    with jp.Profiler(quiet=True) as profiler:
        jp.track("model", "weights", weights)
        jp.track("settings", Settings())
        jp.track("settings", {"seed": np.int64(7), "none": None})
        jp.track("model", "large", np.zeros((200, 200)))
        weights[0] = 5
        del weights
        assert reference() is None
    assert profiler.profile.entries.to_numpy().tolist() == [
        ["model", "weights", [1, 1]],
        ["settings", "rate", 0.1],
        ["settings", "layers", [2, 3]],
        ["settings", "seed", 7],
        ["settings", "none", None],
        ["model", "large", "<ndarray of shape (200, 200)>"],
    ]
    with pytest.raises(TypeError, match="takes a value"):
        jp.track("train", "loss")


def test_entries_and_events_during_the_run_and_in_yaml(tmp_path):
    profiler, hostile = jp.Profiler(quiet=True), 'a: "b"\n- #c'
    profiler.reference_time = reference = time.monotonic() - 100
    with profiler:
        jp.track("old", "gone", 1)
        jp.mark(hostile)
        assert (profiler.entries.name.tolist(), profiler.reference_time) == (["gone"], reference)
        profiler.clear_entries()
        for loss in jp.steps([0.5, 0.25]):
            jp.track("train", "loss", loss)
        jp.track("train", hostile, hostile)
        (during_s,) = profiler.events.time_s
    profile = profiler.profile
    assert 100 < during_s == pytest.approx(profile.events.time_s[0], abs=1e-5)
    assert profile.step(1).entries.value.tolist() == [0.25]
    for _ in range(2):
        profile.export(tmp_path / "runs", "yaml")
    first, second = yaml.safe_load_all((tmp_path / "runs").read_text())
    assert (first, first["train"], "old" in first) == (second, {"loss": [0.5, 0.25], hostile: hostile}, False)
    assert first["events"]["names"] == [hostile]
    assert int(first["events"]["time_points"][0].removesuffix("ms")) == pytest.approx(1000 * during_s, abs=1)
    with profiler:
        jp.mark("again")
        assert profiler.events.time_s[0] < 100
    with pytest.raises(TypeError, match="monotonic"):
        profiler.reference_time = float("nan")


@both_engines
def test_a_pause_stops_lines_spans_and_entries_but_not_the_clock_or_marks(tmp_path, engine):
    source = """
        import time
        import jupyter_prof as jp
        def work(name):
            with jp.annotate(name, "red", "io"):
                time.sleep(0.01)
            jp.track("", name, 1)
            jp.mark(name)
            return jp.is_tracking()
    """
    work, states = load(tmp_path, source)["work"], []
    with jp.Profiler(quiet=True, **engine) as profiler:
        states.append(work("before"))
        jp.pause(), jp.pause()
        states.append(work("paused"))
        jp.resume()
        states.append(work("after"))
    profile, kept = profiler.profile, ["before", "after"]
    ranges = profile.spans.query("kind == 'range'")
    assert (states, profile.entries.name.tolist(), ranges.name.tolist()) == ([True, False, True], kept, kept)
    assert (set(ranges.color), set(ranges.category), len(profile.events)) == ({"#ff0000"}, {"io"}, 3)
    assert (rows(profile)["time.sleep(0.01)"].hits, calls(profile)["work"]) == (2, 2)
    assert profile.wall_s >= 0.03
    assert any("jp.pause()" in note for note in profile.notes)


def test_several_cells_without_the_time_between_them(kernel):
    assert "before %profile_start" in kernel.run("%profile_stop").stderr
    assert "Did you mean --exact?" in kernel.run("%profile_start --exakt").stderr
    kernel.check("import time, pandas\nimport jupyter_prof as jp\nbefore = 1")
    for flag in ("", "--line-profiler"):
        kernel.check(f"began = time.monotonic()\n%profile_start -v mine --view text {flag}\ninside = 1")
        kernel.check("for step in range(4):\n    time.sleep(0.03)\n    jp.track('train', 'loss', step)")
        time.sleep(0.3)
        assert "running already" in kernel.run("%profile_start").stderr
        assert "running already" in kernel.run("%%profile\nrefused = 1").stderr
        assert kernel.run("1 / 0").error[0] == "ZeroDivisionError"
        assert kernel.check("len(jp.running().entries)").results == [{"text/plain": "4"}]
        report = kernel.check("last = 1\n%profile_stop\nelapsed_s = time.monotonic() - began").report
        hits = kernel.hits()
        assert "4 steps" in report
        assert [hits[each] for each in ("inside = 1", "time.sleep(0.03)", "1 / 0", "last = 1")] == [1, 4, 1, 1]
        assert not any(word in source for source in hits for word in ("began", "before", "refused", "%profile_stop"))
        assert kernel.value("mine is jp.last() and 0.12 <= mine.wall_s <= elapsed_s - 0.3")


def test_top_level_loops_of_later_cells_are_sampled(kernel, native):
    kernel.check("%profile_start -q")
    kernel.check("total = 0\nfor number in range(400_000):\n    total += 1\n    sum(range(40))")
    kernel.check("%profile_stop")
    assert kernel.value("jp.last().lines.nlargest(1, 'self_s').source.item()") == "sum(range(40))"
    assert not any("changing stack" in note for note in kernel.value("jp.last().notes"))
