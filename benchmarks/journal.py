"""What the journal of `--output-dir` costs: `python benchmarks/journal.py [workload ...]`.

Each workload's cell is repeated for some seconds under one profile, in a process of its own. The processor time of the
journal's thread is a bound on how long it holds the GIL. The loss is the most that a kill could have cost: the time
from the end of one record until the next was in the file.
"""

import importlib.util
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from overhead import NEEDS, WORKLOADS, Bench

from jupyter_prof.formats import journal

SECONDS = 5


def measure(workload):
    bench, flushes, append = Bench(workload), [], journal.Writer.append
    repeats = max(round(SECONDS / bench.run("plain")[0]), 1)

    def append_and_look(writer, part):
        append(writer, part)
        flushes.append((time.monotonic(), time.thread_time(), part.start_s, path().stat().st_size))

    journal.Writer.append = append_and_look
    with tempfile.TemporaryDirectory() as folder:

        def path():
            return next(Path(folder).glob(f"*/{journal.FILE_NAME}"))

        bench.shell.user_ns["begin"] = lambda: bench.stamps.append(time.monotonic())
        bench.execute(f"%%profile -q --output-dir {folder}\nbegin()\n" + f"{bench.cell}\n" * repeats)
    if len(flushes) < 3:
        return f"{workload:16} held the GIL, so it has only {len(flushes)} records"
    times, used_s, starts_s, sizes = zip(*flushes, strict=True)
    span_s = times[-1] - times[0]
    loss_s = max(moment - bench.stamps[-1] - start_s for moment, start_s in zip(times, starts_s, strict=True))
    cost_ms, growth_kb = 1e3 * (used_s[-1] - used_s[0]) / span_s, (sizes[-1] - sizes[0]) / 1e3 / span_s
    return f"{workload:16} {cost_ms:10.1f} {growth_kb:10.1f} {loss_s:10.2f}"


def main():
    if sys.argv[1:2] == ["--one"]:
        print(measure(sys.argv[2]))
        return
    print(f"{'workload':16} {'ms a second':>10} {'kB a second':>10} {'loss, s':>10}", flush=True)
    for workload in sys.argv[1:] or sorted(each.stem for each in WORKLOADS.glob("*.py")):
        if importlib.util.find_spec(NEEDS.get(workload, "numpy")):
            subprocess.run([sys.executable, __file__, "--one", workload], check=True)


if __name__ == "__main__":
    main()
