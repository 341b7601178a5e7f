"""Programs that are hard on the recorder. Each takes a `random.Random`, and its result depends on nothing else."""

import asyncio
import contextlib
import gc
import os
import sys
import threading
import time
import weakref

import jupyter_prof as jp


def leaf(number):
    return number % 7


def spin(count):
    total = 0
    for number in range(count):
        total += leaf(number)
    return total


def in_threads(functions):
    results = [None] * len(functions)

    def work(index):
        results[index] = functions[index]()

    threads = [threading.Thread(target=work, args=[index], daemon=True) for index in range(len(functions))]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    return results


def threads(chance):
    total = 0
    for _ in range(chance.choice([5, 40])):
        sizes = [chance.choice([0, 3, 300, 3000]) for _ in range(chance.choice([1, 4, 30]))]
        total += sum(in_threads([lambda size=size: spin(size) for size in sizes]))
    return total


def descend(depth, fails):
    if depth:
        return (ascend if depth % 3 else descend)(depth - 1, fails) + 1
    if fails:
        raise KeyError
    return spin(500)


def ascend(depth, fails):
    for _ in range(1):
        depth = descend(depth, fails)
    return depth


def endless(depth):
    return endless(depth + 1)


def recursion(chance):
    total = 0
    for _ in range(12):
        with contextlib.suppress(KeyError):
            total += descend(chance.choice([5, 110, 190, 700, 5000]), chance.random() < 0.3)
    with contextlib.suppress(RecursionError):
        endless(0)
    return total


MADE = """
def made_{0}(call):
    total = 0
    for item in (each for each in range({1})):
        total += call(item)
    return total
"""


def code_objects(chance):
    """Of the user's, which fill the tree, and of libraries, which are swept. Freeing some of it runs Python code."""
    total, references = 0, []
    for number in range(chance.choice([100, 900])):
        scope = {}
        exec(
            compile(MADE.format(number, chance.choice([0, 2, 60])), chance.choice(["made.py", "<made>"]), "exec"), scope
        )
        made = scope.pop(f"made_{number}")
        if number % 5 == 0:
            references.append(weakref.ref(made.__code__, lambda _: (spin(20), time.sleep(0))))
        total += made(leaf)
    return total


def greenlets(chance):
    """They switch to each other from any depth and from library code. Some end, some are killed, some are dropped."""
    from greenlet import GreenletExit, getcurrent, greenlet

    home, log, pool = getcurrent(), [], []

    def leave(_):
        log.append(spin(chance.choice([0, 5, 400])))
        (chance.choice([home, *filter(None, pool)])).switch()

    def work():
        for _ in range(chance.choice([1, 3, 40])):
            file = chance.choice(["made.py", "<made>", None, None])
            if file:
                eval(compile("[leave(each) for each in range(2)]", file, "eval"), {"leave": leave})
            else:
                sum(1 for _ in map(leave, range(2)))

    for _ in range(chance.choice([30, 300])):
        pool[:] = filter(None, pool)
        pool.append(greenlet(work))
        pool[-1].switch()
        other = chance.choice(pool)
        if other and chance.random() < 0.5:
            other.throw(GreenletExit)
        elif other:
            other.switch()
    for each in pool:
        each.throw(GreenletExit)
    return sum(log)


def forks(chance):
    """The child goes on in watched code, and some children profile it."""
    statuses = []
    for _ in range(3):
        size, profiles = chance.choice([10, 30_000]), chance.random() < 0.3
        statuses.append(spin(size))
        if child := os.fork():
            statuses.append(os.waitpid(child, 0)[1])
            continue
        status = 1
        try:
            jp.step()
            with jp.Profiler(quiet=True, enabled=profiles and threading.current_thread().name == "MainThread"):
                result = spin(size)
            status = result != statuses[-1]
        finally:
            os._exit(status)
    return statuses


async def waits(count):
    for number in range(count):
        await asyncio.sleep(0)
        yield spin(number % 5)


async def consumes(count):
    return sum([each async for each in waits(count)])


def tasks(chance):
    """Their spans are open, and they are suspended, while steps go by."""

    async def main():
        running = []
        for _ in jp.steps(range(chance.choice([50, 1200]))):
            running.append(asyncio.ensure_future(consumes(chance.choice([0, 2, 8, 100]))))
            if chance.random() < 0.2:
                chance.choice(running).cancel()
            await asyncio.sleep(0)
        return sum(each for each in await asyncio.gather(*running, return_exceptions=True) if isinstance(each, int))

    return asyncio.run(main())


class Pending:
    def __await__(self):
        yield


async def suspends():
    while True:
        await Pending()


def counts(limit):
    with contextlib.suppress(KeyError):
        for number in range(limit):
            yield leaf(number)


def generators(chance):
    """Resumed, thrown into, closed and dropped, also by another thread and by the collector."""
    alive, total = [], 0
    for number in range(chance.choice([300, 6000])):
        alive.append(suspends() if number % 2 else counts(chance.choice([1, 5, 1000])))
        alive[-1].send(None)
        index, fate = chance.randrange(len(alive)), chance.random()
        with contextlib.suppress(StopIteration, KeyError, RuntimeError):
            if fate < 0.005:
                in_threads([alive[index].close])
            elif fate < 0.3:
                cycle = [alive.pop(index)]
                cycle.append(cycle)
            elif fate < 0.4:
                alive[index].throw(KeyError())
            else:
                total += alive[index].send(None) or 1
    gc.collect(0)
    return total


def markers(chance):
    total = 0
    for _ in range(chance.choice([1, 5])):
        for number in jp.steps(range(chance.choice([10, 2500]))):
            marker = chance.choice([jp.step, jp.pause, jp.resume, jp.resume, lambda: jp.mark("here"), *[int] * 20])
            with jp.annotate("part") if number % 9 == 0 else contextlib.nullcontext():
                marker()
                total += spin(chance.choice([0, 0, 2, 200]))
    jp.resume()
    return total


def long_steps(chance):
    """Long enough for the journal's thread to take snapshots."""
    total, end = spin(chance.randrange(100)), time.monotonic() + (1.2 if jp.is_tracking() else 0)
    while time.monotonic() < end:
        spin(30)
        jp.step()
    return total


def buffers(chance):
    import numpy as np

    kept = [None] * 20
    for _ in range(400):
        size = chance.choice([10, 5000, 300_000])
        kept[chance.randrange(20)] = chance.choice([bytearray, np.ones, lambda size: [0] * size])(size)
    return sum(map(len, filter(lambda each: each is not None, kept)))


def other_tracers(chance):
    total = 0
    for _ in range(20):
        install = chance.choice([sys.settrace, sys.setprofile])
        install(lambda *_: None)
        try:
            total += spin(chance.choice([5, 3000]))
        finally:
            install(None)
    return total


ALL = [
    threads,
    recursion,
    code_objects,
    greenlets,
    forks,
    tasks,
    generators,
    markers,
    long_steps,
    buffers,
    other_tracers,
]
