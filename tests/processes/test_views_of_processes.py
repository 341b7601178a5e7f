"""The heat map, the tables and the files of made-up runs of several processes."""

import base64
import json
import pickle
import pstats
import re
import zlib
from dataclasses import replace
from xml.etree import ElementTree

import made_up_jobs as jobs
import numpy as np
import pandas as pd
import pytest
import yaml
from line_profiler import load_stats
from made_up import MARKUP, Run, training_run
from made_up_processes import as_ranks, with_workers, worker
from pytest import approx

import jupyter_prof as jp
from jupyter_prof.analysis.processes.heat import MOST_COLUMNS, MOST_ROWS
from jupyter_prof.analysis.reshaping.combining import as_process, shifted
from jupyter_prof.model.recording import Process, Tasks
from jupyter_prof.profile import Profile
from jupyter_prof.views.figures import figures
from jupyter_prof.views.payload import MOST_LANES, payload
from jupyter_prof.views.report import MOST_BYTES, mimebundle
from jupyter_prof.views.still import still


def rows_of(recording):
    return {row.name: row for row in Profile(recording)._summary.heat.rows()}


def header_of(recording):
    data = zlib.decompress(payload(Profile(recording)._summary, MOST_BYTES))
    return json.loads(data[4 : 4 + int.from_bytes(data[:4], "little")])


def test_a_worker_is_busy_idle_absent_or_lost():
    rows = rows_of(jobs.pool())
    assert list(rows) == ["worker 1", "worker 2", "worker 3", "worker 10"]
    assert rows["worker 1"].level == approx([1] * 10)
    assert rows["worker 2"].level == approx([0.5] * 10)
    assert rows["worker 10"].level == approx([np.nan] * 5 + [1, 0, 0, 0, 0], nan_ok=True)
    assert rows["worker 2"].count == approx([1] * 10)
    assert rows["worker 3"].loss == jobs.KILLED


def test_slots_and_runs_of_short_tasks_are_shared_out():
    recording = jobs.pool()
    processes = tuple(replace(each, slots=4) for each in recording.processes)
    row = rows_of(replace(recording, processes=processes, tasks=Tasks.from_rows([(1, 0, 0.0, 0.5, 1.0, 50)])))
    assert row["worker 1"].level == approx([0.5] * 5 + [0] * 5, abs=1e-6)
    assert row["worker 1"].count == approx([10] * 5 + [0] * 5, abs=1e-4)


@pytest.mark.parametrize("steps", [0, 1, 2])
def test_few_steps_give_slices_of_time(steps):
    heat = Profile(jobs.pool(steps))._summary.heat
    late = heat.rows()[-1]
    assert heat.slice_s * len(late.level) == approx(1)
    assert np.isnan(late.level).tolist() == [True] * 32 + [False] * 32
    assert (late.busy_s.sum(), late.count.sum()) == approx((0.1, 1))


@pytest.mark.parametrize("count", [2, 8])
def test_only_the_slow_rank_is_hot_and_only_in_its_steps(count):
    rows = rows_of(jobs.ranks(count, slow=1))
    assert rows.pop("rank 1").level == approx([0] * 10 + [1] * 10 + [0] * 10, abs=0.01)
    assert max(row.level.max() for row in rows.values()) < 0.01


@pytest.mark.parametrize("steps", [0, 10])
def test_a_child_without_tasks_shows_its_measured_time(steps):
    run = Run()
    run.spend(0.5, ("serve", "handle(request)"))
    child = shifted(as_process(run.recording(), Process("server", "child", duration_s=0.5)), 0.5)
    level = rows_of(jobs.pool(steps, [child]))["server"].level
    assert level == approx([np.nan] * (len(level) // 2) + [1] * (len(level) // 2), nan_ok=True)


def test_many_processes_are_grouped_and_the_odd_one_keeps_its_row_and_lane():
    for recording, odd in (jobs.many_ranks(steps=10, lines=4), "rank 637"), (jobs.many_workers(tasks=10), "worker 637"):
        header = header_of(recording)
        rows = header["heat"]["rows"]
        assert len(rows) == MOST_ROWS and sum(row["members"] for row in rows) == 1000
        assert odd in [row["name"] for row in rows]
        assert header["heat"]["groupings"][0].startswith("1,000 processes are in 24 rows")
        assert len(header["lanes"]) <= MOST_LANES and odd in [lane[2] for lane in header["lanes"]]
        assert f"\n{odd} " in str(Profile(recording))


def test_many_lost_workers_share_a_row_that_says_so():
    rows = rows_of(jobs.pool(more=[jobs.lost(f"worker {n}", f"ended with status {n}") for n in range(20, 120)]))
    assert {"worker 1", "worker 2", "worker 10", "worker 3"} < set(rows)
    assert sum(len(row.members) for row in rows.values() if row.loss) == 101


def test_among_many_steps_the_slow_one_keeps_its_column():
    recording = jobs.ranks(2, 3000, slow=1, slow_steps=[2345])
    heat = Profile(recording)._summary.heat
    assert len(heat.starts) <= MOST_COLUMNS
    assert heat.starts[heat.rows()[1].level > 0.5].tolist() == [2345]
    assert "3,000 steps are in" in header_of(recording)["heat"]["groupings"][0]
    assert re.search(r"\nrank 1 +20 ms  ▁+█▁+\n", str(Profile(recording)))


def test_a_cell_names_its_own_process_s_costliest_line():
    summary = Profile(jobs.pool())._summary
    nodes = summary.heat.costliest_nodes(summary.heat.rows())
    assert (nodes >= 0).sum(axis=1).tolist() == [10, 10, 0, 1]
    assert [text for text, _ in header_of(jobs.pool())["heat"]["places"]] == ["total = crunch(item)"]


def test_the_text_the_still_and_the_figure():
    profile = Profile(jobs.pool())
    assert "worker 10     20%       █▁▁▁▁" in str(profile)
    for report in str(profile), still(profile._summary):
        assert jobs.KILLED in report and "add up over processes" in report
    (drawn,) = profile.plot("processes").data
    assert drawn.z[1] == approx([0.5] * 10) and "busy 50 ms, idle 50 ms" in drawn.hovertext[1][0]
    assert [figure.data[0].type for figure in figures(profile._summary)][:2] == ["bar", "heatmap"]


def test_a_process_s_name_stays_text():
    recording = jobs.pool(more=[jobs.lost(MARKUP, MARKUP), jobs.lost("\x00\ud800\uffff&")])
    html = still(Profile(recording)._summary)
    pictures = [ElementTree.fromstring(base64.b64decode(each)) for each in re.findall(r'base64,([^"]+)"', html)]
    assert "<img src=x" not in html and MARKUP[:12] in "".join(pictures[-1].itertext())
    assert "<img" not in str(Profile(recording).plot("processes").layout)


def test_an_ordinary_profile_has_one_process_and_no_heat_map():
    profile = Profile(training_run().recording())
    assert profile.processes[["process", "role", "tasks", "loss"]].values.tolist() == [["main", "main", 0, ""]]
    assert profile.processes.busy_s[0] == approx(profile.wall_s)
    assert profile.process_steps.busy_s.tolist() == approx(profile.steps.duration_s.tolist())
    pd.testing.assert_frame_equal(profile.process_lines.iloc[:, 1:], profile.lines[profile.process_lines.columns[1:]])
    assert "heat" not in header_of(profile._recording) and not profile.plot("processes").data
    empty = Profile(Run().recording())
    assert (len(empty.processes), len(empty.process_steps), len(empty.process_lines)) == (1, 0, 0)


def test_the_tables_of_a_pool():
    profile = Profile(jobs.pool())
    processes = profile.processes.set_index("process")
    assert processes.tasks.tolist() == [0, 10, 10, 0, 1]
    assert processes.busy_s.tolist() == approx([0, 1, 0.5, np.nan, 0.1], nan_ok=True)
    assert processes.loc["worker 1", ["host", "pid"]].tolist() == ["node-a", 41]
    late = profile.process_steps.query("process == 'worker 10'")
    assert late.step.tolist() == [5, 6, 7, 8, 9] and late.wait_s.tolist() == approx([0, 0.1, 0.1, 0.1, 0.1])
    added = profile.process_lines.groupby(["file", "line"])[["hits", "total_s", "self_s"]].sum()
    pd.testing.assert_frame_equal(
        added, profile.lines.set_index(["file", "line"]).sort_index()[added.columns], check_index_type=False
    )
    assert profile.step(5).processes.busy_s.tolist() == approx([0, 0.1, 0.05, np.nan, 0.1], nan_ok=True)


def test_the_tables_of_ranks():
    step = Profile(jobs.ranks(3)).step(12).process_steps
    assert step.busy_s.tolist() == approx([0.02, 0.02, 0.03], abs=1e-4)
    assert step.wait_s.tolist() == approx([0.01, 0.01, 0], abs=1e-4)


def uneven_ranks():
    """Nothing keeps them together, so rank 1 falls behind by whole steps."""
    runs = Run(), Run()
    for run, step_s in zip(runs, (0.01, 0.03), strict=True):
        for _ in range(6):
            with run.step():
                run.spend(step_s, "train(x)", ("train", "model(x)"))
    recordings = [run.recording() for run in runs]
    return as_ranks([replace(each, labels=[replace(x, kind="range") for x in each.labels]) for each in recordings])


def test_each_rank_has_its_own_steps_and_a_step_keeps_their_spans():
    profile = Profile(uneven_ranks())
    assert profile.spans.query("kind == 'step'").groupby("process").duration_s.sum().tolist() == approx([0.06, 0.18])
    assert profile._summary.span_costs.step[profile._recording.spans.lane == 0].tolist() == list(range(6))
    spans = profile.step(4).spans
    for kind in "step", "range":
        own = spans[spans.kind == kind]
        assert own.process.tolist() == ["rank 0", "rank 1"]
        assert [*own.start_s, *own.duration_s] == approx([0.04, 0.12, 0.01, 0.03])
    assert profile.step(4)._summary.label_totals.total_s == approx([0.04])


def odd_jobs():
    instant, paused = Run(), Run()
    for step in range(6):
        with instant.step():
            instant.spend(0.0, "pass")
        with paused.step(), paused.paused(step < 3):
            paused.spend(0.1, "work()")
    return {
        "only the lost": with_workers(training_run().recording(), [jobs.lost("worker 1")]),
        "no time": with_workers(instant.recording(), [worker(instant.recording(), "worker 1")]),
        "nothing": with_workers(Run().recording(), [worker(Run().recording(), "worker 1")]),
        "instant ranks": as_ranks([instant.recording()] * 2),
        "paused ranks": as_ranks([paused.recording()] * 2),
        "one rank": jobs.ranks(1, 1),
        "a rank that stopped": as_ranks([training_run(3).recording(), training_run(9).recording()]),
        "a rank without steps": as_ranks([training_run(3).recording(), training_run(0).recording()]),
        "ranks without steps": as_ranks([training_run(0).recording()] * 2),
    }


@pytest.mark.parametrize("name", odd_jobs())
def test_odd_jobs_have_every_view(name):
    whole = Profile(odd_jobs()[name])
    for profile in whole, whole.between(0, whole.wall_s / 3), *[whole.step(n) for n in whole.steps.step[-1:]]:
        assert "Processes " in mimebundle(profile._summary)["text/plain"]
        assert profile.plot("processes").layout.yaxis.ticktext
        assert len(profile.processes) == len(whole._recording.processes)
        assert (profile.process_steps[["busy_s", "wait_s"]] >= 0).all(axis=None)
        assert profile.process_lines.hits.sum() == profile.lines.hits.sum()


def test_a_profile_that_was_shown_pickles_as_small_as_before():
    profile = Profile(jobs.ranks(), "Faster than before.")
    size = len(pickle.dumps(profile))
    assert mimebundle(profile._summary) and len(profile.spans) and len(profile.process_lines)
    assert len(pickle.dumps(profile)) < 1.05 * size
    for each in profile, profile.step(12):
        assert str(pickle.loads(pickle.dumps(each))) == str(each)


@pytest.mark.parametrize("job", [jobs.pool, jobs.ranks])
def test_exports_hold_every_process(job, tmp_path):
    profile, path = Profile(job()), tmp_path / "out"
    names, total_s = profile.processes.query("loss == ''").process.tolist(), profile.lines.self_s.sum()

    def exported(format):
        path.unlink(missing_ok=True)
        profile.export(path, format)
        return path

    events = json.loads(exported("chrome").read_text())["traceEvents"]
    pids = {each["args"]["name"]: each["pid"] for each in events if each["name"] == "process_name"}
    assert {pids[name] for name in names} == {each["pid"] for each in events if each["ph"] == "X"}
    assert jp.load(path).steps.duration_s.tolist() == approx(profile.steps.duration_s.tolist())
    tracks = json.loads(exported("speedscope").read_text())["profiles"]
    assert sum(each["endValue"] for each in tracks if each["type"] == "sampled") == approx(total_s)
    stacks = [line.rsplit(" ", 1) for line in exported("folded").read_text().splitlines()]
    assert len({stack.split(";")[0] for stack, _ in stacks}) == len(names)
    assert sum(int(count) for _, count in stacks) / 1e6 == approx(total_s)
    assert pstats.Stats(str(exported("pstats"))).total_tt == approx(total_s)
    assert pd.read_csv(exported("csv")).self_s.sum() == approx(total_s)
    timings = load_stats(str(exported("lprof"))).timings
    assert sum(hits for rows in timings.values() for _, hits, _ in rows) == profile.lines.hits.sum()
    assert yaml.safe_load(exported("yaml").read_text())["total_time"] == f"{round(profile.wall_s * 1000)}ms"
    assert "How busy each process was" in exported("html").read_text()


def test_timelines_have_each_rank_s_own_steps(tmp_path):
    profile = Profile(uneven_ranks())
    profile.export(tmp_path / "out", "chrome")
    events = json.loads((tmp_path / "out").read_text())["traceEvents"]
    own = {each["tid"] for each in events if each["name"] == "thread_name" and each["args"]["name"] == "Own steps"}
    assert [each["ts"] for each in events if each["name"] == "step 4" and each["tid"] in own] == [4e4, 12e4]
    assert jp.load(tmp_path / "out").steps.duration_s.tolist() == approx([0.03] * 6)
    profile.export(tmp_path / "out", "speedscope")
    ends = {each["name"]: each["endValue"] for each in json.loads((tmp_path / "out").read_text())["profiles"]}
    assert (ends["rank 0: Steps"], ends["rank 1: Steps"]) == (6e7, 18e7)


def test_a_comparison_says_when_only_one_run_followed_its_workers():
    def with_option(recording, workers):
        return Profile(replace(recording, provenance=replace(recording.provenance, options={"workers": workers})))

    assert "--workers" in str(
        jp.compare(with_option(training_run().recording(), False), with_option(jobs.pool(), True))
    )


def test_a_comparison_of_ranks_goes_by_wall_time_and_says_that_its_tables_do_not():
    report = str(jp.compare(Profile(jobs.ranks(2, slow_steps=[])), Profile(jobs.ranks(8))))
    assert "+100 ms at `decode(path)`" in report and "2 before and 8 after" in report
