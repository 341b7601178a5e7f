import json
import re
import subprocess
import sys

import outside
import workloads

from browser.jupyter_lab import jupyter_environment
from browser.reports import TRAINING, Report, expect
from jupyter_prof.views.widget import LAB_HAS_CONTROLS

ENGINE = "import jupyter_prof as jp; print(jp.last().engine)"
SELECTION = "print(profile.selection.steps.step.tolist())"


def expect_still(output):
    still = output.locator(".jupyter-prof-still")
    expect(still).to_be_visible()
    expect(still).to_contain_text("30 steps of")
    expect(still.locator("tr", has_text="# compress")).to_be_visible()
    assert still.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0


def expect_whole_report(report, line, function):
    """Thirty steps, of which 14 is slow at that line of that function."""
    expect(report.find(".headline")).to_contain_text("30 steps of for step in range(")
    expect(report.source_row("for step in range(").locator(".hits")).to_have_text("30")
    expect(report.source_row(line).locator(".hits")).to_have_text("4")
    expect(report.source_row(line).locator(".time")).to_have_text(re.compile(r"[\d.]+ m?s"))
    report.click_step(14)
    expect(report.status).to_contain_text("Step 14 ")
    expect(report.ranked.first).to_contain_text(line)
    start_s, end_s = report.window()
    report.timeline.hover(position=report.moment(start_s + 0.85 * (end_s - start_s), row=1))
    expect(report.tip).to_contain_text(function)


def test_a_torch_training_loop(lab):
    outside.require_module("torch")
    setup, body = workloads.cells("train_loop")
    lab.open("torch.ipynb", ["%load_ext jupyter_prof", setup, f"%%profile --nvtx\n{body}", ENGINE])
    expect_whole_report(Report(lab.run(0, 1, 2)), "gzip.compress", "save_checkpoint")
    lab.expect_output(3, "native")


def test_progress_stands_above_the_output_until_the_cell_ends(lab):
    cell = """%%profile
print("old"); clear_output()
print("10%", end="")
while not os.path.exists("seen"):
    time.sleep(0.05)
print("\\r100%")
clear_output(wait=True)"""
    setup = "%load_ext jupyter_prof\nimport os, time\nfrom IPython.display import clear_output"
    lab.open("progress.ipynb", [setup, cell])
    lab.run(0)
    outputs = lab.start(1).locator(".jp-OutputArea-output")
    expect(outputs).to_have_text([re.compile(r"Profiling · .* costliest so far: time\.sleep"), "10%"])
    (lab.root / "seen").touch()
    Report(lab.cell(1))
    expect(outputs).to_have_text(["100%", re.compile("steps of")])
    assert "Profiling" not in json.dumps(lab.save())


def test_the_selection_reaches_python_and_the_report_outlasts_its_kernel(lab, page):
    lab.open("live.ipynb", [*TRAINING, SELECTION, "profile.show('widget')"])
    report = Report(lab.run(0, 1))
    expect_whole_report(report, "# compress", "save_checkpoint")
    lab.expect_output(2, "[14]")

    # These are JupyterLab's keys for deleting a cell and for adding one.
    for key in "wdda":
        report.timeline.press(key)
    report.chart.press("ArrowLeft")
    lab.expect_output(2, "[13]")
    assert len(lab.save()["cells"]) == 4
    Report(lab.run(1)).click_step(7)
    lab.expect_output(2, "[7]")

    widget = Report(lab.run(3))
    expect(lab.cell(3).locator(".jupyter-prof-still")).to_be_hidden()
    widget.drag_steps(3, 5)
    lab.expect_output(2, "[3, 4, 5]")

    assert len(json.dumps(lab.save())) < 300_000
    lab.shut_down_kernel()
    lab.open("live.ipynb")
    reopened = Report(lab.cell(1))
    reopened.click_step(21)
    expect(reopened.ranked.first).to_contain_text("# compress")

    command = [sys.executable, "-m", "nbconvert", "--to", "html", "live.ipynb"]
    subprocess.run(command, cwd=lab.root, env=jupyter_environment(lab.home), check=True)
    page.goto((lab.root / "live.html").as_uri())
    exported = Report(page.locator("[data-jupyter-prof]").first)
    exported.click_step(7)
    expect(exported.ranked.first).to_contain_text("# compress")

    # A change from outside breaks the notebook's signature, so JupyterLab strips its scripts.
    (lab.root / "untrusted.ipynb").write_text((lab.root / "live.ipynb").read_text().replace("print(", "print ("))
    lab.open("untrusted.ipynb")
    expect_still(lab.cell(1))
    expect(lab.cell(1).locator(".jupyter-prof-report")).to_have_count(0)


def test_a_widget_that_cannot_load_leaves_a_report(lab):
    lab.open("blocked.ipynb", [*TRAINING, "profile.show('widget')"], blocked=re.compile("extensions/anywidget/"))
    report = Report(lab.run(0, 1))
    report.click_step(14)
    expect(report.ranked.first).to_contain_text("# compress")
    if LAB_HAS_CONTROLS:
        expect_still(lab.run(2))
    else:
        expect(Report(lab.run(2)).ranked.first).to_contain_text("# compress")


def test_a_reduced_report_loads_more_detail_from_the_kernel(lab):
    imports = "from large_runs import large_run\nfrom jupyter_prof.profile import Profile"
    lab.open("large.ipynb", [imports, "profile = Profile(large_run(30, 400_000))\nprofile.show()", SELECTION])
    report = Report(lab.run(0, 1))
    report.click_step(20)
    report.root.get_by_role("button", name="Load more detail").click()
    expect(report.find(".reduced")).to_have_count(0)
    expect(report.status).to_contain_text("Step 20 ")
    report.click_step(4)
    lab.expect_output(2, "[4]")
