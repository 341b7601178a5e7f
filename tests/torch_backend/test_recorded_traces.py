"""The reader of Kineto's live results, on traces that real GPUs gave and on small ones made here. It needs no torch."""

import gzip
import json
from collections import Counter

import numpy as np
import pytest
from traces import sample, span

from jupyter_prof.backends.torch.trace import Clocks, read

SECOND = Clocks(0, 0.0), Clocks(10**9, 1.0)


def rows_of(text, clocks=SECOND):
    work = read(text, *clocks).work
    return [
        {
            **vars(work.labels[work.label[row]]),
            "lane": work.lanes[work.lane[row]],
            "launch_lane": work.lanes[work.launch_lane[row]] if work.launch_lane[row] >= 0 else None,
            **{name: getattr(work, name)[row] for name in ("start", "end", "launch", "payload")},
        }
        for row in range(len(work.label))
    ]


def made(*events, **document):
    return json.dumps({"traceEvents": events, **document}).encode()


def recorded(name):
    text = sample(f"kineto/{name}").read_bytes()
    text = gzip.decompress(text) if name.endswith(".gz") else text
    document = json.loads(text)
    events = [each for each in document["traceEvents"] if each.get("ph") == "X"]
    first_us = int(min(each["ts"] for each in events))
    unix_ns = document.get("baseTimeNanoseconds", 0) + first_us * 1000
    return events, first_us, rows_of(text, (Clocks(unix_ns, 0.0), Clocks(unix_ns + 10**9, 1.0)))


@pytest.mark.parametrize(
    ("name", "kernels", "sum_us"),
    [
        ("two_ranks/sampled_rank-0.json.gz", 1154, 606519),
        ("nccl_data.json.gz", 2700, 162532.34),
        ("mi250_minitoy_train_ROCm6_2_kineto.json.gz", 14, 110.881),
        ("benchmark_result_2869224_1695835535_trace.json.gz", 79, 10692),
        ("event_sync_trace.json.gz", 3, 369),
        ("gpu_metrics_input.json", 30, 48),
    ],
)
def test_kernels_and_copies_of_real_gpus_have_their_launches_and_bytes(name, kernels, sum_us):
    events, first_us, rows = recorded(name)
    found = [each for each in rows if each["kind"] == "kernel"]
    assert len(found) == kernels
    assert sum(each["end"] - each["start"] for each in found) * 1e6 == pytest.approx(sum_us, abs=0.01)
    assert all(each["lane"].startswith("GPU ") and each["lane"].split()[3].isdigit() for each in found)

    calls = [each for each in events if each["cat"] in ("cuda_runtime", "cuda_driver", "Runtime")]
    launches = {each["args"]["correlation"]: each["ts"] - first_us for each in calls}
    expected = [launches.get(each["args"]["correlation"], np.nan) for each in events if each["cat"].lower() == "kernel"]
    assert [each["launch"] * 1e6 for each in found] == pytest.approx(expected, abs=0.002, nan_ok=True)
    assert {each["launch_lane"] for each in found} - {None} <= {each["lane"] for each in rows if each["kind"] == "op"}

    sizes = [each["args"].get("bytes") for each in events if each["cat"] in ("gpu_memcpy", "Memcpy")]
    payloads = [each["payload"] for each in rows if each["kind"] == "memcpy"]
    assert payloads == sizes or (None in sizes and payloads[0] == 2560)


def test_counts_agree_with_the_key_averages_beside_a_recorded_trace():
    folder = sample("cpu")
    expected = json.loads((folder / "torch_cpu_schedule.expected.json").read_text())
    rows = rows_of((folder / "torch_cpu_schedule.pt.trace.json").read_bytes())
    counts = Counter(each["name"] for each in rows if not each["name"].startswith("ProfilerStep"))
    assert counts == {name: each["count"] for name, each in expected.items() if name != "ProfilerStep*"}


def test_a_kernel_is_joined_to_the_thread_whose_operator_launched_it():
    rows = rows_of(
        made(
            span("aten::copy_", 10, 50, tid=77, args={"External id": 5, "Input Dims": [[2, 3], [2, 3], []]}),
            span("cudaMemcpyAsync", 20, 5, "cuda_runtime", tid=123456, args={"External id": 5, "correlation": 9}),
            span("Memcpy HtoD", 90, 7, "gpu_memcpy", pid=1, tid=7, args={"correlation": 9, "bytes": 24}),
            span("stray", 99, 1, "kernel", pid=1, tid=7, args={"correlation": 3}),
            span("forward", 90, 10, "gpu_user_annotation", pid=1, tid=7),
        )
    )
    assert [(each["kind"], each["lane"], each["launch_lane"], each["detail"]) for each in rows] == [
        ("op", 77, None, "[2, 3], [2, 3]"),
        ("runtime", 77, None, ""),
        ("memcpy", "GPU 1 stream 7", 77, ""),
        ("kernel", "GPU 1 stream 7", None, ""),
    ]
    assert (rows[2]["launch"], rows[2]["payload"]) == (pytest.approx(20e-6), 24)


def test_an_operator_that_only_calls_its_own_overload_counts_once():
    chain = [span("sum", 0, 10), span("sum", 1, 8), span("sum", 2, 6), span("fill", 3, 1)]
    with_sibling = [span("div", 20, 10), span("div", 21, 2), span("to", 24, 2)]
    in_a_row = [span("add", 40, 1), span("add", 41, 1), span("add", 41.2, 0.5, tid=2)]
    counts = Counter(each["name"] for each in rows_of(made(*chain, *with_sibling, *in_a_row)))
    assert counts == {"sum": 1, "fill": 1, "div": 2, "to": 1, "add": 3}


def test_a_change_of_the_systems_time_is_spread_over_the_trace():
    text = made(span("late", 2_000_000, 1_000_000), baseTimeNanoseconds=10**18)
    (row,) = rows_of(text, (Clocks(10**18, 50.0), Clocks(10**18 + 4 * 10**9, 52.0)))
    assert (row["start"], row["end"]) == pytest.approx((51.0, 51.5))


def test_an_empty_trace_has_no_rows():
    assert rows_of(made()) == []
