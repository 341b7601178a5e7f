"""Measures `jp.load` on a generated Kineto trace, against `json.load` alone. `docs/figures.md` has the method."""

import argparse
import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

PID, AUTOGRAD_THREAD, STREAM, LAYERS = 2910249, 2919752, 7, 150
OPERATORS = {
    "conv2d": ("convolution", "_convolution", "cudnn_convolution"),
    "batch_norm": ("_batch_norm_impl_index", "cudnn_batch_norm"),
    "linear": ("addmm",),
    "relu_": ("clamp_min_",),
    "add_": (),
}
KERNEL = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::(anonymous namespace)::{0}_kernel_cuda("
    "at::TensorIteratorBase&)::{{lambda()#{1}}}::operator()() const::{{lambda(float)#1}}, at::detail::Array<char*, 2> "
    ">(int, at::detail::Array<char*, 2>)"
)

# Imports come before the clock starts, and the process's peak includes them.
MEASURE = """
import json, resource, sys, time
if sys.argv[1] == "jp.load":
    from jupyter_prof import load
else:
    def load(path):
        with open(path) as stream:
            return json.load(stream)
start = time.process_time()
loaded = load(sys.argv[2])
seconds = time.process_time() - start
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([seconds, peak]), flush=True)
import os; os._exit(0)
"""


class Training:
    """Events in Kineto's own spelling and order: operators first, and then launches and kernels with their arrows."""

    def __init__(self) -> None:
        self.random, self.ids, self.now_us = random.Random(0), itertools.count(1), 4458676388068.751
        self.device_free_us = 0.0

    def step(self, number: int) -> tuple[list[str], list[str]]:
        on_host, on_device, start_us = [], [], self.now_us
        for thread in (PID, AUTOGRAD_THREAD):
            for layer, (name, callees) in itertools.product(range(LAYERS), OPERATORS.items()):
                outer = [] if thread == PID else [f"autograd::engine::evaluate_function: {name}Backward0"]
                names = [*outer, *(f"aten::{each}" for each in (name, *callees))]
                starts = [self.later() for _ in names]
                on_host.append(self.operator("aten::empty", thread, self.later(), self.later()))
                on_device += self.launch(KERNEL.format(name, layer % 20), thread)
                on_host += [
                    self.operator(each, thread, start, self.later())
                    for each, start in zip(names[::-1], starts[::-1], strict=True)
                ]
        on_host.append(
            span("user_annotation", f"ProfilerStep#{number}", PID, PID, start_us, self.later(), '"Ev Idx": 0')
        )
        return on_host, on_device

    def later(self) -> float:
        self.now_us += self.random.uniform(0.5, 9)
        return self.now_us

    def operator(self, name: str, thread: int, start_us: float, end_us: float) -> str:
        number = next(self.ids)
        args = f'"External id": {number},"Record function id": 0, "Sequence number": {number // 7}, "Ev Idx": {number}'
        return span("cpu_op", name, PID, thread, start_us, end_us, args)

    def launch(self, kernel: str, thread: int) -> Iterator[str]:
        number, called_us = next(self.ids), self.later()
        start_us = max(self.device_free_us, self.later()) + 1
        self.device_free_us = start_us + self.random.uniform(2, 60)
        args = (
            f'"External id": {number},\n      "queued": 0, "device": 0, "context": 1,\n      "stream": {STREAM}, '
            f'"correlation": {number},\n      "registers per thread": 32,\n      "shared memory": 0,\n      '
            '"blocks per SM": 58.074074,\n      "warps per SM": 232.296295,\n      "grid": [6272, 1, 1],\n      '
            '"block": [128, 1, 1],\n      "est. achieved occupancy %": 100'
        )
        yield span("kernel", kernel, 0, STREAM, start_us, self.device_free_us, args)
        yield arrow("f", number, 0, STREAM, start_us)
        args = f'"External id": {number},\n      "cbid": 211, "correlation": {number}'
        yield span("cuda_runtime", "cudaLaunchKernel", PID, thread, called_us, self.now_us, args)
        yield arrow("s", number, PID, thread, called_us)


def span(category: str, name: str, process: int, thread: int, start_us: float, end_us: float, args: str) -> str:
    return (
        f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {process}, "tid": {thread},\n'
        f'    "ts": {start_us:.3f}, "dur": {end_us - start_us:.3f},\n    "args": {{\n      {args}\n    }}\n  }},\n'
    )


def arrow(phase: str, number: int, process: int, thread: int, time_us: float) -> str:
    return (
        f'  {{\n    "ph": "{phase}", "id": {number}, "pid": {process}, "tid": {thread}, "ts": {time_us:.3f},\n'
        '    "cat": "ac2g", "name": "ac2g", "bp": "e"\n  },\n'
    )


def write_trace(path: Path, megabytes: float) -> int:
    """Returns the number of events."""
    training, events = Training(), 0
    with path.open("w") as trace, tempfile.TemporaryFile("w+", dir=path.parent) as later:
        trace.write('{\n  "schemaVersion": 1,\n  "distributedInfo": {"rank": 0},\n  "traceEvents": [\n')
        for number in itertools.count():
            on_host, on_device = training.step(number)
            trace.writelines(on_host)
            later.writelines(on_device)
            events += len(on_host) + len(on_device)
            if trace.tell() + later.tell() >= megabytes * 1e6:
                break
        later.seek(0)
        trace.writelines(later)
        trace.write('  {"name": "process_labels", "ph": "M", "pid": 0, "tid": 0, "args": {"labels": "GPU 0"}}\n]\n}')
    return events


def measure(loader: str, path: Path) -> tuple[float, float]:
    """Seconds, and the peak resident bytes."""
    seconds, peak = json.loads(subprocess.check_output([sys.executable, "-c", MEASURE, loader, str(path)]))
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    print("| trace | events | json.load | its peak | jp.load | its peak | times as fast | µs an event |")
    print("| --- " * 8 + "|")
    costs = []
    for megabytes in (options.megabytes / 10, options.megabytes):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.json")
            events = write_trace(path, megabytes)
            size = path.stat().st_size
            pairs = [(*measure("json.load", path), *measure("jp.load", path)) for _ in range(options.pairs)]
        plain_s, plain_peak, our_s, our_peak = map(statistics.median, zip(*pairs, strict=True))
        speed = statistics.median(pair[0] / pair[2] for pair in pairs)
        costs.append((events, our_s))
        print(
            f"| {size / 1e6:.0f} MB | {events:,} | {plain_s:.2f} s | {plain_peak / 1e6:,.0f} MB | {our_s:.2f} s "
            f"| {our_peak / 1e6:,.0f} MB | {speed:.2f} | {our_s / events * 1e6:.2f} |",
            flush=True,
        )
    (few, few_s), (many, many_s) = costs
    print(f"\n{many / few:.1f} times the events take {many_s / few_s:.1f} times as long.")


if __name__ == "__main__":
    main()
