"""Findings and comparisons of what other profilers wrote."""

import cProfile
import json

from profiling import load, profile_main

import jupyter_prof as jp
from jupyter_prof.analysis.span_totals import label_totals, span_costs
from jupyter_prof.model import recording as model

WORK = """
import json, time

class Model:
    def fit(self):
        time.sleep({})

def parse():
    for _ in range(200):
        json.loads("[1]")
    time.sleep(0.02)

def main():
    parse()
    Model().fit()
"""


def test_a_cprofile_run_compares_with_one_of_ours_by_function(tmp_path):
    old = cProfile.Profile()
    old.runcall(load(tmp_path, WORK.format(0.5))["main"])
    old.dump_stats(tmp_path / "old.prof")
    comparison = jp.compare(jp.load(tmp_path / "old.prof"), profile_main(tmp_path, WORK.format(0.01)))
    statuses = dict(zip(comparison.functions.function, comparison.functions.status, strict=True))
    assert [statuses.get(name) for name in ("main", "Model.fit", "parse", "loads")] == ["same"] * 3 + [None]
    assert comparison.lines.empty
    assert comparison._difference.sentences[0].endswith(" ms in `Model.fit`.")


def test_a_trace_with_a_device_and_two_threads(tmp_path):
    def event(name, category, lane, start_ms, duration_ms):
        place = {"pid": 0, "tid": 7, "args": {"device": 0, "stream": 7}} if lane is None else {"pid": 9, "tid": lane}
        return {"ph": "X", "name": name, "cat": category, "ts": 1000 * start_ms, "dur": 1000 * duration_ms} | place

    events = [event("gemm", "kernel", None, 40, 50), event("cudaDeviceSynchronize", "cuda_runtime", 1, 30, 70)]
    events += [event("aten::copy_", "cpu_op", 1, 0, 30), event("aten::copy_", "cpu_op", 2, 0, 25)]
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    findings = jp.load(tmp_path / "trace.json").findings
    copies, kernel, waits = sorted(finding.message for finding in findings if finding.kind != "gpu_idle")
    assert waits.startswith("`cudaDeviceSynchronize` blocks on the GPU: 50 ms, 50%, waiting for `gemm`")
    assert kernel.startswith("Hotspot: `gemm`, 50%, on `")
    assert copies == "Hotspot: `aten::copy_`, 30%."


def test_ranges_of_one_name_that_overlap_count_their_time_once():
    spans = model.Spans.from_rows([(0, 0, 0, 0.0, 0.5), (0, 0, 1, 0.25, 0.5)])
    recording = model.Recording("native", 1.0, labels=(model.SpanLabel("fetch", "range"),), spans=spans)
    totals = label_totals(span_costs(recording))
    assert (totals.total_s.tolist(), totals.self_s.tolist()) == ([0.75], [0.75])
