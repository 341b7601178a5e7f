"""What a report shows beside lines and steps."""

import re

import rich_runs
from awkward_runs import HOSTILE
from made_up import Library, Run

from browser.reports import expect

ORANGE = "rgb(255, 136, 0)"


def colour_of(element):
    return element.locator(".swatch").evaluate("swatch => getComputedStyle(swatch).backgroundColor")


def assert_fits_a_narrow_page(report):
    report.page.set_viewport_size({"width": 480, "height": 1200})
    for tab in report.root.get_by_role("tab").all() or [report.find(".headline")]:
        tab.dispatch_event("click")
        assert not re.search("NaN|Infinity|undefined|null|false", report.root.inner_text())
        assert report.page.evaluate("document.documentElement.scrollWidth") <= 480


def test_counters_tracking_memory_and_epochs(report_of):
    report = report_of(rich_runs.full_run())
    expect(report.ranked.first).to_contain_text("4.0 cores")
    expect(report.source_row("loss = model")).to_contain_text("+60 MB60 MB")
    expect(report.find("footer")).to_contain_text(re.compile("Energy: 163 J, or 100 W.*hardware=true.*loss 2.1"))
    report.timeline.hover(position=report.moment(0.126, row=1))
    expect(report.tip).to_contain_text("loss checkedchecks")
    report.find(".counters .more", "1 more counter").click()
    report.find(".counters canvas").hover(position=report.moment(0.822, row=0))
    expect(report.tip).to_contain_text("process CPU400%resident memory451 MBdisk read0 B/sGPU 0 power100 W")

    report.click_step(14)
    expect(report.status).to_contain_text("even loss · epoch 1 · 444 items/s · 14 J")
    expect(report.source_row("loss = model")).to_contain_text("+2.0 MB30 MB")
    report.chart.hover(position=report.bar(9))
    expect(report.tip).to_contain_text("memory grown20 MBmemory peak in step2.0 MBloss0.1")
    report.open_tab("Tracked")
    expect(report.find(".entries .row").last).to_have_text("trainloss0.033333330")
    assert_fits_a_narrow_page(report)


def test_a_span_tells_its_cause_and_a_lines_span_leads_to_the_line(report_of):
    report = report_of(rich_runs.caused_run(domain="<b>solver"))
    for time_s, row, text in [
        (0.095, 1, r"converged.*Fromsolve\(x\)In\[2\]:4Domain<b>solverPayload−0.125At"),
        (0.37, 3, r"factor.*algebra\[\[8, 4\]\]Fromsolve\(x\).*Domain<b>solverPayload9007199254740986Duration40 ms"),
        (0.37, 4, r"Launched bysolve\(x\)In\[2\]:4Size1.0 MB"),
        (0.37, 2, r"solve\(x\)line in MainThread.*Click to go to this line"),
    ]:
        report.timeline.hover(position=report.moment(time_s, row))
        expect(report.tip).to_contain_text(re.compile(text))
    report.open_tab("Spans")
    expect(report.find(".spans .row:not(.head)")).to_contain_text(["<b>solver · algebra · [[8, 4]]", "Memcpy"])
    expect(report.find(".spans .row:not(.head)")).to_have_count(2)
    report.timeline.click(position=report.moment(0.37, row=2))
    expect(report.source_row("solve(x)")).to_have_class(re.compile("pointed"))
    report.root.get_by_role("searchbox", name="Find spans").fill("<b>solver")
    expect(report.find(".timeline .status")).to_contain_text("11 spans")


def test_a_schedule_leaves_durations_without_lines(report_of):
    report = report_of(rich_runs.scheduled_run())
    expect(report.ranked.first).to_contain_text("280 ms80%")
    report.timeline.hover(position=report.moment(0.2, row=1))
    expect(report.tip).to_have_text("Not recorded400 ms")
    report.click_step(2, steps=12)
    expect(report.status).to_have_text("Step 2 · 100 ms · typical · not recorded")
    expect(report.find(".ranking .head")).to_contain_text("No lines were recorded")
    assert_fits_a_narrow_page(report)


def test_steps_whose_numbers_skip_stand_side_by_side(report_of):
    report = report_of(rich_runs.skipping_run())
    report.find(".finding").first.click()
    expect(report.status).to_contain_text("Step 13 · 500 ms")
    report.chart.hover(position=report.bar(4, steps=12))
    expect(report.tip).to_contain_text(re.compile("Step 13 .*loss0.2"))
    report.drag_steps(2, 6, steps=12)
    expect(report.status).to_contain_text("Steps 4–22 · 900 ms · 180 ms a step")


def test_a_dominant_line_is_split_and_a_finding_has_the_colour_of_its_part(report_of):
    report = report_of(rich_runs.trainer_run())
    expect(report.find(".parts .row code")).to_have_text(
        ["trainer.train()", "data", "forward", "backward", "evaluation"]
    )
    expect(report.find(".remark").last).to_contain_text("Waiting for data: 13%")
    finding, evaluation = report.find(".finding").first, report.find(".parts .row").last
    assert colour_of(finding) == colour_of(evaluation) != colour_of(report.ranked.first)
    finding.click()
    expect(evaluation).to_have_text("evaluation+300 ms~300 ms79%")


def test_a_dominant_line_is_split_without_steps_too(report_of):
    run, fit = Run(), Library("sklearn/pipeline.py", "Pipeline.fit")
    for name, seconds in (("PCA.fit", 0.015), ("Forest.fit", 0.005)):
        for _ in range(50):
            run.spend(seconds, "pipe.fit(X)", fit, Library("sklearn/base.py", name))
    parts = report_of(run.recording()).find(".parts .row:not(.head)")
    expect(parts).to_have_text(["PCA.fit~750 ms75%", "Forest.fit~250 ms25%"])


def test_a_compiled_function_is_marked_among_several_cells(report_of):
    report = report_of(rich_runs.cells_run())
    expect(report.find(".source .title")).to_contain_text(["In[9]", "In[10]", "torch.compile · lines not measured"])
    report.find(".source .title", "fast").get_by_role("button").click()
    expect(report.find(".row.compiled")).to_have_count(5)


def test_numbered_ranges_add_up_and_keep_their_colour(report_of):
    report = report_of(rich_runs.annotated_run())
    copies = report.find(".spans .row", "copy N")
    expect(copies).to_have_text("copy Nrangeio300 ms300 ms30%10")
    assert colour_of(copies) == colour_of(report.find(".parts .row", "copy N")) == ORANGE
    report.timeline.hover(position=report.moment(0.315, row=2))
    expect(report.tip).to_contain_text("copy 3range in MainThread · io")
    copies.get_by_role("button").click()
    expect(report.find(".timeline .status")).to_contain_text("10 spans")


def test_a_finding_without_a_line_leads_to_its_spans(report_of):
    report = report_of(rich_runs.operators_run())
    expect(report.find(".functions .text")).to_have_text(["aten::mm_out", "aten::mm"])
    report.find(".finding").first.click()
    expect(report.find(".timeline .status")).to_contain_text("2 spans")


def test_deep_lanes_fold_so_that_each_process_and_device_shows(report_of):
    report = report_of(rich_runs.loaded_trace())
    report.timeline.hover(position=report.moment(0.05, row=7))
    expect(report.tip).to_contain_text("gemmkernel in stream 7")
    report.timeline.click(position={"x": 20, "y": report.moment(0, row=2)["y"]})
    report.timeline.hover(position=report.moment(0.012, row=7))
    expect(report.tip).to_contain_text("aten::op3")
    assert_fits_a_narrow_page(report)


def test_labels_entries_and_colours_stay_text(report_of):
    text = HOSTILE.replace("=1", "=true")
    report = report_of(rich_runs.hostile_run(text))
    report.click_step(0, steps=10)
    for place in (".steps .status", ".parts", ".spans", "footer"):
        expect(report.find(place)).to_contain_text(text)
    report.find(".counters canvas").hover(position=report.moment(0.05, row=0))
    expect(report.tip).to_contain_text(text)
    report.open_tab("Tracked")
    expect(report.find(".entries")).to_contain_text(text)
    assert report.page.locator("img[src=x], [style*='red']").count() == 0
    assert report.page.evaluate("window.hacked") is None
