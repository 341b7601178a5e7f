"""Loops that only collect a pool's results."""

import pytest
from made_up import Library, Run

from jupyter_prof.analysis.findings import find

WAIT = Library("threading.py", "Condition.wait")
JOB, STALL = ("job", "time.sleep(0.02)"), ("job", "time.sleep(0.3)")


def collect(loop, waiter, jobs, in_order=True, measured=True, workers=4):
    """Each job is a list of its lines with their seconds. A line's time is shared out among the steps it lasts for."""
    free, spans, ends = [0.0001 * worker for worker in range(workers)], [], []
    for job in jobs:
        worker = free.index(min(free))
        for line, seconds in job:
            spans.append((f"pool_{worker}", line, free[worker], free[worker] + seconds))
            free[worker] += seconds
        ends.append(free[worker])
    run, hits = Run(loop), []
    for step, end in enumerate(ends if in_order else sorted(ends)):
        start, stop = run.now, max(end, run.now + 1e-5)
        with run.step():
            for thread, line, begins, finishes in spans * measured:
                if (seconds := min(stop, finishes) - max(start, begins)) > 0:
                    run.spend(seconds, line, thread=thread, waiting=True)
                    hits += [(step, thread, line)] * (begins < start)
            run.spend(stop - start, waiter, WAIT, waiting=True)
    for step, thread, line in hits:  # A line that goes on from an earlier step has no new hit.
        run._costs[step, run._lanes[thread], run._nodes[-1, line]][0] -= 1
    return find(run.totals())


def jobs(stalled=None):
    return [[(JOB, 0.02), *[(STALL, 0.3)] * (index == stalled)] for index in range(80)]


LOOPS = [("for r in pool.map(job, items)", "for r in pool.map(job, items):"), ("for f in futures", "f.result()")]


@pytest.mark.parametrize("workers", [2, 4, 16])
@pytest.mark.parametrize("loop", LOOPS)
def test_the_number_of_workers_is_no_rhythm(loop, workers):
    assert [each.message for each in collect(*loop, jobs(), workers=workers)] == [
        f"Steady cost: `time.sleep(0.02)` in `job`, 100%, spent waiting, in {workers} threads."
    ]


def test_nor_is_that_of_processes():
    (found,) = collect(*LOOPS[0], jobs(), measured=False)
    assert found.message == "Steady cost: `for r in pool.map(job, items)`, 100%, spent waiting."


def test_a_stall_that_holds_up_no_step_is_a_hotspot():
    steady, stall = collect("for f in as_completed(fs)", "for f in as_completed(fs):", jobs(33), in_order=False)
    assert steady.message.startswith("Steady cost: `time.sleep(0.02)`")
    assert stall.message.startswith("Hotspot: `time.sleep(0.3)`")


@pytest.mark.parametrize(("measured", "source"), [(True, STALL[1]), (False, LOOPS[0][1])])
def test_a_stall_that_holds_up_a_step_is_a_spike(measured, source):
    found = collect(*LOOPS[0], jobs(33), measured=measured)
    assert [(each.kind, each.steps, each.source) for each in found if each.kind != "hotspot"] == [
        ("spike", [33], source)
    ]


def test_one_worker_s_rhythm_is_that_of_its_jobs():
    uneven = [[(JOB, 0.05 if index % 5 == 4 else 0.02)] for index in range(40)]
    assert [each.steps for each in collect(*LOOPS[0], uneven, workers=1) if each.kind == "periodic"] == [
        list(range(4, 40, 5))
    ]


def test_a_loop_that_hands_out_work_in_each_step_keeps_its_rhythm():
    run = Run()
    for step in range(40):
        seconds = 0.05 if step % 5 == 4 else 0.02
        with run.step():
            run.spend(1e-4, "futures = [pool.submit(job, part) for part in parts]")
            for thread in "abcd":
                run.spend(seconds, JOB, thread=thread, waiting=True)
            run.spend(seconds, "wait(futures)", WAIT, waiting=True)
    assert [each.source for each in find(run.totals()) if each.kind == "periodic"] == [JOB[1]]
