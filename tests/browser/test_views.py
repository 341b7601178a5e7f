"""The source, the flame graph, the function table and the timeline."""

import pytest
from made_up import Library, Run, training_run

from browser.reports import expect


@pytest.fixture
def report(report_of):
    return report_of(training_run().recording())


def test_a_call_leads_to_its_callee(report):
    report.find(".title", "train_step").get_by_role("button").click()
    expect(report.source_row("loss.backward()")).to_have_count(0)
    report.source_row("train_step(x)").get_by_role("button").click()
    expect(report.find(".source .pointed")).to_contain_text("def train_step")
    expect(report.source_row("loss.backward()")).to_contain_text("600 ms37%30")


def test_library_frames_are_collapsed_and_share_their_lines_time(report_of):
    run = Run()
    run.spend(0.3, "save(data)", Library("gzip.py", "compress"), Library("zlib.py", "deflate"))
    run.spend(0.1, "save(data)")
    report = report_of(run.recording())
    expect(report.find(".row.library")).to_have_count(0)
    report.source_row("save(data)").get_by_role("button", name="compress").click()
    expect(report.find(".row.library")).to_have_text(["compressgzip.py:1~300 ms75%", "deflatezlib.py:1~300 ms75%"])
    report.open_tab("Flame graph")
    expect(report.find(".frame.library")).to_have_count(0)
    report.root.get_by_label("Library frames").check()
    expect(report.find(".frame.library")).to_have_text(["compress", "deflate"])


def test_sampled_rows_say_so(report_of):
    run = Run(sampled=["hot"])
    run.spend(0.5, "hot()", ("hot", "total += x"))
    report = report_of(run.recording())
    expect(report.ranked.first).to_contain_text("sampled")
    expect(report.source_row("total += x")).to_contain_text("~500 ms100%≥1")
    expect(report.find("footer")).to_contain_text("lower bound")


def test_a_long_function_is_folded_around_its_costly_lines(report_of):
    run = Run()
    for line in range(60):
        run.spend(1.0 if line == 40 else 1e-6, "main()", ("main", f"part_{line}()"))
    report = report_of(run.recording())
    expect(report.source_row("part_")).to_have_count(3)
    report.find(".source .more").first.click()
    expect(report.source_row("part_")).to_have_count(42)


def test_a_flame_frame_zooms_to_the_full_width(report):
    report.open_tab("Flame graph")
    frame, whole = report.find(".frame", "train_step(x)"), report.find(".frame", "The whole run")
    assert frame.bounding_box()["width"] / whole.bounding_box()["width"] == pytest.approx(0.9 / 1.629, abs=0.01)
    frame.click()
    assert frame.bounding_box()["width"] == whole.bounding_box()["width"]
    expect(report.find(".frame", "gzip")).to_have_count(0)


def test_functions_sort_by_any_column(report):
    report.open_tab("Functions")
    names = report.find(".functions code")
    expect(names).to_have_text(["train_step", "save_checkpoint", "load_batch"])
    report.find(".sort", "Calls").click()
    expect(names).to_have_text(["train_step", "load_batch", "save_checkpoint"])
    report.page.keyboard.press("Enter")
    expect(names).to_have_text(["save_checkpoint", "load_batch", "train_step"])


def test_the_timeline_hovers_zooms_pans_and_selects(report):
    report.timeline.hover(position=report.moment(0.1, row=1))
    expect(report.tip).to_contain_text("load_batchfunction in MainThreadDuration220 ms")
    report.timeline.press("w")
    start_s, end_s = report.window()
    assert end_s - start_s == pytest.approx(0.6 * 1.629)
    report.timeline.drag_to(
        report.timeline, source_position=report.moment(0.9, 1), target_position=report.moment(0.8, 1)
    )
    assert report.window()[0] == pytest.approx(start_s + 0.1, abs=0.005)
    report.timeline.click(position=report.moment(0.85, row=0))
    expect(report.status).to_contain_text("Step 14 ")


def test_search_visits_each_match_and_wraps(report):
    search = report.root.get_by_label("Find spans")
    search.fill("CHECKPOINT")
    expect(report.find(".timeline .status")).to_contain_text("4 spans")
    centres = []
    for key in ["Enter"] * 5 + ["Shift+Enter"] * 2:
        search.press(key)
        centres.append(sum(report.window()) / 2)
    first, second, third, last = centres[:4]
    assert first == pytest.approx(0.533, abs=0.001)
    assert first < second < third < last
    assert centres[4:] == [first, last, third]


def test_the_wheel_scrolls_the_page_and_zooms_only_with_control(report):
    page = report.page
    page.evaluate("document.body.style.height = '5000px'")
    report.timeline.hover(position=report.moment(0.8, row=1))
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(report.timeline).not_to_have_attribute("data-from", "0")
    zoomed = report.window()
    page.mouse.wheel(0, 100)
    page.wait_for_function("scrollY > 0")
    assert report.window() == zoomed


def test_the_colours_follow_the_hosts_theme(report):
    picture = report.chart.evaluate("canvas => canvas.toDataURL()")
    report.page.evaluate("document.body.style.color = '#eee'")
    expect(report.root).to_contain_class("dark")
    assert report.chart.evaluate("canvas => canvas.toDataURL()") != picture
    # As JupyterLab does it, within one frame.
    report.page.evaluate("""() => {
        Object.assign(document.body.style, {color: '#111', display: 'none'});
        document.body.offsetWidth;
        document.body.style.display = '';
    }""")
    expect(report.root).not_to_contain_class("dark")
