"""Builds made-up, noise-free recordings.

    run = Run()
    for step in range(30):
        with run.step():
            run.spend(0.02, "train(x)", ("train", "loss.backward()"), Library("torch/_tensor.py", "Tensor.backward"))
    recording = run.recording()

A stack is written from the outside in: a string is a line of the cell, a pair is a function and one of its lines.
"""

import math
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model import recording as model

CELL, DEFINITIONS = "Cell In[2]", "Cell In[1]"


@dataclass(frozen=True)
class Library:
    """A frame that only samples know. Its path is relative to site-packages."""

    path: str
    name: str


class Run:
    def __init__(self, loop="for step in range(30)", sampled=()):
        """`sampled` lists the functions whose costs are not exact."""
        self.now = 0.0
        self._loop, self._sampled = loop, sampled
        self._step = model.OUTSIDE
        self._bodies = {"<module>": []}
        self._libraries, self._lanes, self._nodes = {}, {"MainThread": 0}, {}
        self._costs = defaultdict(lambda: [0, 0.0, 0.0])
        self._calls = Counter()
        self._steps, self._samples, self._spans, self._collections = [], [], [], []
        self._tags, self._labels, self._pauses, self._native = [], {}, [], []
        self._is_paused = False

    @contextmanager
    def step(self, overhead_s=0.0, epoch=-1, label=None, items=math.nan):
        """`overhead_s` says how much of what the step spends is the profiler's."""
        self._step, start = len(self._steps), self.now
        yield
        self._steps.append((self._step, start, self.now - start, overhead_s))
        self._tags.append((epoch, self._labels.setdefault(label, len(self._labels)) if label else -1, items))
        self._step = model.OUTSIDE

    @contextmanager
    def paused(self, pauses=True):
        """What is spent meanwhile only moves the clock."""
        self._is_paused, start = pauses, self.now
        yield
        self._is_paused = False
        if pauses and self.now > start:
            self._pauses.append((start, self.now - start))

    def spend(self, seconds, *stack, thread="MainThread", waiting=False, collecting=False, meanwhile=False, cores=0):
        """Spend time at the end of the stack. The clock stands still for other threads, and with `meanwhile`.

        `cores` is how many native threads are busy.
        """
        if self._is_paused:
            self.now += seconds
            return
        lane = self._lanes.setdefault(thread, len(self._lanes))
        node = model.NO_PARENT
        for depth, frame in enumerate(("<module>", each) if isinstance(each, str) else each for each in stack):
            node = self._nodes.setdefault((node, frame), len(self._nodes))
            if isinstance(frame, Library):
                self._libraries.setdefault(frame)
                continue
            function, text = frame
            if text not in self._bodies.setdefault(function, []):
                self._bodies[function].append(text)
            cost = self._costs[self._step, lane, node]
            cost[0] += 1
            if function != "<module>":
                self._calls[self._step, function] += 1
                self._spans.append((function, lane, depth - isinstance(stack[0], str), self.now, seconds))
        cost[1] += seconds
        cost[2] += seconds * waiting
        self._samples.append((self.now + seconds / 2, self._step, lane, node, seconds))
        if cores:
            self._native.append((self._step, node, cores * seconds))
        if collecting:
            self._collections.append((self.now, seconds, self._step))
        if lane == 0 and not meanwhile:
            self.now += seconds

    def totals(self, **fields):
        return Totals(self.recording(**fields))

    def recording(self, **fields):
        sources, functions, places = self._lay_out()
        sites = {frame: index for index, frame in enumerate(places)}
        numbers = {name: index for index, name in enumerate(self._bodies)}
        is_tagged = any(epoch >= 0 or label >= 0 or not math.isnan(items) for epoch, label, items in self._tags)
        usual = {
            "engine": "native",
            "wall_s": self.now,
            "overhead_s": sum(step[3] for step in self._steps),
            "cell": 0,
            "sources": tuple(sources),
            "functions": tuple(functions),
            "lanes": tuple(model.Lane(name) for name in self._lanes),
            "labels": tuple(model.SpanLabel(name, "function") for name in self._bodies),
            "sites": model.Sites.from_rows((index, line, functions[index].exact) for index, line in places.values()),
            "nodes": model.Nodes.from_rows((parent, sites[frame]) for parent, frame in self._nodes),
            "costs": model.Costs.from_rows((*key, *cost) for key, cost in self._costs.items()),
            "calls": model.Calls.from_rows((step, numbers[name], n) for (step, name), n in self._calls.items()),
            "samples": model.Samples.from_rows(sorted(self._samples)),
            "steps": model.Steps.from_rows(self._steps),
            "step_origin": model.StepOrigin(self._loop, 0, 2) if self._steps else None,
            "spans": model.Spans.from_rows((numbers[name], *rest) for name, *rest in self._spans),
            "collections": model.Collections.from_rows(self._collections),
            "step_tags": model.StepTags.from_rows(self._tags if is_tagged else []),
            "step_labels": tuple(self._labels),
            "pauses": model.Pauses.from_rows(self._pauses),
            "native_work": model.NativeWork.from_rows(self._native),
        }
        return model.Recording(**usual | fields)

    def _lay_out(self):
        """Write the source text, and give each frame its function and line number."""
        cell, definitions = ["%%profile", *([f"{self._loop}:"] if self._steps else [])], []
        functions, places = [], {}
        for name, body in self._bodies.items():
            exact = name not in self._sampled
            if name == "<module>":
                text = cell
                functions.append(model.Function(name, 0, 1, has_row=False, exact=exact))
            else:
                text = definitions
                text.append(f"def {name}():")
                functions.append(model.Function(name, 1, len(text), exact=exact))
            for line in body:
                if name == "<module>" and self._steps and line == f"{self._loop}:":
                    places[name, line] = (0, 2)
                    continue
                text.append(f"    {line}")
                places[name, line] = (len(functions) - 1, len(text))
        sources = [model.Source(CELL, "\n".join(cell)), model.Source(DEFINITIONS, "\n".join(definitions))]
        for frame in self._libraries:
            places[frame] = (len(functions), 1)
            functions.append(model.Function(frame.name, len(sources), 1, has_lines=False, has_row=False, exact=False))
            folder = "" if frame.path.startswith(("<", "/")) else "/venv/lib/python3.11/site-packages/"
            sources.append(model.Source(folder + frame.path, ""))
        return sources, functions, places


def training_run(steps=30, backward_s=0.02):
    """A warm-up in step 0, a checkpoint every 7th step, and a steady cost."""
    run = Run(f"for step in range({steps})")
    run.spend(0.001, "stats = {}")
    for step in range(steps):
        with run.step():
            if step == 0:
                run.spend(0.22, "x = load_batch(step)", ("load_batch", "median = X.sort(0)"))
            run.spend(0.002, "x = load_batch(step)", ("load_batch", "return X[step]"))
            run.spend(0.01, "train_step(x)", ("train_step", "loss = model(x)"))
            run.spend(backward_s, "train_step(x)", ("train_step", "loss.backward()"))
            if step and step % 7 == 0:
                stack = "save_checkpoint(step)", ("save_checkpoint", "return gzip.compress(data)")
                run.spend(0.112, *stack, Library("gzip.py", "compress"))
    return run


def blocked_loop_run():
    """In step 11 one task blocks the event loop, and so makes the others' awaits longer."""
    run = Run()
    for step in range(30):
        blocked_s = 0.06 * (step == 11)
        with run.step():
            run.spend(5 * (0.01 + blocked_s), ("handle", "await asyncio.sleep(0.01)"), waiting=True, meanwhile=True)
            run.spend(blocked_s, ("handle", "digest(data)"), meanwhile=True)
            run.spend(0.01 + blocked_s, "await asyncio.gather(*tasks)", waiting=True)
    return run


MARKUP = "</script><img src=x onerror=alert(1)> $x$ %{y} `z`"


def awkward_runs():
    """Recordings that every view has to survive, by name."""
    one_step, instant, marked_up, long_line, many_steps = Run(), Run(), Run(MARKUP), Run(), Run()
    with one_step.step():
        one_step.spend(0.1, "work()")
    for step in range(10):
        with instant.step():
            instant.spend(0.0, "pass")
        with marked_up.step():
            marked_up.spend(0.3 if step == 4 else 0.01, MARKUP, (MARKUP, MARKUP), thread=MARKUP, waiting=True)
            marked_up.spend(0.3 if step == 4 else 0.01, MARKUP, (MARKUP, MARKUP))
    long_line.spend(0.1, "x = [" + "1, " * 3500 + "]", ("f" * 10_000, "'\x1b[31m\ud800 数据' * n"))
    for step in range(3000):
        with many_steps.step():
            many_steps.spend(0.5 if step == 2345 else 0.001, "work()", ("work", "x += 1"))
    return {
        "empty": Run().recording(),
        "one step": one_step.recording(),
        "zero durations": instant.recording(),
        "markup": marked_up.recording(name=MARKUP, notes=(MARKUP,)),
        "long line": long_line.recording(),
        "many steps": many_steps.recording(),
    }
