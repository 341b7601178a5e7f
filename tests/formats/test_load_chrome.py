import json
import random

import pytest
from traces import (
    contents,
    damaged,
    events_of,
    functions_us,
    loaded,
    loads_or_is_refused,
    named,
    readings_of,
    span,
    written,
)

import jupyter_prof as jp
from jupyter_prof.analysis.span_totals import phases, span_costs
from jupyter_prof.formats.importers import json_pieces
from jupyter_prof.formats.source import InputFile


def training(first_mm_us=5_000, mm_us=5_000, steps=12):
    events, now = [named("process_name", "python")], 1000
    for number in range(steps):
        mm = first_mm_us if number == 0 else mm_us + 10 * (number % 3)
        events += [
            span("aten::mm", now + 200, mm),
            span("aten::linear", now + 100, mm + 300),
            span("gemm", now + 300, 900, "kernel", pid=0, tid=7),
            span(f"ProfilerStep#{number}", now, mm + 500, "user_annotation"),
            span(f"ProfilerStep#{number}", now + 300, 900, "gpu_user_annotation", pid=0, tid=7),
        ]
        now += mm + 500
    return {"schemaVersion": 1, "traceEvents": [*events, span("PyTorch Profiler (0)", 0, 1e9, "Trace", "Spans")]}


def test_a_kineto_trace_gets_steps_functions_and_findings(tmp_path):
    profile = loaded(tmp_path, training(first_mm_us=225_000))
    assert profile.engine == "kineto"
    assert profile.steps.step.tolist() == list(range(12))
    assert profile.wall_s == pytest.approx(profile.steps.duration_s.sum())
    assert functions_us(profile.step(3)) == {
        "aten::linear": (1, 5300, 300),
        "aten::mm": (1, 5000, 5000),
        "gemm": (1, 900, 900),
    }
    assert [lane.kind for lane in profile._recording.lanes] == ["thread", "device", "device"]
    warmup = profile.findings[0]
    assert (warmup.kind, warmup.steps) == ("warmup", [0])
    assert "+220 ms" in warmup.message and "aten::mm" in warmup.message


def test_two_traces_compare(tmp_path):
    before, after = (loaded(tmp_path, training(each, each)) for each in (5_000, 15_000))
    functions = jp.compare(before, after).functions.set_index("function")
    assert sorted(functions.index) == ["aten::linear", "aten::mm", "gemm"]
    assert functions.change_s["aten::mm"] == pytest.approx(0.12)
    assert "aten::mm" in str(jp.compare(before, after))


def test_a_span_around_the_steps_is_shared_among_them(tmp_path):
    steps = [span(f"ProfilerStep#{number}", 10 + 20 * number, 15, "user_annotation") for number in range(3)]
    profile = loaded(tmp_path, [span("loop", 0, 100), span("late", 20, 15), *steps])
    assert functions_us(profile) == {"loop": (1, 100, 85), "late": (1, 15, 15)}
    assert functions_us(profile.step(0)) == {"loop": (0, 15, 10), "late": (1, 5, 5)}
    assert functions_us(profile.step(2)) == {"loop": (0, 15, 15)}


@pytest.mark.parametrize(
    ("names", "duration", "numbers"),
    [
        (["step"] * 3, 9, [0, 1, 2]),
        (["step"] * 3, 1, []),
        (["iteration 5", "iteration 6", "iteration 8"], 9, [5, 6, 8]),
        (["batch 0", "batch 1", "batch 0"], 9, [0, 1, 2]),
        (["Step 0 to 10", "Step 10 to 20"], 9, [0, 1]),
        (["stepper"] * 3, 9, []),
    ],
)
def test_ranges_that_are_evidently_steps(tmp_path, names, duration, numbers):
    profile = loaded(tmp_path, [span(name, 10 * index, duration, "app") for index, name in enumerate(names)])
    assert profile.steps.step.tolist() == numbers
    assert (profile.spans.kind == "range").sum() == len(names)


def test_every_kind_of_event(tmp_path):
    def event(ph, ts, **others):
        return {"ph": ph, "ts": ts, "pid": 1, "tid": 1, **others}

    events = [
        event("E", 1),
        event("B", 10, name="outer"),
        event("B", 20, name="inner"),
        event("E", 30),
        event("E", 50),
        event("B", 90, name="open"),
        event("b", 15, name="request", cat="net", id="0x1"),
        event("b", 25, name="request", cat="net", id="0x2"),
        event("e", 45, name="request", cat="net", id="0x2", tid=2),
        event("e", 65, name="request", cat="net", id="0x1"),
        event("i", 100, name="done"),
        event("C", 20, name="queue", args={"high": 1, "low": "2.5", "odd": None}),
        event("s", 20, id=1),
        event("Z", 20),
        event("X", "soon"),
        event("X", 20, dur=-5),
        {"ph": "X", "name": "untimed"},
        17,
        {},
        named("thread_name", "worker", tid="1"),
    ]
    profile = loaded(tmp_path, events)
    assert functions_us(profile) == {
        "request": (2, 70, 70),
        "outer": (1, 40, 30),
        "inner": (1, 10, 10),
        "open": (1, 10, 10),
    }
    assert [(lane.name, lane.kind) for lane in profile._recording.lanes] == [("worker", "thread"), ("net", "task")]
    assert events_of(profile) == [("done", 90e-6)]
    assert readings_of(profile) == {"queue.high": [1], "queue.low": [2.5], "queue.odd": []}
    notes = " ".join(profile.notes)
    for each in ("never ended", "flow arrows", "unknown types", "without a time", "a beginning", "times", "no numbers"):
        assert f"{each} (1)" in notes
    assert "malformed events (2)" in notes


@pytest.mark.parametrize("quote", ['"', ""])
def test_large_times_keep_their_nanoseconds(tmp_path, quote):
    events = [f'{{"ph":"X","name":"a","ts":{quote}1704161511420306.{ns}{quote},"dur":"0.001"}}' for ns in (491, 494)]
    text = f"[{','.join(events)}]"
    profile = loaded(tmp_path, text if quote else text.replace('"0.001"', "0.001"))
    assert profile.spans.start_s.tolist() == [0, 3e-9]
    assert profile._recording.provenance.started_at == pytest.approx(1704161511.42)


def test_derived_lanes_are_shown_and_not_counted(tmp_path):
    names = [named("process_name", name, pid) for pid, name in enumerate(["Ascend Hardware", "Overlap Analysis"])]
    profile = loaded(tmp_path, [*names, span("Add", 0, 5, None, pid=0), span("Computing", 0, 5, None, pid=1)])
    assert sorted(profile.spans.kind) == ["derived", "kernel"]
    assert (profile.engine, functions_us(profile)) == ("ascend", {"Add": (1, 5, 5)})


@pytest.mark.parametrize("name", ["fit (/a b/m.py:12)", "/a b/m.py(12): fit"])
def test_python_frames_have_their_file_and_line(tmp_path, name):
    functions = loaded(tmp_path, [span(name, 0, 5, "python_function")]).functions
    assert functions[["function", "file", "line"]].to_numpy().tolist() == [["fit", "/a b/m.py", 12]]


def test_what_tools_write_that_is_not_quite_json(tmp_path):
    text = b'[{"ph":"X","name":"a\tb\xff\\ud800","ts":1.5,"dur":2,"args":{"x":NaN}},'
    text += b'{"ph":"C","name":"c","ts":2,"args":{"v":1.5}},]'
    profile = loaded(tmp_path, text)
    assert (functions_us(profile), readings_of(profile)) == ({"a\tb\ufffd?": (1, 2, 2)}, {"c": [1.5]})


def test_a_trace_cut_at_any_byte_loads_with_a_note_or_is_refused(tmp_path):
    events = [span(name, index, 1) for index, name in enumerate(['a"}', "b]"])]
    whole_event = len(json.dumps(events[0]))
    for document in (events, {"traceEvents": events, "after": [1]}):
        text = json.dumps(document)
        first_end = text.index("[") + 1 + whole_event
        for size in range(1, len(text)):
            is_between = size in range(first_end, first_end + 3) or size >= first_end + 2 + len(json.dumps(events[1]))
            if is_between or (document is events and size > first_end):
                assert "unterminated" in loaded(tmp_path, text[:size]).notes[0]
            else:
                with pytest.raises(ValueError, match="cut off"):
                    loaded(tmp_path, text[:size])


def any_value(random, depth=0):
    kind = random.randrange(5 if depth < 3 else 3)
    if kind < 2:
        return "".join(random.choices(['},{"ph"', "\\", '"', "]", "[", "{", "é", ",", '"traceEvents":[', "😀"], k=3))
    if kind == 2:
        return random.choice([None, 1, -2.5, True])
    items = [any_value(random, depth + 1) for _ in range(random.randrange(4))]
    return items if kind == 3 else dict(zip(["ph", "traceEvents", "x"], items, strict=False))


@pytest.mark.parametrize("seed", range(4))
def test_pieces_add_up_to_any_valid_array(tmp_path, monkeypatch, seed):
    def parse(text):
        return json_pieces.msgspec.json.decode(text)

    chance = random.Random(seed)
    for _ in range(120):
        monkeypatch.setattr(json_pieces, "PIECE_BYTES", chance.choice([1, 7, 40, 200]))
        events = [
            {"ph": any_value(chance), "args": any_value(chance)} if chance.random() < 0.8 else any_value(chance)
            for _ in range(chance.randrange(12))
        ]
        around = {"before": any_value(chance), "traceEvents": [], "after": [{"ph": 1}, {"ph": any_value(chance)}]}
        document = chance.choice([events, around | {"traceEvents": events}])
        text = json.dumps(document, indent=chance.choice([None, 1]), ensure_ascii=chance.random() < 0.5)
        array = json_pieces.EventArray(InputFile(written(tmp_path, text.encode(chance.choice(["utf-8", "utf-16"])))))
        assert [event for piece in array.pieces(parse) for event in piece] == events
        assert array.rest(parse) == (None if document is events else around)
        assert not array.is_unterminated


def any_calls(random, start, end, above, expected):
    """Adds calls, total and self to `expected`. Returns the events, and the time that they cover."""
    events, covered = [], 0
    cuts = sorted(
        random.sample(range(start + 2, end - 2, 2), min(2 * random.randrange(4), max(end - start - 5, 0) // 4 * 2))
    )
    for begins, ends in zip(cuts[::2], cuts[1::2], strict=True):
        name = random.choice("abcd")
        inner, inside = any_calls(random, begins, ends, {*above, name}, expected)
        calls, total, own = expected.get(name, (0, 0, 0))
        expected[name] = calls + 1, total + (ends - begins) * (name not in above), own + ends - begins - inside
        events += [span(name, begins, ends - begins, "python_function", args={"depth": len(above)}), *inner]
        covered += ends - begins
    return events, covered


def test_any_tree_of_calls_has_its_totals_in_any_order(tmp_path, monkeypatch):
    chance = random.Random(1)
    for _ in range(60):
        expected = {}
        events, covered = any_calls(chance, 0, 100_000, {"root"}, expected)
        events += [span("root", 0, 100_000)]
        events += [span(f"ProfilerStep#{each}", each * 30_000, 25_001, "user_annotation") for each in range(3)]
        chance.shuffle(events)
        profile = loaded(tmp_path, events)
        assert functions_us(profile) == expected | {"root": (1, 100_000, 100_000 - covered)}
        assert profile.step(1).functions.self_s.sum() == pytest.approx(25_001e-6)
        with monkeypatch.context() as patch:
            patch.setattr(json_pieces, "PIECE_BYTES", 300)
            assert contents(loaded(tmp_path, events)) == contents(profile)


def test_spans_that_overlap_never_share_a_row(tmp_path):
    chance = random.Random(2)
    for longest in [3, 30, 300] * 8:
        events = [span("a", chance.randrange(300) + 0.5 * index, chance.randrange(longest)) for index in range(80)]
        spans = loaded(tmp_path, events).spans
        for _, row in spans[spans.duration_s > 0].groupby("depth"):
            assert ((row.start_s + row.duration_s).to_numpy()[:-1] <= row.start_s.to_numpy()[1:] + 2e-9).all()
    chain = loaded(tmp_path, [span("k", 10 * index, 15, "kernel") for index in range(100)])
    assert chain.spans.depth.max() == 1
    assert functions_us(chain) == {"k": (100, 1500, 1500)}


def test_damage_gives_the_one_error(tmp_path):
    chance, data = random.Random(3), json.dumps(training(steps=2)).encode()
    assert 0 < sum(loads_or_is_refused(written(tmp_path, damaged(data, chance))) for _ in range(200)) < 200


def test_fields_of_any_type_and_size(tmp_path):
    chance = random.Random(4)
    odd = [
        None,
        "",
        "7",
        "nan",
        "1e999",
        "sNaN",
        -1,
        0,
        1.5,
        1e300,
        -2e15,
        2e15,
        10**30,
        [],
        {},
        True,
        {"step_num": 1e30},
    ]
    for _ in range(150):
        events = [span("a", 5, 5, chance.choice(["", "kernel"]), ph=chance.choice("XXBEbeiCM")) for _ in range(4)]
        for event in events:
            event[chance.choice([*event, "args", "id"])] = chance.choice(odd)
        around = {key: chance.choice(odd) for key in ("distributedInfo", "baseTimeNanoseconds", "otherData")}
        loads_or_is_refused(written(tmp_path, around | {"traceEvents": events}))


@pytest.mark.parametrize("seed", range(6))
def test_any_unix_times_keep_their_nanoseconds(tmp_path, monkeypatch, seed):
    """They pass a change of their high digits, and some are strings or have no fraction."""
    monkeypatch.setattr(json_pieces, "PIECE_BYTES", 400)
    chance, first_ns = random.Random(seed), 1_700_000_999_999_970_001
    times_ns = [0, *sorted(chance.sample(range(1, 60_000), 40)), 70_999]
    texts = [f"{(first_ns + each) // 1000}.{(first_ns + each) % 1000:03}".removesuffix(".000") for each in times_ns]
    quotes = [chance.choice(["", '"'][: 1 + seed % 2]) for _ in texts]
    events = [f'{{"ph":"X","name":"a","ts":{q}{ts}{q},"dur":{q}2{q}}}' for ts, q in zip(texts, quotes, strict=True)]
    events.insert(chance.randrange(40), json.dumps(named("process_name", "python")))
    spans = loaded(tmp_path, f"[{', '.join(events)}]").spans
    assert (spans.start_s * 1e9).round().tolist() == times_ns
    assert set(spans.duration_s) == {2e-6}


def test_a_range_that_begins_and_ends_inside_calls_is_counted_once(tmp_path):
    def frame(name, ts, dur):
        return span(name, ts, dur, "python_function")

    events = [frame("train.py(1): loop", 0, 300_000)]
    for number, now in enumerate(range(0, 300_000, 100_000)):
        events += [
            span(f"ProfilerStep#{number}", now, 100_000, "user_annotation"),
            frame("torch/utils/data.py(5): __next__", now, 30_000),
            frame("torch/profiler.py(1): __enter__", now + 30_000, 2000),
            span("forward", now + 31_000, 68_000, "user_annotation"),
            frame("train.py(9): predict", now + 32_000, 66_000),
            frame("torch/nn.py(9): _call_impl", now + 32_000, 65_000),
            span("aten::mm", now + 33_000, 60_000),
            frame("torch/profiler.py(2): __exit__", now + 98_000, 2000),
        ]
    profile = loaded(tmp_path, events)
    totals, spans = functions_us(profile), profile.spans.set_index("name")
    assert (totals["loop"][1], totals["forward"][1]) == (300_000, 204_000)
    assert set(spans.depth["forward"]) == set(spans.depth["__next__"]) == {1}
    assert set(spans.duration_s["__enter__"]) == {0.002}
    assert profile.findings[0].message == "Steady cost: `aten::mm`, 60%, called from `predict`."
    profile.export(tmp_path / "export.json")
    assert functions_us(jp.load(tmp_path / "export.json")) == totals
    assert list(phases(profile._recording, 2)) == ["forward", "__next__"]
    assert span_costs(profile._recording).self_s.sum() == pytest.approx(0.204)


def test_numbered_ranges_divide_the_steps_that_they_are_in(tmp_path):
    events = []
    for number in range(6):
        parts = (f"iteration{number}", 0, 100), (f"copy {number}", 1, 60), ("compute", 61, 30)
        events += [span(name, 100 * number + ts, dur, "app") for name, ts, dur in parts]
    profile = loaded(tmp_path, events)
    assert functions_us(profile) == {"iterationN": (6, 600, 60), "copy N": (6, 360, 360), "compute": (6, 180, 180)}
    assert list(phases(profile._recording, 5)) == ["copy N", "compute"]


@pytest.mark.parametrize(("name", "steps"), [("train_step", 3), ("Model.training_step", 3), ("Adam.step", 0)])
def test_calls_that_are_evidently_steps(tmp_path, name, steps):
    assert len(loaded(tmp_path, [span(f"{name} (a.py:1)", 10 * n, 9, "fee") for n in range(3)]).steps) == steps
