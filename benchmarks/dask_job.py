"""What `--dask` costs on jobs of 1,000 short tasks: `python benchmarks/dask_job.py [--rounds N] [job ...]`.

The method is that of overhead.py: plain and profiled runs alternate in one process, and a figure is the median of the
paired ratios. A task is about 1 ms of Python, and a `LocalCluster` has two workers of one thread.
"""

import argparse
import gc
import statistics
import time

from overhead import table
from shell import Shell

SETUP = """
import dask, distributed

def task(seed):
    total = seed
    for i in range(25_000):
        total += i * i % 7
    return total

cluster = distributed.LocalCluster(
    n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
    scheduler_kwargs={"dashboard": False},
)
client = distributed.Client(cluster)
"""
JOBS = {
    "Client.map": "client.gather(client.map(task, range(1000), pure=False))",
    "dask.delayed": "dask.compute(*map(dask.delayed(task), range(1000)))",
}
TOOLS = {"plain": "", "--dask": "%%profile --dask\n"}


class Bench(Shell):
    def __init__(self):
        super().__init__(SETUP)

    def run(self, job, magic):
        """The cell's time, and the times before and after it."""
        # The scheduler is still forgetting the last run's tasks.
        while self.shell.user_ns["cluster"].scheduler.tasks:
            time.sleep(0.02)
        time.sleep(0.2)
        gc.collect()
        self.stamps.clear()
        began = time.perf_counter()
        self.execute(f"{magic}stamp()\nresults = {JOBS[job]}\nstamp();")
        return self.stamps[1] - self.stamps[0], self.stamps[0] - began, time.perf_counter() - self.stamps[1]

    def paired(self, job, magic, rounds):
        self.run(job, magic)
        rows = []
        for number in range(rounds):
            side = -1 if number % 2 else 1
            plain, measured = [self.run(job, each) for each in ["", magic][::side]][::side]
            rows.append((measured[0] / plain[0], plain[0], *measured[1:]))
        return [statistics.median(each) for each in zip(*rows, strict=True)]


def measure(jobs=tuple(JOBS), rounds=11):
    bench, rows = Bench(), []
    try:
        for job in jobs:
            (noise, plain_s, *_), (ratio, _, *around_s) = (bench.paired(job, each, rounds) for each in TOOLS.values())
            around = [f"{1000 * each:.0f} ms" for each in around_s]
            rows.append([job, f"{plain_s:.2f} s", f"{noise:.2f}×", f"{ratio:.2f}×", *around])
    finally:
        bench.execute("client.close(); cluster.close()")
    table(["1,000 tasks of", "takes", *TOOLS, "before the cell", "after it, with the report"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    measure(arguments.jobs, arguments.rounds)


if __name__ == "__main__":
    main()
