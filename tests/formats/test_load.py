"""What holds for every format: recognition, spellings of text, limits, errors, folders, and our own exports."""

import gzip
import json
import os
import pickle
import zlib

import pytest
from traces import contents, entries_of, events_of, functions_us, loaded, named, readings_of, span, written

import jupyter_prof as jp
from jupyter_prof.formats import journal, jprof

EVENTS = [
    named("process_name", "trainer"),
    span("ProfilerStep#3", 0, 50_000, "user_annotation"),
    span("größe 😀", 1000, 40_000),
    span("aten::mm", 2000, 10_000),
    span("gemm", 5000, 10_000, "kernel", pid=0),
    span("forward", 5000, 10_000, "gpu_user_annotation", pid=0),
    {"ph": "i", "name": "ready", "ts": 7000},
    {"ph": "C", "name": "load", "ts": 8000, "args": {"value": 2}},
]
TEXTS = {
    "array": json.dumps(EVENTS, ensure_ascii=False, indent=2),
    "object": json.dumps({"traceEvents": EVENTS}, ensure_ascii=False),
    "yaml": '---\nmeta_data:\n  hostname: "größe 😀"\n\ntotal_time: 5ms\n',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", TEXTS)
def test_text_loads_the_same_however_it_was_saved(tmp_path, name, encoding):
    expected, data = (
        contents(loaded(tmp_path, TEXTS[name])),
        f"\n{TEXTS[name]}\n".replace("\n", "\r\n").encode(encoding),
    )
    (tmp_path / "mes données").mkdir()
    for content in (data, gzip.compress(data)):
        assert contents(jp.load(str(written(tmp_path, content, "mes données/tracé 1.jprof")))) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\xef\xbb\xbf \n", "it is empty"),
        (gzip.compress(b""), "it is empty"),
        (b"name,time\na,1\n", "its format is unknown"),
        (bytes(5000), "its format is unknown"),
        (pickle.dumps({"a": 1}), "its format is unknown"),
        (b"SQLite form", "cut off"),
        (b"[]", "holds no trace events"),
        (b'[{"name": "x"}]', "holds no trace events"),
        (b'{"cells": []}', "without a traceEvents array"),
        (b'{"traceEvents": [{"ph": "X" "ts": 1}]}', "damaged near byte"),
        (TEXTS["array"].encode() * 2, "goes on after"),
        (TEXTS["object"].encode()[:-20], "cut off"),
        (gzip.compress(TEXTS["object"].encode())[:-20], "gzip data is cut off"),
        (gzip.compress(TEXTS["object"].encode())[:-8] + bytes(8), "gzip data is damaged"),
        (b"[" * 100_000, "max_nesting"),
        (b"total_time: " + b"[" * 100_000, "it is nested more"),
        (b"total_time: " + b"[" * 300 + b"]" * 300, "max_nesting"),
        (b"{" + b")\x01" * 100_000, "max_nesting"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_one_error_names_the_file_the_cause_and_the_formats(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        loaded(tmp_path, content)
    assert all(part in str(caught.value) for part in (str(tmp_path / "trace"), ".jprof", "Chrome", "pstats"))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_lines_may_end_in_carriage_returns(tmp_path):
    assert contents(loaded(tmp_path, TEXTS["yaml"].replace("\n", "\r"))) == contents(loaded(tmp_path, TEXTS["yaml"]))


def test_the_limits_can_be_raised(tmp_path):
    deep = [span("a", 0, 1, args=json.loads("[" * 300 + "]" * 300))]
    with pytest.raises(ValueError, match="more than 200 levels"):
        loaded(tmp_path, deep)
    assert len(loaded(tmp_path, deep, max_nesting=400).spans) == 1
    padded = gzip.compress(TEXTS["array"].encode() + b" " * 2_000_000)
    with pytest.raises(ValueError, match="more than 1 MB"):
        loaded(tmp_path, padded, max_unpacked_mb=1)
    assert loaded(tmp_path, padded, max_unpacked_mb=3).wall_s == 0.05


@pytest.mark.parametrize(("start", "members"), [(b"total_time: 1ms\n", 4000), (b"SQLite format 3\0", 400)])
def test_what_would_unpack_far_past_the_limit_is_refused_early(tmp_path, start, members):
    member = zlib.compress(bytes(10_000_000), wbits=31)
    path = written(tmp_path, gzip.compress(start) + member * members)
    # The damage at the end would be found first by a reader that unpacked it all.
    with path.open("ab") as stream:
        stream.write(b"damage")
    with pytest.raises(ValueError, match="max_unpacked_mb"):
        jp.load(path)


@pytest.mark.parametrize(
    ("options", "error"),
    [({"frequency_mhz": 0}, ValueError), ({"max_nesting": "9"}, TypeError), ({"document": 1.5}, TypeError)],
)
def test_wrong_options(tmp_path, options, error):
    with pytest.raises(error, match=next(iter(options))):
        loaded(tmp_path, EVENTS, **options)


def test_what_is_no_file(tmp_path):
    for path in (tmp_path / "missing", ""):
        with pytest.raises(FileNotFoundError):
            jp.load(path)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="no regular file"):
        jp.load(tmp_path / "pipe")
    with pytest.raises(ValueError, match="holds no run"):
        jp.load(tmp_path)


def test_folders(tmp_path):
    profile, runs = loaded(tmp_path, EVENTS), tmp_path / "runs"
    written(tmp_path, {"settings": 1}, "config.json")
    assert contents(jp.load(tmp_path)) == contents(profile)
    (runs / "first").mkdir(parents=True)
    profile.save(runs / "first" / jprof.FILE_NAME)
    written(runs / "first", b"not read", journal.FILE_NAME)
    assert contents(jp.load(runs)) == contents(jp.load(runs / "first")) == contents(profile)
    (runs / "second").mkdir()
    written(runs / "second", journal.MAGIC, journal.FILE_NAME)
    with pytest.raises(ValueError, match=r"2 runs \(first, second\)"):
        jp.load(runs)
    with pytest.raises(ValueError, match=journal.FILE_NAME):
        jp.load(runs / "second")


def test_the_folder_that_jax_was_given(tmp_path):
    (dated := tmp_path / "plugins" / "profile" / "2025_03_04").mkdir(parents=True)
    for name in ("host.trace.json.gz", "perfetto_trace.json.gz"):
        written(dated, gzip.compress(TEXTS["object"].encode()), name)
    with pytest.raises(ValueError, match="beside it"):
        jp.load(written(dated, b"\n\x89\x01", "host.xplane.pb"))
    assert [jp.load(each).wall_s for each in (dated, *dated.parents[:3])] == [0.05] * 4


def test_our_own_exports_load_back(tmp_path):
    def back(profile, format):
        profile.export(path := tmp_path / f"export {len(list(tmp_path.iterdir()))}", format)
        return jp.load(path)

    profile = loaded(tmp_path, EVENTS)
    chrome, yaml = back(profile, "chrome"), back(profile, "yaml")
    assert chrome.spans.equals(profile.spans) and chrome.steps.equals(profile.steps)
    assert chrome._recording.lanes == profile._recording.lanes
    assert functions_us(chrome) == functions_us(back(profile, "pstats")) == functions_us(profile)
    for each in (chrome, yaml):
        assert (each.engine, each.wall_s) == ("jupyter_prof", 0.05)
        assert (events_of(each), readings_of(each)) == ([("ready", 0.007)], {"load": [2]})
    tracked = loaded(tmp_path, 'total_time: 1ms\nio:\n  file: "C:\\\\new \\"a\\""\n')
    assert entries_of(back(tracked, "yaml"))["io", "file"] == 'C:\\new "a"'
