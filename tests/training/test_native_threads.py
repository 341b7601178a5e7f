"""Lines that wait for threads without Python code."""

import ctypes
import subprocess

import numpy as np
import pytest
import threadpoolctl
from outside import require_compiler
from profiling import load, rows

import jupyter_prof as jp
from jupyter_prof.profiler.finishing import thread_pools

WORKER = """
#include <pthread.h>
#include <time.h>
static pthread_t thread;
static void *burn(void *argument) {
    struct timespec used = {0};
    while (used.tv_nsec < 200000000) clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return argument;
}
void begin(void) { pthread_create(&thread, 0, burn, 0); }
void join(void) { pthread_join(thread, 0); }
"""
WORK = """
    import time

    def main():
        worker.begin(); worker.join()
        worker.begin(); time.sleep(0.15)
        worker.join()
"""


@pytest.fixture
def profile(tmp_path, native):
    (tmp_path / "worker.c").write_text(WORKER)
    command = [require_compiler(), "-shared", "-fPIC", "-pthread", "worker.c", "-o", "worker.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    namespace = load(tmp_path, WORK)
    namespace["worker"] = ctypes.CDLL(str(tmp_path / "worker.so"))

    def profile():
        with jp.Profiler(quiet=True) as profiler:
            namespace["main"]()
        return profiler.profile

    return profile


def test_waiting_for_a_busy_thread_is_computing_and_sleeping_beside_one_is_not(profile):
    lines = rows(profile())
    joined, slept = lines["worker.begin(); worker.join()"], lines["worker.begin(); time.sleep(0.15)"]
    assert 0.15 < joined.total_s - joined.wait_s < 0.25
    assert slept.wait_s > 0.12


def test_pools_beyond_the_cores_are_noted(profile):
    np.ones((2, 2)) @ np.ones((2, 2))
    cores = thread_pools.usable_cores()
    for threads, is_noted in ((cores + 1, True), (1, False)):
        with threadpoolctl.threadpool_limits(threads):
            assert any(f"has {cores + 1} threads" in each for each in profile().notes) == is_noted


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(thread_pools, "CGROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert thread_pools.usable_cores() == cores
