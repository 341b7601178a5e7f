"""Profiled cells leave nothing behind but the history, which is bounded. tests/stress has the long version."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from leaks import CELLS, before_and_after
from made_up import Run
from profiling import ENGINES

import jupyter_prof as jp
from jupyter_prof.profiler import history
from jupyter_prof.profiler.sizes import held_bytes


def test_cells_with_every_option_and_ending_leave_nothing_behind(kernel, native):
    kernel.check("from jupyter_prof.profiler import history; history.MOST_PROFILES = 2")
    before, after = before_and_after(kernel, list(CELLS), 2 * len(CELLS), 2 * len(CELLS))
    assert (after["counts"], after["hooks"]) == (before["counts"], before["hooks"])
    assert after["counts"]["profiles"] == 2 and after["counts"]["runs"] <= 1


def test_a_report_stays_on_the_page_when_the_kernel_lets_go_of_its_widget(kernel):
    kernel.check("from jupyter_prof.profiler import history; history.MOST_PROFILES = 1")
    replies = [kernel.check(f"%%profile\nx = {number}", allow_stdin=True) for number in range(3)]
    kinds = [kind for reply in replies for kind, _ in reply.messages]
    held = kernel.value("len(__import__('comm').get_comm_manager().comms)")
    assert "comm_close" not in kinds and held == kinds.count("comm_open") / 3


@pytest.mark.parametrize("engine", ENGINES)
def test_a_profile_that_leaves_the_history_is_freed_without_the_collector(monkeypatch, engine):
    monkeypatch.setattr(history, "_entries", [])
    gc.disable()
    try:
        with jp.Profiler(quiet=True, **engine) as profiler:
            for _ in jp.steps(range(5)):
                jp.track("train", "loss", 0.5)
        profile, profiler.profile = profiler.profile, None
        assert profile._repr_mimebundle_() and profile.lines is not None
        gone = [weakref.ref(each) for each in (profile, profile._recording, profile._recording.costs.time_s)]
        del profile
        history._entries.clear()
        assert [each() for each in gone] == [None] * 3
    finally:
        gc.enable()


def test_the_history_counts_tracked_values_and_dataframes(monkeypatch):
    monkeypatch.setattr(history, "_entries", [])
    monkeypatch.setattr(history, "MOST_BYTES", 2_000_000)
    for _ in range(3):
        with jp.Profiler(quiet=True):
            for _ in range(3):
                jp.track("model", "weights", np.random.default_rng(0).random(9000))
    assert len(jp.history()) == 2
    with jp.Profiler(quiet=True) as profiler:
        for _ in range(2000):
            with jp.annotate("load"):
                pass
    bare = history._entries[-1].size
    frame = profiler.profile.spans
    assert history._entries[-1].size >= bare + frame.memory_usage().sum()


def test_the_size_of_a_profile_is_close_to_what_it_holds():
    run = Run()
    for _ in range(3000):
        with run.step():
            for line in range(8):
                run.spend(0.001, ("work", f"x = f({line})"))

    def used():
        profile = jp.Profile(run.recording())
        assert profile._repr_mimebundle_() and len(profile.step_lines) and len(profile.steps)
        return profile

    used()
    tracemalloc.start()
    try:
        profile = used()
        gc.collect()
        traced = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    # pyarrow's memory, which pandas can use for text, is not traced.
    assert 0.8 * traced < held_bytes(profile) < 2 * traced
