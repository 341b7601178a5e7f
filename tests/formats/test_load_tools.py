"""Nsight Systems, MindSpore and PLSSVM, on files that the tests write."""

import gzip
import random
import sqlite3
import struct
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import outside
import pytest
from traces import (
    contents,
    damaged,
    database,
    entries_of,
    events_of,
    functions_us,
    loaded,
    loads_or_is_refused,
    op_range,
    readings_of,
    record,
    tlv,
    written,
)

import jupyter_prof as jp

PROCESS = 1 << 48 | 40 << 24
THREAD = PROCESS | 40


def nvtx(start, end, kind=59, **others):
    return {"start": start, "end": end, "eventType": kind, "globalTid": THREAD, "domainId": 1, **others}


ON_DEVICE = {"deviceId": 0, "streamId": 7, "globalPid": PROCESS}
NSIGHT_TABLES = {
    "StringIds": [{"id": 1, "value": "step"}, {"id": 2, "value": "gemm"}, {"id": 3, "value": "cudaMalloc_v3020"}],
    "NVTX_EVENTS": [
        nvtx(-(10**9), None, 75, text="jupyter_prof"),
        nvtx(1000, 5000, textId=1, int64Value=4),
        nvtx(5000, 9000, textId=1, int64Value=5),
        nvtx(2000, 4000, text="aten::mm, op_id = 9", color=0xFF00FF00),
        nvtx(8000, None, text="open"),
        nvtx(3000, None, 34, text="mark"),
        nvtx(None, None),
    ],
    "CUPTI_ACTIVITY_KIND_RUNTIME": [{"start": 2500, "end": 3000, "nameId": 3, "globalTid": THREAD}],
    "CUPTI_ACTIVITY_KIND_KERNEL": [{"start": 3000, "end": 10_000, "shortName": 2, **ON_DEVICE}],
    "CUPTI_ACTIVITY_KIND_MEMCPY": [{"start": 2000, "end": 2500, "copyKind": 1, **ON_DEVICE}],
    "OSRT_API": [{"start": 0}],
}


@pytest.fixture
def export(tmp_path):
    return database(tmp_path / "a report?#%é.sqlite", **NSIGHT_TABLES)


def test_an_nsight_export(export):
    before = export.read_bytes()
    profile = jp.load(export)
    assert (profile.engine, profile.steps.step.tolist(), events_of(profile)) == ("nsys", [4, 5], [("mark", 2e-6)])
    assert functions_us(profile) == {
        "gemm": (1, 7, 7),
        "aten::mm": (1, 2, 1.5),
        "open": (1, 2, 2),
        "cudaMalloc": (1, 0.5, 0.5),
        "Memcpy HtoD": (1, 0.5, 0.5),
    }
    assert "#00ff00" in {label.color for label in profile._recording.labels}
    assert profile.notes[-1] == "Left out: rows without a time (1); rows of OSRT_API (1)."
    assert (list(export.parent.iterdir()), export.read_bytes()) == ([export], before)
    assert contents(loaded(export.parent, gzip.compress(before))) == contents(profile)


def test_a_view_in_a_database_is_never_run(tmp_path):
    path = database(tmp_path / "views", StringIds=[{"id": 1, "value": "a"}])
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE VIEW NVTX_EVENTS AS SELECT 1 AS start, 2 AS end, 59 AS eventType")
    with pytest.raises(ValueError, match="without NVTX ranges"):
        jp.load(path)


def test_other_and_damaged_databases(export, tmp_path):
    with pytest.raises(ValueError, match="no export of Nsight Systems"):
        jp.load(database(tmp_path / "other", people=[{"name": "x"}]))
    chance, data = random.Random(0), export.read_bytes()
    with pytest.raises(ValueError, match="cut off"):
        loaded(tmp_path, data[:9000])
    for _ in range(50):
        changed, at = bytearray(data), 4096 * chance.randint(1, len(data) // 4096) - chance.randint(1, 200)
        changed[at] = chance.randrange(256)
        loads_or_is_refused(written(tmp_path, bytes(changed)))


def test_a_report_without_nsys(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ValueError, match="nsys is not on the PATH"):
        loaded(tmp_path, b"NVIDIA Tegra Profiler Report 1.")


PROGRAM = """
import nvtx
for number in (3, 4):
    with nvtx.annotate("step", domain="jupyter_prof", payload=number), nvtx.annotate("work"):
        pass
nvtx.push_range("open")
"""


def test_a_report_of_real_nsys():
    nsys = outside.require_program("nsys")
    # Not tmp_path, which pytest keeps: a report holds the whole environment.
    with tempfile.TemporaryDirectory() as folder:
        options = ["--trace=nvtx", "--sample=none", "--cpuctxsw=none", "--output=report"]
        subprocess.run([nsys, "profile", *options, sys.executable, "-c", PROGRAM], cwd=folder, check=True)
        report = Path(folder, "report.nsys-rep").rename(Path(folder, "-a report é.dat"))
        profile = jp.load(report)
        assert list(Path(folder).iterdir()) == [report]
        with pytest.raises(ValueError, match="nsys export failed"):
            loaded(Path(folder), report.read_bytes()[:200])
    assert profile.steps.step.tolist() == [3, 4]
    assert profile.functions.set_index("function").calls.to_dict() == {"work": 2, "open": 1}
    assert profile.wall_s < 60


RANGES = b"".join(
    [
        op_range("MatMul", 1000, 1400),
        op_range("m.py(3):fit", 900, 2900, step=0, flags=(False, False, True)),
        op_range("x", 1500, 1600, stage=6, flags=(False, True, False)),
        op_range("g", 2000, 2200, step=2, flags=(True, False, False)),
        op_range("new", 2300, 2400, step=2, module=99, event=999),
        op_range("tick", 2500, 2500),
        op_range("flow", 1000, 990),
        op_range("unset", 0, 5),
        tlv(0, b"short"),
    ]
)


def test_mindspore_ranges(tmp_path):
    profile = loaded(tmp_path, RANGES, frequency_mhz=50)
    assert functions_us(profile) == {
        "fit": (1, 40, 24),
        "Kernel::KernelLaunch::MatMul": (1, 8, 8),
        "module::event::g": (1, 4, 4),
        "Asnumpy": (1, 2, 2),
        "Default::Default::new": (1, 2, 2),
    }
    assert (profile.steps.step.tolist(), events_of(profile)) == ([1, 2], [("Kernel::KernelLaunch::tick", 32e-6)])
    assert profile.notes == ["Left out: flow arrows (1); records without a start (1); damaged records (1)."]
    assumed = loaded(tmp_path, RANGES)
    assert assumed.wall_s == 20e-6 and "frequency_mhz" in assumed.notes[0]


@pytest.mark.parametrize("layout", ["<3q4Q?", "<3q5Q?", "<3q6Q?", "<3q6Qb?"])
def test_any_records_in_an_older_layout(tmp_path, layout):
    chance = random.Random(layout)
    for _ in range(20):
        ranges = [
            ("".join(chance.choices("aé\0\3;", k=chance.randrange(9))), chance.randrange(1, 99)) for _ in range(9)
        ]
        data = b""
        for index, (name, ticks) in enumerate(ranges):
            fixed = struct.pack("<3q4Q", 2**40 + 100 * index, 2**40 + 100 * index + ticks, -1, 5, 6, 6, 0)
            fields = {3: name} | dict.fromkeys(range(4, chance.randint(4, 9)), "2,8")
            data += record(fixed.ljust(struct.calcsize(layout), b"\0"), fields, kind=1)
        spans = loaded(tmp_path, data, frequency_mhz=1).spans
        assert list(zip(spans.name, (spans.duration_s * 1e6).round(), strict=True)) == ranges


def test_a_mindspore_folder_knows_its_frequency_and_rank(tmp_path):
    for folder in ("FRAMEWORK", "PROF_1/host"):
        (tmp_path / folder).mkdir(parents=True)
    memory = record(struct.pack("<i11QI4B", 0, 1, 1, 1200, 0, 64, 640, 700, 1024, *[0] * 8), {13: "MatMul"}, kind=2)
    written(tmp_path, RANGES, "FRAMEWORK/mindspore.op_range")
    written(tmp_path, memory, "FRAMEWORK/mindspore.memory_usage")
    written(tmp_path, record(b"", {0: "Add", 1: "2,8;", 2: "Float32;Int64"}, 3), "FRAMEWORK/mindspore.record_shapes")
    written(tmp_path, {"CPU": [{"Frequency": "2000.0"}]}, "PROF_1/host/info.json")
    written(tmp_path, {}, "profiler_info_3.json")
    profile = jp.load(tmp_path)
    assert (profile.wall_s, profile._recording.provenance.rank) == (1e-6, 3)
    assert readings_of(profile) == {"npu0 memory allocated": [640], "npu0 memory reserved": [1024]}
    assert entries_of(profile) == {("inputs", "Add"): {"shapes": [[2, 8], []], "dtypes": ["Float32", "Int64"]}}


def plssvm(file="d.libsvm", total="90ms"):
    return f"""---
meta_data:
  PLSSVM_TARGET_PLATFORMS:           "cpu"
  user:

events:
    time_points: [10ms, 20ms, 50ms, 70ms]
    names: ["cg start", "cg iter 0 start", "cg iter 1 start", "cg end"]

total_time: {total}

cg:
  epsilon: 1e-08
  filename: "{file}"
  files: ["{file}", "b"]

hardware_sampler:
  gpu_0:
    time_points: [0ms, 40ms]
    general:
      flags:
        unit: "string"
        values: ["a", "b"]
      power_usage:
        unit: "W"
        values: [70.5, 250]
"""


def test_plssvm_documents(tmp_path):
    text = plssvm() + plssvm(total="2s")
    profile = loaded(tmp_path, text, document=0)
    assert (profile.engine, profile.wall_s, profile.steps.duration_s.tolist()) == ("plssvm", 0.09, [0.03, 0.02])
    assert (functions_us(profile), readings_of(profile)) == ({"cg": (1, 60_000, 60_000)}, {"power_usage": [70.5, 250]})
    entries = entries_of(profile)
    assert (entries["cg", "epsilon"], entries["hardware_sampler.gpu_0", "flags"]) == (1e-8, ["a", "b"])
    assert loaded(tmp_path, text, document=-1).wall_s == 2
    both = loaded(tmp_path, text)
    assert (both.wall_s, len(both.steps), events_of(both)[4]) == (2.09, 4, ("cg start", 0.1))
    with pytest.raises(ValueError, match="no document 2, only 0 to 1"):
        loaded(tmp_path, text, document=2)
    cut = loaded(tmp_path, plssvm() + plssvm()[:110])
    assert cut.wall_s == 0.09 and "document 1" in cut.notes[0]


def test_any_string_that_plssvm_leaves_unescaped(tmp_path):
    chance = random.Random(0)
    for _ in range(100):
        name = "".join(chance.choices(["\\", '"', "n", "t", ": ", " #", "é", "😀", "\x85", "\t", "]", "'", "*"], k=6))
        entries = entries_of(loaded(tmp_path, plssvm(name)))
        assert (entries["cg", "filename"], entries["cg", "files"]) == (name, [name, "b"])


@pytest.mark.parametrize("value", ["!!python/object/apply:os.getcwd []", "!!python/name:os.getcwd ''", "[&a [1], *a]"])
def test_yaml_holds_only_plain_data(tmp_path, value):
    with pytest.raises(ValueError, match="damaged"):
        loaded(tmp_path, f"total_time: 1ms\nx: {value}\n")


@pytest.mark.parametrize("data", [RANGES, plssvm().encode()], ids=["mindspore", "plssvm"])
def test_damage_gives_the_one_error(tmp_path, data):
    chance = random.Random(1)
    assert 0 < sum(loads_or_is_refused(written(tmp_path, damaged(data, chance))) for _ in range(80)) < 80
