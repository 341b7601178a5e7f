"""`--memory` on real allocations."""

import gc
import os
import subprocess
import sys
import textwrap
import tracemalloc
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import outside
import pytest
from profiling import ENGINES, profile_main

import jupyter_prof as jp
from jupyter_prof.analysis.findings.memory import find_memory
from jupyter_prof.backends.memory import MemoryBackend

MB = 1_000_000
IMPORTS = (
    "import ctypes, mmap, threading, time, tracemalloc\nimport numpy as np\nimport jupyter_prof as jp\nkept = []\n"
)


@pytest.fixture(autouse=True)
def tracker():
    if sys.platform != "linux":
        pytest.skip("allocations are tracked on Linux only")
    outside.require_module("jupyter_prof._memory")
    # Collecting the garbage of earlier tests would lower a step's growth.
    gc.freeze()
    yield
    gc.unfreeze()


class Memory:
    """A profile's memory, with lines by their text."""

    def __init__(self, profile, on_gpu=False):
        self.profile, self.recording = profile, profile._totals.recording
        self.notes = " ".join(profile.notes)
        assert "was lost" not in self.notes
        self.steps = self.recording.step_memory.take(self.recording.step_memory.on_gpu == on_gpu)
        rows = self.recording.line_memory.take(self.recording.line_memory.on_gpu == on_gpu)
        self.growth, self.peak, self.by_step = defaultdict(int), defaultdict(int), defaultdict(dict)
        for step, source, line, _, growth, peak in zip(*(each.tolist() for each in vars(rows).values()), strict=True):
            text = self.recording.sources[source].line(line).strip()
            self.growth[text] += growth
            self.peak[text] = max(self.peak[text], peak)
            self.by_step[text][step] = growth
        self.leaks = [each.source for each in find_memory(profile._totals)]


def measure(folder, source, on_gpu=False, **options):
    return Memory(profile_main(folder, IMPORTS + textwrap.dedent(source), memory=True, **options), on_gpu)


def loop(*lines, setup="", over="jp.steps(range(12))"):
    return f"{setup}\ndef main():\n    for step in {over}:\n" + "".join(f"        {each}\n" for each in lines)


def about(size, within=0.05):
    return pytest.approx(size, rel=within, abs=60_000)


def run_script(folder, source, **variables):
    """In a process of its own, for what may crash it or depends on how it started."""
    (folder / "script.py").write_text(IMPORTS + "from test_memory import Memory, about\n" + textwrap.dedent(source))
    path = os.pathsep.join([str(Path(__file__).parent), str(Path(jp.__file__).parents[1]), *sys.path])
    environment = os.environ | {"PYTHONPATH": path} | variables
    done = subprocess.run([sys.executable, folder / "script.py"], env=environment, capture_output=True, timeout=100)
    assert done.returncode == 0, done.stderr.decode()


def compile_library(folder, name, source, *flags):
    (folder / f"{name}.c").write_text(source)
    library = folder / f"lib{name}.so"
    command = [outside.require_compiler(), "-shared", "-fPIC", "-pthread", folder / f"{name}.c", *flags, "-o", library]
    subprocess.run(command, check=True)
    return library


@pytest.mark.parametrize("engine", ENGINES)
def test_a_leak_beside_a_large_temporary(tmp_path, engine):
    scratch, leak = "scratch = np.ones(2_000_000)", "kept.append(scratch[:125_000].copy())"
    memory = measure(tmp_path, loop(scratch, leak, "del scratch"), **engine)
    assert (memory.growth[leak], memory.peak[leak]) == (about(12 * MB), about(12 * MB))
    assert (memory.growth[scratch], memory.peak[scratch]) == (about(0), about(16 * MB))
    assert list(memory.by_step[leak].values()) == [about(MB)] * 12
    assert memory.steps.growth_bytes.tolist() == [about(MB)] * 12
    assert memory.steps.peak_bytes.tolist() == [about(17 * MB)] * 12
    assert memory.leaks == [leak]


@pytest.mark.parametrize("engine", ENGINES)
def test_small_objects_in_a_hot_loop(tmp_path, engine):
    scratch, leak = "scratch = bytes(20_000)", "kept.append(bytes(95))"
    # line_profiler finds no steps in a function by itself.
    over = "jp.steps(range(80_000))" if engine else "range(80_000)"
    memory = measure(tmp_path, loop(scratch, leak, over=over), **engine)
    assert memory.growth[leak] == about(80_000 * (128 + 8), 0.15)
    assert memory.peak[scratch] == about(40_000)
    assert memory.leaks == [leak]


LEAKS = {
    "a list of small objects": "kept.extend({'n': str(n)} for n in range(3000))",
    "an array that is made anew": "kept[:] = [np.concatenate([*kept, np.ones(100_000)])]",
    "a buffer that is resized": "buffer.extend(bytes(1_000_000))",
    "malloc through ctypes": "ctypes.CDLL(None).malloc(1_000_000)",
    "an anonymous mapping": "kept.append(mmap.mmap(-1, 1_000_000)); kept[-1].write(bytes(1_000_000))",
    "a library call in another thread": "t = threading.Thread(target=kept.extend, args=[map(np.ones, [99_999])]); "
    "t.start(); t.join()",
}
NO_LEAKS = {
    "a cache that levels off": "cache[step % 4] = np.ones(500_000)",
    "a load in one step": "step == 3 and kept.append(np.ones(3_000_000))",
    "older data that is replaced": "older[step] = older[step] * 2",
    "reserved address space": "kept.append((np.empty(10_000_000), mmap.mmap(-1, 1 << 30)))",
}
SETUP = "buffer, cache, older = bytearray(), {}, [np.ones(100_000) for _ in range(12)]"


@pytest.mark.parametrize("name", [*LEAKS, *NO_LEAKS])
def test_what_is_a_leak(tmp_path, name):
    line = (LEAKS | NO_LEAKS)[name]
    memory = measure(tmp_path, loop(line, "scratch = np.ones(1_000_000)", setup=SETUP))
    assert memory.leaks == [line] * (name in LEAKS)


def test_a_leak_that_ends_with_its_function(tmp_path):
    source = """
    def main():
        history = []
        for step in jp.steps(range(12)):
            history.append(np.ones(125_000))
            mean = np.array(history).mean()
    """
    memory = measure(tmp_path, source)
    assert memory.leaks == ["history.append(np.ones(125_000))"]
    assert (memory.growth[memory.leaks[0]], memory.peak[memory.leaks[0]]) == (about(0), about(12 * MB))


def test_only_the_used_part_of_a_huge_block_counts(tmp_path):
    source = """
    def main():
        kept.append(np.zeros(100_000_000))
        kept[0][:5_000_000] = 1
        np.zeros(200_000_000)
    """
    memory = measure(tmp_path, source)
    assert memory.growth["kept.append(np.zeros(100_000_000))"] == about(40 * MB, 0.15)
    assert memory.peak["np.zeros(200_000_000)"] < 5 * MB


def test_blocks_from_before_the_run(tmp_path):
    source = """
    older, buffer = [np.ones(125_000) for _ in range(3)], bytearray(20_000_000)
    def main():
        for step in jp.steps(range(3)):
            older.pop()
        buffer.extend(bytes(5_000_000))
    """
    memory = measure(tmp_path, source)
    assert memory.steps.growth_bytes.tolist() == [about(-MB)] * 3
    assert memory.growth["buffer.extend(bytes(5_000_000))"] == about(5 * MB)


def test_the_innermost_line_and_what_a_marker_fetches(tmp_path):
    source = """
    def make():
        return np.ones(125_000)
    def main():
        for batch in jp.steps(map(np.ones, [250_000] * 6)):
            kept.append((make(), batch))
    """
    memory = measure(tmp_path, source)
    assert memory.growth["return np.ones(125_000)"] == about(6 * MB)
    assert memory.growth["for batch in jp.steps(map(np.ones, [250_000] * 6)):"] == about(12 * MB)


def test_torch(tmp_path):
    outside.require_module("torch")
    setup = "import torch\nweights = torch.ones(250_000, requires_grad=True)"
    memory = measure(tmp_path, loop("torch.ones(4_000_000)", "y = weights.exp()", "kept.append(y.sum())", setup=setup))
    assert memory.leaks == ["y = weights.exp()"]
    assert (memory.growth["y = weights.exp()"], memory.peak["torch.ones(4_000_000)"]) == (
        about(12 * MB),
        about(16 * MB),
    )


@pytest.mark.parametrize("pool", ["mimalloc", "system"])
def test_arrow_imported_during_the_run(tmp_path, pool):
    outside.require_module("pyarrow")
    source = """
    with jp.Profiler(memory=True, quiet=True) as profiler:
        import pyarrow as pa, pyarrow.compute as pc
        for step in jp.steps(range(8)):
            scratch = pa.repeat(1.0, 2_000_000)
            kept.append(pc.add(scratch[:125_000], 1))
            del scratch
    memory = Memory(profiler.profile)
    assert memory.leaks == ["kept.append(pc.add(scratch[:125_000], 1))"], memory.leaks
    assert memory.steps.growth_bytes.tolist()[1:] == [about(1e6)] * 7, memory.steps
    assert memory.steps.peak_bytes.tolist()[1:] == [about(17e6)] * 7, memory.steps
    """
    run_script(tmp_path, source, ARROW_DEFAULT_MEMORY_POOL=pool)


WORKER = """
#include <pthread.h>
#include <stdlib.h>
static void *work(void *size) { return malloc((size_t)size); }
void *leak_in_a_thread(size_t size) {
    pthread_t thread;
    void *block;
    pthread_create(&thread, NULL, work, (void *)size);
    pthread_join(thread, &block);
    return block;
}
"""


@pytest.mark.parametrize("binding", ["-Wl,-z,now,-z,relro", "-Wl,-z,lazy"])
def test_a_native_thread_of_a_library_that_is_loaded_and_closed(tmp_path, binding):
    source = f"""
    import _ctypes
    def main():
        for _ in range(2):
            library = ctypes.CDLL({str(compile_library(tmp_path, "worker", WORKER, binding))!r})
            library.leak_in_a_thread(1_000_000)
            library.leak_in_a_thread(300_000)
            _ctypes.dlclose(library._handle)
    """
    growth = measure(tmp_path, source).growth
    assert growth["library.leak_in_a_thread(1_000_000)"] == about(2 * MB)
    assert growth["library.leak_in_a_thread(300_000)"] == about(600_000)


CUDA_STAND_IN = """
#include <stddef.h>
#include <stdint.h>
typedef struct { int8_t type, index; } Device;
void _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE(void *, int64_t, size_t, size_t, Device);
void report(int block, int size) {
    void *address = (void *)(0x100000000000 + ((uintptr_t)block << 30));
    _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE(address, size, 0, 0, (Device){1, 0});
}
"""


def test_the_gpu_allocator_through_a_stand_in(tmp_path):
    """It reports to the real libc10, as libc10_cuda does for each block."""
    folder = Path(outside.require_module("torch").__file__).with_name("lib")
    library = compile_library(tmp_path, "cuda", CUDA_STAND_IN, folder / "libc10.so", f"-Wl,-rpath,{folder}")
    lines = "report(0, 80_000_000)", "report(step + 1, 5_000_000)", "report(0, -80_000_000)"
    gpu = measure(tmp_path, loop(*lines, setup=f"report = ctypes.CDLL({str(library)!r}).report"), on_gpu=True)
    assert (gpu.growth[lines[0]], gpu.peak[lines[0]], gpu.growth[lines[1]]) == (0, 80 * MB, 60 * MB)
    assert (set(gpu.steps.growth_bytes), set(gpu.steps.peak_bytes)) == ({5 * MB}, {85 * MB})
    assert find_memory(gpu.profile._totals)[0].message.startswith("GPU memory climbs by 5.0 MB a step")
    assert Memory(gpu.profile).steps.peak_bytes.max() < MB


def test_a_long_history_is_folded_and_keeps_its_sums(tmp_path):
    source = """
    def main():
        for step in range(8):
            kept.append(np.ones(125_000))
            sum(map(len, map(bytes, [20_000] * 40_000 + [3_000_000])))
    """
    memory = measure(tmp_path, source)
    assert memory.growth["kept.append(np.ones(125_000))"] == about(8 * MB)
    assert memory.peak["sum(map(len, map(bytes, [20_000] * 40_000 + [3_000_000])))"] == about(3_320_000)
    assert memory.leaks == ["kept.append(np.ones(125_000))"]


def test_the_counter_track_is_bounded_and_has_the_peak(tmp_path, monkeypatch):
    reported, collect = [], MemoryBackend.collect
    monkeypatch.setattr(MemoryBackend, "collect", lambda self: (collect(self), reported.append(self.context.reported)))
    measure(tmp_path, loop("bytes(3_000_000 if step == 5000 else 50_000)", over="range(10_000)"))
    readings = reported[0].between().readings
    assert {(each.name, each.unit, each.device) for each in readings} == {("held memory", "B", "cpu")}
    assert len(readings) < 2200
    assert [each.time for each in readings] == sorted(each.time for each in readings)
    assert max(each.value for each in readings) == about(3 * MB)


def test_what_was_allocated_in_a_pause_is_on_no_line(tmp_path, monkeypatch):
    from jupyter_prof.model.recording import Pauses

    def collect_with_a_pause(self, collect=MemoryBackend.collect):
        start_s = self.context.recording.steps.start_s
        pauses = Pauses.from_rows([(start_s[2], start_s[6] - start_s[2])])
        self.context.recording = replace(self.context.recording, pauses=pauses)
        collect(self)

    monkeypatch.setattr(MemoryBackend, "collect", collect_with_a_pause)
    leak, rebound = "kept.append(np.ones(125_000))", "batch = np.ones(250_000)"
    memory = measure(tmp_path, loop(leak, rebound))
    assert (memory.growth[leak], memory.peak[leak]) == (about(8 * MB), about(8 * MB))
    assert {step for step, size in memory.by_step[leak].items() if size} == {0, 1, *range(6, 12)}
    assert (memory.growth[rebound], memory.peak[rebound]) == (about(0), about(4 * MB))
    assert memory.steps.growth_bytes.tolist()[1:] == [about(MB)] * 11


@pytest.mark.parametrize(
    "before, during", [(True, "pass"), (False, "tracemalloc.start()"), (True, "tracemalloc.stop()")]
)
def test_beside_tracemalloc(tmp_path, before, during):
    leak = "kept.extend(map(bytes, [95] * 3000))"
    try:
        if before:
            tracemalloc.start()
        memory = measure(tmp_path, loop("list(map(bytes, [95] * 3000))", f"if step == 6: {during}", leak))
        assert ("allocator was replaced" in memory.notes) == ("stop" in during)
        assert memory.growth["list(map(bytes, [95] * 3000))"] < MB / 2
        assert measure(tmp_path, loop(leak)).leaks == [leak]
    finally:
        tracemalloc.stop()
    assert measure(tmp_path, loop(leak)).growth[leak] == about(36_000 * 136, 0.15)


@pytest.mark.parametrize("allocator", ["malloc", "debug"])
def test_pythons_other_allocators(tmp_path, allocator):
    source = """
    with jp.Profiler(memory=True, quiet=True) as profiler:
        kept.extend(map(bytes, [351] * 30_000))
    assert sum(Memory(profiler.profile).growth.values()) == about(30_000 * 392, 0.15)
    """
    run_script(tmp_path, source, PYTHONMALLOC=allocator)


def test_threads_forks_greenlets_and_an_exit_in_the_middle(tmp_path):
    outside.require_module("greenlet")
    source = """
    import os, sys, zlib, greenlet
    def churn():
        while True:
            zlib.compress(np.ones(20_000).tobytes())
    def bounce(depth):
        greenlet.getcurrent().parent.switch(bytes(20_000))
        return depth and sum(map(bounce, [depth - 1]))
    for _ in range(2):
        threading.Thread(target=churn, daemon=True).start()
    sys.setswitchinterval(1e-4)
    for _ in range(3):
        with jp.Profiler(memory=True, quiet=True) as profiler:
            kept.append(np.ones(125_000))
            for _ in range(3):
                if not (child := os.fork()):
                    os._exit(len([bytes(50_000) for _ in range(100)]) - 100)
                assert os.waitpid(child, 0)[1] == 0
            others = [greenlet.greenlet(bounce) for _ in range(5)]
            while others := [each for each in others if not each.dead]:
                for each in others:
                    each.switch(20)
        assert Memory(profiler.profile).growth["kept.append(np.ones(125_000))"] == about(1e6)
    jp.Profiler(memory=True, quiet=True).__enter__()
    """
    run_script(tmp_path, source)


def test_everything_is_put_back(tmp_path):
    import ctypes

    source = "#include <stdlib.h>\nvoid *allocator(void) { return malloc; }"
    allocator = ctypes.CDLL(str(compile_library(tmp_path, "peek", source))).allocator
    allocator.restype = ctypes.c_void_p

    def hooks():
        of_objects = (ctypes.c_void_p * 5)()
        ctypes.pythonapi.PyMem_GetAllocator(2, of_objects)
        return {allocator(), of_objects[1]}

    before = hooks()
    with pytest.raises(ZeroDivisionError), jp.Profiler(memory=True, quiet=True):
        during = hooks()
        raise ZeroDivisionError
    assert during.isdisjoint(before)
    assert hooks() == before


def test_without_the_c_module_steps_have_the_resident_size(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jupyter_prof.backends.memory.allocations", None)
    line = "kept.append(mmap.mmap(-1, 4_000_000)); kept[-1].write(block); time.sleep(0.03)"
    memory = measure(tmp_path, loop(line, setup="block = b'x' * 4_000_000"))
    assert "resident size" in memory.notes
    assert np.median(memory.steps.growth_bytes) == about(4 * MB, 0.2)
    assert (memory.leaks, memory.growth) == ([""], {})


def test_cells_magics_and_functions_of_earlier_cells(kernel):
    kernel.check("import jupyter_prof as jp\nkept = []\ndef make():\n    return b'x' * 1_000_000")
    kernel.check(
        "%%profile --memory -q\n\n\nfor i in jp.steps(range(8)):\n    kept.append(make())\n%time big = b'y' * (i << 19)"
    )
    kernel.check("from jupyter_prof.analysis.findings.memory import find_memory\nr = jp.last()._totals.recording")
    rows = "zip(r.line_memory.source, r.line_memory.line, r.line_memory.growth_bytes)"
    lines = kernel.value(f"sorted({{r.sources[s].line(n).strip() for s, n, size in {rows} if size > 500_000}})")
    assert lines == ["%time big = b'y' * (i << 19)", "return b'x' * 1_000_000"]
    assert kernel.value("[each.line for each in find_memory(jp.last()._totals)]") == [4]
