/** The lines that cost most or, under a selection, that set it apart. It is the step chart's legend too. */

import { coresTag, costCells, excess, headings, lineTip, memoryColumns, standsOut } from "./cells.js";
import { button, el, highlighted, refill, row, set, table } from "./dom.js";
import { launchesMuch } from "./gpu.js";
import { seriesClass, seriesOf, swatch } from "./theme.js";

/** @import { View } from "./view.js" */

const FEWEST_ROWS = 3;

/** @param {View} view */
export function ranking(view) {
  const { report } = view;
  const node = table("ranking", "Costliest lines");
  // The height never changes, so that nothing moves under the pointer.
  const legend = new Set([...report.coloured, ...report.parts.map(([, line]) => line).filter((line) => line >= 0)]);
  for (const line of report.lines.keys()) if (launchesMuch(view, line)) legend.add(line);
  const rows = Math.max(legend.size, FEWEST_ROWS);
  const memory = memoryColumns(view);

  function draw() {
    // By wall time, so that a line which only waited for another, or was held up by it, comes after it.
    const { lineElapsed: own, usualElapsed, usual, time } = view.sums;
    const total = time.lineTotal;
    const extra = own.map((own_s, line) => (usual ? own_s - usualElapsed[line] : 0));
    const apart = extra.map((extra_s) => (standsOut(view, extra_s) ? Math.abs(extra_s) : 0));
    const isLegend = (/** @type {number} */ line) => Number(!view.selection && legend.has(line));
    const most = own.map((own_s, line) => Math.max(own_s, view.sums.gpu.lineSelf[line]));
    const order = [...own.keys()].sort(
      (a, b) => isLegend(b) - isLegend(a) || apart[b] - apart[a] || most[b] - most[a] || total[b] - total[a],
    );
    const recordedTitle = apart.some(Boolean) ? "Lines that differ most from the typical step" : "Costliest lines";
    const title = view.selection && !view.sums.recorded ? "No lines were recorded in these steps" : recordedTitle;
    const head = row("head", el("span", "cut", title), ...headings(view, "Self", "Hits"), ...memory.headings());
    refill(node, [head, ...order.slice(0, rows).map((line) => rankedLine(view, line, memory.cells(line)))]);
  }

  view.on("selection", draw);
  draw();
  return node;
}

/** @param {View} view @param {number} line @param {HTMLElement[]} memory */
function rankedLine(view, line, memory) {
  const { report, sums } = view;
  const [source, series] = [report.lines[line], seriesOf(report, line)];
  const { name, compiled_by } = report.functions[report.line_function[line]];
  const total_s = sums.time.lineTotal[line];
  const open = () => view.point(source, !view.jump(source));
  const label = el(
    "span",
    "text",
    swatch(series),
    set(button("open", open, highlighted(source.tokens, Infinity)), { "data-key": line }),
    el("span", "faint cut", name === "<module>" ? source.place : `${name} · ${source.place}`),
    !report.line_exact[line] && el("span", "tag", "sampled"),
    compiled_by && el("span", "tag", "uncompiled runs only"),
    sums.lineWait[line] > Math.max(0.5 * total_s, 0.01 * sums.recorded_s) && el("span", "tag", "waiting"),
    coresTag(view, line),
  );
  const cells = [...costCells(view, "lineSelf", line), ...memory];
  for (const cell of cells) view.tip.attach(cell, () => lineTip(view, line));
  const element = row(seriesClass(series), label, ...cells);
  const ran = total_s > 0 || sums.lineHits[line] > 0 || standsOut(view, excess(view, "lineSelf", line));
  element.style.visibility = ran ? "" : "hidden";
  element.addEventListener("click", open);
  return element;
}
