"""The two GPU findings, on planted causes and on clean controls."""

import pytest
from made_up import Library
from made_up_gpu import GpuRun, training

from jupyter_prof.analysis.findings.gpu_places import work_name
from jupyter_prof.model.recording import Provenance
from jupyter_prof.profile import Profile


def said(recording):
    return [each.message for each in Profile(recording).findings if each.kind.startswith("gpu")]


def loop(body, steps=10):
    run = GpuRun()
    for step in range(steps):
        with run.step():
            body(run, step)
    return run.recording()


@pytest.mark.parametrize("watched", [None, (3, 6)])
def test_loading_starves_the_gpu_and_reading_the_loss_blocks(watched):
    profile = Profile(training(watched=watched, unsynced_devices=("CUDA",)))
    wait, idle = profile._summary.verdict
    assert (wait.kind, wait.source) == ("gpu_wait", "losses.append(loss.item())")
    assert wait.message == (
        "`losses.append(loss.item())` blocks on the GPU: 36 ms a step, 78%, "
        "waiting mostly for `gemm`, launched by `loss.backward()` in `train`."
    )
    assert (idle.kind, idle.source, idle.line) == ("gpu_idle", "return decode(files[step])", 2)
    assert idle.message == "The GPU idles while `decode(files[step])` in `load` runs: 10 ms a step, 22%."
    assert idle.steps == list(range(3, 7) if watched else range(12))
    assert "--sync" not in str(profile)
    assert [each.kind for each in profile.step(4)._summary.verdict] == ["gpu_wait", "gpu_idle"]


def test_host_work_that_the_gpu_hides_is_no_finding():
    assert said(training(load_s=0.035, reads_loss=False, steps=40)) == []


def test_a_wait_with_nothing_to_wait_for_is_no_finding():
    def body(run, step):
        run.launch(0.0195, "train()")
        run.work(0.02, "load()")
        run.synchronize("loss.item()")

    assert said(loop(body)) == []


def test_only_the_line_that_runs_after_the_queue_is_empty_is_blamed():
    def body(run, step):
        run.launch(0.03, "train()")
        run.work(0.03, "hidden()")
        run.work(0.01, "exposed()", Library("gzip.py", "compress"))

    assert said(loop(body)) == [
        "The GPU idles while `exposed()` runs: 10 ms a step, 25%, mostly inside `gzip.compress`."
    ]


def test_a_warm_up_does_not_drown_the_steps_and_a_rhythm_is_placed():
    def body(run, step):
        run.work(2.0 * (step == 0), "compile()")
        run.launch(0.01, "train()")
        run.work(0.01 + 0.03 * (step % 5 == 4), "save()")

    assert said(loop(body, 20)) == ["The GPU idles while `save()` runs: 120 ms, 39%, in steps 4, 9, 14, 19."]


def test_many_short_kernels():
    def body(run, step):
        for line in range(20):
            for _ in range(5):
                run.work(1e-4, "model(x)", ("forward", f"x = layer{line}(x)"))
                run.launch(4e-6, "model(x)", ("forward", f"x = layer{line}(x)"))

    [message] = said(loop(body, 4))
    assert message.startswith("The GPU idles while `model(x)` runs: ")
    assert message.endswith(
        ", spread over the lines that it calls, between 100 launches a step that typically run 4.0 µs."
    )


def test_idling_that_no_line_or_call_holds():
    def body(run, step):
        for line in range(20):
            run.work(0.002 if line == 7 else 0.001, f"prepare{line}()")
        run.launch(1e-4, "train()")

    [message] = said(loop(body))
    assert message.startswith("The GPU idles during many lines: 21 ms a step, 100%, led by `prepare7()` with ")


def test_a_slow_call_of_cudas_is_named():
    def body(run, step):
        run.call("cudaMalloc", 0.01, "x = torch.empty(n)")
        run.launch(0.01, "train(x)")
        run.synchronize("del x", call="cudaFree")

    assert sorted(said(loop(body))) == [
        "The GPU idles while `torch.empty(n)` runs: 10 ms a step, 50%, mostly inside `cudaMalloc`.",
        "`del x` blocks on the GPU: 10 ms a step, 50%, in `cudaFree`, waiting for `gemm`, launched by `train(x)`.",
    ]


def test_another_streams_longer_work_was_not_waited_for():
    def body(run, step):
        run.launch(0.03, "background()", name="long", stream="GPU 0 stream 9")
        run.launch(0.02, "float(x.sum())", name="reduce")
        run.synchronize("float(x.sum())", stream="GPU 0 stream 7")
        run.work(0.01, "rest()")

    assert said(loop(body)) == [
        "`float(x.sum())` blocks on the GPU: 20 ms a step, 67%, waiting for `reduce`, which it launched itself."
    ]


def test_launches_wait_only_when_the_queue_is_full():
    def run_with(queued):
        run = GpuRun()
        for _ in range(queued):
            run.launch(0.5 / queued, "fill()", call_s=1e-6)
        for _ in range(10):
            run.launch(1e-3, "more()", call_s=0.005)
        return run.recording()

    [message] = said(run_with(1000))
    assert message.startswith("`more()` blocks on the GPU: ")
    assert message.endswith(", with the queue of launches full, waiting for `gemm`, launched by `fill()`.")
    assert said(run_with(20)) == []


def test_a_thread_that_only_looks_on_and_our_own_waits_are_no_findings():
    def body(run, step):
        run.launch(0.02, "train()")
        run.synchronize(("watch", "event.synchronize()"), thread="Monitor")
        run.work(0.02, "load()")

    assert said(loop(body)) == []
    assert [each[:13] for each in said(training(provenance=Provenance(options={"sync": True})))] == ["The GPU idles"]


def test_a_slow_step_is_traced_through_the_wait_to_its_launch():
    def body(run, step):
        run.launch(0.02, "train()")
        if step == 11:
            run.launch(0.1, "evaluate()", name="attention")
        run.synchronize("loss.item()")

    [spike] = [each.message for each in Profile(loop(body, 20)).findings if each.kind == "spike"]
    assert spike.endswith("+100 ms at `loss.item()`, which waits for `attention`, launched by `evaluate()`.")


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("void at::native::(anonymous namespace)::pool<float, f<(bool)1> >(int, a::{lambda()#1})", "pool"),
        ("ncclKernel_AllReduce(ncclDevComm*, unsigned long)", "ncclKernel_AllReduce"),
        ("ampere_sgemm_128x64_nn", "ampere_sgemm_128x64_nn"),
        ("CUDA graph 3", "CUDA graph 3"),
        ("cut<off", "cut<off"),
        ("<>", "<>"),
    ],
)
def test_kernels_go_by_their_own_names(name, short):
    assert work_name(name, "kernel") == short
