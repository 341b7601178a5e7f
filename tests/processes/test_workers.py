"""`--workers` in a real kernel, on real pools."""

import os
import re
import stat
import subprocess
import sys

import pytest
from outside import require_installed

import jupyter_prof as jp

pytestmark = pytest.mark.usefixtures("native")

WORK = """
import os, time

def work(n):
    total = 0
    for i in range(n):
        total += i
    return total
"""


def processes(kernel):
    return kernel.value("[vars(each) for each in jp.last()._recording.processes]")


def names(kernel):
    return [each["name"] for each in processes(kernel)]


def notes(kernel):
    return "\n".join(kernel.value("jp.last().notes"))


def row(kernel, source):
    (found,) = (each for each in kernel.table("lines") if each["source"] == source)
    return found


def importable_work(kernel):
    kernel.check(f"""
import os, pathlib, sys
pathlib.Path("jobs.py").write_text({WORK!r})
sys.path.insert(0, os.getcwd())
from jobs import work
""")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_hits_over_all_workers_equal_the_work_done(kernel, method):
    importable_work(kernel)
    kernel.check(f"""%%profile --workers --exact
import concurrent.futures, multiprocessing
context = multiprocessing.get_context({method!r})
with context.Pool(2) as pool:
    results = pool.map(work, [10] * 40) + [pool.apply(work, (10,)), *pool.imap(work, [10] * 9)]
with concurrent.futures.ProcessPoolExecutor(2, context) as executor:
    results += executor.map(work, [10] * 30, chunksize=4)
process = context.Process(target=work, args=(10,), name="mine")
process.start(); process.join()
""")
    assert kernel.value("(results, process.exitcode, 'run' in vars(process))") == ([45] * 80, 0, False)
    assert kernel.hits()["total += i"] == 810
    assert {each["function"]: each["calls"] for each in kernel.table("functions")}["work"] == 81
    assert kernel.value("int(jp.last()._recording.tasks.count.sum())") == 80
    assert {"main", "worker 1", "mine"} <= set(names(kernel))
    assert "missing" not in notes(kernel)
    spans = kernel.table("spans")
    assert {each["name"] for each in spans if each["kind"] == "task"} == {"work"}
    assert all(each["process"] != "main" for each in spans if each["kind"] == "task")


def test_cloudpickled_functions_land_on_their_own_cells_and_a_reused_pool_is_measured_each_time(kernel):
    require_installed("joblib")
    kernel.check("\n\n" + WORK)
    kernel.check("double = lambda n: 2 * n")
    kernel.check("triple = lambda n: 3 * n")
    kernel.check(
        "from joblib import Parallel, delayed; pids = set(Parallel(2)(delayed(os.getpid)() for _ in range(9)))"
    )
    for count in (30, 50):
        kernel.check(f"""%%profile --workers --exact
def outer(n):
    return work(n) + double(n) + triple(n)
results = Parallel(2)(delayed(outer)(10) for _ in range({count}))
""")
        assert kernel.value("results") == [95] * count
        assert [row(kernel, "total += i")[key] for key in ("file", "line", "hits")] == ["Cell In[2]", 9, 10 * count]
        assert [row(kernel, "return work(n) + double(n) + triple(n)")[key] for key in ("line", "hits")] == [3, count]
        lambdas = [each for each in kernel.table("functions") if each["function"] == "<lambda>"]
        assert sorted((each["file"], each["calls"]) for each in lambdas) == [
            ("Cell In[3]", count),
            ("Cell In[4]", count),
        ]
        assert kernel.value("pids") <= {each["process_id"] for each in processes(kernel)}
        assert names(kernel) == ["main", "worker 1", "worker 2"]


def test_nothing_is_left_in_the_kernel_its_workers_or_the_temporary_folder(start_kernel, tmp_path):
    require_installed("joblib")
    kernel = start_kernel({"TMPDIR": str(tmp_path)})
    kernel.check("""%load_ext jupyter_prof
import glob, multiprocessing.pool, os, sys, tempfile, time
from joblib.externals import loky
def state(_=None):
    import cloudpickle
    time.sleep(0.1)
    return (
        len(os.listdir("/proc/self/task")),
        len(sys.meta_path),
        [f.__code__.co_filename for f in (multiprocessing.Process.start, cloudpickle.cloudpickle._make_function)],
        sys.gettrace(),
    )
os.environ["OPENBLAS_NUM_THREADS"] = "1"
executor = loky.get_reusable_executor(1)
executor.submit(state).result()
before = executor.submit(state).result(), state()[1:], loky.ProcessPoolExecutor.submit
""")
    kernel.check("""%%profile --workers
executor.submit(state).result()
modes = [os.stat(each).st_mode for each in glob.glob(tempfile.gettempdir() + "/jupyter-prof*/**", recursive=True)]
""")
    assert len(kernel.value("modes")) > 3
    assert not any(mode & (stat.S_IRWXG | stat.S_IRWXO) for mode in kernel.value("modes"))
    assert not list(tmp_path.glob("jupyter-prof*"))
    kernel.check("executor.submit(state).result()")
    kernel.check("after = executor.submit(state).result(), state()[1:], loky.ProcessPoolExecutor.submit")
    assert kernel.value("after == before"), kernel.value("repr((before, after))")


def test_a_library_task_has_a_row_and_its_lines_can_be_asked_for(kernel):
    require_installed("sklearn")
    kernel.check("""
import numpy as np
from sklearn.model_selection import cross_val_score, _validation
from sklearn.tree import DecisionTreeClassifier
X = np.random.default_rng(0).normal(size=(3000, 20)); y = X[:, 0] * X[:, 1] > 0
score = lambda: list(cross_val_score(DecisionTreeClassifier(random_state=0), X, y, cv=4, n_jobs=2))
""")
    kernel.check("%profile --workers scores = score()")
    (task,) = (each for each in kernel.table("functions") if each["function"] == "_fit_and_score")
    assert task["calls"] == 4 and task["total_s"] > 0 and task["file"].endswith("_validation.py")
    assert not [each for each in kernel.table("functions") if "jupyter_prof" in each["file"]]
    kernel.check("%profile --workers -f _validation._fit_and_score assert score() == scores")
    assert kernel.hits()["estimator.fit(X_train, y_train, **fit_params)"] == 4


def test_multiprocess_is_followed_when_the_cell_imports_it(kernel):
    require_installed("multiprocess")
    kernel.check(WORK)
    kernel.check("""%%profile --workers --exact
import multiprocess
with multiprocess.Pool(2) as pool:
    results = pool.map(lambda n: work(n), [10] * 20)
""")
    assert kernel.value("results") == [45] * 20
    assert row(kernel, "total += i") | {"file": "Cell In[2]", "hits": 200} == row(kernel, "total += i")


def test_a_pool_from_an_earlier_cell_lists_its_idle_workers_too(kernel):
    kernel.check(WORK + "import multiprocessing; pool = multiprocessing.get_context('fork').Pool(3)")
    kernel.check("%profile --workers --exact pool.apply(work, (10,))")
    assert kernel.hits()["total += i"] == 10
    assert [each["loss"] for each in processes(kernel)] == [""] * 4
    assert kernel.value("pool.map(work, [3, 4])") == [3, 6]


@pytest.mark.parametrize(
    ("make", "submit"),
    [
        ("context.Pool(2)", "apply_async(time.sleep, (30,))"),
        ("concurrent.futures.ProcessPoolExecutor(2, context)", "submit(time.sleep, 30)"),
    ],
)
def test_a_worker_that_is_busy_with_an_earlier_task_is_not_called_idle(kernel, make, submit):
    kernel.check(f"""
import concurrent.futures, multiprocessing, time
context = multiprocessing.get_context("fork")
pool = {make}
pool.{submit}
""")
    kernel.check("%profile --workers list(pool.map(time.sleep, [0.05] * 8))")
    assert sorted("may have been busy" in each["loss"] for each in processes(kernel)) == [False, False, True]
    assert "are idle" not in kernel.value("str(jp.last())")
    kernel.check("for each in multiprocessing.active_children(): each.kill()")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_process_whose_target_is_a_librarys_has_it_as_a_task(kernel, method):
    kernel.check(f"""%%profile --workers
import gzip, multiprocessing, time
context = multiprocessing.get_context({method!r})
both = [context.Process(target=time.sleep, args=(0.2,)), context.Process(target=gzip.decompress, args=(b"no",))]
for process in both:
    process.start()
    process.join()
""")
    assert (kernel.value("[each.exitcode for each in both]"), names(kernel)) == (
        [0, 1],
        ["main", "process 1", "process 2"],
    )
    assert [each["name"] for each in kernel.table("spans") if each["kind"] == "task"] == ["sleep", "decompress"]


def test_a_wait_for_workers_to_start_recording_is_counted_as_overhead(kernel):
    kernel.check("""
import multiprocessing, sys, time
class SlowDisk:
    def find_spec(self, name, *rest):
        time.sleep(1.0 * (name == "jupyter_prof.worker.pools"))
pool = multiprocessing.get_context("fork").Pool(1, lambda: sys.meta_path.insert(0, SlowDisk()))
""")
    kernel.check("""%%profile --workers
for step in range(5):
    pool.apply(time.sleep, (0.02,))
""")
    assert kernel.value("float(jp.last()._recording.steps.overhead_s[0])") > 0.8
    assert "while processes started to record" in notes(kernel)


def test_a_workers_costs_fall_in_the_steps_that_waited_for_them(kernel):
    kernel.check("""
import multiprocessing, time
def job(step):
    if step == 6:
        time.sleep(0.4)
    time.sleep(0.02)
""")
    kernel.check("""%%profile --workers
with multiprocessing.get_context("fork").Pool(2) as pool:
    for step in range(12):
        pool.map(job, [step, -1])
""")
    line = row(kernel, "time.sleep(0.4)")["line"]
    costs = [each for each in kernel.table("step_lines") if (each["file"], each["line"]) == ("Cell In[2]", line)]
    assert max(costs, key=lambda each: each["self_s"])["step"] == 6
    assert [6] in kernel.value("[each.steps for each in jp.last().findings if each.source == 'time.sleep(0.4)']")


LOADER = """
import time, torch
class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 24
    def __getitem__(self, index):
        time.sleep(0.01)
        return index
def loader(**options):
    return torch.utils.data.DataLoader(Slow(), batch_size=2, num_workers=2, multiprocessing_context="fork", **options)
def train(batches):
    total = 0
    for epoch in range(2):
        for batch in batches:
            total += int(batch.sum())
    return total
"""


def test_data_loaders_are_followed_through_epochs_and_when_their_workers_persist(kernel):
    require_installed("torch")
    kernel.check(LOADER + "lasting = loader(persistent_workers=True); train(lasting)")
    for batches, workers in (("loader()", 4), ("lasting", 2), ("lasting", 2)):
        kernel.check(f"%profile --workers --exact total = train({batches})")
        assert kernel.value("total") == 2 * sum(range(24))
        assert kernel.hits()["time.sleep(0.01)"] == 48
        assert len(kernel.table("steps")) == 24
        assert [(each["role"], each["pool"]) for each in processes(kernel)[1:]] == [
            ("loader", "DataLoader 1")
        ] * workers
    assert kernel.value("[each.source for each in jp.last().findings if each.kind == 'data_wait']") == [
        "time.sleep(0.01)"
    ]


def test_ranks_forked_from_the_notebook_give_the_steps_and_the_slow_one_is_named(kernel):
    require_installed("torch")
    kernel.check("""
import os, time, torch, torch.distributed as dist
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
def train(rank):
    dist.init_process_group("gloo", init_method="file://" + os.path.abspath("store"), rank=1 - rank, world_size=2)
    for step in range(12):
        if rank == 0:
            time.sleep(0.05)
        dist.all_reduce(torch.ones(4))
    dist.destroy_process_group()
""")
    kernel.check(
        "%profile --workers --exact torch.multiprocessing.start_processes(train, nprocs=2, start_method='fork')"
    )
    assert sorted(names(kernel)) == ["main", "rank 0", "rank 1"]
    assert [each["step"] for each in kernel.table("steps")] == list(range(12))
    assert kernel.hits()["dist.all_reduce(torch.ones(4))"] == 24
    (found,) = kernel.value("[(each.source, each.message) for each in jp.last().findings if each.kind == 'straggler']")
    assert found[0] == "time.sleep(0.05)" and "rank 1" in found[1].lower()


def test_ranks_that_lightning_forks_inside_fit_have_its_steps(kernel):
    require_installed("lightning")
    kernel.check("""
import os, lightning, torch
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)
    def training_step(self, batch, index):
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)
off = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp_notebook", max_epochs=1, **off)
""")
    kernel.check("%profile --workers --exact trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(20, 4)))")
    assert "10 steps of `Trainer.fit()`" in kernel.value("repr(jp.last())")
    assert kernel.hits()["return self.layer(batch).sum()"] == 20
    assert "No complete step" not in notes(kernel)


def test_a_childs_own_workers_and_markers_are_followed(kernel):
    kernel.check(
        WORK
        + """
import multiprocessing, jupyter_prof as jp
fork = multiprocessing.get_context("fork")
def child():
    with jp.annotate("inner pool"), fork.Pool(1) as pool:
        jp.track("results", "sum", sum(pool.map(work, [10] * 3)))
"""
    )
    kernel.check("%profile --workers --exact p = fork.Process(target=child); p.start(); p.join()")
    assert names(kernel) == ["main", "process 1", "worker 1"]
    assert kernel.hits()["total += i"] == 30
    assert ("inner pool", "process 1") in [(each["name"], each["process"]) for each in kernel.table("spans")]
    assert [each["value"] for each in kernel.table("entries")] == [135]


FAILING = """
import concurrent.futures, multiprocessing, sys, traceback
from joblib import Parallel, delayed
fork = multiprocessing.get_context("fork")
def fail(n):
    raise ValueError(n)
def outcomes():
    found = []
    with fork.Pool(1) as pool, concurrent.futures.ProcessPoolExecutor(1, fork) as executor:
        for attempt in (
            lambda: pool.map(fail, [1]),
            lambda: pool.apply(fail, (2,)),
            lambda: executor.submit(fail, 3).result(),
            lambda: executor.submit(lambda: 4).result(),
            lambda: Parallel(2)(delayed(fail)(5) for _ in range(1)),
            lambda: pool.close() or pool.apply(fail),
        ):
            try:
                attempt()
            except Exception:
                found.append(traceback.format_exc())
    for target in (lambda: sys.exit(7), lambda: os._exit(8), lambda: time.sleep(30)):
        process = fork.Process(target=target)
        process.start(); process.join(0.5); process.terminate(); process.join()
        found.append(process.exitcode)
    return found
"""


def test_exceptions_tracebacks_and_exit_codes_are_unchanged(kernel):
    require_installed("joblib")
    kernel.check(WORK + FAILING + "plain = outcomes()")
    kernel.check("%profile --workers profiled = outcomes()")
    # From 3.14, a pickling error has a note for each object around the one that failed.
    plain, profiled = (
        [re.sub(r"0x\w+|when serializing .*\n", "", str(each)) for each in kernel.value(name)]
        for name in ("plain", "profiled")
    )
    assert plain == profiled
    assert kernel.value("profiled[6:]") == [7, 8, -15]
    assert kernel.hits()["raise ValueError(n)"] == 4
    assert re.search(r"process \d \(pid \d+\) is missing: it exited with status 8", notes(kernel))


def test_a_worker_that_is_killed_or_stopped_is_named_and_the_others_are_shown(kernel):
    kernel.check(WORK + "import multiprocessing, signal; fork = multiprocessing.get_context('fork')")
    kernel.check("""%%profile --workers --exact
ends = lambda number: os.kill(os.getpid(), number)
killed, stopped = (fork.Process(target=ends, args=(each,)) for each in (signal.SIGKILL, signal.SIGSTOP))
asleep, sound = fork.Process(target=lambda: time.sleep(60)), fork.Process(target=work, args=(10,))
for each in (killed, stopped, asleep, sound): each.start()
killed.join(); sound.join(); os.waitpid(stopped.pid, os.WUNTRACED)
""")
    kernel.check("stopped.kill(); asleep.kill()")
    assert kernel.hits()["total += i"] == 10
    losses = [each["loss"] for each in processes(kernel)]
    assert losses[1] == "was killed by SIGKILL" and losses[2].startswith("did not answer") and losses[3:] == ["", ""]
    assert f"process 1 (pid {kernel.value('killed.pid')})" in notes(kernel)


def test_a_task_that_outlasts_the_cell_is_cut_off_and_goes_on(kernel):
    kernel.check("""
import concurrent.futures, multiprocessing, os, time
def wait_for(path):
    open("begun", "w").close()
    while not os.path.exists(path):
        time.sleep(0.01)
    return 5
executor = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
""")
    kernel.check("""%%profile --workers
future = executor.submit(wait_for, "go")
while not os.path.exists("begun"): time.sleep(0.01)
""")
    assert "In worker 1: `wait_for` was still running" in notes(kernel)
    assert kernel.value("open('go', 'w').close() or future.result()") == 5


def test_a_worker_without_the_package_does_its_work_and_is_named(kernel):
    importable_work(kernel)
    kernel.check("""
import multiprocessing
hide = "import sys; sys.modules['jupyter_prof'] = None"
pool = multiprocessing.get_context("spawn").Pool(1, exec, (hide,))
""")
    assert kernel.check("%profile --workers pool.map(work, [3, 4], 1)").results[0]["text/plain"] == "[3, 6]"
    assert re.search(r"worker 1 \(pid \d+\) is missing: it could not import jupyter_prof", notes(kernel))


def test_a_worker_may_start_a_profile_of_its_own(kernel):
    kernel.check(
        WORK
        + """
import multiprocessing, jupyter_prof as jp
def profiled(n):
    with jp.Profiler(quiet=True, exact=True) as profiler:
        work(n)
    return int(profiler.profile.lines.hits.max())
def run():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.map(profiled, [10, 20])
"""
    )
    for options in ("", "--workers"):
        kernel.check(f"%profile {options} results = run()")
        assert kernel.value("results") == [10, 20]
    assert "started a profile of its own" in notes(kernel)


def test_a_cell_that_waits_on_children_is_told_of_the_option(kernel):
    kernel.check("import concurrent.futures as futures, multiprocessing, time")
    kernel.check("""%%profile
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map(time.sleep, [0.5])
""")
    assert "--workers" in notes(kernel)
    kernel.check("""%%profile
with futures.ThreadPoolExecutor(1) as pool:
    list(pool.map(time.sleep, [0.3]))
""")
    assert "--workers" not in notes(kernel)
    kernel.check("%profile --workers time.sleep(0.01)")
    assert "saw no pool" in notes(kernel)


def test_threads_in_a_library_are_not_taken_for_an_idle_pool_from_before(kernel):
    kernel.check("""
import hashlib, multiprocessing.pool
idle, threads = multiprocessing.get_context("fork").Pool(1), multiprocessing.pool.ThreadPool(1)
""")
    kernel.check("%profile threads.apply(hashlib.pbkdf2_hmac, ('sha256', b'a', b'b', 1_000_000))")
    assert "--workers" not in notes(kernel)
    kernel.check("%profile idle.apply(hashlib.pbkdf2_hmac, ('sha256', b'a', b'b', 1_000_000))")
    assert "--workers" in notes(kernel)


def test_a_process_that_is_ended_while_it_starts_is_mentioned(kernel):
    kernel.check("""%%profile --workers
import multiprocessing, time
process = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(60,))
process.start(); process.kill(); process.join()
""")
    assert "saw no pool" not in notes(kernel)


@pytest.mark.parametrize("level", ["marks", "functions"])
def test_a_function_without_lines_is_placed_in_its_cell(kernel, level):
    kernel.check("import multiprocessing\n" + WORK)
    kernel.check(f"""%%profile --workers --level {level}
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map(work, [500_000])
""")
    (found,) = (each for each in kernel.table("functions") if each["function"] == "work")
    assert (found["file"][:8], found["line"]) == ("Cell In[", 5)


def test_a_generator_that_feeds_a_pool_gives_no_steps(kernel):
    require_installed("joblib")
    kernel.check("import time; from joblib import Parallel, delayed")
    cell = "%%profile\nParallel({}, backend='threading')(delayed(time.sleep)(0.02) for _ in range(12))"
    for jobs, steps in ((2, 0), (1, 12)):
        kernel.check(cell.format(jobs))
        assert len(kernel.table("steps")) == steps


def test_a_profile_over_several_cells_follows_functions_from_later_cells_and_from_under_time(kernel):
    require_installed("joblib")
    kernel.check("%%time\ndef timed(n):\n    return n + 1")
    kernel.check("from joblib import Parallel, delayed\n%profile_start --workers --exact")
    kernel.check(WORK)
    kernel.check("Parallel(2)(delayed(work)(10) for _ in range(6))")
    kernel.check("Parallel(2)(delayed(timed)(10) for _ in range(4))")
    kernel.check("%profile_stop")
    assert [row(kernel, "total += i")[key] for key in ("file", "hits")] == ["Cell In[4]", 60]
    assert [row(kernel, "return n + 1")[key] for key in ("file", "line", "hits")] == ["Cell In[2]", 3, 4]


def test_a_script_is_followed_into_spawned_ranks_on_its_schedule(tmp_path):
    (tmp_path / "train.py").write_text("""
import multiprocessing, time
def one_step(barrier):
    time.sleep(0.002)
    barrier.wait()
def train(barrier):
    for step in range(10):
        one_step(barrier)
if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    barrier = spawn.Barrier(2)
    ranks = [spawn.Process(target=train, args=(barrier,)) for _ in range(2)]
    for each in ranks: each.start()
    for each in ranks: each.join()
""")
    options = ["--workers", "--exact", "--step", "one_step", "--schedule", "skip_first=4,active=3,repeat=1"]
    subprocess.run([sys.executable, "-m", "jupyter_prof", "run", *options, "train.py"], cwd=tmp_path, check=True)
    profile = jp.load(tmp_path / "profiles")
    assert profile.steps.query("recorded").step.tolist() == [4, 5, 6]
    assert len(profile.steps) == 10
    assert profile.lines.set_index("source").hits["barrier.wait()"] == 6
    assert not [each for each in profile.notes if "no steps" in each]


def test_workers_stop_recording_when_the_run_is_killed(tmp_path):
    (tmp_path / "job.py").write_text("""
import glob, multiprocessing, os, signal, tempfile, time
import jupyter_prof as jp
def outlive():
    os.kill(os.getppid(), signal.SIGKILL)
    while jp.running():
        time.sleep(0.01)
    print("left:", glob.glob(tempfile.gettempdir() + "/jupyter-prof*"), flush=True)
with jp.Profiler(workers=True):
    multiprocessing.get_context("fork").Process(target=outlive).start()
    time.sleep(60)
""")
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "job.py"], cwd=tmp_path, env=variables, stdout=subprocess.PIPE) as job:
        job.wait()
        assert job.stdout.read() == b"left: []\n"
