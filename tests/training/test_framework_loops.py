"""The rules for steps inside frameworks, on a stand-in that is laid out as Keras is, so that each Python runs them."""

import re
import textwrap
import threading
import time
from contextlib import suppress

import pytest
from outside import require_native
from profiling import ENGINES, load

import jupyter_prof as jp

FILES = {
    "src/callbacks/callback_list.py": """
        class CallbackList:
            def on_epoch_begin(self): pass
            def on_train_batch_begin(self): pass
            def on_train_batch_end(self): pass
            def on_train_end(self): pass
    """,
    "src/trainers/epoch_iterator.py": """
        class EpochIterator:
            def __init__(self, items): self.items = iter(items)
            def __iter__(self): return self
            def __next__(self): return next(self.items)
    """,
    "src/backend/torch/trainer.py": """
        def nothing(): pass

        class TorchTrainer:
            stop_training = False

            def fit(self, data, work, epochs=1, validation=(), set_up_calls=0):
                callbacks = CallbackList()
                for _ in range(set_up_calls):
                    nothing()
                for epoch in range(epochs):
                    callbacks.on_epoch_begin()
                    try:
                        for item in EpochIterator(data()):
                            callbacks.on_train_batch_begin()
                            work(item)
                            callbacks.on_train_batch_end()
                            if self.stop_training:
                                break
                    except StopIteration:
                        pass
                    self.evaluate(validation)
                callbacks.on_train_end()

            def evaluate(self, validation):
                for pause in EpochIterator(validation):
                    time.sleep(pause)
    """,
}
USER = """
    import time

    def data():
        for item in range(4):
            time.sleep(0.002)  # fetch
            yield item

    def work(item):
        time.sleep(0.001)  # work
"""


@pytest.fixture
def run(tmp_path):
    def run(cell, options, rename=("", ""), **names):
        if not options.get("line_profiler"):
            require_native()
        library = {"time": time}
        for path, text in FILES.items():
            text = textwrap.dedent(text).replace(*rename)
            exec(compile(text, f"{tmp_path}/site-packages/keras/{path}", "exec"), library)
        namespace = load(tmp_path, textwrap.dedent(USER) + "def main():\n" + textwrap.indent(cell, "    "))
        namespace |= {"model": library["TorchTrainer"](), "jp": jp, **names}
        (tmp_path / "site-packages").mkdir(exist_ok=True)
        profiler = jp.Profiler(quiet=True, skip=tmp_path / "site-packages", **options)
        with suppress(ZeroDivisionError):
            profiler(namespace["main"])()
        return profiler.profile

    return run


def steps_of(profile, comment):
    lines = profile.lines
    line = lines.line[lines.source.str.endswith(comment)].item()
    rows = profile.step_lines
    return sorted(set(rows.step[(rows.line == line) & rows.file.str.endswith("work.py") & (rows.self_s > 5e-4)]))


def notes_on(profile, text):
    return [each for each in profile.notes if text in each]


def test_a_busy_library_thread_hides_no_step(run, tmp_path):
    library = {"time": time}
    busy = """
        def tick(): pass
        def spin(stop):
            while not stop:
                for _ in range(5000):
                    tick()
                time.sleep(1e-4)
    """
    exec(compile(textwrap.dedent(busy), f"{tmp_path}/site-packages/busy.py", "exec"), library)
    stop = []
    cell = "start()\nmodel.fit(lambda: [0.001] * 300, time.sleep)"
    thread = threading.Thread(target=library["spin"], args=[stop])
    try:
        profile = run(cell, {}, start=thread.start)
    finally:
        stop.append(True)
    thread.join()
    assert len(profile.steps) == 300


@pytest.mark.parametrize("options", ENGINES)
def test_a_step_begins_with_its_fetch_and_validation_ends_its_epoch(run, options):
    profile = run("model.fit(data, work, epochs=3, validation=[0.01] * 4)", options)
    assert profile.steps.epoch.tolist() == [0] * 4 + [1] * 4 + [2] * 4
    assert steps_of(profile, "# fetch") == steps_of(profile, "# work") == list(range(12))
    assert (profile.steps.duration_s[[3, 7, 11]] > 0.04).all()
    assert "12 steps of `Model.fit()` in 3 epochs" in repr(profile)
    assert not notes_on(profile, "Model.fit")


@pytest.mark.parametrize("options", ENGINES)
def test_steps_and_epochs_run_on_through_a_loop_of_fits(run, options):
    profile = run("for step in range(2):\n    model.fit(data, work, epochs=2)", options)
    assert profile.steps.epoch.tolist() == [epoch for epoch in range(4) for _ in range(4)]


def test_hot_library_code_before_the_loop_hides_no_step(run):
    assert len(run("model.fit(data, work, set_up_calls=1_000_000)", {}).steps) == 4


@pytest.mark.parametrize("options", ENGINES)
def test_a_short_fit_after_a_long_set_up_has_steps(run, options):
    assert len(run("time.sleep(0.1)\nmodel.fit(data, work)", options).steps) == 4


@pytest.mark.parametrize("options", ENGINES)
def test_a_loop_in_a_callback_is_no_step(run, options):
    cell = "def inner(item):\n    for batch in range(3):\n        time.sleep(0.005)\nmodel.fit(data, inner)"
    assert len(run(cell, options).steps) == 4


def test_a_generator_that_was_started_first_is_no_step_but_data(run):
    cell = """def rows():
    for index in range(1000):
        time.sleep(0.005)
        yield index
source = rows()
next(source)
model.fit(lambda: zip(range(5), source, source), id)"""
    profile = run(cell, {})
    assert (len(profile.steps), "Waiting for data" in str(profile._summary.remarks)) == (5, True)


def test_whatever_the_loader_calls_is_data(run):
    profile = run("def anything(item):\n    time.sleep(0.02)\nmodel.fit(lambda: map(anything, range(8)), work)", {})
    assert re.search(r"Waiting for data: ([5-9]\d|100)%", str(profile._summary.remarks))


@pytest.mark.parametrize("options", ENGINES)
def test_markers_come_first(run, options):
    assert len(run("for _ in jp.steps(range(2)):\n    model.fit(data, work)", options).steps) == 2


@pytest.mark.parametrize("options", ENGINES)
def test_a_schedule_counts_the_frameworks_steps(run, options):
    schedule = jp.schedule(wait=2, warmup=0, active=2, repeat=2)
    profile = run("model.fit(data, work, epochs=3, validation=[0.001])", options | {"schedule": schedule})
    assert (len(profile.steps), steps_of(profile, "# work")) == (12, [2, 3, 6, 7])
    assert not notes_on(profile, "another loop")


@pytest.mark.parametrize("options", ENGINES)
@pytest.mark.parametrize("ending", ["1 / (item - 2)", "setattr(model, 'stop_training', item == 2)"])
def test_a_loop_that_ends_early_has_its_steps_and_a_note(run, options, ending):
    profile = run(f"model.fit(data, lambda item: {ending})", options)
    assert (len(profile.steps), notes_on(profile, "early")) == (3, ["`Model.fit()` ended early, in step 2."])


@pytest.mark.parametrize("options", ENGINES)
def test_a_batch_that_finds_no_data_is_no_step(run, options):
    profile = run("model.fit(data, lambda item: item == 3 and next(iter(())), epochs=2)", options)
    assert profile.steps.epoch.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("options", ENGINES)
def test_an_unknown_version_costs_only_a_note(run, options):
    profile = run("model.fit(data, work)", options, rename=("on_train_batch", "on_batch"))
    assert len(notes_on(profile, "this version of Keras")) == 1
    assert profile.lines.hits[profile.lines.source.str.endswith("# work")].item() == 4


def test_a_second_thread_in_the_same_loop_is_noted(run):
    cell = """import threading
both = threading.Barrier(2)
other = threading.Thread(target=model.fit, args=(data, lambda item: both.wait(10)))
other.start(); model.fit(data, lambda item: both.wait(10)); other.join()"""
    profile = run(cell, {})
    assert (len(profile.steps), len(notes_on(profile, "several threads"))) == (4, 1)
