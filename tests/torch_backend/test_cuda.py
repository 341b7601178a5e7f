"""The path that a GPU takes: on a stand-in for CUDA that gives a recorded trace, and on a real one if there is any."""

import gzip
import json
from types import SimpleNamespace

import pytest
from traces import sample

from jupyter_prof.backends import torch as backend
from jupyter_prof.backends.torch import kineto
from torch_backend.counting import of_kind, source_of

SLEEPS = """
    stamps = [0.0]
    def main():
        stamps.append(time.monotonic() + 0.05)
        time.sleep(0.15)
        torch.ones(1)
"""


@pytest.fixture
def cuda(torch, monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("would disturb the real GPU")
    cuda, activities = SimpleNamespace(is_started=True, waits=[]), torch.profiler.ProfilerActivity
    stand_ins = {
        "is_available": lambda: True,
        "is_initialized": lambda: cuda.is_started,
        "device_count": lambda: 2,
        "current_device": lambda: 1,
        "is_current_stream_capturing": lambda: False,
        "synchronize": lambda index=None: cuda.waits.append(index),
    }
    for name, function in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, function)
    monkeypatch.setattr(torch._C, "_cuda_hasPrimaryContext", lambda index: index == 1, raising=False)
    for module in (torch.autograd, torch.autograd.profiler):
        monkeypatch.setattr(module, "_supported_activities", lambda: {activities.CPU, activities.CUDA})
    monkeypatch.setattr(backend, "GPU_SLICE_S", 60)
    return cuda


@pytest.mark.parametrize(("is_started", "waits"), [(True, [1]), (False, [])])
def test_it_waits_once_and_only_for_a_gpu_in_use(program, cuda, is_started, waits):
    cuda.is_started = is_started
    profile = program("def main():\n    for step in range(12):\n        model(x)\n").profile()
    assert cuda.waits == waits
    assert len(of_kind(profile, "op"))


def test_a_recorded_gpus_kernels_land_on_the_line_that_ran_as_they_were_launched(program, cuda, monkeypatch):
    text = gzip.decompress(sample("kineto/event_sync_trace.json.gz").read_bytes())
    first_us = min(each["ts"] for each in json.loads(text)["traceEvents"] if each.get("cat") == "cpu_op")
    code, read = program(SLEEPS), kineto.read
    stamps = code["stamps"]

    def read_recorded(*_):
        return read(
            text, kineto.Clocks(first_us * 1000, stamps[-1]), kineto.Clocks(first_us * 1000 + 10**9, stamps[-1] + 1)
        )

    monkeypatch.setattr(kineto, "read", read_recorded)
    profile = code.profile()
    on_gpu = of_kind(profile, "kernel", "memset")
    assert [source_of(profile, each) for each in on_gpu.itertuples()] == ["time.sleep(0.15)"] * 6
    assert on_gpu.payload.dropna().tolist() == [512] * 3
    assert on_gpu.lane.str.startswith("GPU 0 stream").all()
    assert profile._recording.unsynced_devices == ()


def test_on_a_gpu_kernels_and_copies_belong_to_the_lines_that_launched_them(program, torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    source = """
        def main():
            for step in range(12):
                on_gpu = torch.ones(1024, 1024).cuda()
                product = on_gpu @ on_gpu
                product.sum().item()
    """
    profile = program(source).profile(exact=True)
    kernels, copies = of_kind(profile, "kernel"), of_kind(profile, "memcpy").query("payload == 4 * 1024**2")
    assert "product = on_gpu @ on_gpu" in {source_of(profile, each) for each in kernels.itertuples()}
    assert copies.step.tolist() == [3, 4, 5, 6, 7]
    assert {source_of(profile, each) for each in copies.itertuples()} == {"on_gpu = torch.ones(1024, 1024).cuda()"}
    assert kernels.lane.str.startswith("GPU ").all()
    assert not profile._recording.unsynced_devices
