"""What the profiler costs while it has little to do: `python benchmarks/idle.py [markers] [hardware] [schedule]`.

The speed of a shared machine drifts by more than these costs. So a figure is the median ratio of many short timings,
each to a plain one right beside it, and plain against plain shows the noise.
"""

import argparse
import contextlib
import platform
import statistics
import time
import timeit
from functools import partial
from itertools import pairwise

import overhead

import jupyter_prof as jp

CALLS = 20_000
STEPS, SETTLING_STEPS = 20, 3


def paired(plain, other, pairs):
    ratios = []
    for number in range(pairs):
        times = {each: each() for each in ((plain, other) if number % 2 else (other, plain))}
        ratios.append(times[other] / times[plain])
    return statistics.median(ratios)


def beside_noise(plain, other, pairs):
    return [f"{paired(plain, each, pairs):.3f}×" for each in (other, lambda: plain())]


class Nothing:
    def __init__(self, name, color=None, category=None):
        self.name = name

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        pass

    def step(self, label=None, items=None):
        pass


def nothing():
    pass


def no_mark(name):
    pass


def no_step(label=None, items=None):
    pass


def passing_on(function):
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


def markers(pairs):
    """Each beside one that takes the same arguments and does nothing."""
    names = globals() | {
        "annotate": jp.annotate,
        "mark": jp.mark,
        "step": jp.step,
        "profiler": jp.Profiler(enabled=False),
    }
    names |= {"blank": Nothing("load"), "loading": jp.annotate("load")}
    names |= {"wrapped": passing_on(nothing), "decorated": jp.annotate("load")(nothing)}
    cases = {
        '`with annotate("load")`': ('with Nothing("load"): pass', 'with annotate("load"): pass'),
        "`annotate` with a colour": ('with Nothing("load", "red"): pass', 'with annotate("load", "red"): pass'),
        "`with loading`, made earlier": ("with blank: pass", "with loading: pass"),
        "a call under `@annotate`": ("wrapped()", "decorated()"),
        '`mark("done")`': ('no_mark("done")', 'mark("done")'),
        "`step()`": ("no_step()", "step()"),
        "`profiler.step()`": ("blank.step()", "profiler.step()"),
        "`step()`, against a function without parameters": ("nothing()", "step()"),
    }
    rows = []
    for label, statements in cases.items():
        plain, ours = (partial(timeit.Timer(each, globals=names).timeit, CALLS) for each in statements)
        rows.append([label, *beside_noise(plain, ours, pairs), f"{min(ours() for _ in range(9)) / CALLS * 1e9:.0f} ns"])
    overhead.table(["with no profile running", "against doing nothing", "plain", "each"], rows)


def tiny(value):
    return value + 1


def calls():
    total = 0
    for _ in range(20_000):
        total = tiny(total)


def arithmetic():
    total = 0
    for number in range(20_000):
        total += number * number % 7


def library():
    return statistics.variance(range(3000))


def hardware(pairs):
    """The samplers run beside a loop that never lets go of the GIL by itself, which is the worst case."""
    from jupyter_prof.backends.hardware import HardwareBackend
    from jupyter_prof.contract.context import Context
    from jupyter_prof.contract.options import Options

    def lost_share(is_sampling):
        """The time in which the loop stood still, which is far steadier than its speed."""
        backend = HardwareBackend()
        backend.prepare(Context(Options(), None))
        if is_sampling:
            backend.start()
        lost_s, began = 0.0, time.perf_counter()
        before = began
        while (now := time.perf_counter()) < began + 1:
            lost_s += (now - before) * (now - before > 5e-6)
            before = now
        backend.stop()
        return 1 / (1 - lost_s / (now - began))

    def whole_run(**options):
        with jp.Profiler(quiet=True, **options):
            began = time.perf_counter()
            for _ in range(300):
                arithmetic()
            return time.perf_counter() - began

    rows = [
        ["time for which a loop is held up", *beside_noise(lambda: lost_share(False), lambda: lost_share(True), 7)],
        ["a whole profiled run", *beside_noise(whole_run, lambda: whole_run(hardware=True), pairs // 4)],
    ]
    overhead.table(["`--hardware`", "with against without", "plain"], rows)


def in_a_loop(work, profiler):
    stamps = []
    with profiler:
        for _step in range(STEPS):
            work()
            stamps.append(time.perf_counter())
    return stamps


def marked(work, profiler):
    stamps = []
    with profiler:
        for _step in range(STEPS):
            work()
            stamps.append(time.perf_counter())
            jp.step()
    return stamps


def step_s(loop, work, profiler):
    """The median step, from a little after an early window."""
    stamps = loop(work, profiler)[SETTLING_STEPS:]
    return statistics.median(after - before for before, after in pairwise(stamps))


def schedule(pairs):
    early, late = jp.schedule(active=2, repeat=1), jp.schedule(wait=STEPS, active=1)
    cases = {
        "before the window": (in_a_loop, jp.Profiler(schedule=late, quiet=True)),
        "after it": (in_a_loop, jp.Profiler(schedule=early, quiet=True)),
        "after it, `--exact`": (in_a_loop, jp.Profiler(schedule=early, exact=True, quiet=True)),
        "after it, `jp.step()`": (marked, jp.Profiler(schedule=early, quiet=True)),
        "plain": (in_a_loop, contextlib.nullcontext()),
    }
    rows = []
    for work in (calls, arithmetic, library):
        plain = partial(step_s, in_a_loop, work, contextlib.nullcontext())
        ratios = [paired(plain, partial(step_s, loop, work, profiler), pairs) for loop, profiler in cases.values()]
        rows.append([f"{work.__name__}, {plain() * 1000:.1f} ms", *(f"{each:.3f}×" for each in ratios)])
    overhead.table(["a step of", *cases], rows)


def main():
    parts = {each.__name__: each for each in (markers, hardware, schedule)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--pairs", type=int, default=41)
    arguments = parser.parse_args()
    print(f"Python {platform.python_version()}, {platform.machine()}.\n")
    for name in arguments.parts:
        parts[name](arguments.pairs)


if __name__ == "__main__":
    main()
