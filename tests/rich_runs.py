"""Made-up recordings with more than lines and steps, and like those that other profilers' files give."""

from dataclasses import replace

import numpy as np
from made_up import Library, Run, training_run

from jupyter_prof.model import recording as model

MB = 10**6


def line_of(recording, text):
    """The source and the number of the line that holds this text."""
    sources = enumerate(recording.sources)
    return next((index, n + 1) for index, source in sources for n, line in enumerate(source.lines) if text in line)


def with_counters(recording, readings=200, name="process CPU"):
    """The processor is at 50%, and at 400% once. A GPU draws 100 W, and the disk is idle."""
    time_s = np.linspace(0, recording.wall_s, readings)
    use = np.where(np.arange(readings) == readings // 2, 400.0, 50.0)
    series = {
        model.Counter(name, "%", "cpu"): use,
        model.Counter("resident memory", "B", "cpu"): 300 * MB * (1 + time_s / (recording.wall_s or 1)),
        model.Counter("disk read", "B/s", "cpu"): 0 * time_s,
        model.Counter("GPU 0 energy", "J", "gpu0", is_total=True): 100 * time_s,
    }
    columns = np.repeat(np.arange(len(series)), readings), np.tile(time_s, len(series))
    return replace(recording, counters=tuple(series), readings=model.Readings(*columns, np.hstack([*series.values()])))


def with_tracking(recording, name="loss"):
    """The loss is 1 / (step + 1), but NaN in step 20. Each 10th step has an event, and begins an epoch."""
    steps = recording.steps
    middle_s = (steps.start_s + steps.duration_s / 2).tolist()
    losses = [model.Entry("train", name, np.nan if n == 20 else 1 / (n + 1), at) for n, at in enumerate(middle_s)]
    return replace(
        recording,
        entries=(model.Entry("setup", "optimizer", {"name": name, "rate": 0.1}), *losses),
        labels=(*recording.labels, model.SpanLabel(f"{name} checked", "mark", "#aa00ff", "checks")),
        events=model.Events.from_rows((len(recording.labels), at) for at in middle_s[::10]),
        step_tags=model.StepTags(steps.number // 10, steps.number % 2, np.full(len(steps), 64.0)),
        step_labels=(f"even {name}", "odd"),
        provenance=model.Provenance(options={"hardware": True, "exact": False, "name": name}, versions={name: "2.1"}),
    )


def full_run():
    """`training_run` with all of the above. Each step keeps 2 MB, and the backward pass uses four cores."""
    recording = with_tracking(with_counters(training_run().recording()))
    leak, passing = line_of(recording, "loss = model"), line_of(recording, "gzip.compress")
    memory = [(step, *leak, False, 2 * MB, 2 * MB * (step + 1)) for step in range(30)]
    memory += [(step, *passing, False, 0, 90 * MB) for step in (7, 14, 21, 28)]
    costs = recording.costs.take(recording.costs.time_s == 0.02)
    return replace(
        recording,
        line_memory=model.LineMemory.from_rows(memory),
        step_memory=model.StepMemory.from_rows((n, False, 2 * MB, 2 * MB if n % 7 else 90 * MB) for n in range(30)),
        native_work=model.NativeWork(costs.step, costs.node, 3 * costs.time_s),
    )


def scheduled_run():
    """Steps of 100 ms, of which 4 to 6 are recorded, and the first half of 7."""
    run = Run()
    for step in range(12):
        with run.step():
            recorded_s = 0.1 if 4 <= step <= 6 else 0.05 * (step == 7)
            if recorded_s:
                run.spend(0.8 * recorded_s, "train()", ("train", "work()"))
                run.spend(0.2 * recorded_s, "log()")
            run.now += 0.1 - recorded_s
    return run.recording(pauses=model.Pauses.from_rows([(0, 0.4), (0.75, 0.45)]))


def cells_run():
    """Two cells, and a compiled function that has no line costs."""
    texts = "x = load()", "@compile\ndef fast(\n    x,\n):\n    return x * x\n\nother = 1", "y = fast(x)"
    return model.Recording(
        "native",
        3.0,
        cell=0,
        sources=tuple(model.Source(f"Cell In[{n}]", text) for n, text in zip((9, 1, 10), texts, strict=True)),
        functions=(
            *(model.Function("<module>", source, 1, has_row=False) for source in (0, 2)),
            model.Function("fast", 1, 1, compiled_by="torch.compile"),
        ),
        sites=model.Sites.from_rows([(0, 1, True), (1, 1, True)]),
        nodes=model.Nodes.from_rows([(-1, 0), (-1, 1)]),
        costs=model.Costs.from_rows([(-1, 0, 0, 1, 1.0, 0.0), (-1, 0, 1, 1, 2.0, 0.0)]),
    )


def trainer_run():
    """The cell is one call. A step takes 80 ms, and each 10th ends with 300 ms of evaluation."""

    def inside(*names):
        return "trainer.train()", *(Library("transformers/trainer.py", f"Trainer.{n}") for n in ("train", *names))

    run, module = Run("Trainer step"), Library("torch/nn/modules/module.py", "Module._call_impl")
    for step in range(30):
        with run.step():
            run.spend(0.01, *inside("get_batch_samples"))
            run.spend(0.03, *inside("training_step", "compute_loss"), module)
            run.spend(0.04, *inside("training_step"), Library("torch/_tensor.py", "Tensor.backward"))
            if step % 10 == 9:
                run.spend(0.3, *inside("evaluate"), module)
    return run.recording()


def annotated_run(name="copy", colour="#ff8800"):
    """Each step of 100 ms is one range, which holds two more. All three have the step's number in their names."""
    parts = [("batch", "", 0, 0, 0.1), (name, colour, 1, 0, 0.03), ("solve", "", 1, 0.03, 0.06)]
    labels = [model.SpanLabel(f"{each} {n}", "range", own, own and "io") for n in range(10) for each, own, *_ in parts]
    spans = [(3 * n + i, 0, depth, n / 10 + at, s) for n in range(10) for i, (*_, depth, at, s) in enumerate(parts)]
    steps = model.Steps.from_rows((n, n / 10, 0.1, 0) for n in range(10))
    return model.Recording("nsys", 1.0, labels=tuple(labels), spans=model.Spans.from_rows(spans), steps=steps)


def caused_run(domain="solver", repeats=1):
    """Of each step's 100 ms, `solve(x)` takes the last 60. It holds a range and a mark, and launches a copy."""
    run = Run()
    for _ in range(10 * repeats):
        with run.step():
            run.spend(0.04, "x = load()")
            run.spend(0.06, "solve(x)")
    labels = (
        model.SpanLabel("solve(x)", "line", detail="Cell In[2]:4"),
        model.SpanLabel("factor", "range", "#ff8800", "algebra", domain, "[[8, 4]]"),
        model.SpanLabel("Memcpy HtoD", "memcpy"),
        model.SpanLabel("converged", "mark", domain=domain),
    )
    parts = [
        (0, 0, 0, 0.04, 0.06, np.nan, np.nan),
        (1, 0, 1, 0.05, 0.04, np.nan, 2**53 - 9),
        (2, 1, 0, 0.06, 0.03, 0.05, MB),
    ]
    spans = [
        (label, lane, depth, n / 10 + at, length, 1, n / 10 + launch, payload + n * (label == 1))
        for n in range(10 * repeats)
        for label, lane, depth, at, length, launch, payload in parts
    ]
    return run.recording(
        labels=labels,
        lanes=(model.Lane("MainThread"), model.Lane("GPU 0 stream 7", "device")),
        spans=model.Spans.from_rows(spans),
        events=model.Events.from_rows([(3, 0.095, 1, -0.125)]),
    )


def skipping_run():
    """As a schedule that repeats leaves it: steps 2 to 4, 12 to 14 and so on. Step 13 is slow."""
    run = Run()
    for position in range(12):
        with run.step():
            run.spend(0.5 if position == 4 else 0.1, "work()")
    recording, numbers = with_tracking(run.recording()), np.arange(12) // 3 * 10 + np.arange(12) % 3 + 2
    costs, samples = (replace(each, step=numbers[each.step]) for each in (recording.costs, recording.samples))
    return replace(recording, steps=replace(recording.steps, number=numbers), costs=costs, samples=samples)


def hostile_run(text):
    """The text is a counter, a tracked name and value, an event, a step's label, an option, a range and its colour."""
    recording = with_tracking(with_counters(annotated_run(text, f'red"{text}'), name=text), name=text)
    return replace(recording, engine=text)


def loaded_trace(steps=10):
    """Two ranks, each with a deep thread and a device. A step takes 100 ms, and `backward` 60 ms of it."""
    names = [("step", "range"), ("forward", "range"), ("backward", "range"), ("gemm", "kernel"), ("HtoD", "memcpy")]
    labels = [model.SpanLabel(*each) for each in names] + [model.SpanLabel(f"aten::op{n}", "op") for n in range(12)]
    lanes, spans = [], []
    for rank in range(2):
        thread = len(lanes)
        lanes += [model.Lane("python", process=f"rank {rank}"), model.Lane("stream 7", "device", f"rank {rank}")]
        for start_s in np.arange(steps) / 10:
            spans += [(0, thread, 0, start_s, 0.1), (1, thread, 1, start_s, 0.03), (2, thread, 1, start_s + 0.03, 0.06)]
            spans += [(5 + n, thread, 2 + n, start_s + n / 1000, 0.025 - n / 500) for n in range(12)]
            spans += [(4, thread + 1, 0, start_s + 0.001, 0.005), (3, thread + 1, 0, start_s + 0.01, 0.08)]
    return model.Recording(
        "kineto",
        steps / 10,
        lanes=tuple(lanes),
        labels=tuple(labels),
        spans=model.Spans.from_rows(sorted(spans, key=lambda span: (span[3], span[2]))),
        steps=model.Steps.from_rows((n, n / 10, 0.1, 0) for n in range(steps)),
    )


def functions_only():
    """As from pstats."""
    return model.Recording(
        "pstats",
        3.0,
        sources=(model.Source("job.py", ""),),
        functions=tuple(model.Function(name, 0, 1, has_lines=False) for name in ("main", "parse")),
        sites=model.Sites.from_rows([(0, 1, True), (1, 1, True)]),
        nodes=model.Nodes.from_rows([(-1, 0), (0, 1)]),
        costs=model.Costs.from_rows([(-1, 0, 0, 0, 1.0, 0.0), (-1, 0, 1, 0, 2.0, 0.0)]),
        calls=model.Calls.from_rows([(-1, 0, 1), (-1, 1, 500)]),
    )


def operators_run():
    """A trace whose functions are operators, which have no file. `aten::mm` takes most of it."""
    return replace(
        functions_only(),
        engine="kineto",
        sources=(model.Source("~", ""),),
        functions=tuple(model.Function(name, 0, 0, has_lines=False) for name in ("aten::mm_out", "aten::mm")),
        labels=(model.SpanLabel("aten::mm_out", "op"), model.SpanLabel("aten::mm", "op")),
        spans=model.Spans.from_rows([(0, 0, 0, 0.0, 3.0), (1, 0, 1, 0.0, 1.0), (1, 0, 1, 1.5, 1.0)]),
    )


def counters_only():
    return with_counters(model.Recording("plssvm", 2.0))
