"""Measures how long many processes' recordings take to merge and show. `docs/figures.md` has the method."""

import argparse
import json
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import jupyter_prof as jp
from jupyter_prof.formats import jprof
from jupyter_prof.formats.packed import Saved
from jupyter_prof.model.recording import Provenance, Recording

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from made_up import Library, Run
from made_up_processes import with_workers, worker

STEPS, FUNCTIONS, LINES = 100, 4, 4
"""With the lines that call the functions, a step has 20."""
VARIANTS, RANKS_A_HOST = 8, 8
MOST_S, MOST_BYTES = 10, 1e9
CASES = ("ranks in memory", "ranks in a folder", "pool workers")


def training(seed: int, is_slow: bool) -> Recording:
    """Each step takes 100 ms, the last of which is spent waiting for the others."""
    run, random = Run(f"for step in range({STEPS})"), np.random.default_rng(seed)
    for step in range(STEPS):
        with run.step():
            for function in range(FUNCTIONS):
                for line in range(LINES):
                    stack = f"part_{function}(x)", (f"part_{function}", f"x = layer_{line}(x)")
                    seconds = random.uniform(0.002, 0.003) + 0.04 * (is_slow and function == line == 0)
                    if (function, line) == (FUNCTIONS - 1, LINES - 1):
                        waited_s = 0.1 * (step + 1) - run.now
                        run.spend(waited_s, stack[0], (stack[1][0], "dist.all_reduce(x)"), waiting=True)
                    else:
                        run.spend(seconds, *stack, Library("torch/nn/functional.py", "linear"))
    return run.recording()


def generated(count: int) -> list[Recording]:
    """No two share memory. Rank 3 is slow, and each host's clock is a little off."""
    variants = [pickle.dumps(training(seed, False)) for seed in range(VARIANTS)]
    runs = [pickle.loads(variants[rank % VARIANTS]) if rank != 3 else training(3, True) for rank in range(count)]
    hosts = [rank // RANKS_A_HOST for rank in range(count)]
    return [
        replace(run, provenance=Provenance(1.7e9 + host % 7 / 100, f"node-{host}", 1000 + rank, rank))
        for rank, (run, host) in enumerate(zip(runs, hosts, strict=True))
    ]


def write_runs(folder: Path, count: int) -> None:
    for run in generated(count):
        origin = run.provenance
        own = folder / f"{origin.host}_pid{origin.process_id}_rank{origin.rank}_20231114-221320"
        own.mkdir(parents=True)
        jprof.write(own / jprof.FILE_NAME, Saved(run), None)


def waiting_cell() -> Recording:
    run = Run("for epoch in range(10)")
    for _ in range(10):
        with run.step():
            run.spend(0.01 * STEPS, "results = pool.map(work, items)", waiting=True)
    return run.recording()


def measure(case: str, count: int, folder: Path) -> None:
    """Prints the seconds to merge, those to show, and the peak resident bytes, which include the inputs."""
    runs = [] if case == "ranks in a folder" else generated(count)
    if case == "pool workers":
        runs = [worker(runs.pop(), f"worker {number + 1}") for number in range(count)]
    start = time.process_time()
    if case == "pool workers":
        profile = jp.Profile(with_workers(waiting_cell(), runs))
    else:
        profile = jp.merge(map(jp.Profile, runs)) if runs else jp.load(folder / "runs")
    merged = time.process_time()
    profile.export(folder / "report.html")
    shown = time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([merged - start, shown - merged, peak]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=1000)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        return write_runs(options.write, options.processes)
    if options.measure:
        return measure(options.measure[0], options.processes, Path(options.measure[1]))
    print("| case | processes | merge | show | peak | ms a process | within 10 s and 1 GB |")
    print("| --- " * 7 + "|")
    for case in CASES:
        for count in (options.processes // 10, options.processes):
            with tempfile.TemporaryDirectory() as folder:
                command = [sys.executable, __file__, "--processes", str(count)]
                if case == "ranks in a folder":
                    # Not in this process, whose peak its children would inherit.
                    subprocess.run([*command, "--write", Path(folder, "runs")], check=True)
                merge_s, show_s, peak = json.loads(subprocess.check_output([*command, "--measure", case, folder]))
            is_within = merge_s + show_s <= MOST_S and peak <= MOST_BYTES
            print(
                f"| {case} | {count:,} | {merge_s:.2f} s | {show_s:.2f} s | {peak / 1e6:,.0f} MB "
                f"| {(merge_s + show_s) / count * 1e3:.1f} | {'yes' if is_within else 'NO'} |",
                flush=True,
            )
    return None


if __name__ == "__main__":
    main()
