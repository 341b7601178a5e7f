"""Real runs with known causes. A line that is one carries a tag in its comment.

A busy machine adds real slow steps, so extra spikes are allowed, and a run that it spoiled is repeated.
"""

import re

import pytest
import workloads
from outside import require_installed
from profiling import profile_main

ATTEMPTS = 4


class Findings:
    def __init__(self, kernel):
        self.all = kernel.value("[vars(each) for each in jp.last().findings]")
        self.steps = kernel.value("len(jp.last().steps)")

    def one(self, kind, tag):
        found = [each for each in self.all if each["kind"] == kind and tag in each["source"]]
        assert found, f"no {kind} at {tag} in {self}"
        return found[0]

    def blames_only(self, *tags):
        patterns = [each for each in self.all if each["kind"] not in ("hotspot", "spike")]
        assert all(any(tag in each["source"] for tag in tags) for each in patterns), self

    def __repr__(self):
        return "\n".join(each["message"] for each in self.all)


@pytest.fixture
def expect(kernel):
    """Runs the cells until `check` passes on their findings."""

    def expect(setup, body, check, options=""):
        for attempts_left in reversed(range(ATTEMPTS)):
            kernel.check(setup)
            kernel.check(f"%%profile -q {options}\n{body}")
            try:
                return check(Findings(kernel))
            except AssertionError:
                if not attempts_left:
                    raise
        return None

    return expect


@pytest.mark.parametrize("options", ["", "--line-profiler"])
def test_train_loop(expect, options):
    def check(found):
        assert found.steps == 30
        assert found.one("warmup", "CAUSE-WARMUP")["steps"] == [0]
        assert found.one("periodic", "ROOT-PERIODIC")["steps"] == [7, 14, 21, 28]
        assert found.one("hotspot", "loss.backward()")["message"].startswith("Steady cost")
        found.blames_only("CAUSE-WARMUP", "ROOT-PERIODIC")

    require_installed("torch")
    expect(*workloads.cells("train_loop"), check, options)


def test_pandas_etl(expect):
    def check(found):
        assert found.steps == 120
        assert found.one("growth", "CAUSE-CONCAT")["steps"][-1] == 119
        assert "calls of `net_price`" in found.one("hotspot", "CAUSE-APPLY")["message"]
        found.blames_only("CAUSE-CONCAT")

    expect(*workloads.cells("pandas_etl"), check)


def test_sim_threads(expect):
    def check(found):
        assert found.steps == 60
        assert "in `record_visits`, in 2 threads" in found.one("growth", "CAUSE-GROWTH")["message"]
        found.blames_only("CAUSE-GROWTH")
        hotspots = [each["source"] for each in found.all if each["kind"] == "hotspot"]
        assert not any("SYMPTOM-WAIT" in each for each in hotspots)
        # `append` is where the threads wait for the GIL.
        assert not any(".append(" in each for each in hotspots)

    expect(*workloads.cells("sim_threads"), check)


def test_epochs_tqdm(kernel, expect):
    def check(found):
        assert found.steps == 48
        assert kernel.value("jp.last().steps.epoch.tolist()") == [0] * 16 + [1] * 16 + [2] * 16
        assert found.one("periodic", "CAUSE-VALIDATE")["steps"] == [15, 31]
        assert "waiting" in found.one("hotspot", "CAUSE-DATA")["message"]
        found.blames_only("CAUSE-VALIDATE")
        assert re.search(
            r"Waiting for data: [5-9]\d% .* `for batch in tqdm", kernel.value("jp.last()._summary.remarks[0]")
        )

    require_installed("torch")
    expect(*workloads.cells("epochs_tqdm"), check)


def test_hf_trainer(expect):
    def check(found):
        assert found.steps == 36
        evaluates = found.one("periodic", "trainer.train()")
        assert (evaluates["steps"], "evaluation (`Trainer.evaluate`)" in evaluates["message"]) == ([9, 19, 29], True)
        assert any(35 in each["steps"] and "evaluation" in each["message"] for each in found.all), found
        assert "Steady cost: forward under `trainer.train()`" in repr(found)

    require_installed("transformers")
    setup, body = workloads.cells("hf_trainer")
    expect(setup.replace("eval_dataset=rows", "eval_dataset=rows[:240]"), body, check)


def test_a_pipeline_is_split_and_its_suggested_step_works(kernel, expect):
    setup = """
import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer
X = np.random.default_rng(0).random((5000, 10))
pipe = make_pipeline(PowerTransformer(), GradientBoostingClassifier(n_estimators=60))
"""

    def check(found):
        assert "in `BaseGradientBoosting.fit` and" in found.one("hotspot", "pipe.fit")["message"], found
        hint = re.search(r"`(--step \S+)`", kernel.value("' '.join(jp.last()._summary.remarks)"))
        assert hint
        return hint[1]

    require_installed("sklearn")
    option = expect(setup, "pipe.fit(X, X[:, 0] > X[:, 1]);", check)
    kernel.check(f"%%profile -q {option}\npipe.fit(X, X[:, 0] > X[:, 1]);")
    assert Findings(kernel).steps == 60


@pytest.mark.parametrize(("module", "name"), [("jax", "JAX"), ("numba", "Numba")])
def test_compiling(expect, module, name):
    setup = f"import time, numpy as np, {module}\n@{module}.jit\ndef total(x):\n    return (x * x + x).sum()"
    body = "for step in range(20):\n    total(np.ones((5, 5) if step < 12 else 5))  # CAUSE\n    time.sleep(0.003)"

    def check(found):
        assert f"mostly compiling with {name}" in found.one("warmup", "CAUSE")["message"], found
        again = found.one("spike", "CAUSE")
        assert (12 in again["steps"], f"recompiling with {name}" in again["message"]) == (True, True), found

    require_installed(module)
    expect(setup, body, check)


@pytest.mark.parametrize("options", ["", "--line-profiler"])
def test_pandas_chain(expect, options):
    def check(found):
        assert found.steps == 0
        assert found.one("hotspot", "CAUSE-LINK") is found.all[0]

    expect(*workloads.cells("pandas_chain"), check, options)


OTHERS = {
    "a task that is slow to answer": (
        """
import asyncio
async def fetch(page, part):
    await asyncio.sleep(0.3 if (page, part) == (11, 2) else 0.01)  # CAUSE
""",
        "for page in range(20):\n    await asyncio.gather(*(fetch(page, part) for part in range(4)))",
        ("spike", [11], "waiting"),
    ),
    "a task that blocks the event loop": (
        """
import asyncio, hashlib
async def handle(turn, part):
    await asyncio.sleep(0.01)
    if turn % 6 == 5 and part == 0:
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", 300_000)  # CAUSE
""",
        "for turn in range(24):\n    await asyncio.gather(*[handle(turn, part) for part in range(5)])",
        ("periodic", [5, 11, 17, 23], "in `handle`"),
    ),
    "garbage collection": (
        "import gc, time\nkept = [[i] for i in range(500_000)]",
        "for step in range(30):\n    time.sleep(0.005)\n    if step % 8 == 7:\n        gc.collect()  # CAUSE",
        ("periodic", [7, 15, 23], "of garbage collection"),
    ),
    "a straggler in a thread pool": (
        """
import time
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(4, "net")
def download(batch, part):
    time.sleep(0.4 if (batch, part) == (13, 3) else 0.01)  # CAUSE
""",
        """for batch in range(20):
    futures = [pool.submit(download, batch, part) for part in range(4)]
    done = [future.result() for future in futures]""",
        ("spike", [13], "in thread `net_"),
    ),
    "a loader thread that stalls": (
        """
import queue, threading, time
batches = queue.Queue(1)
def produce():
    for index in range(40):
        if index % 10 == 0 and index:
            time.sleep(0.2)  # CAUSE
        batches.put(index)
""",
        """threading.Thread(target=produce, name="loader").start()
for step in range(40):
    batch = batches.get()
    time.sleep(0.005)""",
        ("periodic", [10, 20, 30], "in thread `loader`"),
    ),
    "a cache that fills": (
        "import functools, time\n@functools.cache\ndef load(key):\n    time.sleep(0.08)  # CAUSE",
        "for step in range(30):\n    load(step % 3)\n    time.sleep(0.005)",
        ("warmup", [0, 1, 2], "waiting"),
    ),
    "steps of microseconds": (
        "import time",
        "for i in range(6000):\n    sum(range(3000))\n    if i % 1000 == 999:\n        time.sleep(0.05)  # CAUSE",
        ("periodic", list(range(999, 6000, 1000)), "waiting"),
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_workloads(expect, name):
    setup, body, (kind, steps, words) = OTHERS[name]

    def check(found):
        finding = found.one(kind, "CAUSE")
        assert (finding["steps"], words in finding["message"]) == (steps, True), found
        found.blames_only("CAUSE")

    expect(setup, body, check)


def test_the_tracing_at_the_start_of_a_hot_loop_is_no_warmup(kernel, expect):
    def check(found):
        assert found.steps > 5
        assert "run of" in " ".join(kernel.value("jp.last().notes"))
        found.one("hotspot", "total +=")
        found.blames_only()

    expect("total = 0", "for i in range(2_000_000):\n    total += i * i % 7", check)


def test_without_lines_a_spike_names_its_innermost_annotation(tmp_path):
    source = """
        import time
        import jupyter_prof as jp
        def main():
            for step in jp.steps(range(20)):
                with jp.annotate("whole"):
                    with jp.annotate("train"):
                        time.sleep(0.005)
                    with jp.annotate("save"):
                        time.sleep(0.2 if step == 11 else 0.001)
    """
    findings = profile_main(tmp_path, source, level="marks").findings
    (spike,) = (each for each in findings if each.kind == "spike" and 11 in each.steps)
    assert spike.message.endswith(" in the range `save`.")
