"""What an NVTX range costs with no tool, between profiles, and when it is heard: `python benchmarks/listener.py`.

NVTX settles on a tool once, so each of the two has a process. A figure is the median of several rounds.
"""

import argparse
import ctypes
import json
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import overhead

import jupyter_prof as jp

RANGES, MOST_NS = 200_000, 100
FROM_C = {
    "C, push and pop of a name": "named",
    "C, in a domain, with a registered name, colour and payload": "registered",
    "C, start and end": "started",
}
FROM_PYTHON = {
    "Python, `with made_earlier`": "with made_earlier: pass",
    'Python, `with nvtx.annotate("load")`': 'with nvtx.annotate("load"): pass',
}


def compile_library(folder):
    import nvidia

    [header, *_] = (file for each in nvidia.__path__ for file in Path(each).glob("*/include/nvtx3/nvToolsExt.h"))
    library, source = Path(folder, "listener.so"), Path(__file__).with_suffix(".c")
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "-I", header.parents[1], source, "-o", library, "-ldl"], check=True
    )
    return library


def cases(library):
    import nvtx

    names = {"nvtx": nvtx, "made_earlier": nvtx.annotate("load")}
    found = {label: partial(getattr(ctypes.CDLL(library), name), RANGES) for label, name in FROM_C.items()}
    timers = {label: timeit.Timer(each, globals=names) for label, each in FROM_PYTHON.items()}
    return found | {label: partial(timer.timeit, RANGES) for label, timer in timers.items()}


def each_ns(emit):
    began = time.thread_time_ns()
    emit()
    return (time.thread_time_ns() - began) / RANGES


def heard(emit):
    """The cost of a range, and the seconds from the end of the code to the profile."""
    with jp.Profiler(nvtx=True, quiet=True, level="marks") as profiler:
        cost_ns = each_ns(emit)
        ended = time.perf_counter()
    after_s = time.perf_counter() - ended
    if (count := int((profiler.profile.spans.kind == "range").sum())) != RANGES:
        sys.exit(f"Only {count:,} of {RANGES:,} ranges were heard: {profiler.profile.notes}")
    return cost_ns, after_s


def measure(library, listens, rounds):
    if listens:
        with jp.Profiler(nvtx=True, quiet=True):
            pass
    results = {}
    for label, emit in cases(library).items():
        results[label] = [statistics.median(each_ns(emit) for _ in range(rounds))]
        if listens:
            results[label] += map(statistics.median, zip(*(heard(emit) for _ in range(rounds)), strict=True))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(measure(arguments.child[0], arguments.child[1] == "listens", arguments.rounds)))
        return
    if sys.platform != "linux":
        print("The NVTX listener needs Linux.")
        return
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, f"--rounds={arguments.rounds}", "--child", compile_library(folder)]
        plain, ours = (json.loads(subprocess.check_output([*command, each])) for each in ("plain", "listens"))
    print(f"A whole range, on Python {platform.python_version()}, {platform.machine()}.\n")
    rows = [
        [label, *(f"{each:.0f} ns" for each in (*plain[label], between_ns, heard_ns)), f"{1000 * after_s:.0f} ms"]
        for label, (between_ns, heard_ns, after_s) in ours.items()
    ]
    overhead.table(["from", "no tool", "between profiles", "heard", f"to analyse {RANGES:,}"], rows)
    dearest_ns = max(ours[label][1] for label in FROM_C)
    print(f"From C, a heard range costs up to {dearest_ns:.0f} ns. The target is at most {MOST_NS} ns.")


if __name__ == "__main__":
    main()
