"""One selection narrows every view."""

import pytest
from large_runs import SPIKE_LINE, large_run, spike_step
from made_up import Run, blocked_loop_run, training_run

from browser.reports import expect
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.profile import Profile


@pytest.fixture
def report(report_of):
    return report_of(training_run().recording())


def test_a_click_on_a_slow_step_puts_its_line_first_in_every_view(report):
    expect(report.ranked.first).to_contain_text("loss.backward()")
    report.click_step(14)
    expect(report.status).to_have_text("Step 14 · 144 ms · +112 ms (4.5× the typical 32 ms)")
    expect(report.ranked.first).to_contain_text("gzip.compress(data)")
    expect(report.ranked.first.locator(".versus")).to_have_text("+112 ms")
    expect(report.source_row("loss.backward()").locator(".time")).to_have_text("20 ms")
    assert report.window() == pytest.approx((0.781, 0.925), abs=0.01)
    report.open_tab("Flame graph")
    expect(report.find(".frame", "gzip.compress")).to_contain_text("+112 ms")
    expect(report.find(".frame", "X.sort")).to_have_count(0)
    report.open_tab("Functions")
    expect(report.find(".functions .row").nth(1)).to_contain_text("save_checkpoint")

    report.click_step(14)
    expect(report.ranked.first).to_contain_text("loss.backward()")
    assert report.window() == pytest.approx((0, 1.629))


def test_each_finding_leads_to_its_evidence(report):
    report.find(".finding", "warm-up").click()
    expect(report.status).to_contain_text("Step 0 ")
    expect(report.ranked.first).to_contain_text("X.sort(0)")
    expect(report.find(".source .pointed")).to_contain_text("X.sort(0)")
    report.find(".finding", "loss.backward()").click()
    expect(report.status).to_contain_text("Click a step")
    expect(report.find(".source .pointed")).to_contain_text("loss.backward()")


def test_the_keyboard_selects_extends_and_clears(report):
    report.chart.focus()
    for key, status in [
        ("ArrowRight", "Step 0 "),
        ("ArrowRight", "Step 1 "),
        ("Shift+ArrowRight", "Steps 1–2 "),
        ("End", "Step 29 "),
        ("Escape", "Click a step"),
    ]:
        report.page.keyboard.press(key)
        expect(report.status).to_contain_text(status)


def test_a_dragged_range_has_the_numbers_that_python_gives(report_of):
    run = Run()
    for step in range(30):
        with run.step():
            run.spend(
                0.00131 * step, "walk(tree)", ("walk", "visit(node)"), ("visit", "walk(child)"), ("walk", "leaf()")
            )
            run.spend(0.00207, "walk(tree)", ("walk", "visit(node)"), ("visit", "walk(child)"), ("walk", "visit(node)"))
            run.spend(0.00413, ("fetch", "socket.read()"), thread="worker", waiting=True)
    report, profile = report_of(run.recording()), Profile(run.recording())
    report.drag_steps(17, 9)
    expect(report.status).to_contain_text("Steps 9–17")
    narrowed = profile.between(profile.steps.start_s[9], profile.steps.start_s[18])
    while (closed := report.find(".title [aria-expanded=false]")).count():
        closed.first.click()
    assert len(narrowed.lines) == 5
    for line in narrowed.lines.itertuples():
        expect(report.source_row(line.source).locator(".time")).to_have_text(format_seconds(line.total_s))
        expect(report.source_row(line.source).locator(".hits")).to_have_text(str(line.hits))
    report.open_tab("Functions")
    for function in narrowed.functions.itertuples():
        own, total = format_seconds(function.self_s), format_seconds(function.total_s)
        expect(report.find(".functions .row", function.function)).to_contain_text(own + total)


def test_one_slow_step_in_100_000_can_be_clicked_in_a_saved_report(report_of):
    report = report_of(large_run(100_000, 100))
    expect(report.find(".reduced")).to_contain_text("100,000 steps are in")
    spike = report.bar(spike_step(100_000), 100_000)
    for nudge in (0, -2, 2):
        report.chart.click(position=spike | {"x": spike["x"] + nudge})
        if "Step 66666 " in report.status.inner_text():
            break
    expect(report.status).to_contain_text("Step 66666 ")
    expect(report.ranked.first).to_contain_text(SPIKE_LINE)
    report.root.get_by_role("button", name="Zoom in").first.click()
    expect(report.root.get_by_role("button", name="All steps")).to_be_visible()


def test_the_line_that_blocked_the_event_loop_comes_before_those_that_it_held_up(report_of):
    report = report_of(blocked_loop_run().recording())
    report.click_step(11)
    expect(report.ranked.first).to_contain_text("digest(data)")
    expect(report.ranked.nth(1).locator(".versus")).to_have_text("+300 ms")
