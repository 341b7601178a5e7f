import json
import re
import subprocess
import sys

from browser.jupyter_lab import jupyter_environment
from browser.reports import SHOW_TRAINING, Report, expect

SELECTION = "print(profile.selection.steps.step.tolist())"


def expect_still(output):
    still = output.locator(".jupyter-prof-still")
    expect(still).to_be_visible()
    expect(still).to_contain_text("Every 7th step")
    expect(still.locator("tr", has_text="gzip.compress")).to_be_visible()
    assert still.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0


def test_the_selection_reaches_python_and_the_report_outlasts_its_kernel(lab, page):
    lab.open("live.ipynb", [*SHOW_TRAINING, SELECTION, "profile.show('widget')"])
    report = Report(lab.run(0, 1))
    report.click_step(14)
    expect(report.ranked.first).to_contain_text("gzip.compress")
    lab.expect_output(2, "[14]")

    # These are JupyterLab's keys for deleting a cell and for adding one.
    for key in "wdda":
        report.timeline.press(key)
    report.chart.press("ArrowLeft")
    lab.expect_output(2, "[13]")
    assert len(lab.save()["cells"]) == 4

    widget = Report(lab.run(3))
    expect(lab.cell(3).locator(".jupyter-prof-still")).to_be_hidden()
    widget.drag_steps(3, 5)
    lab.expect_output(2, "[3, 4, 5]")

    assert len(json.dumps(lab.save())) < 300_000
    lab.shut_down_kernel()
    lab.open("live.ipynb")
    reopened = Report(lab.cell(1))
    reopened.click_step(21)
    expect(reopened.ranked.first).to_contain_text("gzip.compress")

    command = [sys.executable, "-m", "nbconvert", "--to", "html", "live.ipynb"]
    subprocess.run(command, cwd=lab.root, env=jupyter_environment(lab.home), check=True)
    page.goto((lab.root / "live.html").as_uri())
    exported = Report(page.locator("[data-jupyter-prof]").first)
    exported.click_step(7)
    expect(exported.ranked.first).to_contain_text("gzip.compress")

    # A change from outside breaks the notebook's signature, so JupyterLab strips its scripts.
    (lab.root / "untrusted.ipynb").write_text((lab.root / "live.ipynb").read_text().replace("print(", "print ("))
    lab.open("untrusted.ipynb")
    expect_still(lab.cell(1))
    expect(lab.cell(1).locator(".jupyter-prof-report")).to_have_count(0)


def test_a_widget_that_cannot_load_leaves_a_report(lab):
    lab.open("blocked.ipynb", [*SHOW_TRAINING, "profile.show('widget')"], blocked=re.compile("extensions/anywidget/"))
    report = Report(lab.run(0, 1))
    report.click_step(14)
    expect(report.ranked.first).to_contain_text("gzip.compress")
    expect_still(lab.run(2))


def test_a_reduced_report_loads_more_detail_from_the_kernel(lab):
    cell = "import large_runs\nfrom jupyter_prof.profile import Profile\nprofile = Profile(large_runs.large_run(30, 400_000))"
    lab.open("large.ipynb", [cell, "profile.show()", SELECTION])
    report = Report(lab.run(0, 1))
    report.click_step(20)
    report.root.get_by_role("button", name="Load more detail").click()
    expect(report.find(".reduced")).to_have_count(0)
    expect(report.status).to_contain_text("Step 20 ")
    report.click_step(4)
    lab.expect_output(2, "[4]")
