"""The heat map of processes in the interactive report."""

import re

import made_up_jobs as jobs
from made_up import MARKUP

from browser.reports import Report, expect
from browser.test_tracks import assert_fits_a_narrow_page


class HeatMap:
    def __init__(self, report, columns):
        self.canvas, self.status, self._columns = report.find(".heat canvas"), report.find(".heat .status"), columns

    def cell(self, row, column):
        left, right, pitch = (float(self.canvas.get_attribute(f"data-{each}")) for each in ("left", "right", "pitch"))
        return {"x": left + (column + 0.5) * (right - left) / self._columns, "y": (row + 0.5) * pitch}

    def opacity(self, row, column):
        read = "(canvas, {x, y}) => canvas.getContext('2d').getImageData(x, y, 1, 1).data[3]"
        return self.canvas.evaluate(read, self.cell(row, column)) / 255


def test_a_slow_rank_stands_out_under_its_steps_and_shares_the_selection(report_of):
    report = report_of(jobs.ranks())
    heat = HeatMap(report, 30)
    assert heat.opacity(2, 12) > 0.9 and max(heat.opacity(1, 12), heat.opacity(2, 9)) < 0.15
    heat.canvas.hover(position=heat.cell(1, 12))
    expect(report.tip).to_contain_text("rank 1 · Step 12Own time20 msWaiting for other ranks10 msCostliest")
    heat.canvas.click(position=heat.cell(2, 12))
    expect(report.status).to_contain_text("Step 12")
    for key in "ArrowRight", "ArrowDown", "ArrowDown", "ArrowDown":
        report.page.keyboard.press(key)
    expect(heat.status).to_contain_text("rank 2 · Step 13 · Own time: 30 ms")
    report.chart.click(position={"x": heat.cell(0, 27)["x"], "y": 100})
    expect(report.status).to_contain_text("Step 27")
    assert heat.opacity(2, 12) < 0.6
    heat.canvas.drag_to(heat.canvas, source_position=heat.cell(0, 8), target_position=heat.cell(3, 4))
    expect(report.status).to_contain_text("Steps 4–8")
    expect(report.find("footer")).to_contain_text("add up over processes")
    assert_fits_a_narrow_page(report)


def test_one_map_shows_slices_of_time_and_what_became_of_each_worker(report_of):
    report = report_of(jobs.pool(0, [jobs.lost(MARKUP, MARKUP)]), style="background:#111;color:#eee")
    heat = HeatMap(report, 200)
    assert heat.opacity(4, 20) == 0 < heat.opacity(4, 180) < 0.15 < 0.9 < heat.opacity(4, 110)
    for row, column, text in [
        (0, 20, f"Lost: it {MARKUP}"),
        (1, 20, "worker 1 · 100 ms to 105 msPool 1 · node-a · pid 41Busy5.0 ms · 100%Idle0 sTasks begun1"),
        (3, 20, jobs.KILLED),
        (4, 20, "Not there at the time."),
    ]:
        heat.canvas.hover(position=heat.cell(row, column))
        expect(report.tip).to_contain_text(text)
    report.timeline.hover(position=report.moment(0.05, row=0))
    expect(report.tip).to_contain_text("task in MainThread of worker 1")
    assert_fits_a_narrow_page(report)


def test_the_map_follows_the_zoom_and_names_the_slowest_of_a_row(report_of):
    report = report_of(jobs.many_ranks(100, 400, 3, slow=63))
    expect(report.find(".heat")).to_contain_text("100 processes are in 24 rows")
    report.chart.press("End")
    report.find(".steps .tool", "Zoom in").click()
    heat = HeatMap(report, 41)
    heat.canvas.hover(position=heat.cell(0, 40))
    expect(report.tip).to_contain_text("399")
    expect(report.tip).to_contain_text("Slowestrank ")
    heat.canvas.click(position=heat.cell(0, 0))
    expect(report.status).to_contain_text("Step 359")


def test_the_editor_shows_the_lines_that_workers_ran(plugin):
    cells = [
        "%load_ext jupyter_prof\nimport multiprocessing, time\ndef work(item):\n    time.sleep(0.05)",
        '%%profile --workers\nwith multiprocessing.get_context("fork").Pool(2) as pool:\n    pool.map(work, range(8))',
    ]
    plugin.open("workers.ipynb", cells)
    expect(Report(plugin.run(0, 1)).find(".heat canvas")).to_be_visible()
    plugin.editor(0).expect_marked("time.sleep(0.05)")
    plugin.editor(0).mark("time.sleep(0.05)").hover()
    expect(plugin.page.locator(".jupyter-prof-tip")).to_contain_text(re.compile(r"Share, over processes\d+%Hits8$"))
