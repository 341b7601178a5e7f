import pytest
from made_up import Library, Run

from jupyter_prof.analysis.findings import find
from jupyter_prof.model.recording import StepOrigin


def messages(run):
    return [finding.message for finding in find(run.totals())]


def test_a_cell_with_no_loop():
    run = Run()
    run.spend(0.6, "table = load()", ("load", "return pd.read_csv(path)  # slow"))
    run.spend(0.35, "time.sleep(0.35)", waiting=True)
    run.spend(0.05, "print(table)")
    assert messages(run) == [
        "Hotspot: `pd.read_csv(path)` in `load`, 60%.",
        "Hotspot: `time.sleep(0.35)`, 35%, spent waiting.",
    ]
    first = find(run.totals())[0]
    assert (first.kind, first.steps, first.source) == ("hotspot", [], "return pd.read_csv(path)  # slow")


def test_an_empty_cell_has_none():
    assert messages(Run()) == []


def test_time_outside_the_steps_says_so():
    run = Run()
    run.spend(0.4, "data = load()")
    for _ in range(30):
        with run.step():
            run.spend(0.02, "train(data)")
    assert messages(run) == ["Steady cost: `train(data)`, 60%.", "Hotspot: `load()`, 40%, outside the steps."]
    assert [finding.steps for finding in find(run.totals())] == [list(range(30)), []]


def test_a_cheap_callback_is_blamed_on_the_line_that_has_it_called():
    run = Run()
    for _ in range(1000):
        run.spend(0.0003, "df.apply(net_price, axis=1)")
        run.spend(0.0007, "df.apply(net_price, axis=1)", ("net_price", "return row.price * row.qty"))
    assert messages(run) == ["Hotspot: `df.apply(net_price, axis=1)`, 100%, with 1,000 calls of `net_price`."]


def test_a_costly_callback_keeps_the_blame():
    run = Run()
    for _ in range(10):
        run.spend(0.1, "list(map(fit, models))", ("fit", "return model.fit(X)"))
    assert messages(run) == ["Hotspot: `model.fit(X)` in `fit`, 100%."]


def test_many_cheap_lines_are_blamed_on_their_caller():
    run = Run()
    run.spend(0.4, "load()")
    for index in range(20):
        run.spend(0.03, "main()", ("main", "simulate()"), ("simulate", f"part_{index}()"))
    run.spend(0.0, "main()")
    assert messages(run)[0] == "Hotspot: `simulate()` in `main`, 60%, spread over the lines that it calls."


def test_the_wait_for_workers_is_shared_out_among_their_lines():
    run = Run()
    for thread in "abcd":
        run.spend(0.6, ("job", "solve(matrix)"), thread=thread)
        run.spend(0.2, ("job", "time.sleep(0.2)"), thread=thread, waiting=True)
    run.spend(1.0, ("beat", "time.sleep(1)"), thread="heartbeat", waiting=True)
    run.spend(0.7, "list(pool.map(job, items))", waiting=True)
    run.spend(0.3, "combine()")
    shares = {finding.source: finding.cost_s for finding in find(run.totals())}
    assert shares == pytest.approx({"solve(matrix)": 0.6, "combine()": 0.3, "time.sleep(0.2)": 0.175})


def test_concurrent_awaits_do_not_add_up_beyond_the_run():
    run = Run()
    for _ in range(50):
        run.spend(1.0, ("fetch", "await asyncio.sleep(1)"), waiting=True, meanwhile=True)
    run.spend(1.0, "await asyncio.gather(*tasks)", waiting=True)
    assert messages(run) == ["Hotspot: `await asyncio.sleep(1)` in `fetch`, 100%, spent waiting."]


def test_garbage_collection():
    run = Run()
    run.spend(0.4, "rows = [[i] for i in range(n)]")
    run.spend(0.6, "rows = [[i] for i in range(n)]", collecting=True)
    assert messages(run) == ["Hotspot: `[[i] for i in range(n)]`, 100%, 60% of it garbage collection."]


def test_a_library_call_that_the_line_does_not_show():
    run = Run()
    private = Library("torch/utils/data/dataloader.py", "_BaseIter._next_data")
    run.spend(1.0, "for batch in loader:", private, Library("PIL/Image.py", "Image.resize"))
    assert messages(run) == ["Hotspot: `for batch in loader`, 100%, mostly inside `Image.resize`."]


def test_a_wait_for_the_gil_is_no_hotspot():
    run = Run()
    for thread in "ab":
        run.spend(0.5, ("job", "if key not in seen:"), thread=thread)
        for hit in range(5000):
            run.spend(0.5 if hit == 7 else 1e-7, ("job", "seen.append(key)"), thread=thread, waiting=hit == 7)
    run.spend(1.0, "list(pool.map(job, items))", waiting=True)
    assert messages(run) == ["Hotspot: `if key not in seen` in `job`, 100%, in 2 threads."]


def test_a_line_with_a_pattern_says_what_it_costs_besides():
    run = Run()
    for step in range(30):
        with run.step():
            run.spend(0.02, "train()")
            if step % 10 == 9 and step < 29:
                run.spend(0.2, "validate()")
    run.spend(0.3, "validate()")
    assert messages(run)[-1] == "Hotspot: `validate()`, another 23%, outside the steps."


def test_a_cost_that_is_mostly_in_one_step_is_not_steady():
    run = Run()
    for step in range(10):
        with run.step():
            run.spend(0.001, "work()")
            run.spend(0.008 if step == 3 else 1e-6, "log()")
    assert "Hotspot: `log()`, 44%, most of it in step 3." in messages(run)


def test_a_cell_that_does_next_to_nothing_has_none():
    run = Run()
    run.spend(1e-5, "pass")
    assert find(run.totals(wall_s=2e-4)) == []


def test_a_lazy_import_is_called_one():
    run = Run()
    frames = Library("<frozen importlib._bootstrap>", "_find_and_load"), Library("plot/core.py", "register")
    run.spend(0.5, "df.plot()", *frames)
    run.spend(0.5, "import plot", *frames)
    assert messages(run) == ["Hotspot: `df.plot()`, 50%, mostly importing modules.", "Hotspot: `import plot`, 50%."]


@pytest.mark.parametrize("last", [49, 94])
def test_in_slices_of_time_a_stall_says_where_it_lies(last):
    run = Run("while i < n", sampled=["<module>"])
    for step in range(100):
        with run.step():
            stalls = 20 <= step <= last
            run.spend(0.01, "time.sleep(t)" if stalls else "i += 1", waiting=stalls)
    found = find(run.totals(step_origin=StepOrigin("while i < n", 0, 2, passes=0)))
    assert f"Hotspot: `time.sleep(t)`, {last - 19}%, in steps 20–{last}, spent waiting." in [f.message for f in found]


def test_a_line_that_always_runs_but_costs_in_few_steps_is_not_steady():
    run = Run()
    for step in range(20):
        with run.step():
            run.spend(0.001, "work()")
            run.spend(0.004 if step in (3, 4, 12) else 1e-6, "log()")
    assert "Hotspot: `log()`, 38%, in steps 3–4, 12." in messages(run)


def test_a_sampled_line_is_steady_though_most_steps_have_no_sample():
    run = Run(sampled=["<module>"])
    for step in range(1000):
        with run.step():
            run.spend(1e-4, "a()" if step * step % 23 < 3 else "b()")
    assert [message.partition(":")[0] for message in messages(run) if "%" in message] == ["Steady cost"] * 2


@pytest.mark.parametrize(("seconds", "count"), [(0.0004, 0), (0.005, 1)])
def test_a_run_can_be_too_short_for_a_hotspot(seconds, count):
    run = Run()
    run.spend(seconds, "print('hi')")
    assert len(messages(run)) == count


def test_lines_that_read_the_same_get_their_numbers():
    run = Run()
    run.spend(0.6, "a = load()")
    run.spend(0.4, "b = load()")
    assert messages(run) == ["Hotspot: `load()` (line 2), 60%.", "Hotspot: `load()` (line 3), 40%."]
