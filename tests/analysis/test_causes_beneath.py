"""Data, output, compiling, imports, devices and native threads."""

import pytest
from made_up import Library, Run

from jupyter_prof.analysis.report.summary import Summary

BAR = Library("tqdm/std.py", "tqdm.__iter__")
FETCH = Library("torch/utils/data/dataloader.py", "_BaseDataLoaderIter.__next__")
IMPORT = Library("<frozen importlib._bootstrap>", "_find_and_load")
COMPILERS = {
    "JAX": Library("jax/_src/compiler.py", "compile_or_get_cached"),
    "Numba": Library("numba/core/dispatcher.py", "_DispatcherBase._compile_for_args"),
    "torch.compile": Library("torch/_dynamo/convert_frame.py", "CatchErrorsWrapper.__call__"),
}


def summary_of(body, loop="for step in range(30)", **fields):
    run = Run(loop)
    for step in range(30):
        with run.step():
            body(run, step)
    return Summary(run.totals(**fields))


def messages(summary):
    return [finding.message for finding in summary.findings]


def test_fetching_is_counted_through_a_progress_bar_and_apart_from_it():
    loop = "for i, batch in enumerate(tqdm(loader))"

    def body(run, step):
        run.spend(0.05, f"{loop}:", ("Disk.__getitem__", "return read(path)"), waiting=True)
        run.spend(0.01, f"{loop}:", BAR, FETCH)
        run.spend(0.01, f"{loop}:", BAR, Library("tqdm/std.py", "tqdm.update"))
        run.spend(0.022, "train(batch)")
        run.spend(0.008, "print(loss)", Library("ipykernel/iostream.py", "OutStream.write"))

    assert summary_of(body, loop).remarks == [
        f"Waiting for data: 60% of a typical step (60 ms) goes to fetching at `{loop}`.",
        "Progress bars take 10% of the time (300 ms), and printing and logging take 8% of the time (240 ms).",
    ]


def test_a_fetch_in_the_body_that_stalls_now_and_then():
    def body(run, step):
        run.spend(0.001 if step % 3 else 0.04, "x, y = next(batches)", FETCH, waiting=True)
        run.spend(0.009, "train(x, y)")

    assert summary_of(body).remarks == [
        "Waiting for data: 61% of the steps’ time goes to fetching at `next(batches)`, "
        "but 10% of a typical step (1.0 ms)."
    ]


@pytest.mark.parametrize("line", ["for step in range(30):", "for x in xs: work(x)"])
def test_counting_and_a_loop_on_one_line_are_no_fetching(line):
    assert summary_of(lambda run, step: run.spend(0.01, line), line.removesuffix(":")).remarks == []


@pytest.mark.parametrize("name", COMPILERS)
def test_compiling_and_recompiling(name):
    def body(run, step):
        run.spend(0.01, "f(x)")
        if step in (0, 12):
            run.spend(0.3 if step else 2, "f(x)", COMPILERS[name])
            run.spend(0.05, "f(x)", COMPILERS[name], IMPORT)

    summary = summary_of(body)
    assert messages(summary)[:2] == [
        f"Step 0 is warm-up: +2.05 s at `f(x)`, mostly compiling with {name}.",
        f"Step 12 is 36× slower: +350 ms at `f(x)`, mostly recompiling with {name}.",
    ]
    assert summary.remarks == []


def test_a_short_wait_for_the_compiler_is_not_put_down_to_the_machine():
    def body(run, step):
        run.spend(0.004, "f(x)")
        if step == 12:
            run.spend(0.02, "f(x)", COMPILERS["JAX"], waiting=True)

    assert "Step 12 is 6.0× slower: +20 ms at `f(x)`, mostly recompiling with JAX." in messages(summary_of(body))


def test_a_steady_cost_is_not_called_compiling_for_its_first_step():
    def body(run, step):
        run.spend(0.1, "f(x)")
        run.spend(4.0 * (step == 0), "f(x)", COMPILERS["JAX"])

    assert messages(summary_of(body))[1] == "Steady cost: `f(x)`, another 43%."


def test_compiling_without_steps_and_spread_over_lines():
    run = Run()
    run.spend(0.5, "f(x)", COMPILERS["Numba"])
    assert messages(Summary(run.totals())) == ["Hotspot: `f(x)`, 100%, mostly compiling with Numba."]
    run = Run()
    run.spend(0.7, "work()")
    for index in range(10):
        run.spend(0.03, f"f{index}(x)", COMPILERS["JAX"])
    assert Summary(run.totals()).remarks == ["30% of the time (300 ms) goes to compiling with JAX."]


def test_an_import_is_named():
    def body(run, step):
        run.spend(0.01, "work()")
        if step == 7:
            run.spend(0.4, "df.plot()", IMPORT, Library("matplotlib/pyplot.py", "<module>"))

    assert messages(summary_of(body))[0].endswith("+400 ms at `df.plot()`, mostly importing `matplotlib`.")


@pytest.mark.parametrize(
    "stack",
    [
        ("total += loss.item()",),
        ("y = x.cpu()",),
        ("print(loss)", Library("torch/_tensor.py", "Tensor.__repr__")),
        ("if loss < best:", Library("jax/_src/array.py", "ArrayImpl._value")),
    ],
)
def test_a_line_that_waits_for_a_device(stack):
    def body(run, step):
        run.spend(0.002, "loss = train(x)")
        run.spend(0.3 if step == 9 else 0.03, *stack)

    steady, spike = messages(summary_of(body, unsynced_devices=("CUDA",)))
    assert steady.startswith("Waiting for the device: ")
    assert all("waits for earlier CUDA work; `--sync`" in message for message in (steady, spike))
    assert "--sync" not in " ".join(messages(summary_of(body)))


@pytest.mark.parametrize("is_blocked", [True, False])
def test_a_copy_to_numpy_waits_for_jax_only_if_it_is_blocked(is_blocked):
    def body(run, step):
        run.spend(0.03, "np.asarray(x)", waiting=is_blocked)

    assert ("--sync" in messages(summary_of(body, unsynced_devices=("JAX",)))[0]) == is_blocked


def test_a_line_that_computes_before_it_reads_keeps_the_blame():
    def body(run, step):
        run.spend(0.03, "score = float(roc_auc(y, p))", Library("sklearn/metrics.py", "roc_auc"))

    assert messages(summary_of(body, unsynced_devices=("JAX",))) == ["Steady cost: `float(roc_auc(y, p))`, 100%."]


def test_a_wait_for_busy_native_threads_is_computing():
    def body(run, step):
        run.spend(0.3 if step == 9 else 0.03, "solve(a, b)", waiting=True, cores=4)

    assert messages(summary_of(body)) == [
        "Steady cost: `solve(a, b)`, another 77%, on 4.0 cores.",
        "Step 9 is 10× slower: +270 ms at `solve(a, b)`, on 4.0 cores.",
    ]
