"""Measures the plug-in in a real JupyterLab: opening a notebook of saved reports, and rerunning a profiled cell.

`docs/figures.md` has the method. It fails if either misses its bound.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.views.report import mimebundle

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser.plugin_lab import PluginLab
from browser.reports import Report
from large_runs import large_run

REPORTS, STEPS, SPANS = 30, 1_000, 10_000
MOST_EXTRA_S = 1.0
WARM_UP = 25
"""The side panel and the kernel each keep the last 20 runs."""
MOST_GROWTH_PER_RUN = {"heap, KB": 2, "listeners": 0.1, "canvases": 0, "widget models": 0, "kernel's widgets": 0}
"""A report that stayed would hold over 60 KB of text alone. JupyterLab's own history of the document grows a little."""
# Compiled code would count as heap, and goes on growing for hundreds of runs.
NO_COMPILERS = "--js-flags=--no-turbofan --no-maglev --no-sparkplug"
CELL = "%%profile\nfor step in range(30):\n    time.sleep(0.0005)"

# Until the first report is drawn, if there is any, and a frame has followed.
OPEN = """async ([path, hasReports]) => {
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const start = performance.now();
  const kernelPreference = { shouldStart: false, canStart: false };
  const panel = await jupyterapp.commands.execute("docmanager:open", { path, kernelPreference });
  await Promise.all([panel.context.ready, panel.revealed]);
  while (!panel.node.querySelector(hasReports ? ".jupyter-prof-report" : ".cm-editor")) await frame();
  await frame();
  const result = [(performance.now() - start) / 1000, panel.node.querySelectorAll(".jupyter-prof-report").length];
  // It would go on drawing cells during the next measurement.
  panel.dispose();
  await new Promise(requestIdleCallback);
  return result;
}"""
COUNT_MODELS = """(async () => {
  const renderer = panel.content.rendermime.createRenderer("application/vnd.jupyter.widget-view+json");
  const manager = await renderer._manager.promise;
  renderer.dispose();
  return Object.keys(manager._models).length;
})()"""
COUNT_IN_KERNEL = """panel.sessionContext.session.kernel.requestCommInfo({ target_name: "jupyter.widget" })
  .then((reply) => Object.keys(reply.content.comms).length)"""


def write_notebooks(folder: Path) -> None:
    summary = Summary(Totals(large_run(STEPS, SPANS)))
    for name, has_reports in (("plain", False), ("reports", True)):
        cells = [nbformat.v4.new_code_cell(CELL) for _ in range(REPORTS)]
        for cell in cells if has_reports else ():
            cell.outputs = [nbformat.v4.new_output("display_data", mimebundle(summary))]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), folder / f"{name}.ipynb")


def opening(lab: PluginLab, loads: int) -> bool:
    write_notebooks(lab.root)
    lab.open_launcher()
    results: dict[str, list[list[float]]] = {"plain": [], "reports": []}
    for _ in range(1 + loads):
        for name, own in results.items():
            own.append(lab.page.evaluate(OPEN, [f"{name}.ipynb", name == "reports"]))
    print(
        "| notebook | size | first opening | later ones, median | reports drawn |\n| --- | ---: | ---: | ---: | ---: |"
    )
    medians = {name: statistics.median(time_s for time_s, _ in own[1:]) for name, own in results.items()}
    for name, title in (("plain", "without reports"), ("reports", f"with {REPORTS} reports")):
        size_kb, (first_s, drawn) = (lab.root / f"{name}.ipynb").stat().st_size / 1000, results[name][0]
        print(f"| {title} | {size_kb:,.0f} KB | {first_s:.2f} s | {medians[name]:.2f} s | {drawn} |")
    at_first_s = results["reports"][0][0] - results["plain"][0][0]
    return max(at_first_s, medians["reports"] - medians["plain"]) <= MOST_EXTRA_S


def rerunning(lab: PluginLab, reruns: int) -> bool:
    lab.open("rerun.ipynb", ["%load_ext jupyter_prof\nimport time", CELL])
    lab.command("jupyter-prof:show-runs")
    lab.run(0)
    devtools = lab.page.context.new_cdp_session(lab.page)

    def canvases() -> int:
        """Off the page too."""
        prototype = devtools.send("Runtime.evaluate", {"expression": "HTMLCanvasElement.prototype"})["result"]
        query = {"prototypeObjectId": prototype["objectId"], "objectGroup": "canvases"}
        found = devtools.send("Runtime.queryObjects", query)["objects"]
        devtools.send("Runtime.releaseObjectGroup", {"objectGroup": "canvases"})
        return int(found["description"].removeprefix("Array(").removesuffix(")"))

    def after(runs: int) -> list[float]:
        for _ in range(runs):
            Report(lab.run(1))
        lab.editor(1).marks.first.wait_for()
        # anywidget keeps a timer for each model for two seconds.
        lab.page.wait_for_timeout(3000)
        widgets = [lab.call(COUNT_MODELS), lab.call(COUNT_IN_KERNEL)]
        for _ in range(3):
            devtools.send("HeapProfiler.collectGarbage")
        listeners = devtools.send("Memory.getDOMCounters")["jsEventListeners"]
        heap_kb = devtools.send("Runtime.getHeapUsage")["usedSize"] / 1000
        return [heap_kb, listeners, canvases(), *widgets]

    counts = [after(WARM_UP), after(reruns // 2), after(reruns - reruns // 2)]
    print(f"\n| reruns | {' | '.join(MOST_GROWTH_PER_RUN)} |\n|{' ---: |' * (1 + len(MOST_GROWTH_PER_RUN))}")
    for runs, row in zip((0, reruns // 2, reruns), counts, strict=True):
        print(f"| {runs} | {' | '.join(f'{value:,.0f}' for value in row)} |")
    bounds = MOST_GROWTH_PER_RUN.values()
    return all(last - first <= most * reruns for first, last, most in zip(counts[0], counts[-1], bounds, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loads", type=int, default=5)
    parser.add_argument("--reruns", type=int, default=100)
    arguments = parser.parse_args()
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    missed = []
    for measure, times, flags in ((opening, arguments.loads, []), (rerunning, arguments.reruns, [NO_COMPILERS])):
        with sync_playwright() as playwright, tempfile.TemporaryDirectory() as home:
            browser = playwright.chromium.launch(executable_path=program, args=flags)
            with PluginLab(browser, Path(home), viewport={"width": 1400, "height": 1200}) as lab:
                missed += [] if measure(lab, times) else [measure.__name__]
    if missed:
        sys.exit(f"Beyond its bound: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
