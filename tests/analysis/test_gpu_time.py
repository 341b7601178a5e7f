"""GPU time belongs to the line and step that launched it, and each step is split by what the GPU did."""

from dataclasses import replace

import numpy as np
import pytest
from made_up import training_run
from made_up_gpu import ALL_REDUCE, GpuRun, training

import jupyter_prof as jp
from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.reshaping.gaps import without_gaps
from jupyter_prof.model.recording import Pauses
from jupyter_prof.profile import Profile
from jupyter_prof.views.still import still

PARTS = ["gpu_compute_s", "gpu_communication_s", "gpu_copy_s", "gpu_idle_s"]


def milliseconds(table, key, column="gpu_s"):
    return {row[key]: round(row[column] * 1e3, 6) for _, row in table.iterrows() if row[column]}


def test_the_line_that_launched_has_the_time_and_not_the_one_that_waited():
    profile = Profile(training())
    assert milliseconds(profile.lines, "source") == {
        "x = x.cuda(non_blocking=True)": 12,
        "loss = train(x)": 420,
        "loss = model(x)": 120,
        "loss.backward()": 240,
        "average(gradients)": 60,
    }
    assert "loss = train(x)" not in milliseconds(profile.lines, "source", "gpu_self_s")
    assert milliseconds(profile.functions, "function") == {"train": 420}
    by_line = profile.step_lines.groupby(["file", "line"])[["gpu_s", "gpu_self_s"]].sum()
    assert np.allclose(by_line, profile.lines.set_index(["file", "line"]).loc[by_line.index, by_line.columns])
    steps = profile.steps
    assert np.allclose(steps[["gpu_s", *PARTS[:3], "gpu_overlap_s"]], [0.036, 0.03, 0.005, 0.001, 0])
    assert np.allclose(steps[PARTS].sum(axis=1), steps.duration_s)


def test_a_run_without_a_device_has_no_such_columns():
    profile = Profile(training_run().recording())
    tables = profile.lines, profile.functions, profile.steps, profile.step_lines
    assert not [column for table in tables for column in table if "gpu" in column]
    assert profile.gpus.empty
    assert "GPU" not in str(profile)


def test_a_step_keeps_what_it_launched_though_it_ran_later_or_after_the_end(tmp_path):
    profile = Profile(training(reads_loss=False))
    assert profile.steps.gpu_s.tolist() == pytest.approx([0.036] * 12)
    assert "It went on for 322 ms after the run ended." in profile._summary.remarks[0]
    for number in (0, 5, 11):
        profile.step(number).save(tmp_path / "step.jprof")
        for part in (profile.step(number), jp.load(tmp_path / "step.jprof")):
            assert np.allclose(part.steps, profile.steps.iloc[[number]])
            assert milliseconds(part.functions, "function") == {"train": 35}
            own = part.spans[(part.spans.step == number) & part.spans.launch_s.notna()]
            assert own.duration_s.tolist() == pytest.approx([0.001, 0.01, 0.02, 0.005])


def test_streams_that_overlap_count_once_and_gpus_add_up():
    run = GpuRun()
    for _ in range(2):
        with run.step():
            run.launch(0.006, "a @ b", call_s=0)
            run.launch(0.008, "reduce(c)", name=ALL_REDUCE, stream="GPU 0 stream 9", call_s=0)
            run.launch(0.009, "c.cpu()", name="Memcpy DtoH", kind="memcpy", stream="GPU 0 stream 11", call_s=0)
            if run.now == 0:
                run.launch(0.004, "d @ e", stream="GPU 1 stream 7", call_s=0)
            run.work(0.01, "rest()")
    profile = Profile(run.recording())
    assert milliseconds(profile.step(0).lines, "source") == {"a @ b": 2, "reduce(c)": 3, "c.cpu()": 4, "d @ e": 4}
    columns = ["gpu_s", *PARTS, "gpu_overlap_s"]
    assert np.allclose(profile.steps[columns] * 1e3, [[13, 5, 1, 0.5, 3.5, 3], [9, 3, 1, 0.5, 5.5, 3]])
    assert np.allclose(profile.step(1).steps[columns], profile.steps[columns][1:])
    assert profile.gpus.device.tolist() == ["GPU 0", "GPU 1"]
    assert np.allclose(profile.gpus[["duration_s", *columns]] * 1e3, [[19, 18, 12, 4, 2, 1, 12], [4, 4, 4, 0, 0, 0, 0]])
    assert "    20%             0%      0%   80%  GPU 1" in str(profile)


def test_steps_outside_the_window_are_unknown_and_not_idle():
    profile = Profile(training(watched=(3, 6)))
    steps = profile.steps.set_index("step")
    assert steps[["gpu_s", *PARTS]].dropna(how="all").index.tolist() == [3, 4, 5, 6]
    assert profile.step_lines.dropna().step.unique().tolist() == [3, 4, 5, 6]
    assert profile._summary.remarks[0].startswith(
        "The GPU, recorded in steps 3–6 only: compute 65%, communication 11%, copies 2%, idle 22%."
    )
    assert "\n···▆▆▆▆·····\n" in str(profile)
    assert "blank: not recorded" in still(profile._summary)
    outside = profile.step(9)
    assert outside.lines.gpu_s.isna().all() and outside.steps.gpu_idle_s.isna().all()
    assert outside._summary.remarks[0] == "The GPU was not recorded here."
    assert not [each for each in outside.findings if each.kind.startswith("gpu")]


def test_steps_that_a_schedule_skips_are_unknown_and_one_without_work_is_idle():
    run = GpuRun()
    for step in range(6):
        with run.step(), run.paused(step < 2):
            if step != 4:
                run.launch(0.005, "train()")
            run.work(0.01, "rest()")
    steps = Profile(run.recording()).steps
    assert steps.gpu_idle_s.isna().tolist() == [True, True, False, False, False, False]
    assert (steps.gpu_s[4], steps.gpu_idle_s[4]) == (0, pytest.approx(0.01))


def test_work_that_ran_while_the_clock_stood_keeps_its_time():
    recording = training(reads_loss=False, steps=3)
    drained = without_gaps(replace(recording, wall_s=1.0), Pauses.from_rows([(recording.wall_s, 0.5)]))
    assert Profile(drained).steps.gpu_s.tolist() == pytest.approx([0.036] * 3)


def test_the_reports_show_a_line_that_is_quick_on_the_host():
    profile = Profile(training())
    assert "  240 ms     240 ms  In[1]:5  loss.backward()" in str(profile)
    assert "GPU self" in still(profile._summary)
    headline = jp.compare(profile, Profile(training(load_s=0.0)))._difference.headline
    assert headline.endswith(" · GPU busy 78% → 100%")


def test_sets_of_intervals_agree_with_sets_of_ticks():
    random, ticks = np.random.default_rng(0), np.arange(60) + 0.5
    for count in range(40):
        starts = random.integers(0, 50, (2, count % 7)).astype(float)
        ends = starts + random.integers(0, 10, starts.shape)
        first, second = map(Intervals.union, starts, ends)
        a, b = ((starts[..., None] < ticks) & (ticks < ends[..., None])).any(axis=1)
        for found, expected in ((first, a), (first & second, a & b), (first - second, a & ~b)):
            assert (found.holds(ticks) == expected).all()
            assert (found.within(ticks - 0.5, ticks + 0.5) == expected).all()
            assert found.length_s == expected.sum()
