"""What `--memory` costs: `python benchmarks/memory.py [--rounds N] [workload ...]`.

As in overhead.py, each workload gets one process, and a figure is the median ratio to the neighbouring plain run.
"""

import argparse
import contextlib
import importlib.util
import json
import platform
import subprocess
import sys
import tracemalloc

import overhead

TOOLS = ("plain", "default", "--memory", "tracemalloc")


class Bench(overhead.Bench):
    @contextlib.contextmanager
    def under_tracemalloc(self):
        tracemalloc.start()
        yield
        tracemalloc.stop()


def measure(workload, rounds):
    overhead.OURS.update({"default": "", "--memory": "--memory"})
    bench = Bench(workload)
    bench.run("plain")
    bench.run("--memory")
    return overhead.paired(bench, dict.fromkeys(TOOLS, rounds) | {"tracemalloc": 1})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=sorted(path.stem for path in overhead.WORKLOADS.glob("*.py")))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(measure(arguments.workloads[0], arguments.rounds)))
        return
    rows = []
    for workload in arguments.workloads:
        if not importlib.util.find_spec(needed := overhead.NEEDS.get(workload, "sys")):
            print(f"Leaving out {workload}, which needs {needed}.")
            continue
        command = [sys.executable, __file__, "--child", workload, f"--rounds={arguments.rounds}"]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
        more_ms = 1000 * (result["--memory"]["around_s"] - result["default"]["around_s"])
        rows.append([workload, *(f"{result[tool]['ratio']:.2f}×" for tool in TOOLS), f"{more_ms:.0f} ms"])
    print(f"Slowdown on Python {platform.python_version()}, {platform.machine()}. Plain against plain is the noise.\n")
    overhead.table(["workload", *TOOLS, "more to set up and analyse"], rows)


if __name__ == "__main__":
    main()
