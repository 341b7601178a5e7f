/** The last value of each name that the run tracked. */

import { button, el, fill, row, set, table } from "./dom.js";
import { count, counted } from "./format.js";

/** @import { View } from "./view.js" */

const ROWS_AT_FIRST = 20;

/** @param {View} view */
export function entriesView({ report }) {
  const node = table("entries", "Tracked values");
  const cell = (/** @type {string} */ text, classes = "") => set(el("span", `cut ${classes}`, text), { title: text });
  const head = row("head", cell("Category"), cell("Name"), cell("Last value"), el("span", "number", "Times"));
  const rows = report.entries.map(([category, name, value, times]) =>
    row("", cell(category, "faint"), cell(name), cell(value), el("span", "number faint", times > 1 && count(times))),
  );
  const rest = rows.length - ROWS_AT_FIRST;
  const more = rest > 0 && button("more", () => fill(node, head, ...rows), counted(rest, "more name"));
  return { node: fill(node, head, ...rows.slice(0, ROWS_AT_FIRST), more), draw() {} };
}
