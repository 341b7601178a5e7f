"""A real run that drives a simulated GPU, whose work a backend reports."""

import threading
import time

import numpy as np
import pytest
from outside import require_native
from profiling import load

import jupyter_prof as jp
from jupyter_prof.contract.reported import Work
from jupyter_prof.model.recording import SpanLabel

PROGRAM = """\
import time
def main(gpu):
    for step in range(8):
        gpu.watch(2 <= step < 7)
        time.sleep(0.02)
        gpu.launch(0.03)
        gpu.synchronize()
"""
LABELS = [SpanLabel("cudaLaunchKernel", "runtime"), SpanLabel("cudaStreamSynchronize", "runtime")]


class SimulatedGpu(jp.Backend):
    name = "gpu"
    follows_schedule = False

    def prepare(self, context):
        context.wants_trail = True
        self.rows, self.free, self.edges, self.is_watched = [], 0.0, [], False

    def watch(self, is_watched):
        self.edges += [time.monotonic()] * (is_watched != self.is_watched)
        self.is_watched = is_watched

    def launch(self, seconds):
        now = time.monotonic() + 1e-4
        time.sleep(2e-4)
        start = max(self.free, time.monotonic())
        self.free = start + seconds
        self.rows += [(0, 0, now, now + 1e-5, np.nan), (2, 1, start, self.free, now)] * self.is_watched

    def synchronize(self):
        start = time.monotonic() + 1e-4
        time.sleep(max(self.free - time.monotonic(), 2e-4))
        self.rows += [(1, 0, start, time.monotonic(), np.nan)] * self.is_watched

    def collect(self):
        label, lane, start, end, launch = map(np.array, zip(*self.rows, strict=True))
        labels, lanes = [*LABELS, SpanLabel("gemm", "kernel")], [threading.get_native_id(), "GPU 0 stream 7"]
        work = Work(labels, lanes, label, lane, start, end, lane - 1, launch, watched=tuple(self.edges))
        self.context.reported.work.append(work)


def run(folder, program=PROGRAM, **options):
    main, gpu = load(folder, program)["main"], SimulatedGpu()
    with jp.Profiler(quiet=True, backends=[gpu], skip=[__file__], **options) as profiler:
        main(gpu)
    return profiler.profile


def test_lines_steps_and_findings(tmp_path):
    require_native()
    profile = run(tmp_path)
    lines = profile.lines[profile.lines.gpu_self_s > 0]
    assert (lines.source.tolist(), lines.gpu_s.tolist()) == (["gpu.launch(0.03)"], [pytest.approx(0.15)])
    assert profile.steps.dropna().step.tolist() == [2, 3, 4, 5, 6]
    found = {each.kind: each for each in reversed(profile.findings)}
    assert (found["gpu_idle"].source, found["gpu_wait"].source) == ("time.sleep(0.02)", "gpu.synchronize()")
    assert "waiting for `gemm`, launched by `gpu.launch(0.03)` in `main`" in found["gpu_wait"].message
    profile.save(tmp_path / "run.jprof")
    assert jp.load(tmp_path / "run.jprof").steps.equals(profile.steps)


def test_work_from_before_a_schedules_window_keeps_the_gpu_busy_in_it(tmp_path):
    require_native()
    program = "import time\ndef main(gpu):\n    gpu.watch(True)\n    for step in range(4):\n        gpu.launch(30)\n"
    program += "        time.sleep(0.01)\n    gpu.watch(False)\n"
    steps = run(tmp_path, program, schedule=jp.schedule(wait=1, warmup=1, active=2)).steps
    assert steps.gpu_idle_s.fillna(-1).tolist() == [-1, -1, 0, 0]
    assert steps.gpu_s.fillna(-1).tolist() == pytest.approx([-1, -1, 30, 30])


def test_the_other_engine_gives_the_split_alone(tmp_path):
    profile = run(tmp_path, line_profiler=True)
    assert profile.gpus.gpu_s.tolist() == [pytest.approx(0.15)]
    assert "gpu_s" not in profile.lines
    assert "The host blocks on the GPU" in str(profile)
