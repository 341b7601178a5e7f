"""Files of every released version load for good. tests/keep_files.py wrote them, and they never change."""

from pathlib import Path

import pytest

import jupyter_prof as jp
from jupyter_prof.formats import journal, jprof

SAVED = Path(__file__).with_name("saved")
NAMES = [
    f"version-{version}.{ending}"
    for ending, newest in (("jprof", jprof.VERSION), ("jprofj", journal.VERSION))
    for version in range(1, newest + 1)
]


@pytest.mark.parametrize("name", NAMES)
def test_a_kept_file_has_its_values(name):
    profile = jp.load(SAVED / name)
    assert (profile.engine, profile.wall_s) == ("native", pytest.approx(1.629))
    assert profile.steps.step.tolist() == list(range(30))
    assert profile.steps.duration_s[[0, 1, 7]].tolist() == pytest.approx([0.252, 0.032, 0.144])
    lines = profile.lines.set_index("source")
    assert (lines.hits["loss.backward()"], lines.total_s["loss.backward()"]) == (30, pytest.approx(0.6))
    assert profile.functions.set_index("function").calls["save_checkpoint"] == 4
    assert (profile.spans.name == "save_checkpoint").sum() == 4
    assert profile.counters.groupby("name").value.max()["process CPU"] == 400
    assert profile.events.name.tolist() == ["loss checked"] * 3
    assert profile.entries.value[:3].tolist() == [{"name": "loss", "rate": 0.1}, 1.0, 0.5]
    (periodic,) = (each for each in profile.findings if each.kind == "periodic")
    assert (periodic.steps, periodic.source) == ([7, 14, 21, 28], "return gzip.compress(data)")
    assert "A note." in profile.notes
    assert not any("Skipped" in note for note in profile.notes)


def test_a_kept_file_has_its_name_and_its_change():
    report = str(jp.load(SAVED / "version-1.jprof"))
    assert "größe" in report and "2× faster than the previous run." in report
