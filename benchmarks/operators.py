"""What `--torch` costs beside torch.profiler with the same settings: `python benchmarks/operators.py [--rounds N]`.

The method is that of overhead.py, with torch.profiler in the place of the plain run. It records every step with shapes,
and so does `--torch` under a schedule. "The cell" is timed from inside. "In all" adds starting and stopping, and our
text report. "With its table" adds torch's `key_averages()` too.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys

from overhead import OURS, Bench, table

WORKLOADS = ("train_loop", "hf_trainer", "frameworks/transformer")
TARGET = 1.05
OURS |= {"every step": "--torch --schedule active=1000000", "window": "--torch"}


class OperatorsBench(Bench):
    @contextlib.contextmanager
    def under_torch(self):
        import torch

        with torch.profiler.profile(record_shapes=True) as profiler:
            yield
        if self.wants_table:
            profiler.key_averages().table()


def measure(workload, rounds):
    bench, ratios = OperatorsBench(workload), []
    for number in range(-1, rounds):
        # Its table takes many times as long as the cell, and is far from the noise.
        bench.wants_table = number == 0
        times = {tool: bench.run(tool)[:2] for tool in ["every step", "torch", "window"][:: -1 if number % 2 else 1]}
        if number == 0:
            with_table = sum(times["every step"]) / sum(times["torch"])
        if number >= 0:
            in_all = [sum(times[tool]) / sum(times["torch"]) for tool in ("every step", "window")]
            ratios.append([times["every step"][0] / times["torch"][0], *in_all])
    return [*map(statistics.median, zip(*ratios, strict=True)), with_table]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(measure(arguments.workloads[0], arguments.rounds)))
        return
    results = {}
    for workload in arguments.workloads:
        command = [sys.executable, __file__, "--child", workload, f"--rounds={arguments.rounds}"]
        child = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | {"KINETO_LOG_LEVEL": "6"})
        results[workload.rpartition("/")[2]] = json.loads(child.stdout.splitlines()[-1])
    print("The time under --torch, over that under torch.profiler alone.\n")
    rows = [[name, *(f"{each:.2f}×" for each in ratios)] for name, ratios in results.items()]
    columns = ["every step: the cell", "every step: in all", "default window: in all", "every step: with its table"]
    table(["workload", *columns], rows)
    worst = max(ratios[0] for ratios in results.values())
    print(f"Worst with the same settings: {worst:.2f}×. The target is {TARGET:.2f}×.")


if __name__ == "__main__":
    main()
