"""Which part of a run `--torch` records, and how it shares Kineto."""

import signal

import pytest

import jupyter_prof as jp
from jupyter_prof.backends import torch as backend
from jupyter_prof.backends.torch import kineto, recorder
from torch_backend.counting import counts, note, of_kind, recorded_steps

WINDOW = [3, 4, 5, 6, 7]


def loop(steps):
    return f"def main():\n    for step in range({steps}):\n        train()\n"


def times(counter, factor):
    return {name: factor * count for name, count in counter.items()}


def test_a_long_loop_has_a_window_after_its_warm_up(program):
    code = program(loop(40))
    profile = code.profile()
    assert recorded_steps(profile) == WINDOW
    assert counts(profile) == times(code.torchs_counts("train"), 5)
    assert counts(profile, ["module"])["encoder.1.norm"] == 5
    assert "steps 3–7 of 40" in note(profile, "--torch")
    assert len(profile.steps) == 40


@pytest.mark.parametrize("steps", [2, 8])
def test_a_short_loop_is_recorded_whole(program, steps):
    profile = program(loop(steps)).profile()
    assert counts(profile)["aten::addmm"] == 3 * steps
    assert "the whole run" in note(profile, "--torch")


def test_the_window_is_of_the_batches_and_has_their_fetches(program):
    source = """
        loader = torch.utils.data.DataLoader(torch.ones(24, 8), batch_size=2)
        def main():
            for epoch in range(3):
                for batch in loader:
                    train()
                    time.sleep(0.002)
    """
    profile = program(source).profile()
    assert (len(profile.steps), recorded_steps(profile)) == (36, WINDOW)
    assert of_kind(profile, "op").query("name == 'aten::stack'").step.tolist() == WINDOW


def test_a_loop_that_only_builds_layers_does_not_use_the_window_up(program):
    source = """
        def main():
            layers = []
            for index in range(20):
                layers.append(nn.Linear(8, 8))
            time.sleep(0.2)
            nn.Sequential(*layers)(x)
    """
    assert counts(program(source).profile())["aten::addmm"] == 20


def test_the_window_waits_for_the_end_of_a_pause(program):
    source = """
        import jupyter_prof as jp
        def main():
            jp.pause()
            for step in range(30):
                if step == 15:
                    jp.resume()
                train()
    """
    steps = recorded_steps(program(source).profile())
    assert len(steps) == 5
    assert steps[0] > 15


def test_what_the_window_costs_is_overhead_and_no_finding(program):
    source = """
        def main():
            for step in range(40):
                for _ in range(60):
                    x.sum(0)
                time.sleep(0.002 if torch.autograd.profiler._is_profiler_enabled else 0)
                time.sleep(0.001)
    """
    profile = program(source).profile()
    overhead_s = profile._recording.steps.overhead_s
    assert sorted(overhead_s[3:8])[2] > 0.001 > sorted(overhead_s[-5:])[2]
    assert not [each for each in profile.findings if each.kind != "hotspot" and set(WINDOW) <= set(each.steps)]


SLICED = """
    def main():
        with torch.profiler.record_function("all"):
            list(map(work, range(60)))
    def work(_):
        x.neg()
        time.sleep(0.005)
"""


def test_slices_lose_no_operator_and_keep_a_range_whole(program, monkeypatch):
    monkeypatch.setattr(backend, "SLICE_S", 0.06)
    monkeypatch.setattr(backend, "GPU_SLICE_S", 0.06)
    profile = program(SLICED).profile()
    assert counts(profile) == {"all": 1, "aten::neg": 60}
    (whole,), last = of_kind(profile, "range").itertuples(), of_kind(profile, "op").start_s.max()
    assert whole.start_s + whole.duration_s > last
    assert counts(profile, ["line"])["list(map(work, range(60)))"] == 1


@pytest.mark.parametrize("options", [{}, {"line_profiler": True}])
def test_a_step_without_end_is_cut_off_with_a_note(program, monkeypatch, options):
    for name, value in {"SLICE_S": 0.02, "GPU_SLICE_S": 0.02, "MOST_SPANS": 1}.items():
        monkeypatch.setattr(backend, name, value)
    source = """
        def work(_):
            x.neg()
            time.sleep(0.001)
            return torch.autograd.profiler._is_profiler_enabled
        def main():
            assert not all(map(work, range(10_000)))
            x.abs(), time.sleep(0.01)
    """
    profile = program(source).profile(**options)
    assert set(counts(profile)) == {"aten::neg"}
    assert "the first" in note(profile, "memory bounded")


def test_recording_goes_on_once_another_threads_operator_has_ended(program, monkeypatch):
    monkeypatch.setattr(recorder, "SETTLE_IF_BUSY_S", 0)
    source = """
        inside, may_end = threading.Event(), threading.Event()
        class Slow(torch.autograd.Function):
            @staticmethod
            def forward(context, tensor):
                inside.set(), may_end.wait()
                return tensor
        def main():
            thread = threading.Thread(target=Slow.apply, args=[x])
            for step in range(7):
                if step == 0:
                    thread.start(), inside.wait()
                if step == 4:
                    may_end.set(), thread.join()
                x.neg()
    """
    profile = program(source).profile(schedule=lambda step: 3 if step in (0, 2, 6) else 0)
    assert of_kind(profile, "op").query("name == 'aten::neg'").step.tolist() == [0, 6]
    assert note(profile, "are lost")


def test_an_interrupt_while_kineto_is_read_loses_nothing_and_reaches_the_code(program, monkeypatch):
    read = kineto.read

    def interrupted(*arguments):
        trace = read(*arguments)
        if len(trace.work.label) > 100:
            monkeypatch.setattr(kineto, "read", read)
            signal.raise_signal(signal.SIGINT)
        return trace

    monkeypatch.setattr(kineto, "read", interrupted)
    with pytest.raises(KeyboardInterrupt):
        program(loop(1000)).profile()
    assert counts(jp.last())["aten::addmm"] >= 3


def test_a_schedule_is_followed_and_each_cycle_gets_its_own(program):
    code, cycles = program(loop(12)), []
    profile = code.profile(schedule="wait=2,warmup=1,active=2,repeat=2", on_trace_ready=cycles.append)
    each_step = code.torchs_counts("train")
    assert [recorded_steps(each) for each in (profile, *cycles)] == [[3, 4, 8, 9], [3, 4], [8, 9]]
    assert [counts(each) for each in (profile, *cycles)] == [times(each_step, steps) for steps in (4, 2, 2)]


def test_a_range_may_outlast_a_cycle(program):
    source = """
        def main():
            with torch.profiler.record_function("all"):
                for step in range(5):
                    train()
    """
    profile = program(source).profile(schedule=lambda step: 3 if step in (0, 4) else 0)
    assert counts(profile)["aten::addmm"] == 6


THEIRS = """
    def collect(theirs):
        windows.append({each.key: each.count for each in theirs.key_averages()}["aten::addmm"])
    def make():
        plan = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2)
        return torch.profiler.profile(schedule=plan, on_trace_ready=collect)
    def steps(theirs, count):
        for step in range(count):
            train()
            theirs.step()
    windows = []
"""


@pytest.mark.filterwarnings("ignore:.*clears events")
@pytest.mark.parametrize("before", [0, 1, 2], ids=["waiting", "warming up", "recording"])
def test_a_profiler_from_before_the_run_keeps_its_results(program, before):
    code = program(THEIRS + f"    def main():\n        steps(running[0], {8 - before})\n    running = []\n")
    with code["make"]() as theirs:
        code["running"].append(theirs)
        code["steps"](theirs, before)
        profile = code.profile()
    assert code["windows"] == [6, 6]
    assert ("recorded nothing" in note(profile, "gave way")) == (before > 0)


@pytest.mark.filterwarnings("ignore:.*clears events")
def test_a_profiler_that_starts_inside_the_run_keeps_its_results_and_we_ours(program):
    code = program(THEIRS + "    def main():\n        with make() as theirs:\n            steps(theirs, 12)\n")
    profile = code.profile()
    assert code["windows"] == [6, 6]
    assert counts(profile)["aten::addmm"] == 3
    assert "only what came before" in note(profile, "gave way")


def test_torchs_other_tools_are_given_way_to(program, torch):
    if not torch.profiler.itt.is_available():
        pytest.skip("needs a PyTorch that was built with ITT")
    profile = program("def main():\n    with torch.autograd.profiler.emit_itt():\n        train()\n").profile()
    assert note(profile, "gave way")


def test_under_nsight_the_gpu_is_left_to_it(program, monkeypatch, torch):
    monkeypatch.setenv("NSYS_PROFILING_SESSION_ID", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: pytest.fail("it asked for the GPU"))
    with jp.Profiler(torch=True, quiet=True) as profiler:
        torch.ones(2).neg()
    assert counts(profiler.profile)["aten::neg"] == 1
    assert note(profiler.profile, "Nsight Systems is attached")


def test_a_repeating_schedule_folds_its_older_cycles_into_sums(program):
    code, found = program(loop(24)), []
    for buffer_mb in (1, 256):
        profile = code.profile(schedule="wait=2,warmup=0,active=1,repeat=0", buffer_mb=buffer_mb)
        totals, labels = profile._summary.label_totals, profile._summary.by_family.labels
        found.append((profile, {labels[each].name: n for each, n in zip(totals.label, totals.count, strict=True)}))
    (folded, ours), (whole, theirs) = found
    assert ours == theirs and ours["aten::addmm"] == 3 * 8
    assert 0 < len(recorded_steps(folded)) < 8 and recorded_steps(folded)[-1] == recorded_steps(whole)[-1] == 23
    assert note(folded, "only in the table of spans").startswith("To keep within")
