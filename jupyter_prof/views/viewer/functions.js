/** The function table, sorted by any column. */

import { placeOfFunction } from "./callees.js";
import { costCells, excess, findButton } from "./cells.js";
import { button, el, refill, row, set, table } from "./dom.js";
import { cost, counted } from "./format.js";
import { seriesClass, seriesOfFunction } from "./theme.js";

/** @import { View } from "./view.js" */

const ROWS_AT_FIRST = 15;

/** @param {View} view */
export function functionsView(view) {
  const { report, whole } = view;
  const node = table("functions", "Functions");
  const indexes = [...report.functions.keys()].filter(
    (index) => report.functions[index].has_row && (whole.calls[index] || whole.time.functionTotal[index]),
  );
  /** @type {Record<string, (a: number, b: number) => number>} Each puts first what a first click should. */
  const orders = {
    Function: (a, b) => report.functions[a].name.localeCompare(report.functions[b].name),
    Self: (a, b) => view.sums.time.functionSelf[b] - view.sums.time.functionSelf[a],
    Total: (a, b) => view.sums.time.functionTotal[b] - view.sums.time.functionTotal[a],
    "vs typical": (a, b) => excess(view, "functionTotal", b) - excess(view, "functionTotal", a),
    GPU: (a, b) => view.sums.gpu.functionTotal[b] - view.sums.gpu.functionTotal[a],
    Calls: (a, b) => view.sums.calls[b] - view.sums.calls[a],
  };
  let [column, direction, listed] = ["Total", 1, ROWS_AT_FIRST];

  /** @param {string} name @param {string} classes */
  function heading(name, classes) {
    const sort = () => {
      [column, direction] = [name, column === name ? -direction : 1];
      draw();
    };
    const isAscending = direction > 0 === (name === "Function");
    const label = column === name ? `${name} ${isAscending ? "↑" : "↓"}` : name;
    const cell = el("span", classes, set(button("sort", sort, label), { "data-key": name }));
    return column === name ? set(cell, { "aria-sort": isAscending ? "ascending" : "descending" }) : cell;
  }

  /** @param {number} index */
  function functionRow(index) {
    const { name, place, exact, compiled_by } = report.functions[index];
    const source = placeOfFunction(report, index);
    const code = set(el("code", "", name), { title: name });
    const unplaced = report.labels.length && !report.lines.length ? findButton(view, name, index) : code;
    const label = el(
      "span",
      "text",
      source ? set(button("open link", () => view.point(source), code), { "data-key": index }) : unplaced,
      el("span", "faint cut", place),
      !exact && el("span", "tag", "sampled"),
      compiled_by && el("span", "tag", `compiled by ${compiled_by}`),
    );
    const ran = view.sums.calls[index] > 0 || view.sums.time.functionTotal[index] > 0;
    const own = el("span", "number", ran && cost(view.sums.time.functionSelf[index], exact));
    const [versus, ...totals] = costCells(view, "functionTotal", index);
    return row(seriesClass(seriesOfFunction(report, name)), label, versus, own, ...totals);
  }

  function draw() {
    indexes.sort((a, b) => direction * orders[column](a, b) || orders.Total(a, b));
    const showMore = () => {
      listed += 100;
      draw();
    };
    const head = row(
      "head",
      heading("Function", ""),
      heading("vs typical", "number versus"),
      heading("Self", "number"),
      heading("Total", "number"),
      el("span", "number share", "Share"),
      ...(report.gpu_s.length ? [heading("GPU", "number gpu")] : []),
      heading("Calls", "number hits"),
      el("span", "trend", "By step"),
    );
    const rest = indexes.length - listed;
    const more = rest > 0 && set(button("more", showMore, counted(rest, "more function")), { "data-key": "more" });
    refill(node, [head, ...indexes.slice(0, listed).map(functionRow), more]);
  }

  return { node, draw, isEmpty: !indexes.length };
}
