"""What profiling costs inside frameworks, beside their own profilers: `python benchmarks/training.py [--rounds N]`.

The method is that of overhead.py.
"""

import argparse
import contextlib
import json
import subprocess
import sys

from overhead import Bench, paired, rounds_of, table

WORKLOADS = ("hf_trainer", "frameworks/lightning_fit", "frameworks/generate")
TOOLS = {
    "plain": "plain",
    "default": "default",
    "torch": "torch.profiler",
    "simple": "Lightning simple",
    "advanced": "Lightning advanced",
}


class TrainingBench(Bench):
    def under_torch(self):
        import torch

        return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])

    @contextlib.contextmanager
    def under_lightning(self, kind):
        """Outside its own Trainer, it times the cell as one action."""
        from lightning.pytorch import profilers

        profiler, names = getattr(profilers, kind)(), self.shell.user_ns
        if "profiler" not in names:
            with profiler.profile("cell"):
                yield
            return
        names["profiler"] = profiler
        yield
        names["profiler"] = None

    def under_simple(self):
        return self.under_lightning("SimpleProfiler")

    def under_advanced(self):
        return self.under_lightning("AdvancedProfiler")


def measure(workload, tools, rounds):
    bench = TrainingBench(workload)
    bench.run("plain")
    bench.run("default")
    return paired(bench, {tool: rounds_of(tool, workload, rounds) for tool in tools})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--tools", default=",".join(TOOLS), help=f"of {','.join(TOOLS)}")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    tools, rows = arguments.tools.split(","), []
    if arguments.child:
        print(json.dumps(measure(arguments.workloads[0], tools, arguments.rounds)))
        return
    for workload in arguments.workloads:
        command = [sys.executable, __file__, "--child", workload, f"--rounds={arguments.rounds}", "--tools"]
        child = subprocess.run([*command, arguments.tools], stdout=subprocess.PIPE, check=True)
        result = json.loads(child.stdout.splitlines()[-1])
        steps = result.get("default", {}).get("steps", 0)
        rows.append(
            [workload.rpartition("/")[2], *(f"{result[tool]['ratio']:.2f}×" for tool in tools), f"{steps:,.0f}"]
        )
    table(["workload", *(TOOLS[tool] for tool in tools), "steps"], rows)


if __name__ == "__main__":
    main()
