/** Spans added up by name: ranges, operators, kernels and copies. Each counts in the step in which it starts. */

import { findButton, meter, sparkline, versus } from "./cells.js";
import { button, el, refill, row, set, table } from "./dom.js";
import { counted, hits, seconds } from "./format.js";
import { across } from "./report.js";
import { colourOfLabel, inOwnColour, seriesClass, seriesOfLabel } from "./theme.js";

/** @import { Report } from "./report.js" */
/** @import { View } from "./view.js" */

const ROWS_AT_FIRST = 10;

/** @param {Report} report @param {(group: number) => boolean} isWanted */
function sumsByLabel(report, isWanted) {
  const [Self, Total, Count] = Array.from({ length: 3 }, () => new Float64Array(report.ranked_labels.length));
  report.ranked_label.forEach((label, i) => {
    if (!isWanted(report.ranked_group[i])) return;
    Self[label] += report.ranked_self_s[i];
    Total[label] += report.ranked_total_s[i];
    Count[label] += report.ranked_count[i];
  });
  return { Self, Total, Count };
}

/** For each group, how many of its steps have spans. Operators can be known for a few steps only.
 * @param {Report} report
 */
function recordedSteps({ group_recorded, groups, ranked_label, ranked_labels, ranked_group }) {
  const withOperators = new Set(ranked_group.filter((_, i) => ranked_labels[ranked_label[i]][1] === "op"));
  withOperators.delete(groups);
  return group_recorded.map((count, group) => (!withOperators.size || withOperators.has(group) ? count : 0));
}

/** Each label's own time in a step of middling duration. @param {Report} report @param {Float64Array} group_recorded */
function typical(report, group_recorded) {
  const { group_s, group_count } = report;
  const order = [...group_s.keys()].filter((group) => group_recorded[group] > 0);
  order.sort((a, b) => group_s[a] / group_count[a] - group_s[b] / group_count[b]);
  const leftOut = Math.floor((2 * order.length) / 5);
  const middle = new Set(order.slice(leftOut, order.length - leftOut));
  const steps = [...middle].reduce((all, group) => all + group_recorded[group], 0) || 1;
  return sumsByLabel(report, (group) => middle.has(group)).Self.map((each) => each / steps);
}

/** @param {View} view */
export function spansView(view) {
  const { report } = view;
  const node = table("spans", "Spans by name");
  const recorded = recordedSteps(report);
  const typical_s = typical(report, recorded);
  /** @type {"Self" | "Total" | "Count" | "vs typical"} */
  let column = "Self";
  let listed = ROWS_AT_FIRST;
  /** @type {number[][]} */
  const trends = [];

  /** @param {number} label */
  function trendOf(label) {
    const times = new Float64Array(report.groups + 1);
    report.ranked_label.forEach((each, i) => {
      if (each === label) times[report.ranked_group[i]] = report.ranked_self_s[i];
    });
    return view.trend.means(times);
  }

  /** @param {typeof column} name @param {string} classes */
  function heading(name, classes) {
    const sort = () => {
      column = name;
      draw();
    };
    const control = set(button("sort", sort, column === name ? `${name} ↓` : name), { "data-key": name });
    return set(el("span", classes, control), column === name ? { "aria-sort": "descending" } : {});
  }

  function draw() {
    const [first, last] = view.selection ?? [0, report.groups];
    const sums = sumsByLabel(report, (group) => group >= first && group <= last);
    const steps = view.sums.usual ? across(recorded, [first, last]) : 0;
    const extra = sums.Self.map((each, label) => (steps ? each - typical_s[label] * steps : 0));
    const keys = { ...sums, "vs typical": extra }[column];
    const order = [...keys.keys()].sort((a, b) => keys[b] - keys[a] || sums.Self[b] - sums.Self[a]);
    const rows = order.slice(0, listed).map((label) => {
      const [name, kind, , category, domain, detail] = report.ranked_labels[label];
      const apart = [domain, category !== kind && category, detail].filter(Boolean).join(" · ");
      const [series, ran] = [seriesOfLabel(report, report.ranked_labels[label]), sums.Count[label] > 0];
      const [mark, code] = [el("span", "swatch"), findButton(view, name, label)];
      const element = row(
        seriesClass(series),
        el("span", "text", mark, code, el("span", "tag", kind), el("span", "faint cut", apart)),
        versus(view, extra[label]),
        el("span", "number", ran && seconds(sums.Self[label])),
        el("span", "number", ran && seconds(sums.Total[label])),
        meter(view, sums.Total[label], sums.Self[label]),
        el("span", "number hits faint", ran && hits(sums.Count[label], true)),
        sparkline(view, (trends[label] ??= trendOf(label))),
      );
      return inOwnColour(element, colourOfLabel(report, report.ranked_labels[label]));
    });
    const head = row(
      "head",
      el("span", "", "Span"),
      heading("vs typical", "number versus"),
      heading("Self", "number"),
      heading("Total", "number"),
      el("span", "number share", "Share"),
      heading("Count", "number hits"),
      el("span", "trend", "By step"),
    );
    const showMore = () => {
      listed += 50;
      draw();
    };
    const [rest, unranked] = [order.length - listed, report.unranked_labels ?? 0];
    const offer = counted(rest + unranked, "more name");
    const more = rest > 0 && set(button("more", showMore, offer), { "data-key": "more" });
    const note = unranked > 0 && el("div", "more faint", `Profile.spans has ${counted(unranked, "cheaper name")}.`);
    refill(node, [head, ...rows, more || note]);
  }

  return { node, draw };
}
