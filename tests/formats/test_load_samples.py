"""Files that the real tools wrote, against the values that lie beside them."""

import json
import shutil
from collections import Counter

import pytest
from traces import entries_of, events_of, functions_us, loaded, readings_of, sample

import jupyter_prof as jp
from jupyter_prof.formats.importers.mindspore_records import layout_of, records

MINDSPORE_RUN = "mindspore/w0_17149_20261225041234653_ascend_ms"
MHZ = 2596.1
CHROME = {
    "ascend/trace_view.json": ("ascend", [1]),
    "cpu/jax_cpu.trace.json.gz": ("jax", [0, 1, 2]),
    "cpu/torch_cpu_schedule.pt.trace.json": ("kineto", [2, 3, 4]),
    "cpu/viztracer.json": ("viztracer", []),
    "kineto/benchmark_result_2869224_1695835535_trace.json.gz": ("kineto", []),
    "kineto/event_sync_trace.json.gz": ("kineto", []),
    "kineto/gpu_metrics_input.json": ("kineto", [2]),
    "kineto/mi250_minitoy_train_ROCm6_2_kineto.json.gz": ("kineto", [1, 2]),
    "kineto/nccl_data.json.gz": ("kineto", [4, 5, 6]),
    "kineto/two_ranks/sampled_rank-0.json.gz": ("kineto", [551, 552]),
    "kineto/two_ranks/sampled_rank-1.json.gz": ("kineto", [551, 552]),
    f"{MINDSPORE_RUN}/ASCEND_PROFILER_OUTPUT/trace_view.json": ("mindspore", []),
}


@pytest.mark.parametrize("name", CHROME)
def test_chrome_traces_have_their_counts_sums_and_steps(name):
    expected = json.loads(sample("chrome_counts.expected.json").read_text())[name]
    profile = jp.load(sample(name))
    recording, spans = profile._recording, profile.spans
    assert (profile.engine, profile.steps.step.tolist()) == CHROME[name]
    steps = [step for step in expected["steps"] if step[1] != "gpu_user_annotation"]
    if steps:
        assert (profile.steps.duration_s * 1e6).tolist() == pytest.approx([step[2] for step in steps], abs=1e-6)
    assert recording.provenance.rank == (expected["distributedInfo"] or {}).get("rank", 0)

    by_category = {key: value for key, value in expected["X_by_cat"].items() if key != "Trace"}
    assert len(spans) == sum(count for count, _ in by_category.values())
    assert spans.duration_s.sum() * 1e6 == pytest.approx(sum(total for _, total in by_category.values()), rel=1e-9)
    counts, sums = Counter(), Counter()
    for label, duration_s in zip(recording.spans.label, recording.spans.duration_s, strict=True):
        counts[recording.labels[label].category] += 1
        sums[recording.labels[label].category] += duration_s * 1e6
    for _, category, duration_us in steps:
        counts[category] += 1
        sums[category] += duration_us
    for category in by_category.keys() - {"(none)", "FEE"}:
        assert [counts[category], sums[category]] == pytest.approx(by_category[category], rel=1e-9)
    if kernels := by_category.get("kernel") or by_category.get("Kernel"):
        own = spans[spans.kind == "kernel"]
        assert [len(own), own.duration_s.sum() * 1e6] == pytest.approx(kernels, rel=1e-9)
        assert {lane.kind for lane in recording.lanes if lane.name in set(own.lane)} == {"device"}
    assert len({lane.process for lane in recording.lanes}) == 1
    assert str(profile)


def test_operators_agree_with_pytorchs_own_averages():
    expected = json.loads(sample("cpu/torch_cpu_schedule.expected.json").read_text())
    profile = jp.load(sample("cpu/torch_cpu_schedule.pt.trace.json"))
    steps, found = expected.pop("ProfilerStep*"), functions_us(profile)
    assert found.keys() == expected.keys()
    for name, each in expected.items():
        wanted = each["count"], each["cpu_time_total_us"], each["self_cpu_time_total_us"]
        assert found[name] == pytest.approx(wanted, abs=0.002), name
    uncovered_s = profile.steps.duration_s.sum() - profile.functions.self_s.sum()
    assert uncovered_s * 1e6 == pytest.approx(steps["self_cpu_time_total_us"])
    assert len(readings_of(profile)["cpu memory allocated"]) == 127


def test_viztracer_and_jax():
    profile = jp.load(sample("cpu/viztracer.json"))
    assert (profile.spans.name == "fib").sum() == functions_us(profile)["fib"][0] == 192
    assert profile.spans.lane.nunique() == 2
    assert (len(events_of(profile)), readings_of(profile)) == (1, {"c": [1]})
    steps = jp.load(sample("cpu/jax_cpu.trace.json.gz")).steps
    assert (steps.duration_s * 1e6).tolist() == pytest.approx([1365.505, 223.824, 81.131])


@pytest.mark.parametrize(
    ("name", "kernels", "kernel_ns", "copies", "ranges", "steps"),
    [("t4_power_iteration", 3689, 1131742684, 89, 786, 44), ("h100_two_devices", 3442, 44829522, 904, 16782, 0)],
)
def test_nsight_exports(name, kernels, kernel_ns, copies, ranges, steps):
    spans = jp.load(sample(f"nsys/{name}.sqlite.gz")).spans
    kinds = Counter(spans.kind)
    assert [kinds[kind] for kind in ("kernel", "memcpy", "range", "step")] == [kernels, copies, ranges, steps]
    assert round(spans.duration_s[spans.kind == "kernel"].sum() * 1e9) == kernel_ns


def test_nsight_without_a_gpu():
    profile = jp.load(sample("nsys/nvtx_cpu.sqlite"))
    spans = profile.spans.set_index("name")
    assert (len(spans), len(events_of(profile))) == (10, 4)
    assert spans.depth[["cell", "pp10", "pp30"]].tolist() == [0, 1, 2]
    assert spans.duration_s[["step é", "se30"]].tolist() == pytest.approx([0.020098772, 0.030301671])
    assert spans.start_s.unclosed + spans.duration_s.unclosed == pytest.approx(profile.wall_s)
    assert profile.wall_s < 0.68


@pytest.mark.parametrize("has_timeline", [True, False])
def test_a_mindspore_run_folder(tmp_path, has_timeline):
    left_out = shutil.ignore_patterns(*([] if has_timeline else ["trace_view.json"]))
    shutil.copytree(sample(MINDSPORE_RUN), tmp_path / "run", ignore=left_out, copy_function=shutil.copyfile)
    profile = jp.load(tmp_path)
    operators = profile.spans[profile.spans.kind == "op"]
    types = Counter(name.rpartition("/")[2].partition("-")[0] for name in operators.name)
    assert types == {"MatMul": 8, "BiasAdd": 8, "ReLU": 4, "ReduceSum": 2}
    assert profile.functions.self_s.sum() == pytest.approx(191.224e-6)
    assert readings_of(profile)["cpu memory allocated"][:2] == [7680, 8192]


@pytest.mark.parametrize(("name", "count", "steps"), [("tlv_3steps", 426, 3), ("tlv_pystack", 220, 1)])
def test_mindspore_records_are_those_of_its_decoder(tmp_path, name, count, steps):
    folder = sample(f"mindspore/{name}")
    data = (folder / "mindspore.op_range").read_bytes()
    expected = [json.loads(line) for line in (folder / "expected.jsonl").read_text().splitlines()]
    found = [
        (list(fixed), {str(key): text for key, text in fields.items()})
        for fixed, fields in records(data, layout_of(data), Counter())
    ]
    assert len(found) == count
    assert found == [(each["fixed"], each["fields"]) for each in expected]

    profile = jp.load(folder, frequency_mhz=MHZ)
    ranges = [each for each in expected if each["name"] != "flow"]
    ticks = sorted(each["fixed"][4] - each["fixed"][3] for each in ranges)
    assert sorted(profile.spans.duration_s * MHZ * 1e6) == pytest.approx(ticks)
    names = Counter(each["name"] for each in ranges if not each["fixed"][-1] and "ProfilerStep" not in each["name"])
    assert Counter(profile.spans.name[profile.spans.kind.isin(["op", "range"])]) == names
    assert len(profile.steps) == steps
    assert profile.notes == [f"Left out: flow arrows ({count - len(ranges)})."]

    assert len(list(records(data[:-3], layout_of(data), Counter()))) == count - 1
    assert "a cut-off record at the end (1)" in loaded(tmp_path, data[:-3]).notes[-1]


def test_mindspore_shapes():
    entries = entries_of(jp.load(sample("mindspore/tlv_shapes/mindspore.record_shapes")))
    assert len(entries) == 3
    assert entries["inputs", "MatMul"] == {"shapes": [[2, 8], [16, 8]], "dtypes": ["Float32", "Float32"]}


@pytest.mark.parametrize(
    ("document", "wall_s", "events", "samples", "steps"),
    [(0, 4.209, 12, 37, 8), (1, 4.684, 2, 40, 0), (None, 8.893, 14, 77, 8)],
)
def test_plssvm(document, wall_s, events, samples, steps):
    profile = jp.load(sample("plssvm/train_then_predict.yaml"), document=document)
    assert (profile.wall_s, len(events_of(profile)), len(profile.steps)) == (wall_s, events, steps)
    assert {len(values) for values in readings_of(profile).values()} == {samples}
    assert entries_of(profile)["parameter", "task"] == ("train" if document == 0 else "predict")
