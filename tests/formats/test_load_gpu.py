"""Kernels and copies in loaded traces are joined to their launches."""

import gzip
import json
import math
import random
import re

import numpy as np
import pytest
from traces import database, loaded, named, sample, span

import jupyter_prof as jp
from jupyter_prof.views.report import mimebundle

PARTS = ["gpu_compute_s", "gpu_communication_s", "gpu_copy_s", "gpu_idle_s"]


def call(name, ts, dur, correlation, **others):
    return span(name, ts, dur, "cuda_runtime", args={"correlation": correlation}, **others)


def work(name, ts, dur, correlation, cat="kernel", **args):
    return span(name, ts, dur, cat, pid=0, tid=7, args={"correlation": correlation, **args})


def gpu_us(profile, column="gpu_s"):
    rows = profile.functions[profile.functions[column] > 0]
    return dict(zip(rows.function, (rows[column] * 1e6).round(3), strict=True))


def test_operators_ranges_and_frames_gain_what_they_launched(tmp_path):
    events = [span(f"ProfilerStep#{n}", 100 * n, 100, "user_annotation") for n in range(2)]
    events += [span("train.py(3): train", 1, 90, "python_function"), span("forward", 2, 80, "user_annotation")]
    events += [span("aten::mm", 10, 20), call("cudaLaunchKernel", 12, 5, 1), work("gemm", 120, 30, 1)]
    events += [span("aten::copy_", 110, 20, tid=2), call("cudaMemcpyAsync", 111, 5, "2", tid=2)]
    events += [work("Memcpy HtoD", 150, 10, 2, "gpu_memcpy", bytes=640), work("orphan", 170, 7, 99)]
    events += [work("odd", 180, 1, [1]), call("cudaGetDevice", 5, 1, 0), work("none", 190, 1, 0)]
    profile = loaded(tmp_path, events)
    assert gpu_us(profile) == {"train": 30, "forward": 30, "aten::mm": 30, "aten::copy_": 10}
    assert gpu_us(profile, "gpu_self_s") == {"aten::mm": 30, "aten::copy_": 10}
    assert (profile.steps[["gpu_s", *PARTS]] * 1e6).round(3).values.tolist() == [
        [30, 0, 0, 0, 100],
        [19, 39, 0, 10, 51],
    ]
    spans = profile.spans.set_index("name")
    assert spans.loc["gemm", ["step", "function", "launch_s"]].tolist() == [0, "aten::mm", 12e-6]
    assert spans.payload.dropna().to_dict() == {"Memcpy HtoD": 640}
    assert spans.launch_s.dropna().index.tolist() == ["gemm", "Memcpy HtoD"]
    profile.export(tmp_path / "exported.json", "chrome")
    assert gpu_us(jp.load(tmp_path / "exported.json")) == gpu_us(profile)
    assert "gemm" in set(profile.step(0).functions.function) - set(profile.step(1).functions.function)


def test_the_range_that_waits_for_autograds_thread_has_its_gpu_time(tmp_path):
    engine = "autograd::engine::evaluate_function: MmBackward0"
    events = [span("backward", 0, 100, "user_annotation"), span(engine, 10, 20, tid=2), span("prefetch", 40, 9, tid=3)]
    events += [call("cudaLaunchKernel", 12, 2, 1, tid=2), call("cudaLaunchKernel", 42, 2, 2, tid=3)]
    profile = loaded(tmp_path, [*events, work("gemm", 20, 30, 1), work("decode", 60, 5, 2)])
    assert gpu_us(profile) == {"backward": 30, engine: 30, "prefetch": 5}
    assert gpu_us(profile, "gpu_self_s") == {engine: 30, "prefetch": 5}


def test_ids_that_repeat_and_a_device_whose_clock_is_ahead(tmp_path):
    events = [span("first", 0, 10), call("cudaGraphLaunch", 1, 2, 5), work("a", 20, 1, 5), work("b", 22, 2, 5)]
    events += [span("second", 30, 10), call("cudaLaunchKernel", 31, 2, 5), work("c", 40, 4, 5)]
    events += [span("third", 50, 10), call("cudaLaunchKernel", 55, 2, 6), work("d", 54, 8, 6)]
    assert gpu_us(loaded(tmp_path, events)) == {"first": 3, "second": 4, "third": 8}


def test_work_without_launches_splits_the_steps_and_gives_functions_no_zeros(tmp_path):
    events = [span("ProfilerStep#1", 0, 100, "user_annotation"), span("aten::mm", 1, 5), work("gemm", 10, 30, 1)]
    profile = loaded(tmp_path, events)
    assert profile.steps.gpu_compute_s.tolist() == [pytest.approx(30e-6)]
    assert "gpu_s" not in profile.functions


def test_each_process_of_an_nsight_export_has_its_own_ids_and_gpu(tmp_path):
    first, second = 5 << 24, 6 << 24
    tables = {
        "StringIds": [{"id": 1, "value": "cudaMemcpyAsync_v3020"}],
        "NVTX_EVENTS": [
            {"start": 0, "end": 9000, "eventType": 59, "globalTid": each + 1, "text": name}
            for each, name in ((first, "send"), (second, "receive"))
        ],
        "CUPTI_ACTIVITY_KIND_RUNTIME": [
            {"start": start, "end": 3000, "nameId": 1, "globalTid": each + 1, "correlationId": 4}
            for each, start in ((first, 1000), (second, 2000))
        ],
        "CUPTI_ACTIVITY_KIND_MEMCPY": [
            {"start": 10_000, "end": end, "globalPid": each, "deviceId": 0, "streamId": 7, "correlationId": 4}
            | {"copyKind": 1, "bytes": end}
            for each, end in ((first, 11_000), (second, 12_000))
        ],
    }
    profile = jp.load(database(tmp_path / "report.sqlite", **tables))
    assert gpu_us(profile) == {"send": 1, "receive": 2}
    assert sorted(profile.spans.payload.dropna()) == [11_000, 12_000]
    assert profile.gpus.process.tolist() == ["Process 5", "Process 6"]


def test_findings_name_the_operator_that_was_called_and_the_range_around_it(tmp_path):
    events = [named("process_labels", "GPU 0", pid=0)]
    for step in range(4):
        at = 30_000 * step
        events += [
            span(f"ProfilerStep#{step}", at, 30_000, "user_annotation"),
            span("data", at, 9000, "user_annotation"),
        ]
        events += [span("forward", at + 9000, 1000, "user_annotation"), span("aten::linear", at + 9100, 800)]
        events += [span("aten::addmm", at + 9200, 600), call("cudaLaunchKernel", at + 9300, 10, step + 1)]
        events += [work("gemm", at + 9400, 20_500, step + 1), span("log", at + 10_000, 20_000, "user_annotation")]
        events += [span("aten::item", at + 10_001, 19_990), span("aten::_local_scalar_dense", at + 10_002, 19_980)]
        events += [call("cudaStreamSynchronize", at + 10_003, 19_900, 100 + step)]
    findings = loaded(tmp_path, events).findings
    assert [each.message for each in findings if each.kind != "hotspot"] == [
        "`aten::item` in `log` blocks on the GPU: 20 ms a step, 66%, waiting for `gemm`, "
        "launched by `aten::linear` in `forward`.",
        "The GPU idles while `data` runs: 9.0 ms a step, 30%.",
    ]
    assert not any("cudaStreamSynchronize" in each.message for each in findings)


@pytest.mark.parametrize(
    ("name", "key", "rank"),
    [
        ("two_ranks/sampled_rank-0", "two_ranks", 0),
        ("two_ranks/sampled_rank-1", "two_ranks", 1),
        ("nccl_data", "nccl_data", 0),
    ],
)
def test_the_split_agrees_with_holistic_trace_analysis(tmp_path, name, key, rank):
    expected = json.loads(sample("kineto/hta_0.5.0.expected.json").read_text())[key]
    temporal, hidden = expected["temporal"][rank], expected["overlap"][rank]["comp_comm_overlap_pctg"]
    wanted_us = [temporal[f"{each}_time(us)"] for each in ("kernel", "idle", "compute", "non_compute")]

    def totals(profile):
        [gpu] = profile.gpus.itertuples()
        times_s = gpu.duration_s, gpu.gpu_idle_s, gpu.gpu_compute_s, gpu.gpu_communication_s + gpu.gpu_copy_s
        return np.array(times_s) * 1e6, 100 * gpu.gpu_overlap_s / (gpu.gpu_overlap_s + gpu.gpu_communication_s)

    profile = jp.load(sample(f"kineto/{name}.json.gz"))
    device = profile.spans[profile.spans.kind.isin(["kernel", "memcpy", "memset"])]
    assert device.launch_s.notna().all()
    assert np.allclose(profile.steps[PARTS].sum(axis=1), profile.steps.duration_s)
    if key == "nccl_data":
        # That tool rounds each start up and each end down to a microsecond, which costs a span one on average.
        assert totals(profile)[0] == pytest.approx(wanted_us, abs=len(device))
        document = json.loads(gzip.decompress(sample(f"kineto/{name}.json.gz").read_bytes()))
        events = [each for each in document["traceEvents"] if each.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
        rounded = [(each, math.ceil(each["ts"]), math.floor(each["ts"] + each["dur"])) for each in events]
        profile = loaded(tmp_path, [each | {"ts": ts, "dur": max(end - ts, 0)} for each, ts, end in rounded])
    times_us, hidden_percent = totals(profile)
    assert times_us == pytest.approx(wanted_us, abs=0.01)
    assert hidden_percent == pytest.approx(hidden, abs=0.005)


@pytest.mark.parametrize(
    ("name", "unlinked"),
    [
        ("kineto/benchmark_result_2869224_1695835535_trace.json.gz", 0),
        ("kineto/event_sync_trace.json.gz", 0),
        ("kineto/gpu_metrics_input.json", 0),
        ("kineto/mi250_minitoy_train_ROCm6_2_kineto.json.gz", 0),
        ("nsys/t4_power_iteration.sqlite.gz", 0),
        ("nsys/h100_two_devices.sqlite.gz", 2276),  # It begins after their launches.
        ("ascend/trace_view.json", 2),
    ],
)
def test_real_traces_join_their_launches(name, unlinked):
    profile = jp.load(sample(name))
    device = profile.spans[profile.spans.kind.isin(["kernel", "memcpy", "memset"])]
    assert device.launch_s.isna().sum() == unlinked
    busy_s = (profile.gpus.duration_s - profile.gpus.gpu_idle_s).sum()
    assert profile.gpus.gpu_s.sum() == pytest.approx(busy_s)
    unlinked_s = device.duration_s[device.launch_s.isna()].sum()
    assert busy_s - unlinked_s - 1e-9 <= profile.functions.gpu_self_s.sum() <= busy_s + 1e-9
    assert profile._summary.remarks[0].startswith(("The GPU", "The 2 GPUs"))


def random_trace(chance):
    """Any mix of steps, calls and work, with times that tie, overlap and contradict each other."""
    kinds = {
        "cpu_op": ["aten::mm", "autograd::engine::evaluate_function: X", "`"],
        "user_annotation": ["forward", "copy 1"],
        "python_function": ["train.py(3): train"],
        "cuda_runtime": ["cudaLaunchKernel", "cudaStreamSynchronize", "cudaMemcpyAsync"],
        "kernel": ["gemm<a>(b)", "ncclKernel", "", "<(>"],
        "gpu_memcpy": ["Memcpy DtoH"],
    }
    events = [span(f"ProfilerStep#{n}", 5000 * n, 5000, "user_annotation") for n in range(chance.choice([0, 1, 8]))]
    for category in [*chance.choices(list(kinds), k=chance.choice([0, 5, 80])), "kernel"]:
        times = 500 * chance.randrange(90), chance.choice([0, 1, 500, 4000, 30_000])
        place = chance.choice([0, 2]) if category in ("kernel", "gpu_memcpy") else 1, chance.choice([1, 1, 2])
        link = {"correlation": chance.randrange(12)}
        events.append(span(chance.choice(kinds[category]), *times, category, *place, args=link))
    return [*events, named("process_labels", "GPU 0", pid=0), named("process_labels", "GPU 1", pid=2)]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", [*range(12), 129])
def test_any_trace_adds_up_and_has_its_reports(tmp_path, seed):
    profile = loaded(tmp_path, random_trace(random.Random(seed)))
    steps = profile.steps
    assert np.allclose(steps[PARTS].sum(axis=1), steps.duration_s)
    assert np.allclose(profile.gpus.gpu_s + profile.gpus.gpu_idle_s, profile.gpus.duration_s)
    parts = [profile.step(number) for number in steps.step[::3]]
    for part in parts:
        assert np.allclose(part.steps, steps[steps.step == part.steps.step[0]])
    for each in (profile, profile.between(profile.wall_s / 3, profile.wall_s / 2), *parts[:1]):
        assert not re.search(r"\b(nan|inf)\b", str(each) + str(jp.compare(profile, each)))
        assert mimebundle(each._summary)
        assert all(0 < finding.cost_s <= 2 * each.wall_s for finding in each.findings if "gpu" in finding.kind)
