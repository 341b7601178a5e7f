/** The parts that the bars are divided into where lines say too little. It is their legend. */

import { headings, memoryColumns, meter, sparkline, versus } from "./cells.js";
import { el, refill, row, table } from "./dom.js";
import { cost } from "./format.js";
import { gpuHeadings } from "./gpu.js";
import { across, timesOfPart } from "./report.js";
import { seriesClass, swatch } from "./theme.js";

/** @import { View } from "./view.js" */

/** @param {View} view */
export function partsTable(view) {
  const { report } = view;
  const node = table("parts", "Parts of the steps");
  const lines = [...new Set(report.parts.map(([, line]) => report.lines[line]))];
  const memory = memoryColumns(view);
  const trends = report.parts.map((_, index) => view.trend.means(timesOfPart(report, index)));

  function draw() {
    const { sums, selection } = view;
    const whole = report.groups ? "Parts of the steps" : "Inside the costliest lines";
    const title = lines.length === 1 && lines[0] ? ["Inside ", el("code", "", lines[0].text)] : [whole];
    const rows = report.parts.map(([name, line, typical_s], index) => {
      const series = report.coloured.length + index;
      const outside_s = selection ? 0 : (report.part_outside_s[index] ?? 0);
      const time_s = outside_s + across(timesOfPart(report, index), selection ?? [0, report.groups]);
      const owner = lines.length > 1 && report.lines[line]?.text;
      return row(
        seriesClass(series),
        el("span", "text", swatch(series), el("code", "", name), el("span", "faint cut", owner)),
        versus(view, sums.usual ? time_s - typical_s * sums.recorded : 0),
        el("span", "number time", time_s > 0 && cost(time_s, line < 0)),
        meter(view, time_s, time_s),
        ...gpuHeadings(view, ""),
        el("span", "number hits"),
        sparkline(view, trends[index]),
        ...memory.cells(-1),
      );
    });
    const head = row("head", el("span", "cut", ...title), ...headings(view, "Time", ""), ...memory.cells(-1));
    refill(node, [head, ...rows]);
  }

  view.on("selection", draw);
  draw();
  return node;
}
