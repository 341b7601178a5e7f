"""Threads that wait through many steps cost rows for the threads and for the steps, not for each pair."""

import threading

import numpy as np
import pytest

import jupyter_prof as jp
from jupyter_prof.analysis.steps.shares import StepShares
from jupyter_prof.backends.tracer.crowds import CROWD_NOTE, in_crowd, take_turns


def test_turns_keep_the_time_of_each_stay_and_of_each_line_in_each_step():
    random, shares = np.random.default_rng(0), StepShares(np.arange(10.0, 500))
    start, end = np.sort(random.random((2, 300)) * 520, axis=0)
    line, time_s = random.integers(0, 3, 300), end - start
    wait_s = time_s * random.random(300)
    stay, step, *pieces = take_turns(shares, line, start, end, time_s, wait_s)
    true_step, true_line, true_amounts = shares.spread(line, start, end, time_s, wait_s)
    assert len(stay) <= 300 + 3 * 490
    assert np.bincount(stay, pieces[0]) == pytest.approx(time_s, abs=1e-6)
    for piece, amount in zip(pieces, true_amounts, strict=True):
        by_cell = np.bincount((step + 1) * 3 + line[stay], piece, 1500)
        assert by_cell == pytest.approx(np.bincount((true_step + 1) * 3 + true_line, amount, 1500), abs=1e-6)


@pytest.mark.parametrize(("threads", "steps", "is_crowd"), [(32, 10_000, False), (500, 20, False), (500, 500, True)])
def test_only_many_threads_in_many_steps_are_a_crowd(threads, steps, is_crowd):
    found = in_crowd(StepShares(np.arange(steps + 1.0)), np.arange(threads), np.zeros(threads), np.full(threads, steps))
    assert found.tolist() == [False] + [is_crowd] * (threads - 1)


def test_a_crowd_is_noted_and_keeps_its_hits():
    pytest.importorskip("jupyter_prof._native")
    gate, ready = threading.Event(), threading.Semaphore(0)

    def work():
        ready.release()
        gate.wait()

    threads = [threading.Thread(target=work) for _ in range(150)]
    with jp.Profiler(exact=True, quiet=True) as profiler:
        for thread in threads:
            thread.start()
            ready.acquire()
        for _ in jp.steps(range(1000)):
            sum(range(1000))
        gate.set()
        for thread in threads:
            thread.join()
    profile = profiler.profile
    assert CROWD_NOTE in profile.notes
    assert profile.lines.hits[profile.lines.source == "gate.wait()"].tolist() == [150]
    assert len(profile._recording.costs) < 150 * 1000 / 4
    step = profile.step(900)
    assert step.lines.total_s[step.lines.source == "gate.wait()"].sum() >= 100 * step.wall_s
