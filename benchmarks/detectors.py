"""Hit and false-alarm rates of the findings on generated runs, and how long they take on a long one.

python benchmarks/detectors.py [--runs 100] [--show-errors]
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from jupyter_prof.analysis.findings import find
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model import recording as model
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.finding import Finding

SIZES = (20, 30, 60, 200, 1000)


@dataclass
class Planted:
    kind: str
    extra: Floats
    """For each step, in usual steps."""
    line: int = 0


def warmup(rng: Generator, size: int) -> Planted:
    return Planted("warmup", (np.arange(size) == 0) * rng.uniform(2, 10))


def long_warmup(rng: Generator, size: int) -> Planted:
    steps = np.arange(size)
    return Planted("warmup", (steps < rng.integers(2, 6)) * rng.uniform(2, 4) * (1 + 2 * 0.5**steps))


def periodic(rng: Generator, size: int) -> Planted:
    period = int(rng.integers(3, size // 4))
    return Planted("periodic", (np.arange(size) % period == rng.integers(1, period)) * rng.uniform(2, 6))


def twice(rng: Generator, size: int) -> Planted:
    epoch = -(-size // 3)
    return Planted("periodic", np.isin(np.arange(size), [epoch - 1, 2 * epoch - 1]) * rng.uniform(3, 10))


def spike(rng: Generator, size: int) -> Planted:
    return Planted("spike", (np.arange(size) == rng.integers(3, size)) * rng.uniform(4, 20))


def growth(rng: Generator, size: int) -> Planted:
    return Planted("growth", np.linspace(0, 1, size) ** rng.choice([1, 2]) * rng.uniform(1.5, 5))


def small_growth(rng: Generator, size: int) -> Planted:
    return Planted("growth", np.linspace(0, rng.uniform(0.15, 0.4), size))


def shift(rng: Generator, size: int) -> Planted:
    return Planted("growth", (np.arange(size) >= rng.integers(size // 4, 3 * size // 4)) * rng.uniform(1.5, 4))


Plant = Callable[[Generator, int], Planted]
CAUSES: dict[str, tuple[list[Plant], bool]] = {
    "warm-up of one step": ([warmup], True),
    "warm-up of 2–5 steps": ([long_warmup], True),
    "periodic, any offset": ([periodic], True),
    "periodic, two occurrences": ([twice], True),
    "one spike": ([spike], True),
    "growth": ([growth], True),
    "level shift": ([shift], True),
    "growth of 15–40% of a step": ([small_growth], False),
    "warm-up, periodic, spike and growth at once": ([warmup, periodic, spike, growth], False),
}
"""What is planted, and whether it is also tried inside a line that has a steady cost."""


def quiet(rng: Generator, time_s: Floats) -> tuple[Floats, Floats]:
    return time_s * rng.lognormal(0, 0.05, time_s.shape), np.zeros_like(time_s)


def jittery(rng: Generator, time_s: Floats) -> tuple[Floats, Floats]:
    return time_s * rng.lognormal(0, 0.2, time_s.shape) * rng.lognormal(0, 0.15, time_s.shape[1]), np.zeros_like(time_s)


def heavy_tailed(rng: Generator, time_s: Floats) -> tuple[Floats, Floats]:
    return time_s * (1 + 0.1 * np.abs(rng.standard_t(3, time_s.shape))), np.zeros_like(time_s)


def uneven(rng: Generator, time_s: Floats) -> tuple[Floats, Floats]:
    """Each step works on an item of its own size, as in a loop over files."""
    return quiet(rng, time_s * rng.lognormal(0, 0.5, time_s.shape[1]))


def drifting(rng: Generator, time_s: Floats) -> tuple[Floats, Floats]:
    """The machine's speed wanders over a range of 1.6×."""
    walk = np.cumsum(rng.normal(size=time_s.shape[1]))
    return quiet(rng, time_s * 1.6 ** ((walk - walk.min()) / np.ptp(walk)))


def contended(rng: Generator, time_s: Floats) -> tuple[Floats, Floats]:
    """Three times a second another process takes the CPU for 2–20 ms, and for a part of the run half of it."""
    time_s, size = quiet(rng, time_s)[0], time_s.shape[1]
    start, stop = np.sort(rng.integers(0, size + 1, 2))
    wait_s = rng.poisson(3 * time_s) * rng.uniform(0.002, 0.02, time_s.shape)
    wait_s[:, start:stop] += time_s[:, start:stop]
    return time_s + wait_s, wait_s


NOISES = {
    "quiet": quiet,
    "jittery": jittery,
    "heavy-tailed": heavy_tailed,
    "uneven items": uneven,
    "drifting": drifting,
    "contended": contended,
}


def record(time_s: Floats, wait_s: Floats) -> model.Recording:
    """A cell whose line `i + 1` takes `time_s[i]` in each step."""
    lines, size = time_s.shape
    step, line = np.nonzero(time_s.T)
    duration_s = time_s.sum(axis=0)
    return model.Recording(
        engine="native",
        wall_s=float(duration_s.sum()),
        sources=(model.Source("Cell In[1]", "\n".join(f"work_{i}()" for i in range(lines))),),
        functions=(model.Function("<module>", 0, 1, has_row=False),),
        sites=model.Sites.from_rows((0, i + 1, True) for i in range(lines)),
        nodes=model.Nodes.from_rows((model.NO_PARENT, i) for i in range(lines)),
        costs=model.Costs(step, np.zeros_like(step), line, np.ones_like(step), time_s[line, step], wait_s[line, step]),
        steps=model.Steps(np.arange(size), np.cumsum(duration_s) - duration_s, duration_s, np.zeros(size)),
    )


def generate(
    rng: Generator, plants: list[Plant], noise: str, inside: bool, size: int
) -> tuple[model.Recording, list[Planted]]:
    """One to five steady lines share a step of 10–100 ms."""
    step_s = 10 ** rng.uniform(-2, -1)
    rows = [np.full(size, share * step_s) for share in rng.dirichlet(np.ones(rng.integers(1, 6)))]
    planted = [plant(rng, size) for plant in plants]
    for cause in planted:
        # A single slow step counts for less in a long run. It is planted large enough to be 3% of the run.
        extra_s = cause.extra * step_s * max(1, 0.03 * size / cause.extra.sum())
        if not inside:
            rows.append(np.zeros(size))
        cause.line = len(rows)
        rows[-1] = rows[-1] + extra_s
    return record(*NOISES[noise](rng, np.array(rows))), planted


def names(finding: Finding, cause: Planted) -> bool:
    """The kind and the line are right, and so is every step. Growth has no exact steps."""
    is_same = finding.kind == cause.kind and finding.line == cause.line
    return is_same and (cause.kind == "growth" or finding.steps == np.flatnonzero(cause.extra).tolist())


def trial(plants: list[Plant], noise: str, inside: bool, runs: int, show_errors: bool) -> tuple[float, float]:
    """The share of the planted causes that are named, and the share of runs that blame an innocent line."""
    hits = alarms = 0
    for seed in range(runs):
        recording, planted = generate(np.random.default_rng(seed), plants, noise, inside, SIZES[seed % len(SIZES)])
        anomalies = [finding for finding in find(Totals(recording)) if finding.kind != "hotspot"]
        named = sum(any(names(finding, cause) for finding in anomalies) for cause in planted)
        alarm = any(finding.line not in [cause.line for cause in planted] for finding in anomalies)
        hits, alarms = hits + named, alarms + alarm
        if show_errors and (alarm or named < len(planted)):
            truth = [(cause.kind, cause.line, np.flatnonzero(cause.extra)[:4].tolist()) for cause in planted]
            print(f"  {noise}, seed {seed}, {len(recording.steps)} steps: {truth} {[f.message for f in anomalies]}")
    return hits / (runs * len(plants) or 1), alarms / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="for each cell of the table")
    parser.add_argument("--show-errors", action="store_true", help="print each miss and each false alarm")
    options = parser.parse_args()
    print(f"| planted | {' | '.join(NOISES)} |\n|{' --- |' * (len(NOISES) + 1)}")
    false_alarms = []
    for name, (plants, also_inside) in CAUSES.items():
        for inside in (False, True)[: 1 + also_inside]:
            results = [trial(plants, noise, inside, options.runs, options.show_errors) for noise in NOISES]
            false_alarms.append([alarms for _, alarms in results])
            print(f"| {name}{', inside a steady line' * inside} | {' | '.join(f'{h:.0%}' for h, _ in results)} |")
    on_noise = [trial([], noise, False, 5 * options.runs, options.show_errors)[1] for noise in NOISES]
    for name, rates in (("beside a planted cause", np.mean(false_alarms, axis=0)), ("on pure noise", on_noise)):
        print(f"| **false alarms {name}** | {' | '.join(f'{rate:.1%}' for rate in rates)} |")

    recording, _ = generate(np.random.default_rng(0), [warmup, periodic, spike, growth], "jittery", False, 200_000)
    start = time.perf_counter()
    find(Totals(recording))
    print(f"\n200,000 steps of {len(recording.sites)} lines: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
