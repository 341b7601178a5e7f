"""`--dask` on a real cluster."""

import importlib
import inspect
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from dask_clusters import SCHEDULER, Cluster, wait_until
from outside import require_installed, require_native

import jupyter_prof as jp

WORK = """
import time

def work(n):
    total = 0
    for i in range(n):
        total += i
    return total

def nap(seconds):
    time.sleep(seconds)
"""
NAPS = "".join(f"def nap{each}():\n    time.sleep(0.05)  # {each}\n" for each in range(6))
AN_HOUR_OFF = """
import time
for name in ("time", "monotonic"):
    setattr(time, name, lambda read=getattr(time, name): read() + 3600)
"""
WITHOUT_PACKAGE = "import sys; sys.modules['jupyter_prof'] = None"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    require_native()
    require_installed("distributed")
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    try:
        cluster.launch("0", threads=2)
        cluster.launch("1")
        cluster.wait_for("0", "1")
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def cluster(shared):
    yield shared
    shared.keep_only("0", "1")
    wait_until(lambda: not shared.leftovers(), 10)


@pytest.fixture
def connected(cluster, kernel):
    kernel.check(f"from distributed import Client\nclient = Client({cluster.address!r})")
    kernel.check(WORK)
    return kernel


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    """Functions that travel by value, as a notebook's do."""
    (tmp_path / "dask_jobs.py").write_text(WORK + NAPS)
    monkeypatch.syspath_prepend(tmp_path)
    functions = dict(inspect.getmembers(importlib.import_module("dask_jobs"), inspect.isfunction))
    for each in functions.values():
        each.__module__ = "__main__"
    yield functions
    del sys.modules["dask_jobs"]


def run_on(cluster, name, function, *arguments):
    cluster.wait_for(name)
    return cluster.client.submit(function, *arguments, workers=[cluster.addresses()[name]], pure=False).result(30)


def processes(profile):
    return {each.name: each for each in profile._recording.processes}


def tasks(profile):
    return profile.spans[profile.spans.kind == "task"]


def hits(profile, source="total += i"):
    return profile.lines.hits[profile.lines.source == source].sum()


def notes(profile):
    return "\n".join(profile.notes)


def test_hits_over_all_workers_equal_the_work_done_on_the_notebooks_lines(cluster, connected):
    for option in ("--dask", "--dask client"):
        reply = connected.check(f"""%%profile --exact {option}
square = lambda n: n * n
sum(client.gather([*client.map(work, [10] * 40, pure=False), client.submit(square, 3, pure=False)]))""")
        assert reply.results[0]["text/plain"] == "1809"
        (row,) = (each for each in connected.table("lines") if each["source"] == "total += i")
        assert (row["file"], row["line"], row["hits"], row["exact"]) == ("Cell In[3]", 7, 400, True)
        spans = [each for each in connected.table("spans") if each["kind"] == "task"]
        assert sorted(each["name"] for each in spans) == ["lambda", *["work"] * 40]
        assert {each["process"] for each in spans} == {"worker 0", "worker 1"}
        assert all("Dask-Default-Threads" in each["lane"] for each in spans)
        assert "round trips, to within ±" in "".join(connected.value("jp.last().notes"))
        assert connected.value("[(p.role, p.pool, p.slots) for p in jp.last()._recording.processes[1:]]") == [
            ("worker", "Dask", 2),
            ("worker", "Dask", 1),
        ]
        assert not cluster.leftovers()

    connected.check("%profile --dask client --exact client.submit(work, 7, pure=False).result()")
    assert connected.hits()["total += i"] == 7
    connected.check("%profile_start --dask --exact")
    connected.check("def later(n):\n    return work(n) + 1")
    connected.check("client.submit(later, 5).result()")
    connected.check("%profile_stop")
    assert connected.hits()["return work(n) + 1"] == 1


def test_a_pool_beside_the_cluster_has_other_names(cluster, connected):
    connected.check("""%%profile --dask --workers
import multiprocessing
with multiprocessing.get_context("spawn").Pool(1) as pool:
    pool.apply(abs, (client.submit(work, 3, pure=False).result(),))""")
    names = {each["process"] for each in connected.table("processes")}
    assert names == {"main", "worker 1", "Dask worker 0", "Dask worker 1"}


def test_a_cell_may_fail_be_interrupted_or_close_its_client(cluster, connected):
    failing = "client.submit(work, 'ten', pure=False).result()"
    frames = "[(each.name, each.lineno) for each in __import__('traceback').extract_tb(future.traceback())]"
    seen = []
    for magic in ("", "%%profile --dask\n"):
        reply = connected.run(magic + failing.replace("client.", "(future := client.").replace(".result", ").result"))
        seen.append((reply.error, connected.value(frames)))
    assert seen[0] == seen[1]
    assert seen[0][0][0] == "TypeError"
    assert [each["name"] for each in connected.table("spans") if each["kind"] == "task"] == ["work"]
    assert not cluster.leftovers()

    def interrupt(message):
        if "go" in message["content"].get("text", ""):
            connected.manager.interrupt_kernel()

    cell = "%%profile --dask --exact\nclient.submit(work, 3).result()\nprint('go', flush=True)\ntime.sleep(60)"
    assert connected.run(cell, on_message=interrupt).error[0] == "KeyboardInterrupt"
    assert connected.hits()["total += i"] == 3
    assert not cluster.leftovers()

    connected.check("%%profile --dask --exact\nclient.submit(work, 4).result()\nclient.close()")
    assert connected.hits()["total += i"] == 4
    assert not cluster.leftovers()
    for option, message in {"": "found no client", "client": "is closed", "work": "it is a function"}.items():
        reply = connected.run(f"%%profile --dask {option}\nprint('ran')")
        assert (reply.error[0], reply.stdout) == ("UsageError", "")
        assert message in reply.error[1]

    connected.check(f"waiting = await Client({cluster.address!r}, asynchronous=True)")
    assert "is asynchronous" in connected.run("%%profile --dask waiting\npass").error[1]


def test_workers_stop_when_the_profiled_process_dies(cluster, tmp_path):
    (tmp_path / "job.py").write_text("print('go', flush=True)\ninput()")
    command = [sys.executable, "-m", "jupyter_prof", "run", "--dask", cluster.address, "job.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"go\n"
            assert cluster.leftovers()

            # Meanwhile a second run gets the tasks, and leaves the first one's hooks alone.
            with jp.Profiler(dask=cluster.client, quiet=True) as second:
                run_on(cluster, "1", abs, -1)
            assert list(tasks(second.profile).name) == ["abs"]
            assert "Another profile was recording" in notes(second.profile)
            assert any("dask_tasks" in each for each in cluster.leftovers())
        finally:
            process.kill()
    wait_until(lambda: not cluster.leftovers(), 20)


def test_a_workers_costs_land_in_the_cells_steps_whichever_thread_ran_them(cluster, jobs):
    with jp.Profiler(dask=cluster.address, quiet=True) as profiler:
        for each in jp.steps(range(6)):
            run_on(cluster, "0", jobs[f"nap{each}"])
    lines = profiler.profile.step_lines
    lines = lines[lines.file.str.endswith("dask_jobs.py")]
    for step in range(6):
        own = lines[lines.line == jobs[f"nap{step}"].__code__.co_firstlineno + 1]
        assert own.self_s[own.step == step].sum() > 0.8 * own.self_s.sum() > 0.03


def test_a_task_from_before_the_run_has_its_span(cluster, jobs):
    address = cluster.addresses()["1"]
    future = cluster.client.submit(jobs["nap"], 2.0, workers=[address], pure=False)
    wait_until(lambda: cluster.client.run(lambda dask_worker: len(dask_worker.active_threads))[address], 10)
    with jp.Profiler(dask=cluster.client, quiet=True) as profiler:
        future.result(30)
    (task,) = tasks(profiler.profile).itertuples()
    assert (task.name, task.process, task.start_s) == ("nap", "worker 1", 0)


def test_library_and_asynchronous_tasks_have_spans(cluster):
    import asyncio

    import dask.array as da

    with jp.Profiler(dask=cluster.client, quiet=True) as profiler:
        numbers = da.random.random((2000, 1000), chunks=1000).map_blocks(da.core.np.sort)
        cluster.client.compute(numbers.sum()).result()
        run_on(cluster, "1", asyncio.sleep, 0.02)
    spans, functions = tasks(profiler.profile), profiler.profile.functions
    assert spans.duration_s[spans.name == "sleep"].item() > 0.015
    longest = spans[spans.name != "sleep"].groupby("name").duration_s.sum().idxmax()
    assert functions.total_s[functions.function == longest].item() > 0


def test_workers_that_join_leave_lack_the_package_or_are_an_hour_off(cluster, jobs):
    ahead = ["unshare", "--time", "--monotonic", "3600"]
    try:
        can_shift = subprocess.run([*ahead, "true"], capture_output=True).returncode == 0
    except OSError:
        can_shift = False
    cluster.launch("lacking", preload=WITHOUT_PACKAGE)
    cluster.launch("shifted", preload=AN_HOUR_OFF)
    cluster.wait_for("lacking", "shifted")
    with jp.Profiler(dask=cluster.client, exact=True, quiet=True) as profiler:
        leaver = cluster.launch("leaver", prefix=ahead if can_shift else ())
        for name in ("lacking", "shifted", "leaver"):
            assert run_on(cluster, name, jobs["work"], 10) == 45
            with jp.annotate(name):
                run_on(cluster, name, jobs["nap"], 0.05)
        cluster.retire("leaver")
        assert leaver.wait(60) == 0
    profile, found = profiler.profile, processes(profiler.profile)
    assert hits(profile) == 20
    assert "could not import jupyter_prof" in found["worker lacking"].loss
    assert "worker lacking" in notes(profile)
    assert 0 < found["worker leaver"].start_s < found["worker leaver"].start_s + 0.05 < profile.wall_s
    for name in ("shifted", "leaver"):
        (around,) = profile.spans[profile.spans.name == name].itertuples()
        (task,) = tasks(profile).query(f"process == 'worker {name}' and name == 'nap'").itertuples()
        error_s = found[f"worker {name}"].clock_error_s
        assert 0 < error_s < 1
        assert around.start_s - error_s <= task.start_s
        assert task.start_s + 0.05 <= around.start_s + around.duration_s + error_s
    for name in ("lacking", "shifted", "leaver"):
        assert not (logged := cluster.tracebacks(name)), "".join(logged)
    assert not cluster.leftovers()


def test_a_killed_and_a_stopped_worker_are_named(cluster, jobs):
    killed = cluster.launch("killed")
    cluster.wait_for("killed")
    stopped = run_on(cluster, "1", os.getpid)
    try:
        with jp.Profiler(dask=cluster.client, exact=True, quiet=True) as profiler:
            for name in ("0", "1", "killed"):
                run_on(cluster, name, jobs["work"], 10)
            killed.kill()
            os.kill(stopped, signal.SIGSTOP)
    finally:
        os.kill(stopped, signal.SIGCONT)
    found = processes(profiler.profile)
    assert hits(profiler.profile) == 10
    assert found["worker killed"].loss.startswith("ended before")
    assert found["worker 1"].loss.startswith("did not answer")
    assert f"worker 1 (pid {stopped})" in notes(profiler.profile)


def test_workers_inside_the_kernel_and_a_cell_that_closes_the_cluster(kernel):
    require_native()
    require_installed("distributed")
    kernel.check(f"""
from distributed import Client, LocalCluster
from distributed.comm.inproc import global_manager
global_manager._ip = "127.0.0.1"
settings = {SCHEDULER!r} | dict(host=None, worker_dashboard_address=None)
cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **settings)
client = Client(cluster)""")
    kernel.check(WORK)
    for ending in ("", "client.close(); cluster.close()"):
        reply = kernel.check(f"""%%profile --dask cluster --exact
client.gather([client.submit(work, 10, pure=False) for _ in range(20)])
{ending}""")
        (row,) = (each for each in kernel.table("lines") if each["source"] == "total += i")
        assert (row["file"], row["hits"]) == ("Cell In[3]", 200)
        spans = [each for each in kernel.table("spans") if each["kind"] == "task"]
        assert len(spans) == 20
        assert {each["process"] for each in spans} == {"worker 0", "worker 1"}
        assert not reply.stderr


def test_two_workers_in_one_process(cluster, jobs):
    second = textwrap.dedent("""
        from distributed import Worker
        async def dask_setup(worker):
            if worker.name == "twin-a":
                options = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", preload=[])
                worker.twin = await Worker(worker.scheduler.address, name="twin-b", nthreads=1, **options)
    """)
    cluster.launch("twin-a", preload=second)
    cluster.wait_for("twin-a", "twin-b")
    with jp.Profiler(dask=cluster.client, exact=True, quiet=True) as profiler:
        for name in ("twin-a", "twin-b"):
            run_on(cluster, name, jobs["work"], 10)
    assert hits(profiler.profile) == 20
    assert sorted(tasks(profiler.profile).process) == ["worker twin-a", "worker twin-b"]
    assert "shares its process" in notes(profiler.profile)


def test_an_address_that_is_no_scheduler_is_refused(cluster):
    with pytest.raises(jp.OptionError, match="it is a worker"):
        jp.Profiler(dask=cluster.addresses()["0"]).start()
