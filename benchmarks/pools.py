"""What `--workers` costs on jobs of 1,000 short tasks: `python benchmarks/pools.py [--rounds N] [job ...]`.

The method is that of overhead.py: plain and profiled runs alternate in one process, and a figure is the median of the
paired ratios. A task is about 1 ms of Python, and there are two workers.
"""

import argparse
import statistics
import time

from overhead import table
from shell import Shell

SETUP = """
import concurrent.futures, multiprocessing
from joblib import Parallel, delayed
from joblib.externals import loky

def task(seed):
    total = seed
    for i in range(25_000):
        total += i * i % 7
    return total

fork = multiprocessing.get_context("fork")
"""
JOBLIB = "Parallel(2{})(delayed(task)(i) for i in range(1000))"
JOBS = {
    "joblib": ("", JOBLIB.format("")),
    "joblib, no batches": ("", JOBLIB.format(", batch_size=1")),
    "joblib, new pool": ("loky.reusable_executor._executor.shutdown()", JOBLIB.format("")),
    "Pool.map, new pool": ("", "with fork.Pool(2) as pool: pool.map(task, range(1000))"),
    "ProcessPoolExecutor, new pool": (
        "",
        "with concurrent.futures.ProcessPoolExecutor(2, fork) as pool: list(pool.map(task, range(1000)))",
    ),
}
"""What is run before each, and the job."""
TOOLS = {"plain": "", "--workers": "%%profile --workers\n"}


class Bench(Shell):
    def __init__(self):
        super().__init__(SETUP + JOBLIB.format(""))

    def run(self, job, magic):
        """The cell's time, and the time around it."""
        before, code = JOBS[job]
        self.execute(before)
        self.stamps.clear()
        began = time.perf_counter()
        self.execute(f"{magic}stamp()\n{code}\nstamp();")
        inside_s = self.stamps[1] - self.stamps[0]
        return inside_s, time.perf_counter() - began - inside_s

    def paired(self, job, magic, rounds):
        self.run(job, magic)
        rows = []
        for number in range(rounds):
            order = ["", magic][:: -1 if number % 2 else 1]
            plain, measured = [self.run(job, each) for each in order][:: -1 if number % 2 else 1]
            rows.append((measured[0] / plain[0], plain[0], measured[1]))
        return [statistics.median(each) for each in zip(*rows, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    bench, rows = Bench(), []
    for job in arguments.jobs:
        (noise, plain_s, _), (ratio, _, around_s) = (
            bench.paired(job, each, arguments.rounds) for each in TOOLS.values()
        )
        rows.append([job, f"{plain_s:.2f} s", f"{noise:.2f}×", f"{ratio:.2f}×", f"{1000 * around_s:.0f} ms"])
    table(["1,000 tasks of", "takes", *TOOLS, "set-up and report"], rows)


if __name__ == "__main__":
    main()
