"""Seeded recordings with something in every field, and a comparison of recordings."""

import math
import random
from dataclasses import fields, is_dataclass, replace

import numpy as np
from made_up import Library, Run

from jupyter_prof.model import recording as model

TEXTS = [
    "work(x)",
    "=1+1",
    "a;b 12",
    'say "hi", \\n: #x',
    "</script><img src=x onerror=window.hacked=1>",
    "数据 é 😀",
    "\ud83d" + "\ude00 \udcff",
    "\x00\x1b[31m\u2028\x85",
    "null",
    "- [x]: {y}",
]


def plain_value(chance, depth=0):
    numbers = [0, -7, 2**53 + 1, -(10**5000), 1.0, 1e-7, 1e22, -0.0, math.nan, math.inf, -math.inf]
    kind = chance.randrange(5 if depth < 3 else 3)
    if kind < 3:
        return chance.choice([[None, True, False], numbers, [*TEXTS, "", "two\nlines", "1e3", "yes"]][kind])
    items = [plain_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    return items if kind == 3 else {chance.choice([*TEXTS, "float", "dict"]): item for item in items}


def random_recording(seed):
    chance = random.Random(seed)
    run = Run(chance.choice(TEXTS), sampled=chance.sample(TEXTS, 2))

    def spend():
        stack = [chance.choice(TEXTS), *((name, chance.choice(TEXTS)) for name in chance.sample(TEXTS, 3))]
        depth, library = chance.randint(1, 4), chance.choice(TEXTS)
        stack = stack[:depth] + [Library(f"lib{TEXTS.index(library)}.py", library)] * chance.randrange(2)
        thread = chance.choice(["MainThread", "MainThread", *TEXTS[:2]])
        odds = {name: chance.random() < 0.2 for name in ("waiting", "collecting")}
        run.spend(chance.choice([0, 1e-7, 0.01, 0.3]) * chance.random(), *stack, thread=thread, **odds)

    run.spend(0.01, "setup()")
    for _ in range(chance.choice([0, 1, 7, 20])):
        with run.step():
            for _ in range(chance.randint(1, 4)):
                spend()
    spend()
    run.spend(0.01, "finish()")
    return _with_the_rest(run.recording(name=chance.choice(TEXTS), notes=tuple(chance.sample(TEXTS, 2))), chance)


def _with_the_rest(recording, chance):
    numbers, marks = recording.steps.number.tolist(), len(recording.labels)

    def times(count):
        return sorted(chance.uniform(0, recording.wall_s) for _ in range(count))

    def row(table, **known):
        return [known.get(each.name, 0) for each in fields(table)]

    def by_step(table, **known):
        return table.from_rows(row(table, step=step, **known) for step in numbers)

    edges = times(4)
    return replace(
        recording,
        labels=(*recording.labels, *(model.SpanLabel(text, "mark", "#336699", text) for text in TEXTS)),
        events=model.Events.from_rows(
            row(model.Events, label=marks + chance.randrange(len(TEXTS)), time_s=time_s) for time_s in times(3)
        ),
        reference_s=times(1)[0],
        overhead_s=0.001,
        entries=tuple(
            model.Entry(chance.choice(["", *TEXTS[:4]]), chance.choice(TEXTS), plain_value(chance), time_s)
            for time_s in times(8)
        ),
        counters=(model.Counter(chance.choice(TEXTS), "W", "gpu0"), model.Counter("energy", "J", "gpu0", True)),
        readings=model.Readings.from_rows((n, time_s, 1 + time_s) for n in range(2) for time_s in times(4)),
        pauses=model.Pauses.from_rows((edges[n], edges[n + 1] - edges[n]) for n in (0, 2) if chance.random() < 0.3),
        step_labels=("train", TEXTS[6]),
        step_tags=model.StepTags.from_rows(
            row(model.StepTags, epoch=n // 3, label=n % 3 - 1, items=[math.nan, 32][n % 2]) for n in numbers
        ),
        native_work=by_step(model.NativeWork, cpu_s=0.002),
        line_memory=by_step(model.LineMemory, line=2, growth_bytes=4096, peak_bytes=2**40),
        step_memory=by_step(model.StepMemory, growth_bytes=-4096, peak_bytes=2**40),
        unsynced_devices=("CUDA",),
        provenance=model.Provenance(1.7e9, "node-1", 42, 3, {"skip": ("a", "b"), "step": None}, {"python": "3.11"}),
    )


def as_data(value):
    """Equal for two values exactly if they are the same in every field, type and bit."""
    if is_dataclass(value):
        return {each.name: as_data(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, np.ndarray):
        return str(value.dtype), as_data(value.tolist())
    if isinstance(value, dict):
        return "dict", as_data(list(value.items()))
    if isinstance(value, list | tuple):
        return type(value).__name__, [as_data(item) for item in value]
    if isinstance(value, float):
        return "float", value.hex()
    return ("int", hex(value)) if type(value) is int else value


def loaded_trace():
    """Spans and nothing else, as another tool's trace gives. `prefetch` overlaps the end of `forward`."""
    spans = [(0, 0, 0, 0.0, 1.0), (1, 0, 1, 0.0, 0.2), (3, 1, 0, 0.1, 0.25), (1, 0, 1, 0.2, 0.2), (2, 0, 1, 0.7, 0.5)]
    return model.Recording(
        "kineto",
        1.2,
        lanes=(model.Lane("MainThread"), model.Lane("stream 7", "device", "GPU 0")),
        labels=tuple(model.SpanLabel(name, "op") for name in ("forward", "matmul", "prefetch", "gemm")),
        spans=model.Spans.from_rows(spans),
    )
