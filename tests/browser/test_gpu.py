"""GPU time in the interactive report."""

from made_up_gpu import training
from traces import loaded, span

from browser.reports import expect
from browser.test_tracks import assert_fits_a_narrow_page


def test_gpu_time_follows_the_selection_and_unrecorded_steps_say_so(report_of):
    report = report_of(training(watched=(3, 6)))
    backward = report.source_row("loss.backward()").locator(".gpu")
    expect(backward).to_have_text("80 ms")
    expect(report.source_row("loss = train(x)").locator(".gpu")).to_have_text("140 ms")
    expect(report.ranked.nth(1)).to_contain_text("decode")
    expect(report.ranked.nth(2)).to_contain_text("loss.backward()")

    report.click_step(4, 12)
    expect(backward).to_have_text("20 ms")
    report.chart.hover(position=report.bar(5, 12))
    expect(report.tip).to_contain_text("On the GPUcompute30 mscommunication5.0 mscopies1.0 msidle10 ms")
    report.click_step(9, 12)
    expect(backward).to_have_text("–")
    report.chart.hover(position=report.bar(10, 12))
    expect(report.tip).to_contain_text("The GPU was not recorded.")

    report.page.keyboard.press("Escape")
    report.open_tab("Functions")
    report.find(".functions .sort", "GPU").click()
    expect(report.find(".functions .row:not(.head) .gpu").first).to_have_text("140 ms")
    assert_fits_a_narrow_page(report)


def test_a_range_has_what_autograds_thread_launched_for_it(report_of, tmp_path):
    link = {"args": {"correlation": 1}}
    events = [span("backward", 0, 100, "user_annotation"), span("autograd::engine::evaluate_function", 10, 20, tid=2)]
    events += [
        span("cudaLaunchKernel", 12, 2, "cuda_runtime", tid=2, **link),
        span("gemm", 20, 30, "kernel", 0, **link),
    ]
    report = report_of(loaded(tmp_path, events)._recording)
    expect(report.find(".functions .row:not(.head) .gpu")).to_have_text(["30 µs", "", "30 µs", ""])
