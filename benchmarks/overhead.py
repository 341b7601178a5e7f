"""What profiling costs, beside the peers: `python benchmarks/overhead.py [--rounds N] [--tools ...] [workload ...]`.

The same work differs by up to 40% between two processes on a shared machine. So each workload gets one process, in
which plain and profiled runs alternate, and a figure is the median of the paired ratios. A run is timed from inside:
from before the cell's first statement to after its last. The time that it takes to set up and to report is
printed apart.
"""

import argparse
import ast
import contextlib
import cProfile
import gc
import importlib.util
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import types
from pathlib import Path

import samplers
from shell import Shell

WORKLOADS = Path(__file__).with_name("workloads")
OURS = {"default": "--nvtx", "--exact": "--exact"}
PEERS = ("line_profiler", "cProfile", "pyinstrument", "viztracer", "py_spy", "scalene")
FLOOR, FLOOR_WORKLOAD = "by_hand", "short_steps"
"""No profiler, and a line in the loop that keeps the time of each pass: what it costs to know the steps at all."""
TOOLS = ("plain", "default", FLOOR, "--exact", *PEERS)
CLOSE = ("plain", "default", FLOOR)
LEAST_PLAIN_S, MOST_ROUNDS_FACTOR = 20, 4
"""The close ones differ by less than the noise of a pair, so on a short workload they get more rounds."""
ROUNDS, SOME_ROUNDS, FEW_ROUNDS = 21, 7, 3
"""The tracers are far from the noise and take long, so they get few, except where one is divided by another."""
COMPARED = ("tight_loop", "tiny_calls")
NEEDS = {"hf_trainer": "transformers", "train_loop": "torch", "epochs_tqdm": "torch"}
MIXED_PARTS = ("many_calls", "inline_arithmetic", "native_sort", "wait")


class Bench(Shell):
    def __init__(self, workload):
        self.setup, self.cell = (
            (WORKLOADS / f"{workload}.py").read_text().split("# %% setup\n")[1].split("# %% profile\n")
        )
        compiler = {"compiler_class": samplers.FileCompiler} if samplers.CELLS in os.environ else {}
        super().__init__(self.setup, **compiler)
        self.timed_cell = f"stamp()\n{self.cell}\nstamp();"
        self.timed_by_hand = "from time import perf_counter\nstarts = []\n" + self.timed_cell.replace(
            ":\n", ":\n    starts.append(perf_counter())\n", 1
        )

    def run(self, tool):
        """Returns the cell's time, the time around it, and what the tool recorded."""
        gc.collect()
        self.stamps.clear()
        began, result = time.perf_counter(), None
        if tool in OURS:
            self.execute(f"%%profile {OURS[tool]}\n{self.timed_cell}")
            result = sys.modules["jupyter_prof"].last()
        elif tool == FLOOR:
            self.execute(self.timed_by_hand)
        else:
            with getattr(self, f"under_{tool}")() as result:
                self.execute(self.timed_cell)
        inside_s = self.stamps[1] - self.stamps[0]
        return inside_s, time.perf_counter() - began - inside_s, result

    def under_plain(self):
        return contextlib.nullcontext()

    under_py_spy, under_scalene = staticmethod(samplers.py_spy), staticmethod(samplers.scalene)

    def under_cProfile(self):
        return cProfile.Profile()

    def under_pyinstrument(self):
        import pyinstrument

        return pyinstrument.Profiler()

    @contextlib.contextmanager
    def under_viztracer(self):
        import viztracer

        tracer = viztracer.VizTracer(verbose=0, register_global=False)
        tracer.start()
        yield tracer
        tracer.stop()

    @contextlib.contextmanager
    def under_line_profiler(self):
        """On the functions that the workload defines, as `%lprun -f` would be."""
        import line_profiler

        values = list(self.shell.user_ns.values())
        values += [each for value in values if isinstance(value, type) for each in vars(value).values()]
        functions = {
            each for each in values if isinstance(each, types.FunctionType) and each.__code__.co_name != "<lambda>"
        }
        codes = {each: each.__code__ for each in functions if each.__globals__ is self.shell.user_ns}
        profiler = line_profiler.LineProfiler(*codes)
        with profiler:
            yield profiler
        for function, code in codes.items():
            function.__code__ = code


def rounds_of(tool, workload, rounds, plain_s=LEAST_PLAIN_S):
    if tool in CLOSE:
        return min(max(rounds, round(LEAST_PLAIN_S / plain_s)), MOST_ROUNDS_FACTOR * rounds)
    is_close = tool in ("py_spy", "scalene") or (workload in COMPARED and tool in ("--exact", "line_profiler"))
    return min(rounds, SOME_ROUNDS if is_close else FEW_ROUNDS)


def paired(bench, rounds_by_tool):
    """Each plain run serves the tool before it and the tool after it, and the tools change sides each round."""
    runs = {tool: [] for tool in rounds_by_tool}
    for number in range(max(rounds_by_tool.values())):
        due = [tool for tool, rounds in rounds_by_tool.items() if number < rounds]
        for first in range(0, len(due), 2):
            order = [due[first], None, *due[first + 1 : first + 2]][:: -1 if number % 2 else 1]
            timed = {}
            for tool in order:
                inside_s, around_s, result = bench.run(tool or "plain")
                timed[tool] = inside_s, around_s, len(result.steps) if tool in OURS else 0
                del result
            for tool in filter(None, order):
                runs[tool].append((timed[tool][0] / timed[None][0], *timed[tool][1:]))
    names = ("ratio", "around_s", "steps")
    return {
        tool: dict(zip(names, map(statistics.median, zip(*rows, strict=True)), strict=True))
        | {"margin": margin([row[0] for row in rows])}
        for tool, rows in runs.items()
    }


def margin(ratios):
    """Half the width of the median's 95% interval, from the ranks around it."""
    ordered, outside = sorted(ratios), max(int(len(ratios) / 2 - len(ratios) ** 0.5), 0)
    return (ordered[-1 - outside] - ordered[outside]) / 2


def part_times(tool, result):
    """The time that a tool gives each call of `mixed_costs`. `None` for a tool whose buffer cannot hold them."""
    if tool in OURS:
        return [result.lines.total_s[result.lines.source == f"{part}()"].sum() for part in MIXED_PARTS]
    times = dict.fromkeys(MIXED_PARTS, 0.0)
    if tool == "cProfile":
        rows = [(each.code.co_name, each.totaltime) for each in result.getstats() if not isinstance(each.code, str)]
    elif tool == "line_profiler":
        rows = [(label[2], row[2]) for label, lines in result.get_stats().timings.items() for row in lines]
    elif tool in ("py_spy", "scalene"):
        rows = result.items()
    elif tool == "pyinstrument":
        frames, rows = [result.last_session.root_frame()], []
        while frames:
            rows.append((frames[-1].function, frames[-1].time))
            frames += frames.pop().children
    else:
        result.parse()
        rows = [(each["name"].split()[0], each["dur"]) for each in result.data["traceEvents"] if "dur" in each]
    for name, time_s in rows:
        if name in times:
            times[name] += time_s
    return list(times.values()) if all(times.values()) or tool != "viztracer" else None


def plain_part_times(bench):
    bench.stamps.clear()
    bench.execute("stamp()\n" + "".join(f"{ast.unparse(each)}\nstamp()\n" for each in ast.parse(bench.cell).body))
    return [after - before for before, after in zip(bench.stamps, bench.stamps[1:], strict=False)]


def share_error(bench, tool, rounds):
    """The worst difference, in points, from the shares that the four calls have with no profiler.

    That of "plain" is between two runs with no profiler, which no tool can beat.
    """
    errors = []
    for _ in range(rounds):
        truth = plain_part_times(bench)
        if (seen := plain_part_times(bench) if tool == "plain" else part_times(tool, bench.run(tool)[2])) is None:
            return None
        errors.append(
            100 * max(abs(one / sum(truth) - other / sum(seen)) for one, other in zip(truth, seen, strict=True))
        )
    return statistics.median(errors)


def measure(workload, tools, rounds):
    bench = Bench(workload)
    bench.run("plain")
    bench.run("default")
    plain_s = bench.run("plain")[0]
    tools = [tool for tool in tools if tool != FLOOR or workload == FLOOR_WORKLOAD]
    results = paired(bench, {tool: rounds_of(tool, workload, rounds, plain_s) for tool in tools})
    for tool in tools if workload == "mixed_costs" else ():
        results[tool]["error"] = share_error(bench, tool, rounds_of(tool, workload, rounds))
    return results


def table(header, rows):
    print("\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]) + "\n")


def ratio_text(row, with_margin=True):
    return f"{row['ratio']:.2f}×" + f" ±{row['margin']:.2f}" * with_margin if row else "fails"


def floor_text(results):
    row = results.get(FLOOR_WORKLOAD, {}).get(FLOOR)
    return f"With no profiler, timing each step of {FLOOR_WORKLOAD} by hand costs {ratio_text(row)}." if row else ""


def report(results, tools):
    print(f"Slowdown on Python {platform.python_version()}, {platform.machine()}. Plain against plain is the noise.\n")
    steps, tools = "default" in tools, [tool for tool in tools if tool != FLOOR]
    table(
        ["workload", *tools, *["steps"] * steps],
        [
            [
                name,
                *(ratio_text(row.get(tool), tool in CLOSE) for tool in tools),
                *([f"{row['default']['steps']:,.0f}"] if steps else []),
            ]
            for name, row in results.items()
        ],
    )
    if steps:
        worst = max(results, key=lambda name: results[name]["default"]["ratio"])
        around_ms = [1000 * row["default"]["around_s"] for row in results.values()]
        print(f"Worst by default: {results[worst]['default']['ratio']:.2f}× on {worst}.")
        print(f"Setting up, analysing and the text report took {min(around_ms):.0f}–{max(around_ms):.0f} ms more.")
    print(floor_text(results))
    for name in COMPARED:
        if name in results and {"--exact", "line_profiler"} <= set(tools):
            share = (results[name]["--exact"]["ratio"] - 1) / (results[name]["line_profiler"]["ratio"] - 1)
            print(f"--exact adds {share:.0%} of what line_profiler adds on {name}.")
    if errors := {tool: row["error"] for tool, row in results.get("mixed_costs", {}).items() if "error" in row}:
        print("\nWorst error in a line's share of mixed_costs, in points:\n")
        table(list(errors), [["overflows" if each is None else f"{each:.1f}" for each in errors.values()]])


def in_child(workload, tools, rounds):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.json")
        words = [f"--child={path}", workload, f"--rounds={rounds}", f"--tools={','.join(tools)}"]
        command, variables = [sys.executable, __file__, *words], {}
        if tools == ["scalene"]:
            command, variables = samplers.under_scalene(__file__, words, folder), {samplers.CELLS: folder}
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, env=os.environ | variables)
        return json.loads(path.read_text())


def measure_all(workloads, tools, rounds):
    results = {}
    for workload in workloads:
        if workload in NEEDS and not importlib.util.find_spec(NEEDS[workload]):
            print(f"Leaving out {workload}, which needs {NEEDS[workload]}.")
            continue
        others = [each for each in tools if each != "scalene"]
        results[workload] = row = in_child(workload, others, rounds) if others else {}
        if "scalene" in tools:
            # It runs the whole process, and a workload that it cannot run must not cost the other figures.
            with contextlib.suppress(subprocess.CalledProcessError, FileNotFoundError):
                row |= in_child(workload, ["scalene"], rounds)
        print(f"{workload}:", ", ".join(f"{tool} {ratio_text(row[tool])}" for tool in row), file=sys.stderr)
    return results


def usable(tools):
    """py-spy needs the right to trace another process."""
    try:
        with samplers.py_spy() if "py_spy" in tools else contextlib.nullcontext():
            return list(tools)
    except OSError as error:
        print(f"Leaving out py-spy: {error}")
        return [each for each in tools if each != "py_spy"]


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("workloads", nargs="*", default=sorted(path.stem for path in WORKLOADS.glob("*.py")))
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--tools", type=lambda text: text.split(","), default=TOOLS, help=f"of {','.join(TOOLS)}")
    return parser


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        arguments.child.write_text(json.dumps(measure(arguments.workloads[0], arguments.tools, arguments.rounds)))
        return
    tools = usable(arguments.tools)
    report(measure_all(arguments.workloads, tools, arguments.rounds), tools)


if __name__ == "__main__":
    main()
