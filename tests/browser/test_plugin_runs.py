"""The button, its settings, and the side panel."""

import json
import re

import jupyter_prof as jp
from browser.reports import Report, expect

LOOP = "for step in range(8):\n    time.sleep({})"
LAST = "import jupyter_prof as jp; print(len(jp.history()), jp.last().name, sorted(jp.last().lines.line))"


def dialog_of(plugin):
    return plugin.page.locator(".jp-Dialog")


def press_stopwatch(plugin, cell):
    plugin.editor(cell).root.click()
    plugin.cell(cell).locator("[data-command='jupyter-prof:profile-cell']").click()


def test_profiling_a_cell_without_the_magic(plugin):
    hide = "import sys, time; sys.modules['jupyter_prof'] = None"
    plugin.open("button.ipynb", [hide, LOOP.format(0.01), "del sys.modules['jupyter_prof']", LAST])
    page = plugin.page
    plugin.run(0)
    press_stopwatch(plugin, 1)
    expect(dialog_of(plugin)).to_contain_text(re.compile("does not have jupyter_prof.*%pip install"))
    dialog_of(plugin).get_by_role("button", name="Close").click()
    assert plugin.call("panel.content.widgets[1].model.executionCount") is None

    plugin.run(2)
    press_stopwatch(plugin, 1)
    expect(Report(plugin.cell(1)).find(".headline")).to_contain_text("8 steps of for step in range(8)")
    plugin.editor(1).expect_marked("for step in range(8):", "time.sleep(0.01)")
    plugin.expect_output(3, "1  [1, 2]")

    plugin.command("settingeditor:open", query="Profiler")
    page.locator(".jp-PluginList-entry", has_text="Profiler").click()
    page.locator(".jp-SettingsForm input[id$=options]").fill("--name 'by \"default\"'")
    page.get_by_role("checkbox", name="Show line costs in editors").uncheck()
    expect(page.locator(".jupyter-prof-gutter")).to_have_count(0)
    plugin.command("docmanager:open", path="button.ipynb")
    plugin.editor(1).root.click()
    page.keyboard.press("Control+Alt+Enter")
    expect(Report(plugin.cell(1)).find(".headline .name")).to_have_text('by "default"')
    expect(page.locator(".jupyter-prof-gutter")).to_have_count(0)
    plugin.command("jupyter-prof:toggle-gutter")
    plugin.editor(1).expect_marked("for step in range(8):", "time.sleep(0.01)")

    plugin.set_source(1, LOOP.format(0.02))
    plugin.command("apputils:activate-command-palette")
    page.locator(".lm-CommandPalette-input").fill("Profile This Cell")
    page.locator(".lm-CommandPalette-item", has_text="Profile This Cell").click()
    expect(Report(plugin.cell(1)).ranked.first).to_contain_text("time.sleep(0.02)")

    expect(plugin.run(1).locator(".jp-OutputArea-output")).to_have_count(0)
    plugin.editor(1).expect_marked()
    plugin.expect_output(3, '3 by "default" [1, 2]')
    assert "".join(plugin.save()["cells"][1]["source"]) == LOOP.format(0.02)


def test_a_profiled_cell_keeps_its_place_on_a_busy_kernel(plugin):
    wait = "import os, time\norder = []\nwhile not os.path.exists('go'):\n    time.sleep(0.02)"
    plugin.open("busy.ipynb", [wait, "order.append('profiled')", "order.append('plain'); print(order)"])
    plugin.start(0)
    plugin.page.wait_for_function("jupyterapp.shell.currentWidget.sessionContext.session.kernel.status === 'busy'")
    press_stopwatch(plugin, 1)
    expect(plugin.cell(1).locator(".jp-InputPrompt")).to_have_text("[*]:")
    last = plugin.start(2)
    (plugin.root / "go").touch()
    expect(last).to_contain_text("['profiled', 'plain']")
    plugin.editor(1).expect_marked("order.append('profiled')")


def test_the_side_panel(plugin):
    setup = "%load_ext jupyter_prof\nimport os, time\nos.chdir('..')"
    plugin.open("panel.ipynb", [setup, f"%%profile --name slow\n{LOOP.format(0.1)}", "\n" * 100])
    page, panel = plugin.page, plugin.page.locator(".jupyter-prof-runs")
    runs, status = panel.locator(".jupyter-prof-run"), panel.get_by_role("status")
    page.get_by_title("Profiler Runs").click()
    expect(panel).to_contain_text("No runs yet")
    plugin.run(0, 1)
    plugin.set_source(1, f"%%profile --name fast\n{LOOP.format(0.01)}")
    plugin.run(1)
    expect(runs.locator("b")).to_have_text(["fast", "slow"])
    expect(runs.locator(".jupyter-prof-duration")).to_have_text([re.compile(r"[\d.]+ m?s")] * 2)
    expect(runs.last.locator("p")).to_contain_text("time.sleep(0.1)")

    plugin.editor(2).root.locator(".cm-line").last.scroll_into_view_if_needed()
    runs.first.get_by_role("button", name="Open").click()
    expect(Report(plugin.cell(1)).find(".headline")).to_be_in_viewport()
    runs.last.get_by_role("button", name="Open").click()
    expect(Report(page.locator(".jupyter-prof-page")).find(".headline .name")).to_have_text("slow")

    runs.first.get_by_role("button", name="Open").click()
    plugin.editor(1).expect_marked("for step in range(8):", "time.sleep(0.01)")

    compare = panel.get_by_role("button", name="Compare")
    runs.first.get_by_role("checkbox").check()
    expect(compare).to_be_disabled()
    runs.last.get_by_role("checkbox").check()
    compare.click()
    expect(page.locator(".jupyter-prof-comparison")).to_contain_text(re.compile("slow → fast: .*faster"))

    def export(run, ending, name=None, chosen=None):
        run.get_by_role("button", name="Export").click()
        dialog_of(plugin).locator("select").select_option(ending)
        if name:
            dialog_of(plugin).locator("input").fill(name)
        expect(dialog_of(plugin).locator("select")).to_have_value(chosen or ending)
        dialog_of(plugin).get_by_role("button", name="Export").click()

    export(runs.last, ".jprof")
    expect(status).to_have_text(f"Exported to {plugin.root.resolve() / 'slow.jprof'}")
    assert jp.load(plugin.root / "slow.jprof").name == "slow"
    (plugin.root / "fast.json").write_text("mine")
    export(runs.first, ".json")
    expect(dialog_of(plugin)).to_contain_text("The file exists")
    assert (plugin.root / "fast.json").read_text() == "mine"
    dialog_of(plugin).get_by_role("button", name="Replace").click()
    expect(status).to_contain_text("fast.json")
    assert json.loads((plugin.root / "fast.json").read_text())["traceEvents"]
    export(runs.first, ".csv", "lines.v2")
    expect(status).to_contain_text("lines.v2.csv")
    export(runs.first, ".csv", "typed.speedscope.json", chosen=".speedscope.json")
    expect(status).to_contain_text("typed.speedscope.json")
    assert json.loads((plugin.root / "typed.speedscope.json").read_text())["profiles"]
    export(runs.first, ".csv", "..")
    expect(status).to_contain_text("is a folder")

    plugin.command("docmanager:open", path="panel.ipynb")
    plugin.call("panel.sessionContext.restartKernel()")
    compare.click()
    expect(status).to_contain_text("The kernel no longer holds this run.")
    plugin.shut_down_kernel()
    compare.click()
    expect(status).to_have_text("Comparing needs a kernel, and this notebook has none.")
    runs.first.get_by_role("button", name="Export").click()
    expect(status).to_have_text("Exporting needs a kernel, and this notebook has none.")
    plugin.command("jupyter-prof:profile-cell")
    expect(dialog_of(plugin)).to_contain_text("Profiling needs a kernel")
    dialog_of(plugin).get_by_role("button", name="Close").click()

    plugin.open_beside("empty.ipynb", ["pass"])
    expect(panel).to_contain_text("No runs yet")
