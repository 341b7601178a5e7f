"""`python ordeal.py SCENARIO FIRST_SEED COUNT` profiles hazards with the sampler at its highest rate.

A scenario is a hazard's name, `mixed`, `turns`, `interrupts`, `places` (of interrupts) or `shutdown`.
The seed picks the work and the options.
"""

import contextlib
import faulthandler
import gc
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from functools import partial
from random import Random

import hazards

import jupyter_prof as jp
from jupyter_prof import _native

WATCHED = [hazards.leaf, hazards.spin, hazards.consumes, hazards.suspends, hazards.counts, hazards.descend]
IN_BACKGROUND = [each for each in hazards.ALL if each not in (hazards.forks, hazards.long_steps)]


def any_options(chance, folder):
    choices = {
        "exact": (0.5, True),
        "buffer_mb": (0.7, 1),
        "schedule": (0.25, chance.choice(["wait=1,active=1", "wait=40,warmup=1,active=9", "active=3,repeat=1"])),
        "output_dir": (0.4, folder),
        "memory": (0.2, sys.platform == "linux"),
        "nvtx": (0.3, sys.platform != "darwin"),
        "sync": (0.1, True),
        "level": (0.2, chance.choice(["marks", "functions", "all"])),
        "functions": (0.5, chance.sample(WATCHED, 3)),
        "step": (0.15, hazards.spin),
    }
    options = {name: value for name, (share, value) in choices.items() if chance.random() < share}
    if options.get("level") in ("marks", "functions"):
        options = {name: value for name, value in options.items() if name not in ("functions", "sync", "memory")}
    return options | {"quiet": True} | ({"keep_files": True} if "output_dir" in options else {})


def any_work(chance, scenario):
    """A function without arguments, which gives the same result each time."""
    named = [each for each in hazards.ALL if each.__name__ == scenario]
    chosen, seed = named or chance.sample(hazards.ALL, 3), chance.random()
    # A child must not inherit a lock that another thread holds.
    if not named and hazards.forks not in chosen and chance.random() < 0.6:
        return lambda: hazards.in_threads([partial(each, Random(seed)) for each in chosen])
    return lambda: [each(Random(seed)) for each in chosen]


def hooks():
    tools = [sys.monitoring.get_tool(each) for each in range(6)] if hasattr(sys, "monitoring") else []
    return sys.gettrace(), sys.getprofile(), tools, len(gc.callbacks), jp.is_tracking()


def check(profile, folder):
    # A note on a fault of ours names the error's type.
    faults = [each for each in profile.notes if "Error" in each or "stopped early" in each]
    assert profile.engine == "native" and not faults, profile.notes
    assert (profile.lines.self_s >= 0).all() and (profile.steps.duration_s >= 0).all()
    assert (profile.spans.duration_s >= 0).all() and str(profile)
    # Loading checks all that the analysis takes for granted.
    profile.save(path := os.path.join(folder, "saved.jprof"))
    assert jp.load(path).lines.hits.sum() == profile.lines.hits.sum()
    if profile.folder and (journal := profile.folder / "journal.jprofj").exists() and journal.stat().st_size > 100:
        assert str(jp.load(journal))


def undisturbed(work, options, folder):
    expected, before = work(), hooks()
    with jp.Profiler(**options) as profiler:
        result = work()
    assert result == expected and hooks() == before, (result, expected, hooks())
    check(profiler.profile, folder)


def interrupted(chance, options, folder):
    """Many times over: in the start, the work, the stop or the report. A later profile must be none the worse."""
    is_armed, before = False, hooks()

    def interrupt(*_):
        nonlocal is_armed
        if is_armed:
            is_armed = False
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    # A hook that an interrupt lands in hands it on as this signal.
    signal.signal(signal.SIGINT, lambda *_: None)
    # Python itself reports an interrupt that lands in a finalizer.
    sys.unraisablehook = lambda _: None
    longest_s = 0.05
    for _ in range(15):
        profiler, start = jp.Profiler(**options), time.monotonic()
        with contextlib.suppress(KeyboardInterrupt):
            is_armed = True
            signal.setitimer(signal.ITIMER_REAL, 1e-6 + longest_s * chance.random() ** 3)
            with profiler:
                for _ in jp.steps(range(100)):
                    hazards.spin(50)
            str(profiler.profile)
            is_armed, longest_s = False, time.monotonic() - start
        assert hooks() == before, hooks()
    undisturbed(partial(hazards.spin, 1000), options, folder)


def interrupt_at(place, options):
    """At the start of a function or after a call into C, where Python looks for signals. Returns whether it came."""

    def count(_frame, event, _argument):
        nonlocal place
        place -= event in ("call", "c_return")
        if place < 0:
            raise KeyboardInterrupt

    profiler, before = jp.Profiler(**options), hooks()
    with contextlib.suppress(KeyboardInterrupt):
        sys.setprofile(count)
        with profiler:
            jp.step()
    sys.setprofile(None)
    assert hooks() == before, hooks()
    return place < 0


def interrupted_everywhere(chance, options, folder):
    """Closely through the start and the stop, and then ever more widely through the making of the profile."""
    sys.unraisablehook, place = lambda _: None, 0
    undisturbed(partial(hazards.spin, 10), options, folder)
    while interrupt_at(place, options):
        place += chance.randint(1, 3 + place // 20)
    undisturbed(partial(hazards.spin, 1000), options, folder)


def in_turns(chance, folder):
    """Short runs start in the middle of other threads' work, and some are stopped by yet another thread."""
    chosen, seed, is_over = chance.sample(IN_BACKGROUND, 3), chance.random(), False
    expected, wrong = {each: each(Random(seed)) for each in chosen}, []

    def repeat(hazard):
        while not is_over:
            wrong.extend([hazard] * (hazard(Random(seed)) != expected[hazard]))

    workers, before = [threading.Thread(target=repeat, args=[each], daemon=True) for each in chosen], hooks()
    for each in workers:
        each.start()
    profilers = [jp.Profiler(**any_options(chance, folder)) for _ in range(4)]
    for profiler in profilers:
        stopper = threading.Timer(chance.random() / 20, profiler.stop)
        with profiler:
            stopper.start()
            for _ in jp.steps(range(chance.choice([3, 300]))):
                hazards.spin(100)
        stopper.join()
    is_over = True
    for each in workers:
        each.join()
    assert not wrong and hooks() == before, (wrong, hooks())
    for profiler in profilers:
        check(profiler.profile, folder)


def shut_down(chance, options):
    """The interpreter ends during a profile, which daemon threads go on running in."""

    def for_ever(hazard):
        with contextlib.suppress(RuntimeError):
            while True:
                hazard(Random(1))

    # Before 3.14, a daemon thread that is ended inside a greenlet can crash with no profiler too: see docs/limits.md.
    in_daemons = [each for each in IN_BACKGROUND if each is not hazards.greenlets or sys.version_info >= (3, 14)]
    for hazard in chance.sample(in_daemons, 2):
        threading.Thread(target=for_ever, args=[hazard], daemon=True).start()
    jp.Profiler(**options).start()
    hazards.markers(chance)
    if chance.random() < 0.6:
        # As when the handler that stops the profile is itself interrupted.
        sys.modules["atexit"]._clear()


def main(scenario, first_seed, count):
    faulthandler.enable()
    warnings.simplefilter("ignore", DeprecationWarning)
    sys.setrecursionlimit(20_000)
    threading.stack_size(16 << 20)
    _native.fix_interval(1)
    for seed in range(first_seed, first_seed + count):
        chance, folder = Random(f"{scenario} {seed}"), tempfile.mkdtemp(dir=".")
        options = any_options(chance, folder)
        print(f"seed {seed}: {sorted(options)}", flush=True)
        sys.setswitchinterval(chance.choice([1e-5, 5e-3]))
        if scenario == "shutdown":
            shut_down(chance, options)
        elif scenario == "interrupts":
            interrupted(chance, options, folder)
        elif scenario == "turns":
            sys.setswitchinterval(1e-5)
            in_turns(chance, folder)
        elif scenario == "places":
            interrupted_everywhere(chance, options, folder)
        else:
            undisturbed(any_work(chance, scenario), options, folder)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
