"""`--hardware`, on loads that the tests make. Other work on the machine can only add to the system's counters."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
from outside import require_compiler
from profiling import ENGINES, profile_main

import jupyter_prof as jp
from jupyter_prof.backends.hardware import HardwareBackend, host, sampler
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.options import Options

MB = 1 << 20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@contextmanager
def sampling():
    """Gives the context, which is complete after the block."""
    context, backend = Context(Options(), None), HardwareBackend()
    backend.prepare(context)
    backend.start()
    try:
        yield context
    finally:
        backend.stop()
    backend.collect()


def series(context, name):
    return [(each.time, each.value) for each in context.reported.between().readings if each.name == name]


def amount(context, name):
    """The sum that a rate stands for."""
    return sum((end - start) * value for (start, value), (end, _) in pairwise(series(context, name)))


def await_readings(context, name, count=2):
    wanted = len(series(context, name)) + count
    while len(series(context, name)) < wanted:
        time.sleep(0.02)


def test_the_processor_follows_rest_and_work():
    with sampling() as context:
        await_readings(context, "process CPU")
        rested, until_s = time.monotonic(), time.thread_time() + 0.4
        while time.thread_time() < until_s:
            pass
    assert series(context, "process CPU")[1][0] < rested
    assert series(context, "process CPU")[1][1] < 20
    assert amount(context, "process CPU") / 100 == pytest.approx(0.4, abs=0.1)
    assert amount(context, "system CPU") / 100 * os.cpu_count() > 0.3


@linux_only
def test_a_child_counts_while_it_runs_and_only_once():
    work = "import time\nwhile time.process_time() < 0.4: pass\nprint(flush=True)\ninput()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with sampling() as context, subprocess.Popen([sys.executable, "-c", work], **pipes) as child:
        child.stdout.readline()
        await_readings(context, "process CPU", 3)
        assert amount(context, "process CPU") / 100 > 0.35
        child.communicate(b"\n")
    assert amount(context, "process CPU") / 100 < 0.7


def test_resident_memory_rises_and_falls():
    with sampling() as context:
        held = b"x" * (200 * MB)
        await_readings(context, "resident memory")
        del held
    first, *others, last = (value for _, value in series(context, "resident memory"))
    assert max(others) - max(first, last) > 180 * MB


@linux_only
def test_the_disk_counts_what_is_written(tmp_path):
    before = psutil.Process().io_counters().write_bytes
    with sampling() as context, open(tmp_path / "data", "wb") as file:
        file.write(bytes(8 * MB))
        os.fsync(file)
    if psutil.Process().io_counters().write_bytes == before:
        pytest.skip("the temporary folder is not on a disk")
    assert 8 * MB <= round(amount(context, "disk write")) <= psutil.Process().io_counters().write_bytes - before


def test_the_network_counts_traffic_on_the_loopback():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
        server.accept()[0] as peer,
        sampling() as context,
    ):
        for _ in range(500):
            client.sendall(bytes(10_000))
            peer.recv(10_000, socket.MSG_WAITALL)
    assert min(amount(context, "network sent"), amount(context, "network received")) >= 5e6


def test_a_short_run_has_a_reading_at_each_end_and_one_note(monkeypatch, tmp_path):
    monkeypatch.setattr(host, "POWERCAP", tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    threads = threading.enumerate()
    with sampling() as context:
        middle = time.monotonic()
        assert threading.enumerate() == threads
    for name in ("process CPU", "system CPU", "resident memory", "network sent"):
        assert series(context, name)[0][0] < middle < series(context, name)[-1][0]
    (note,) = context.notes
    assert "NVIDIA GPUs (" in note
    assert "CPU energy (there is no RAPL counter)" in note


def test_the_interval_grows_with_the_run(monkeypatch):
    monkeypatch.setattr(sampler, "SHORTEST_INTERVAL_S", 0.001)
    monkeypatch.setattr(sampler, "INTERVALS_IN_A_RUN", 1)
    monkeypatch.setattr("jupyter_prof.backends.hardware.QUICK_SHARE", 1e6)
    with sampling() as context:
        time.sleep(0.3)
    assert len(series(context, "resident memory")) < 16


def test_processor_energy_adds_up_packages_and_survives_a_wrap(monkeypatch, tmp_path):
    for zone, name in (("0", "package-0"), ("1", "package-1"), ("0:0", "core")):
        (tmp_path / f"intel-rapl:{zone}").mkdir()
        for file, text in (("name", name), ("max_energy_range_uj", 9_999_999), ("energy_uj", 8_000_000)):
            (tmp_path / f"intel-rapl:{zone}" / file).write_text(f"{text}\n")
    monkeypatch.setattr(host, "POWERCAP", tmp_path)
    monkeypatch.setattr(sampler, "SHORTEST_INTERVAL_S", 60)
    with sampling() as context:
        for zone, count in (("0", 9_000_000), ("1", 1_000_000), ("0:0", 8_500_000)):
            (tmp_path / f"intel-rapl:{zone}" / "energy_uj").write_text(f"{count}\n")
    assert [value for _, value in series(context, "CPU energy")] == [0, 4]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_stops_without_waiting_or_reading():
    context, backend = Context(Options(), None), HardwareBackend()
    backend.prepare(context)
    backend.start()
    if not (child := os.fork()):
        count = len(context.reported.between().readings)
        backend.stop()
        os._exit(len(context.reported.between().readings) != count or bool(context.notes))
    backend.stop()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("options", [*ENGINES, pytest.param({"level": "all"}, id="all")])
def test_the_sampler_is_not_in_the_profile(tmp_path, options):
    source = """
        import time
        def tiny(): pass
        def main():
            until = time.monotonic() + 0.35
            while time.monotonic() < until:
                tiny()
    """
    profile = profile_main(tmp_path, source, hardware=True, **options)
    assert not profile._recording.costs.lane.any()
    assert set(profile.spans.lane) <= {threading.current_thread().name, "steps"}
    assert not profile.lines.file.str.contains("psutil|backends/hardware").any()


ON_GPUS = """
import json, os, sys, time
import jupyter_prof as jp
from jupyter_prof.backends.hardware import HardwareBackend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.options import Options
results = {}
for visible in [None, "1", "GPU-bbbb,0", "0,7,1", "-1"]:
    if visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
    context, backend = Context(Options(), None), HardwareBackend()
    backend.prepare(context)
    backend.start()
    while visible is None and not any(each.name == "GPU 1 PCIe sent" for each in context.reported.between().readings):
        time.sleep(0.02)
    backend.stop()
    backend.collect()
    readings = context.reported.between().readings
    results[visible or "all"] = [each for each in readings if each.device != "cpu"], context.notes
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def on_gpus(tmp_path_factory):
    """For each `CUDA_VISIBLE_DEVICES`, the readings and notes that the real pynvml gives over a stand-in driver."""
    folder, source = tmp_path_factory.mktemp("nvml"), Path(__file__).with_name("nvml_stand_in.c")
    subprocess.run([require_compiler(), "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    environment["LD_LIBRARY_PATH"] = str(folder)
    return json.loads(subprocess.check_output([sys.executable, "-c", ON_GPUS], env=environment))


@linux_only
def test_each_gpu_metric_has_its_unit_and_a_missing_one_is_a_note(on_gpus):
    readings, (note,) = on_gpus["all"]
    found = defaultdict(list)
    for name, unit, device, is_total, value, moment in readings:
        if device == "gpu0":
            found[name.removeprefix("GPU 0 "), unit, is_total].append((moment, value))
    (start, nothing), *_, (end, joules) = found.pop(("energy", "J", True))
    assert (nothing, joules) == (0, pytest.approx(100 * (end - start), rel=0.3))
    assert {key[:2]: values[-1][1] for key, values in found.items()} == {
        ("utilisation", "%"): 40,
        ("memory", "B"): 1 << 32,
        ("power", "W"): 100,
        ("clock", "MHz"): 1000,
        ("memory clock", "MHz"): 2000,
        ("temperature", "°C"): 61,
        ("PCIe received", "B/s"): 2048,
        ("PCIe sent", "B/s"): 1024,
    }
    assert "GPU 1 energy (Not Supported)" in note


@linux_only
@pytest.mark.parametrize(
    ("visible", "expected"), [("all", [40, 80]), ("1", [80]), ("GPU-bbbb,0", [80, 40]), ("0,7,1", [40]), ("-1", [])]
)
def test_gpus_are_chosen_and_numbered_as_in_cuda(on_gpus, visible, expected):
    readings, (note,) = on_gpus[visible]
    use = {name: value for name, *_, value, _ in readings if name.endswith("utilisation")}
    assert use == {f"GPU {number} utilisation": value for number, value in enumerate(expected)}
    assert ("CUDA_VISIBLE_DEVICES hides them all" in note) == (not expected)


def test_each_step_has_its_energy_from_all_devices():
    with jp.Profiler(backends=[meter := jp.Backend()], quiet=True) as profiler:
        began = time.monotonic()
        for seconds in jp.steps([0.002, 0.01, 0.004]):
            time.sleep(seconds)
        ended = time.monotonic()
        for device, watts in (("gpu0", 100), ("cpu", 20)):
            for moment in (began, ended):
                joules = watts * (moment - began)
                meter.context.add_reading(f"{device} energy", "J", moment, joules, device=device, is_total=True)
    steps = profiler.profile.steps
    assert steps.energy_j.tolist() == pytest.approx((120 * steps.duration_s).tolist(), rel=0.02)
