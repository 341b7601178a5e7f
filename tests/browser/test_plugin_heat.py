"""Costs in the editor, and reports that outlast their kernel."""

import json
import re

import outside
import pytest

from browser.reports import TRAINING, Report, expect
from jupyter_prof.views.card import MIME_TYPE

SELECTION = "print(profile.selection.steps.step.tolist())"
TRAIN, COMPRESS = "time.sleep(0.005)", "time.sleep(0.25)  # compress"
LOOP = ["for step in range(30):", "train_step()", "if step and step % 7 == 0:", "save_checkpoint()"]
HELPERS = "import time\n\n\ndef load(step):\n\tpause = 0.3 if step == 5 else 0.005\n\ttime.sleep(pause)\n"


@pytest.mark.parametrize("app", ["lab", "notebook"])
def test_heat_follows_the_report_which_outlasts_its_kernel(plugin, app):
    if app == "notebook":
        outside.require_installed("notebook")
    plugin.open(f"{app}.ipynb", [*TRAINING, SELECTION, "profile.show('widget')"], app=app)
    page, report = plugin.page, Report(plugin.run(0, 1))
    functions, loop = plugin.editor(0), plugin.editor(1)
    functions.expect_marked(TRAIN, COMPRESS)
    loop.expect_marked(*LOOP)
    expect(functions.mark(COMPRESS)).to_have_text(report.source_row("# compress").locator(".time").inner_text())
    functions.mark(COMPRESS).hover()
    tip = page.locator(".jupyter-prof-tip")
    expect(tip).to_have_text(re.compile(r"Whole runTime[\d.]+ s.*Share\d+%Hits4$"))

    report.click_step(14)
    expect(tip).to_have_count(0)
    expect(functions.lit.filter(has_text=COMPRESS)).to_have_count(1)
    functions.mark(COMPRESS).hover()
    expect(tip).to_have_text(re.compile(r"Step 14Time.*Hits1vs typical\+"))
    plugin.expect_output(2, "[14]")
    report.click_step(13)
    expect(functions.mark(COMPRESS)).to_have_text("")
    expect(functions.lit.filter(has_text=COMPRESS)).to_have_count(0)

    report.source_row("train_step()").first.locator(".gutter").click()
    plugin.expect_cursor(1, line=3)
    report.source_row(TRAIN).locator(".gutter").click()
    plugin.expect_cursor(0, line=4)
    page.keyboard.press("End")
    page.keyboard.type(";\n")
    functions.expect_marked(COMPRESS)
    report.click_step(14)
    functions.expect_marked(COMPRESS)
    report.ranked.filter(has_text=COMPRESS).click()
    plugin.expect_cursor(0, line=7)

    widget = Report(plugin.run(3))
    widget.click_step(3)
    widget.chart.press("Shift+ArrowRight")
    expect(widget.status).to_contain_text("Steps 3–4 ")
    plugin.expect_output(2, "[3, 4]")
    for cell in (1, 3):
        expect(plugin.cell(cell).locator(".jupyter-prof-report")).to_have_count(1)
        expect(plugin.cell(cell).locator(".jupyter-prof-still")).to_have_count(0)

    plugin.call("panel.sessionContext.restartKernel()")
    widget.click_step(21)
    expect(widget.ranked.first).to_contain_text("# compress")
    saved = plugin.save()
    assert len(json.dumps(saved["cells"][1]["outputs"][-1]["data"][MIME_TYPE])) < 1000

    # A change from outside breaks the notebook's signature.
    (plugin.root / f"untrusted-{app}.ipynb").write_text(json.dumps(saved).replace("print(profile", "print (profile"))
    if app == "lab":
        plugin.open_beside("untrusted-lab.ipynb")
    else:
        plugin.open("untrusted-notebook.ipynb", app=app)
        plugin.shut_down_kernel()
    assert plugin.call("[panel.sessionContext.session, panel.content.widgets[1].model.trusted]") == [None, False]
    for cell in (3, 1):
        plugin.cell(cell).locator(".jupyter-prof-output").scroll_into_view_if_needed()
        reopened = Report(plugin.cell(cell))
        reopened.click_step(21)
        expect(reopened.ranked.first).to_contain_text("# compress")
    reopened.ranked.first.click()
    plugin.expect_cursor(0, line=7)
    expect(plugin.editor(0).lit.filter(has_text=COMPRESS)).to_have_count(1)


def test_heat_in_files_and_in_cells_that_move(plugin):
    (plugin.root / "helpers.py").write_text(HELPERS)
    (plugin.root / "other").mkdir(exist_ok=True)
    (plugin.root / "other/helpers.py").write_text(HELPERS)
    twice = "def twice():\n    x = 1\n    x = 1\n    return x"
    cell = "%%profile\nfor step in range(10):\n    load(step)\n    twice()"
    plugin.open("files.ipynb", ["%load_ext jupyter_prof\nfrom helpers import load", twice, twice, cell])
    report = Report(plugin.run(0, 1, 2, 3))
    plugin.editor(2).expect_marked("x = 1", "x = 1", "return x")
    plugin.editor(1).expect_marked()

    # Of two equal lines, the one that is deleted takes its mark with it.
    plugin.editor(2).line("x = 1").click()
    plugin.page.keyboard.press("Control+Shift+K")
    plugin.editor(2).expect_marked("x = 1", "return x")
    plugin.page.keyboard.press("Control+Z")
    plugin.editor(2).expect_marked("x = 1", "x = 1", "return x")
    plugin.editor(2).line("x = 1").click()
    plugin.page.keyboard.press("Control+Shift+K")
    plugin.command("notebook:move-cell-up")
    plugin.editor(1).expect_marked("x = 1", "return x")
    plugin.editor(2).expect_marked()

    # The file has changed since it was imported.
    (plugin.root / "helpers.py").write_text(f"# A comment.\n{HELPERS}".replace("\ttime", "\tpass\n\ttime"))
    report.click_step(5, steps=10)
    report.ranked.filter(has_text="time.sleep(pause)").click()
    plugin.expect_cursor(None, line=8)
    plugin.file_editor().expect_marked("pause = 0.3 if step == 5 else 0.005", "time.sleep(pause)")
    expect(plugin.file_editor().lit).to_have_text("time.sleep(pause)")
    plugin.command("docmanager:open", path="other/helpers.py")
    expect(plugin.file_editor().root).not_to_contain_text("A comment")
    plugin.file_editor().expect_marked()

    plugin.command("docmanager:open", path="files.ipynb")
    plugin.command("notebook:clear-all-cell-outputs")
    expect(plugin.page.locator(".jupyter-prof-gutter")).to_have_count(0)


def test_a_copy_of_a_notebook_leaves_the_original_alone_and_both_follow_the_theme(plugin):
    plugin.open("original.ipynb", [*TRAINING, SELECTION])
    Report(plugin.run(0, 1)).click_step(14)
    plugin.expect_output(2, "[14]")
    (plugin.root / "copy.ipynb").write_text(json.dumps(plugin.save()))
    plugin.open_beside("copy.ipynb")
    plugin.cell(1).locator(".jupyter-prof-output").scroll_into_view_if_needed()
    copy = Report(plugin.cell(1))
    copy.click_step(21)
    expect(copy.status).to_contain_text("Step 21")

    plugin.command("apputils:change-theme", theme="JupyterLab Dark")
    try:
        expect(copy.root).to_contain_class("dark")
        plugin.command("docmanager:open", path="original.ipynb")
        original = Report(plugin.cell(1))
        expect(original.status).to_contain_text("Step 14")
        expect(original.root).to_contain_class("dark")
        plugin.expect_output(2, "[14]")
    finally:
        plugin.command("apputils:change-theme", theme="JupyterLab Light")
        expect(plugin.page.locator("body")).to_have_attribute("data-jp-theme-light", "true")
