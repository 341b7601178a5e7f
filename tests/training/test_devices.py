"""`--sync` and the devices that go unrecorded without it, on stand-ins for CUDA. test_real_frameworks.py has JAX."""

import sys
import time
from functools import partial
from types import ModuleType, SimpleNamespace

import pytest
from profiling import load, rows

import jupyter_prof as jp
from jupyter_prof.contract.errors import OptionError

WORK = """
    def queue(seconds):
        return gpu.launch(seconds)

    def main():
        for step in range(3):
            gpu.launch(0.03)
            queue(0.02)
            loss = gpu.item()
"""


class Gpu:
    """Its methods are this file's, which the runs skip as library code."""

    def __init__(self):
        self.done_at, self.is_started, self.is_capturing, self.waited_on = 0.0, True, False, set()

    def launch(self, seconds):
        self.done_at = max(self.done_at, time.monotonic()) + seconds

    @property
    def item(self):
        """It waits in C, as the real one does."""
        left_s = self.done_at - time.monotonic()
        return partial(time.sleep, left_s) if left_s > 0 else int

    def synchronize(self, index=1):
        self.waited_on.add(index)
        self.item()

    def as_torch(self):
        cuda = SimpleNamespace(
            is_initialized=lambda: self.is_started,
            device_count=lambda: 2,
            current_device=lambda: 1,
            is_current_stream_capturing=lambda: self.is_capturing,
            synchronize=self.synchronize,
        )
        return {"cuda": cuda, "_C": SimpleNamespace(_cuda_hasPrimaryContext=lambda index: index == 1)}

    def as_cupy(self):
        cuda = SimpleNamespace(
            driver=SimpleNamespace(ctxGetCurrent=lambda: int(self.is_started)),
            runtime=SimpleNamespace(deviceSynchronize=self.synchronize),
            get_current_stream=lambda: SimpleNamespace(is_capturing=lambda: self.is_capturing),
        )
        return {"cuda": cuda}


@pytest.fixture(params=["torch", "cupy"])
def gpu(request, monkeypatch, native):
    gpu, package = Gpu(), ModuleType(request.param)
    vars(package).update(getattr(gpu, f"as_{request.param}")())
    for name in ("torch", "jax", "cupy"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, request.param, package)
    gpu.package, gpu.name = package, {"torch": "CUDA", "cupy": "CuPy"}[request.param]
    return gpu


def profile(tmp_path, gpu, source=WORK, mentions_package=True, **options):
    namespace = load(tmp_path, source)
    namespace |= {"gpu": gpu, "launch": gpu.package if mentions_package else None}
    profiler = jp.Profiler(quiet=True, skip=__file__, **options)
    profiler(namespace["main"])()
    return profiler.profile


def test_without_sync_the_verdict_says_that_a_line_only_waits(tmp_path, gpu):
    found = profile(tmp_path, gpu)
    assert f"earlier {gpu.name} work" in found.findings[0].message and "`--sync`" in found.findings[0].message
    assert (found.findings[0].source, gpu.waited_on) == ("loss = gpu.item()", set())


def test_a_device_that_the_code_does_not_use_is_not_blamed(tmp_path, gpu):
    assert profile(tmp_path, gpu, mentions_package=False).findings[0].message.startswith("Steady cost")


def test_sync_moves_the_time_to_the_lines_that_queued_it(tmp_path, gpu):
    found = profile(tmp_path, gpu, sync=True)
    lines = rows(found)
    assert lines["gpu.launch(0.03)"].total_s >= 0.085 and lines["return gpu.launch(seconds)"].total_s >= 0.055
    assert lines["loss = gpu.item()"].total_s < 0.04
    assert [each for each in found.notes if f"waited for {gpu.name}" in each and "no longer overlaps" in each]
    assert gpu.waited_on == {1}


def test_sync_starts_no_device(tmp_path, gpu):
    gpu.is_started = False
    found = profile(tmp_path, gpu, sync=True)
    assert (gpu.waited_on, len(found.steps)) == (set(), 3)
    assert [each for each in found.notes if "no device to wait for" in each]


def test_sync_leaves_the_capture_of_a_graph_alone(tmp_path, gpu):
    gpu.is_capturing = True
    profile(tmp_path, gpu, sync=True)
    assert gpu.waited_on == set()


def test_a_device_that_fails_is_a_note(tmp_path, gpu):
    gpu.waited_on = None
    found = profile(tmp_path, gpu, sync=True)
    assert len(found.steps) == 3
    assert len([each for each in found.notes if each.startswith(f"--sync stopped waiting for {gpu.name}")]) == 1


def test_a_hot_loop_is_still_sampled(tmp_path, gpu):
    source = "def main():\n    total = 0\n    for number in range(3_000_000):\n        total += number\n"
    assert not rows(profile(tmp_path, gpu, source, sync=True))["total += number"].exact


def test_sync_is_refused_with_line_profiler():
    with pytest.raises(OptionError, match="--sync needs the native recorder"):
        jp.Profiler(sync=True, line_profiler=True)
