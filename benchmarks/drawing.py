"""Measures what a report adds to a notebook, and how fast Chromium draws it. `docs/figures.md` has the method."""

import base64
import json
import shutil
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.recording import Recording
from jupyter_prof.views import report
from jupyter_prof.views.bundle import bundle
from jupyter_prof.views.page import page
from jupyter_prof.views.payload import payload
from jupyter_prof.views.still import still
from jupyter_prof.views.widget import MOST_LIVE_BYTES

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from large_runs import large_run

RUNS = [(30, 100), (1_000, 10_000), (1_000, 100_000), (1_000, 1_000_000), (100_000, 100_000)]
"""Steps and spans."""
LOADS = 3

# Reading a pixel back makes the browser finish drawing, so the times include rasterising.
FIRST_PAINT = """async ([code, data]) => {
  const packed = await (await fetch(`data:;base64,${data}`)).bytes();
  const start = performance.now();
  const viewer = await import(URL.createObjectURL(new Blob([code], { type: "text/javascript" })));
  await viewer.default.mount(document.body, packed);
  document.body.lastChild.shadowRoot.querySelector(".timeline canvas").getContext("2d").getImageData(0, 0, 1, 1);
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""
PRESS_KEYS = """async (canvas, keys) => {
  const times = [];
  for (const key of keys) {
    await new Promise(requestAnimationFrame);
    const start = performance.now();
    canvas.dispatchEvent(new KeyboardEvent("keydown", { key }));
    canvas.getContext("2d").getImageData(0, 0, 1, 1);
    document.body.offsetHeight;
    times.push(performance.now() - start);
  }
  return times;
}"""


def sizes(recording: Recording) -> list[str]:
    summary = Summary(Totals(recording))
    _ = summary.verdict
    start = time.perf_counter()
    saved = report.mimebundle(summary)
    build_s = time.perf_counter() - start
    packed, still_html = payload(summary, report.MOST_BYTES_TWICE), still(summary)
    state = [bundle("widget"), still_html, "=" * (len(packed) * 4 // 3)]
    twice = [page(still_html, packed, "token"), saved["text/plain"], state]
    return [*(f"{len(json.dumps(each)) / 1000:,.0f} KB" for each in (saved, twice)), f"{build_s * 1000:,.0f} ms"]


def drawing(browser: Any, recording: Recording) -> list[str]:
    data = base64.b64encode(payload(Summary(Totals(recording)), MOST_LIVE_BYTES)).decode()
    paints, zooms, selections = [], [], []
    for _ in range(LOADS):
        tab = browser.new_page(viewport={"width": 1200, "height": 1400})
        tab.set_content("<!doctype html><p>A notebook has drawn <code>text</code> before its first report.</p>")
        paints.append(tab.evaluate(FIRST_PAINT, [bundle("viewer"), data]))
        is_reduced = tab.locator(".reduced").count() > 0
        zooms += tab.locator(".timeline canvas").evaluate(PRESS_KEYS, ["w"] * 20 + ["s"] * 20)
        selections += tab.locator(".steps canvas").evaluate(PRESS_KEYS, ["ArrowRight"] * 10)
        tab.close()
    figures = [statistics.median(paints), statistics.median(zooms), statistics.quantiles(zooms, n=20)[-1]]
    times = [f"{each:,.{int(each < 100)}f} ms" for each in (*figures, statistics.median(selections))]
    return [*times, "reduced" if is_reduced else "all"]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    labelled = ([f"{steps:,}", f"{spans:,}", *row] for (steps, spans), row in zip(RUNS, rows, strict=True))
    for row in (["steps", "spans", *header], ["---:"] * (len(header) + 2), *labelled):
        print(f"| {' | '.join(row)} |")
    print()


def main() -> None:
    recordings = [large_run(steps, spans) for steps, spans in RUNS]
    print_table(["saved", "saved with widget state", "time to build"], [sizes(each) for each in recordings])
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        print("Drawing was not measured: it needs Chromium.")
        return
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        rows = [drawing(browser, each) for each in recordings]
        print_table(["first paint", "zoom, median", "zoom, 95th percentile", "select a step", "detail"], rows)
        browser.close()


if __name__ == "__main__":
    main()
