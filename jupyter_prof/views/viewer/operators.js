/** The operators that cost most in a line, as rows beneath it in the source. */

import { findButton } from "./cells.js";
import { el, row } from "./dom.js";
import { hits, seconds } from "./format.js";
import { gpuHeadings } from "./gpu.js";

/** @import { Report } from "./report.js" */
/** @import { View } from "./view.js" */

/** The costliest comes first. @param {Report} report @param {number} line */
export function operatorsOf({ operators }, line) {
  return operators.flatMap(([each, name], index) => (each === line ? [{ name, index }] : []));
}

/** @param {View} view @param {number} line @param {(line: number) => HTMLElement[]} more The cells of other columns. */
export function operatorRows(view, line, more) {
  const { report } = view;
  const [first, last] = view.selection ?? [0, report.groups];
  const [self_s, counts] = [0, 0].map(() => new Float64Array(report.operators.length));
  report.operator_index.forEach((index, i) => {
    if (report.operator_group[i] < first || report.operator_group[i] > last) return;
    self_s[index] += report.operator_self_s[i];
    counts[index] += report.operator_count[i];
  });
  const found = operatorsOf(report, line);
  const rows = found
    .filter(({ index }) => counts[index] > 0)
    .sort((a, b) => self_s[b.index] - self_s[a.index])
    .map(({ name, index }) => {
      const label = el("span", "text faint", findButton(view, name, -1 - index), el("span", "tag", "op"));
      label.style.paddingLeft = "72px";
      const [versus, share, trend] = ["versus", "meter", "trend"].map((classes) => el("span", classes));
      const time = el("span", "number faint", seconds(self_s[index]));
      const count = el("span", "number hits faint", hits(counts[index], true));
      const rest = [...gpuHeadings(view, ""), count, trend, ...more(-1)];
      return row("operator series-rest", label, versus, time, share, ...rest);
    });
  return rows.length || !found.length ? rows : [el("div", "more faint", "No operator was recorded in these steps.")];
}
