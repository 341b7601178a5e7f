"""Made-up recordings of a program that drives GPUs. Each stream runs its work in the order of the launches."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
from made_up import Run

from jupyter_prof.analysis.nesting import restacked
from jupyter_prof.model import recording as model

CALL_S, SAMPLE_S = 1e-5, 1e-3
STREAM = "GPU 0 stream 7"
GEMM = "void cutlass::gemm<float, 4>(float const*, int)"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)"


class GpuRun(Run):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._free, self._work, self._windows = defaultdict(float), [], []
        self.is_watched = True

    def work(self, seconds, *stack, **options):
        """As `spend`, with a sample each millisecond."""
        count = max(math.ceil(seconds / SAMPLE_S - 1e-6), 1)
        for _ in range(count):
            self.spend(seconds / count, *stack, **options)

    def call(self, name, seconds, *stack, thread="MainThread"):
        """Of CUDA's API. Returns its start and its node."""
        start_s = self.now
        self.work(seconds, *stack, thread=thread)
        if self._is_paused or not self.is_watched:
            return None
        self._work.append((name, "runtime", thread, start_s, seconds, self._samples[-1][3], math.nan))
        return start_s, self._samples[-1][3]

    def launch(self, seconds, *stack, name=GEMM, kind="kernel", stream=STREAM, call="cudaLaunchKernel", call_s=CALL_S):
        launch = self.call(call, call_s, *stack)
        start_s = max(self.now, self._free[stream])
        self._free[stream] = start_s + seconds
        if launch:
            self._work.append((name, kind, stream, start_s, seconds, launch[1], launch[0]))

    def synchronize(self, *stack, stream=None, call="cudaStreamSynchronize", **options):
        free_s = self._free[stream] if stream else max(self._free.values(), default=0)
        self.call(call, max(free_s - self.now, 0) + CALL_S, *stack, **options)

    def recording(self, watched=None, **fields):
        """`watched` are the first and the last step in which the GPU was recorded."""
        recording = super().recording(**fields)
        labels, lanes = dict.fromkeys(recording.labels), {lane.name: lane for lane in recording.lanes}
        rows = []
        for name, kind, lane, *others in self._work:
            labels.setdefault(label := model.SpanLabel(name, kind))
            lanes.setdefault(lane, model.Lane(lane, "device"))
            rows.append((list(labels).index(label), list(lanes).index(lane), 0, *others))
        spans = restacked(model.Spans.from_rows(rows))
        recording = replace(recording, labels=tuple(labels), lanes=tuple(lanes.values()), spans=spans)
        if watched:
            steps = recording.steps.take(np.array(watched))
            window = steps.start_s[0], steps.start_s[1] + steps.duration_s[1] - steps.start_s[0]
            devices = [index for index, lane in enumerate(recording.lanes) if lane.kind == "device"]
            recording = replace(recording, watches=model.Watches.from_rows((lane, *window) for lane in devices))
        return recording


def training(load_s=0.01, reads_loss=True, steps=12, watched=None, **fields):
    """A step loads for `load_s`, and launches 1 ms of copying, 10 of forward, 20 of backward and 5 of all-reduce."""
    run = GpuRun(f"for step in range({steps})")
    for step in range(steps):
        run.is_watched = not watched or watched[0] <= step <= watched[1]
        with run.step():
            run.work(load_s, "x = load(step)", ("load", "return decode(files[step])"))
            copy = {"name": "Memcpy HtoD (Pinned -> Device)", "kind": "memcpy", "call": "cudaMemcpyAsync"}
            run.launch(0.001, "x = x.cuda(non_blocking=True)", **copy)
            run.launch(0.01, "loss = train(x)", ("train", "loss = model(x)"), name="conv_forward")
            run.launch(0.02, "loss = train(x)", ("train", "loss.backward()"))
            run.launch(0.005, "loss = train(x)", ("train", "average(gradients)"), name=ALL_REDUCE)
            if reads_loss:
                run.synchronize("losses.append(loss.item())")
    return run.recording(watched, **fields)
