"""How long a user waits for the profiler: `python benchmarks/reporting.py [--rounds N] [part ...]`.

Each figure comes from a fresh, real kernel. A report is timed from the cell's last statement until the client has all
of its messages. Warm means that the cell has been profiled once, so the report also compares it with that run.
`docs/figures.md` has the method and the figures. It fails if one misses its bound.
"""

import argparse
import importlib.util
import json
import os
import platform
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from jupyter_client import KernelManager
from overhead import NEEDS, WORKLOADS, table

MOST_LOAD_S, MOST_REPORT_S, MOST_LARGE_REPORT_S, MOST_GROWTH = 0.1, 0.15, 2.0, 10.0
OURS = "jupyter_prof"
PEERS = {
    "line_profiler": "%lprun -m __main__ exec(cell)",
    "pyinstrument": "%%pyinstrument\n{cell}",
    "viztracer": "%%viztracer\n{cell}",
    "scalene": "%%scalene\n{setup}{cell}",
}
"""Scalene runs a cell as a script. It and viztracer stop at a file, which another program shows."""
PEERS_WORKLOAD = "short_steps"
"""The one on which our report takes longest."""
FRONT_ENDS = {"JupyterLab": {"cellId": "lab", "deletedCells": []}, "widget": {"cellId": "other"}}
"""What each sends with a cell. JupyterLab gets the report as HTML with a link to the kernel, and others as a widget."""

PROBE = """
import builtins as _builtins, json as _json, resource as _resource, sys as _sys, time as _time

def _peak_mb():
    try:
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
    except OSError:
        return _resource.getrusage(_resource.RUSAGE_SELF).ru_maxrss / 2**20

def _stamp(*_):
    _stamps.append((_time.monotonic(), _time.process_time()))

_stamps, _builtins._stamp = [], _stamp
"""

LARGE = """
def tiny(value):
    return value + 1
# %% profile
for step in range(200_000):
""" + "".join(["    tiny(step)\n"] * 20)

STEPS = """
def load(step):
    return step + 1
def train(batch):
    return batch * 2
# %% profile
for step in range({size}):
    batch = load(step)
    train(batch)
"""
THREADS = """
import threading
def work(gate):
    total = 0
    for number in range(100):
        total += number
    gate.wait()
# %% profile
"""
TOGETHER = """gate = threading.Event()
threads = [threading.Thread(target=work, args=(gate,)) for _ in range({size})]
for thread in threads:
    thread.start()
gate.set()
for thread in threads:
    thread.join()
"""
IN_TURN = """gate = threading.Event()
gate.set()
for _ in range({size}):
    thread = threading.Thread(target=work, args=(gate,))
    thread.start()
    thread.join()
"""
RANGES = """
from jupyter_prof import annotate
letters = str.maketrans("0123456789", "abcdefghij")
names = [f"load {{number}}".translate(letters) for number in range({size})]
# %% profile
for name in names:
    with annotate(name):
        pass
"""


def many_functions(size):
    definitions = "".join(f"def part_{each}(value):\n    return value + {each}\n" for each in range(size))
    listed = f"parts = [globals()[f'part_{{each}}'] for each in range({size})]\n"
    return f"{definitions}{listed}# %% profile\nfor step in range(10):\n    for part in parts:\n        part(step)\n"


def many_lines(size):
    body = "".join(f"    value += {each}\n" for each in range(size))
    return f"def long(value):\n{body}# %% profile\nfor step in range(10):\n    long(step)\n"


GROWING = {
    "steps": (20_000, lambda size: STEPS.format(size=size)),
    "threads alive together": (100, lambda size: THREADS + TOGETHER.format(size=size)),
    "threads one after another": (100, lambda size: THREADS + IN_TURN.format(size=size)),
    "functions": (1_000, many_functions),
    "lines": (1_000, many_lines),
    "range names": (10_000, lambda size: RANGES.format(size=size)),
}
"""The smaller size, and the program of a size. They run under `--exact`, so that no detail is left to samples."""
BOUNDED = ("steps", "threads", "functions")


@dataclass
class Timed:
    cell_s: float
    """From the request until the client has all of the output."""
    report_s: float
    report_cpu_s: float
    cell_cpu_s: float
    shown: set
    """The MIME types of the output."""


class Kernel:
    def __init__(self, **variables):
        self._folder = tempfile.TemporaryDirectory()
        home = self._folder.name
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        self._manager = KernelManager(transport="ipc", ip=f"{home}/socket", connection_file=f"{home}/kernel.json")
        self._manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        self._manager.start_kernel(cwd=home, env=environment | {"IPYTHONDIR": home} | variables)
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(120)
        self.execute(PROBE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)
        self._folder.cleanup()

    def execute(self, code, metadata=None):
        """Returns the output's messages, once the kernel is idle."""
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": True}
        request = self._client.session.msg("execute_request", content, metadata=metadata)
        self._client.shell_channel.send(request)
        messages = []
        while True:
            message = self._client.get_iopub_msg(timeout=600)
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            if message["msg_type"] == "error":
                raise RuntimeError("{ename}: {evalue}".format(**message["content"]))
            if message["content"].get("execution_state") == "idle":
                return messages
            messages.append(message)

    def value(self, expression):
        messages = self.execute(f"print(_json.dumps({expression}))")
        return json.loads("".join(each["content"]["text"] for each in messages if each["msg_type"] == "stream"))

    def timed(self, code, metadata=None):
        """The code calls `_stamp()` where its own work ends."""
        self.execute("_stamps.clear(); _stamp()")
        began = time.monotonic()
        messages = self.execute(code, metadata)
        ended = time.monotonic()
        (_, began_cpu_s), (stamp, stamp_cpu_s), ended_cpu_s = self.value("[*_stamps, _time.process_time()]")
        shown = {kind for each in messages for kind in each["content"].get("data", ()) if "/" in kind}
        return Timed(ended - began, ended - stamp, ended_cpu_s - stamp_cpu_s, ended_cpu_s - began_cpu_s, shown)

    def profile(self, cell, options="", front_end="JupyterLab"):
        timed = self.timed(f"%%profile {options}\n{cell}\n_stamp();", FRONT_ENDS[front_end])
        if not {"text/html", "text/plain"} <= timed.shown:
            raise RuntimeError("The profiled cell showed no report.")
        return timed

    def set_up(self, program, extension=OURS):
        """Returns the cell to profile."""
        setup, cell = program.split("# %% profile\n")
        self.execute(f"%load_ext {extension}")
        self.execute(setup)
        return cell


def median_of(runs, name):
    return statistics.median(getattr(each, name) for each in runs)


def installed_peers():
    return [peer for peer in PEERS if importlib.util.find_spec(peer)]


def load_s(extension, rounds, **variables):
    """The first kernel, which writes the bytecode, does not count."""
    runs = []
    for _ in range(1 + rounds):
        with Kernel(**variables) as kernel:
            runs.append(kernel.timed(f"%load_ext {extension}\n_stamp();"))
    return {"wall_s": median_of(runs[1:], "cell_s"), "cpu_s": median_of(runs[1:], "cell_cpu_s")}


def loading(rounds):
    results = {tool: load_s(tool, rounds) for tool in (OURS, *installed_peers())}
    with tempfile.TemporaryDirectory() as folder:
        package = Path(importlib.util.find_spec(OURS).origin).parent
        shutil.copytree(package, Path(folder, OURS), ignore=shutil.ignore_patterns("__pycache__"))
        results[f"{OURS}, without bytecode"] = load_s(OURS, rounds, PYTHONPATH=folder, PYTHONDONTWRITEBYTECODE="1")
    return results


def report_s(program, rounds, options=""):
    """For the front end that waits longer."""
    with Kernel() as kernel:
        cell = kernel.set_up(program)
        first, _ = (kernel.profile(cell, options, front_end) for front_end in FRONT_ENDS)
        runs = [[kernel.profile(cell, options, front_end) for _ in range(rounds)] for front_end in FRONT_ENDS]
        kernel.execute(f"_profile = _sys.modules['{OURS}'].last()")
        steps, spans = kernel.value("[len(_profile.steps), int((_profile.spans.kind == 'function').sum())]")
    slower = max(runs, key=lambda each: median_of(each, "report_s"))
    wall_s, cpu_s = median_of(slower, "report_s"), median_of(slower, "report_cpu_s")
    return {"wall_s": wall_s, "cpu_s": cpu_s, "first_s": first.report_s, "steps": steps, "spans": spans}


def workloads(rounds):
    paths = sorted(WORKLOADS.glob("*.py"))
    runnable = [path for path in paths if importlib.util.find_spec(NEEDS.get(path.stem, "sys"))]
    return {path.stem: report_s(path.read_text(), rounds) for path in runnable}


def large(rounds):
    return report_s(LARGE, rounds, "--exact")


def peers(rounds):
    """`None` for a peer whose magic fails in this kernel."""
    results, program = {}, (WORKLOADS / f"{PEERS_WORKLOAD}.py").read_text()
    for peer in installed_peers():
        with Kernel() as kernel:
            setup, cell = program.partition("# %% profile")[0], kernel.set_up(program, peer) + "\n_stamp();"
            kernel.execute(f"cell = {cell!r}")
            try:
                runs = [kernel.timed(PEERS[peer].format(setup=setup, cell=cell)) for _ in range(1 + rounds)]
                results[peer] = median_of(runs[1:], "report_s")
            except (RuntimeError, ValueError) as error:
                print(f"{peer} failed: {error}", file=sys.stderr)
                results[peer] = None
    return results


def cost_at(program, rounds):
    """Memory is the rise in the kernel's peak: `fixed_mb` for the extension and a tiny profile, and then `run_mb`."""
    with Kernel() as kernel:
        bare_mb = kernel.value("_peak_mb()")
        kernel.profile(kernel.set_up(STEPS.format(size=30)))
        fixed_mb = kernel.value("_peak_mb()") - bare_mb
        cell = kernel.set_up(program)
        # Compiling a long set-up leaves a peak of its own. Linux can forget it.
        kernel.execute("if _sys.platform == 'linux':\n    with open('/proc/self/clear_refs', 'w') as _f: _f.write('5')")
        before_mb = kernel.value("_peak_mb()")
        kernel.profile(cell, "--exact")
        run_mb = kernel.value("_peak_mb()") - before_mb
        pairs = [(kernel.profile(cell, "--exact"), kernel.timed(f"{cell}\n_stamp();")) for _ in range(rounds)]
    runs, plain = zip(*pairs, strict=True)
    times = {name: median_of(runs, name) for name in ("cell_s", "cell_cpu_s", "report_s")}
    return {"run_mb": run_mb, "memory_mb": fixed_mb + run_mb, "plain_s": median_of(plain, "cell_s"), **times}


def growth(rounds):
    results = {}
    for name, (size, program) in GROWING.items():
        small, big = cost_at(program(size), rounds), cost_at(program(10 * size), rounds)
        results[name] = {
            "size": size,
            "small": small,
            "big": big,
            "time": big["cell_s"] / small["cell_s"],
            "memory": big["memory_mb"] / small["memory_mb"],
            "the run's own memory": big["run_mb"] / max(small["run_mb"], 0.1),
        }
    return results


PARTS = {"loading": loading, "workloads": workloads, "large": large, "peers": peers, "growth": growth}


def measure(parts=tuple(PARTS), rounds=3):
    """The figures of each part, as plain data."""
    return {part: PARTS[part](rounds) for part in parts}


def targets(results):
    """For each bounded figure: `figure`, `value`, `most`, `unit`, the `worst` case, and the `peers`' values."""
    rows = []

    def add(figure, cases, most, unit, others=()):
        worst = max(cases, key=cases.get)
        rows.append({"figure": figure, "value": cases[worst], "most": most, "unit": unit, "worst": worst})
        rows[-1]["peers"] = dict(others)

    if loads := results.get("loading"):
        others = {peer: loads[peer]["wall_s"] for peer in PEERS if peer in loads}
        add("`%load_ext`", {"": loads[OURS]["wall_s"]}, MOST_LOAD_S, "s", others)
    if reports := results.get("workloads"):
        cases = {name: row["wall_s"] for name, row in reports.items()}
        add("from the end of the cell to its report", cases, MOST_REPORT_S, "s", results.get("peers", ()))
    if row := results.get("large"):
        add("the same after 4,000,000 exact calls in 200,000 steps", {"": row["wall_s"]}, MOST_LARGE_REPORT_S, "s")
    for what in ("time", "memory", "the run's own memory") if "growth" in results else ():
        cases = {name: row[what] for name, row in results["growth"].items() if name.startswith(BOUNDED)}
        add(f"{what} for ten times the steps, threads or functions", cases, MOST_GROWTH, "×")
    return rows


def report(results):
    def seconds(value):
        return "fails" if value is None else f"{value:.3f} s"

    print(f"On Python {platform.python_version()}, {platform.machine()}.\n")
    if loads := results.get("loading"):
        rows = [[name, seconds(row["wall_s"]), seconds(row["cpu_s"])] for name, row in loads.items()]
        table(["`%load_ext`", "time", "processor time"], rows)
    reports = results.get("workloads", {}) | ({"4,000,000 exact calls": results["large"]} if "large" in results else {})
    if reports:
        times, counts = ("wall_s", "cpu_s", "first_s"), ("steps", "spans")
        table(
            ["report of", "warm", "processor time", "a kernel's first", *counts],
            [
                [name, *(seconds(row[each]) for each in times), *(f"{row[each]:,}" for each in counts)]
                for name, row in reports.items()
            ],
        )
    if others := results.get("peers"):
        table([f"report of {PEERS_WORKLOAD}", "warm"], [[peer, seconds(each)] for peer, each in others.items()])
    if grown := results.get("growth"):

        def both(row, name, form):
            return f"{row['small'][name]:{form}} → {row['big'][name]:{form}}"

        table(
            [
                "ten times the",
                "from",
                "plain, s",
                "profiled, s",
                "its report, s",
                "on the CPU, s",
                "ratio",
                "MB",
                "of it the run",
                "ratio",
            ],
            [
                [
                    name,
                    f"{row['size']:,}",
                    *(both(row, each, ".2f") for each in ("plain_s", "cell_s", "report_s", "cell_cpu_s")),
                    f"{row['time']:.1f}×",
                    *(both(row, each, ".1f") for each in ("memory_mb", "run_mb")),
                    f"{row['memory']:.1f}×",
                ]
                for name, row in grown.items()
            ],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"of {', '.join(PARTS)}")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part called {', '.join(sorted(unknown))}")
    results = measure(arguments.parts, arguments.rounds)
    report(results)
    if missed := [row["figure"] for row in targets(results) if row["value"] > row["most"]]:
        sys.exit(f"Beyond its bound: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
