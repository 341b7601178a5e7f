"""Entries, events and counters in PLSSVM's layout, as PyYAML reads them."""

import errno
import os
from collections import defaultdict

import pytest
import yaml
from random_runs import as_data, random_recording

from jupyter_prof.formats.export import well_formed
from jupyter_prof.model import recording as model
from jupyter_prof.profile import Profile


@pytest.fixture
def path(tmp_path):
    return tmp_path / "track.yaml"


def documents(path):
    return list(yaml.safe_load_all(path.read_bytes()))


def tracked(*entries, **fields):
    return Profile(model.Recording("native", 4.209, entries=tuple(model.Entry(*each) for each in entries), **fields))


def test_the_layout_is_plssvms(path):
    power = [(0, 1.0, 50), (0, 1.1, 70.5), (0, 1.2, 60)]
    # A rate is read a moment after the others, and lacks their last reading.
    use = [(1, 1.0004, 10), (1, 1.1004, 20)]
    tracked(
        ("solver", "type", "cg"),
        ("cg", "residual", 1e-8),
        ("cg", "iterations", 8),
        ("cg", "residual", 0.5),
        ("", "answer", True),
        reference_s=1.0,
        labels=(model.SpanLabel("fit start", "mark"), model.SpanLabel('a "b"', "mark")),
        events=model.Events.from_rows([(0, 1.08), (1, 2.37)]),
        counters=(model.Counter("power", "W", "gpu0"), model.Counter("use", "%", "gpu0")),
        readings=model.Readings.from_rows(power + use),
        provenance=model.Provenance(host="node-1", versions={"torch": "2.13", "python": "3.11"}),
    ).export(path)
    assert path.read_text().split("\n") == [
        "---",
        "meta_data:",
        '  hostname: "node-1"',
        '  engine: "native"',
        "dependencies:",
        '  python: "3.11"',
        '  torch: "2.13"',
        "events:",
        "  time_points: [80ms, 1370ms]",
        '  names: ["fit start", "a \\"b\\""]',
        "answer: true",
        "total_time: 4209ms",
        "cg:",
        "  iterations: 8",
        "  residual: [1.0e-08, 0.5]",
        "hardware_sampler:",
        "  gpu0:",
        "    sampling_interval: 100ms",
        "    time_points: [0ms, 100ms, 200ms]",
        "    general:",
        "      use:",
        '        unit: "%"',
        "        values: [10, 20, 20]",
        "    power:",
        "      power:",
        '        unit: "W"',
        "        values: [50, 70.5, 60]",
        "solver:",
        '  type: "cg"',
        "",
    ]


def as_written(value):
    if isinstance(value, dict):
        return dict(sorted((well_formed(key), as_written(item)) for key, item in value.items()))
    if isinstance(value, list):
        return [as_written(item) for item in value]
    return well_formed(value) if isinstance(value, str) else value


@pytest.mark.parametrize("seed", range(30))
def test_any_name_and_value_comes_back(seed, path):
    recording, values = random_recording(seed), defaultdict(list)
    for entry in recording.entries:
        values[entry.category, well_formed(entry.name)].append(as_written(entry.value))
    Profile(recording).export(path)
    (document,) = documents(path)
    for (category, name), each in values.items():
        found = document[category][name] if category else document.get(f"{name}_", document.get(name))
        assert as_data(found) == as_data(each if len(each) > 1 else each[0])
    series = document["hardware_sampler"]["gpu0"]
    assert {len(each["values"]) for each in series["power"].values()} == {len(series["time_points"])}
    assert set(series["power"]["energy"]["values"]) == set(recording.readings.value[recording.readings.counter == 1])


def test_names_that_collide_lose_nothing(path):
    tracked(
        ("events", "names", 1),
        ("events_", "names", 2),
        ("", "events", 3),
        ("hardware_sampler", "cpu", 4),
        ("meta_data", "commit", 5),
        ("", "meta_data", 6),
        ("cg", "iterations", 7),
        ("", "cg", 8),
        ("", "cg_", 9),
        ("", "total_time", 10),
    ).export(path)
    assert documents(path) == [
        {
            "meta_data": {"engine": "native", "commit": 5},
            "dependencies": {},
            "events__": {"names": 1},
            "events_": {"names": 2},
            "events___": 3,
            "hardware_sampler_": {"cpu": 4},
            "meta_data_": 6,
            "cg": {"iterations": 7},
            "cg__": 8,
            "cg_": 9,
            "total_time": 10,
        }
    ]


@pytest.mark.parametrize("earlier", ["old: 1", "old: 1\n", "---\r\nold: 1 # note", "\ufeffold: 1\n...\n"])
def test_a_document_is_appended(earlier, path):
    path.write_bytes(earlier.encode())
    for number in (2, 3):
        tracked(("", "new", number)).export(path)
    assert [each.get("old") or each["new"] for each in documents(path)] == [1, 2, 3]


def test_a_file_that_is_not_utf8_text_is_left_alone(path):
    path.write_text("old: 1\n", "utf-16")
    with pytest.raises(ValueError, match="is not UTF-8 text"):
        tracked().export(path)
    assert documents(path) == [{"old": 1}]


@pytest.mark.parametrize("earlier", [{}, {"track.yaml": "old: 1\n"}])
def test_a_disk_that_fills_leaves_no_half_document(earlier, path, monkeypatch):
    def write_some(descriptor, data, write=os.write):
        if data[:3] != b"---":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data[:10])

    for text in earlier.values():
        path.write_text(text)
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*track\.yaml"):
        patch.setattr(os, "write", write_some)
        tracked().export(path)
    assert {each.name: each.read_text() for each in path.parent.iterdir()} == earlier
