"""Counters, tracking, memory, schedules, parts and other tools' traces, in the text, the still report and plotly."""

import base64
import json
import re
from dataclasses import replace

import numpy as np
import pytest
import rich_runs
from awkward_runs import HOSTILE
from made_up import Run, training_run

from jupyter_prof.analysis.report.layers import Layers
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model import recording as model
from jupyter_prof.profile import Profile
from jupyter_prof.views.figures import figures
from jupyter_prof.views.report import mimebundle
from jupyter_prof.views.still import still
from jupyter_prof.views.text import WIDTH

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SHOWN = {
    "full_run": [
        "in 3 epochs",
        "1,179 items/s",
        "Slowest: 0 (even loss, 252 ms)",
        "Epochs begin at steps 0, 10, 20",
        "memory grown: from 2.0 MB to 60 MB",
        "loss: from 1 to 0.0333, not finite in step 20",
        "energy: typically 3.2 J, and 25 J in step 0",
        "+60 MB 60 MB",
        "50% 51.8% 400%",
        "0, 10, 20 checks loss checked",
        'setup optimizer {"name": "loss", "rate": 0.1}',
        "Energy: 163 J, or 100 W.",
        "Options: hardware=true, name=loss",
        "Versions: loss 2.1",
    ],
    "scheduled_run": ["4 recorded", "with lines in 4–7", "Shares are of the 350 ms"],
    "cells_run": ["lines are not measured: fast (torch.compile)"],
    "trainer_run": ["data 9%", "evaluation 27%", "Waiting for data: 13%"],
    "annotated_run": ["solve N 60%", "copy N 30%", "range io copy N", "Recorded by nsys"],
    "loaded_trace": ["backward 60%", "kernel gemm", "and 7 more"],
    "skipping_run": ["Steps 2–4, 12–14, 22–24, 32–34"],
    "functions_only": ["job.py:1 parse"],
    "operators_run": ["op aten::mm"],
    "counters_only": ["300 MB 449 MB 600 MB", "Energy: 200 J"],
}


def summary_of(recording):
    return Summary(Totals(recording))


def forms(summary):
    bundle = mimebundle(summary)
    return bundle["text/html"], bundle["text/plain"]


def words(text):
    return " ".join(text.replace("`", "").split())


def pictures(recording):
    return [base64.b64decode(each).decode() for each in re.findall('base64,([^"]*)', still(summary_of(recording)))]


@pytest.mark.parametrize("name", SHOWN)
def test_the_text_and_the_still_say_the_same(name):
    recording = getattr(rich_runs, name)()
    text, html = str(Profile(recording)), still(summary_of(recording))
    in_still = re.sub("<[^>]*>", " ", re.sub("</?code[^>]*>", "", html)).replace("&quot;", '"')
    for form in (text, in_still):
        assert [each for each in SHOWN[name] if each not in words(form)] == []
        assert "~" not in form
    assert max(map(len, text.split("\n"))) <= WIDTH


def test_curves_lie_under_the_bars_of_their_steps():
    lines = str(Profile(rich_runs.full_run())).split("\n")
    assert lines[lines.index("loss: from 1 to 0.0333, not finite in step 20") + 1].index("!") == 20
    bars, *curves = pictures(rich_runs.full_run())
    assert 'd="M240 0v90M480 0v90"' in bars
    assert 'd="M492 0v32"' in curves[2]
    assert "to 0.0833\n█▄▃▂▂▂▁▁▁▁▁▁\n" in str(Profile(rich_runs.skipping_run()))


def test_a_run_that_ends_before_its_schedule_records_still_has_a_report():
    run = Run()
    with run.paused():
        for _ in range(3):
            with run.step():
                run.spend(0.1, "work()")
    summary = summary_of(run.recording())
    assert all("Steps 0–2, with lines in none" in form for form in forms(summary))
    assert [bar.name for bar in figures(summary)[0].data if any(bar.y)] == ["not recorded"]


def test_times_on_the_lines_of_a_compiled_function_are_explained():
    recording = training_run().recording()
    traced = replace(recording, functions=tuple(replace(each, compiled_by="JAX") for each in recording.functions))
    assert all("uncompiled runs only" in words(form) for form in forms(summary_of(traced)))
    assert "uncompiled" not in str(Profile(rich_runs.cells_run()))


def test_rounding_does_not_make_a_level_curve_jump():
    assert f"energy: typically 10 J\n{'█' * 10}\n" in str(Profile(rich_runs.with_counters(rich_runs.annotated_run())))


def test_a_part_has_its_own_colour_unless_another_shares_it():
    recording = rich_runs.annotated_run()
    assert 'stroke="#ff8800"' in pictures(recording)[0]
    for kind in ("steps", "timeline"):
        assert {bar.name: bar.marker.color for bar in Profile(recording).plot(kind).data}["copy N"] == "#ff8800"
    all_blue = replace(recording, labels=tuple(replace(label, color="#0000ff") for label in recording.labels))
    assert [part.colour for part in Layers(summary_of(all_blue)).parts] == ["", ""]


def test_plotly_draws_counters_epochs_events_memory_and_cores():
    profile = Profile(rich_runs.full_run())
    curves = {trace.name: trace for trace in profile.plot("counters").data}
    assert max(curves["process CPU"].y) == 400
    assert curves["energy"].y == pytest.approx(tuple(100 * profile.steps.duration_s))
    assert curves["loss"].y[:2] == (1, 0.5)
    steps = profile.plot("steps")
    assert [shape.x0 for shape in steps.layout.shapes] == [9.5, 19.5]
    assert "step 14: 144 ms · even loss · epoch 1 · 444 items/s" in steps.data[0].hovertext[14]
    assert profile.plot("timeline").data[-1].marker.color == ("#aa00ff",) * 3
    hovers = " ".join(profile.plot("lines").data[0].hovertext)
    assert "4.0 cores" in hovers
    assert "memory +60 MB, peak 60 MB" in hovers


def test_plotly_shows_what_was_not_recorded():
    profile = Profile(rich_runs.scheduled_run())
    unrecorded = profile.plot("steps").data[-1]
    assert (unrecorded.name, unrecorded.y) == ("not recorded", pytest.approx([100] * 4 + [0] * 3 + [50] + [100] * 4))
    assert sorted((shape.x0, shape.x1) for shape in profile.plot("timeline").layout.shapes) == [(0, 400), (750, 1200)]


def test_labels_entries_and_colours_are_never_markup():
    summary = summary_of(rich_runs.hostile_run(HOSTILE))
    html = mimebundle(summary)["text/html"]
    assert html.count("</script>") == 3
    drawn = [*pictures(summary.recording), *(json.dumps(json.loads(each.to_json())) for each in figures(summary))]
    assert not any(markup in form for form in (html, *drawn) for markup in ("<img src=x", 'red"', 'red\\"'))


@pytest.mark.parametrize("values", [[np.nan] * 3, [np.inf, -np.inf, 0], [1.7e308, -1.7e308, 0], [10**400, True, "a"]])
def test_any_tracked_value_can_be_shown(values):
    recording = training_run(steps=3).recording()
    entries = zip(values, recording.steps.start_s + 0.001, strict=True)
    summary = summary_of(replace(recording, entries=tuple(model.Entry("a", "odd", *each) for each in entries)))
    assert all("odd" in form for form in forms(summary))
    assert figures(summary)


def test_many_counters_events_and_entries_stay_under_a_megabyte():
    recording, noise = training_run().recording(), np.random.default_rng(0)
    time_s = np.sort(noise.uniform(0, recording.wall_s, 2000))
    recording = replace(
        recording,
        counters=tuple(model.Counter(f"counter {n}", "W") for n in range(200)),
        readings=model.Readings(np.repeat(np.arange(200), 2000), np.tile(time_s, 200), noise.random(400_000)),
        labels=(*recording.labels, *(model.SpanLabel(noise.bytes(100).hex(), "mark") for _ in time_s)),
        events=model.Events(len(recording.labels) + np.arange(2000), time_s),
        entries=tuple(model.Entry("a", noise.bytes(100).hex(), noise.bytes(100).hex(), at) for at in time_s),
    )
    bundle = mimebundle(summary_of(recording))
    assert len(json.dumps(bundle)) < 1_000_000
    assert bundle["text/plain"].count("and 1,990 more") == 2
