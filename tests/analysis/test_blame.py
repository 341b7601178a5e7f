"""Which line a finding points at, and what it says about it."""

from dataclasses import replace

import pytest
from made_up import Library, Run, blocked_loop_run, training_run

from jupyter_prof.analysis.findings import find
from jupyter_prof.model.recording import Costs
from jupyter_prof.profile import Profile

WAIT = Library("threading.py", "Condition.wait")


def anomalies(body, steps=40, **fields):
    run = Run()
    for step in range(steps):
        with run.step():
            body(run, step)
    return [finding for finding in find(run.totals(**fields)) if finding.kind != "hotspot"]


@pytest.mark.parametrize("waiter", [("total = sum(pool.map(advance, shards))",), ("total = sum(results)", WAIT)])
def test_growth_in_workers_is_theirs_and_not_the_waiting_line_s(waiter):
    def body(run, step):
        scan_s = 0.001 * step
        for thread in ("shard_0", "shard_1"):
            run.spend(0.005, ("advance", "time.sleep(0.005)"), thread=thread, waiting=True)
            for waits_for_the_gil in (False, True):
                run.spend(scan_s / 2, ("advance", "if key not in seen:"), thread=thread, waiting=waits_for_the_gil)
        run.spend(0.005 + scan_s, *waiter, waiting=True)

    (found,) = anomalies(body)
    assert (
        found.message == "Steps grow from 7.0 ms to 42 ms: +35 ms at `if key not in seen` in `advance`, in 2 threads."
    )
    assert found.cost_s == pytest.approx(0.001 * sum(range(40)), rel=0.15), "wall time, not the sum over the threads"


def test_a_worker_that_waits_is_told_from_those_that_look_on():
    def body(run, step):
        fetch_s = 0.2 if step == 14 else 0.01
        run.spend(fetch_s, ("fetch", "return requests.get(url)"), thread="loader", waiting=True)
        run.spend(fetch_s, ("serve", "job = jobs.get()"), thread="idle", waiting=True)
        for _ in range(round(fetch_s / 0.005)):
            run.spend(0.00501, ("beat", "time.sleep(0.005)"), thread="heartbeat", waiting=True)
        run.spend(fetch_s, "page = future.result()", waiting=True)

    assert [each.message for each in anomalies(body)] == [
        "Step 14 is 20× slower: +190 ms waiting at `requests.get(url)` in `fetch`, in thread `loader`."
    ]


def test_a_busy_background_thread_is_not_blamed_for_the_cell_s_own_wait():
    def body(run, step):
        sleep_s = 0.2 if step == 14 else 0.01
        run.spend(sleep_s, ("spin", "count += 1"), thread="spinner")
        run.spend(sleep_s, "time.sleep(delay)", waiting=True)

    assert [each.message for each in anomalies(body)] == [
        "Step 14 is 20× slower: +190 ms waiting at `time.sleep(delay)`."
    ]


def test_background_work_that_slows_no_step_is_no_finding():
    def body(run, step):
        run.spend(0.02, "train()")
        run.spend(0.015 * (step % 5 == 0), ("upload", "send(data)"), thread="uploader")

    assert anomalies(body) == []


def test_a_thread_that_holds_the_gil_is_blamed_for_the_line_that_it_held_up():
    def body(run, step):
        run.spend(0.02, "train()")
        if step == 23:
            run.spend(0.3, "train()", waiting=True)
            run.spend(0.3, ("report", "text = json.dumps(history)"), thread="reporter")

    assert [(each.steps, each.source) for each in anomalies(body)] == [([23], "text = json.dumps(history)")]


def test_waiting_for_what_was_not_measured_stays_on_the_waiting_line():
    (found,) = anomalies(lambda run, step: run.spend(0.2 if step == 5 else 0.01, "job.result()", WAIT, waiting=True))
    assert found.message == "Step 5 is 20× slower: +190 ms waiting at `job.result()`."


@pytest.mark.parametrize("where", [{"meanwhile": True}, {"thread": "Task-2"}])
def test_across_await(where):
    def body(run, step):
        retry_s = 0.15 * (step % 8 == 3)
        for _ in range(10):
            run.spend(0.01, ("fetch", "await asyncio.sleep(0.01)"), waiting=True, **where)
        run.spend(retry_s, ("fetch", "await client.refresh_token()"), waiting=True, **where)
        run.spend(0.01 + retry_s, "await asyncio.gather(*tasks)", waiting=True)

    (found,) = anomalies(body)
    assert (found.kind, found.steps, found.source) == ("periodic", [3, 11, 19, 27, 35], "await client.refresh_token()")
    assert "+150 ms waiting at" in found.message


def test_garbage_collection_is_named_wherever_it_strikes():
    def body(run, step):
        for line in ("rows = parse(text)", "index = build(rows)"):
            run.spend(0.01, line)
        if step in (5, 12, 31):
            run.spend(0.08, "index = build(rows)" if step == 12 else "rows = parse(text)", collecting=True)

    assert [each.message for each in anomalies(body)] == [
        "Steps 5, 12, 31 are 5.0× slower: +80 ms of garbage collection at `parse(text)`."
    ]


def test_a_little_garbage_collection_is_not_the_cause():
    def body(run, step):
        run.spend(0.01, "work()")
        if step == 0:
            run.spend(0.25, "load()")
            run.spend(0.05, "load()", collecting=True)

    assert [each.message for each in anomalies(body)] == ["Step 0 is warm-up: +300 ms at `load()`."]


def test_the_library_call_is_named_where_the_line_explains_nothing():
    def frames(*names):
        return [Library("transformers/trainer.py", f"Trainer.{name}") for name in ("train", "_inner_loop", *names)]

    forward = Library("torch/nn/modules/linear.py", "Linear.forward")

    def body(run, step):
        run.spend(0.015, "trainer.train()", *frames("training_step"), forward)
        run.spend(0.005, "trainer.train()", *frames())
        if step % 10 == 9:
            run.spend(0.2, "trainer.train()", *frames("_maybe_evaluate", "evaluate", "evaluation_loop"), forward)

    (found,) = anomalies(body)
    assert found.message.endswith("+200 ms at `trainer.train()`, mostly inside `Trainer.evaluate`.")


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        ("gzip.compress(data)", "at `gzip.compress(data)`."),
        ("pack(data)", "at `pack(data)`, mostly inside `gzip.compress`."),
    ],
)
def test_the_library_call_is_not_repeated(line, ending):
    def body(run, step):
        run.spend(0.01, "work()")
        if step == 9:
            run.spend(0.2, line, Library("gzip.py", "compress"), Library("gzip.py", "GzipFile.write"))

    assert anomalies(body)[0].message.endswith(ending)


def test_one_event_on_several_lines_is_one_finding():
    def body(run, step):
        run.spend(0.02, "work()")
        if step % 10 == 9:
            for line, cost_s in (("torch.save(state, buffer)", 0.06), ("gzip.compress(buffer)", 0.1)):
                run.spend(cost_s, "save()", ("save", line))

    (found,) = anomalies(body)
    assert found.message.endswith("+100 ms at `gzip.compress(buffer)` in `save`, and +60 ms on other lines.")
    assert found.cost_s == pytest.approx(0.64)


def test_time_spread_thinly_goes_to_the_line_that_calls_it_all():
    def body(run, step):
        run.spend(0.05, "work()")
        for index in range(40 * (step % 10 == 9)):
            run.spend(0.002, "validate()", ("validate", f"check_{index}()"))

    (found,) = anomalies(body, steps=60)
    assert found.message.endswith("+80 ms at `validate()`, spread over the lines that it calls.")


def test_steps_without_line_costs_still_get_findings():
    (found,) = anomalies(lambda run, step: run.spend(0.3 if step == 14 else 0.02, "work()"), costs=Costs.from_rows())
    assert (found.message, found.source, found.line) == ("Step 14 is 15× slower: +280 ms.", "", 0)


def test_functions_stand_in_where_lines_were_not_measured():
    run = training_run()
    functions = tuple(replace(function, has_lines=False) for function in run.recording().functions)
    messages = [finding.message for finding in find(run.totals(functions=functions))]
    assert messages[0] == "Steady cost: `train_step`, 55%."
    assert messages[2] == "Step 0 is warm-up: +220 ms at `load_batch`."


def test_a_straggler_s_thread_is_named():
    def body(run, step):
        for thread in "abcd":
            run.spend(0.2 if (step, thread) == (13, "c") else 0.01, ("get", "sleep(t)"), thread=thread, waiting=True)
        run.spend(0.2 if step == 13 else 0.01, "list(pool.map(get, urls))", waiting=True)

    (found,) = anomalies(body)
    assert found.message.endswith("at `sleep(t)` in `get`, in thread `c`.")


def test_a_step_is_shared_out_among_the_lines_that_made_it_longer():
    run = blocked_loop_run()
    profile = Profile(run.recording())
    assert "mostly at `digest(data)` in `handle`" in profile.step(11)._summary.change
    heights = {bar.name.partition(" ")[2]: bar.y[11] for bar in profile.plot("steps").data}
    assert heights["digest(data)"] == pytest.approx(60)
    assert heights["await asyncio.sleep(0.01)"] == pytest.approx(10)
    assert sum(heights.values()) == pytest.approx(70)


def test_with_no_measure_of_waiting_the_worker_is_still_blamed():
    def body(run, step):
        run.spend(0.001 * step, ("scan", "if key in seen:"), thread="worker")
        run.spend(0.001 * step + 0.001, "list(pool.map(scan, shards))")
        run.spend(0.002 + 0.1 * (step == 9), "text = ', '.join(parts)")

    growth, spike = anomalies(body, engine="line_profiler")
    assert (growth.kind, growth.source) == ("growth", "if key in seen:")
    assert spike.message.endswith("+100 ms at `', '.join(parts)`.")


def test_the_caller_that_sets_the_slow_steps_apart_is_named():
    def body(run, step):
        run.spend(0.02, "train()", ("train", "burn(20)"), ("burn", "spin(ms)"))
        if step % 10 == 9:
            run.spend(0.1, "ckpt()", ("ckpt", "burn(100)"), ("burn", "spin(ms)"))

    (found,) = anomalies(body)
    assert found.message.endswith("+100 ms at `spin(ms)` in `burn`, called from `burn(100)` in `ckpt`.")


@pytest.mark.parametrize("is_slow", [lambda step: step % 8 == 0, lambda step: step * step % 101 < 9])
def test_microseconds_in_a_step_are_no_finding(is_slow):
    run = Run()
    for step in range(20_000):
        with run.step(overhead_s=2e-7):
            run.spend(5e-6 if is_slow(step) else 2e-7, "pass")
    assert [each.message for each in find(run.totals()) if each.kind != "hotspot"] == []
