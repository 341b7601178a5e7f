/** GPU time: its column in the tables, and what the GPU did in each step, under the bars. */

import { el, set } from "./dom.js";
import { seconds, share } from "./format.js";
import { across, groupOf } from "./report.js";
import { swatch } from "./theme.js";
import { part } from "./tooltip.js";

/** @import { Measure } from "./cells.js" */
/** @import { Range, Report } from "./report.js" */
/** @import { Layout } from "./step-bars.js" */
/** @import { View } from "./view.js" */

export const SPLIT = 55;
const [TITLE, PLOT] = [22, 28];
const NAMES = ["compute", "communication", "copies", "idle"];
/** Kernels and copies have these colours in the timeline too. */
const SERIES = [6, 4, 7, -1];

/** The seconds of each of `NAMES` in some groups, their sum, and the communication during compute.
 * @param {Report} report @param {Range} range
 */
function splitOf({ split_s, groups }, range) {
  const of = (/** @type {number} */ index) => across(split_s.subarray(index * groups, (index + 1) * groups), range);
  const parts = NAMES.map((_, index) => of(index));
  return { parts, whole_s: parts.reduce((a, b) => a + b), overlap_s: of(NAMES.length) };
}

/** Whether a line launches enough to be worth showing for that alone. @param {View} view @param {number} line */
export function launchesMuch({ whole }, line) {
  return whole.gpu.lineSelf[line] > Math.max(0.15 * whole.gpu.all_s, 0.002 * whole.recorded_s);
}

/** None where no GPU time is known. @param {View} view @param {string} title */
export function gpuHeadings({ report }, title) {
  return report.gpu_s.length ? [el("span", "number gpu", title)] : [];
}

/** The cell under `gpuHeadings`. @param {View} view @param {Measure} measure @param {number} index */
export function gpuCells({ report, sums, selection }, measure, index) {
  if (!report.gpu_s.length) return [];
  const [gpu_s, all_s] = [sums.gpu[measure][index], sums.gpu.all_s];
  if (!all_s && selection && !splitOf(report, selection).whole_s) {
    return [set(el("span", "number gpu faint", "–"), { title: "The GPU was not recorded in these steps." })];
  }
  const bar = el("i", "own");
  bar.style.width = `${(100 * gpu_s) / (all_s || 1)}%`;
  return [el("span", "number gpu meter", gpu_s > 0.01 * all_s && bar, gpu_s > 0 && seconds(gpu_s))];
}

/** @param {Report} report @param {Range} groups */
export function splitTip(report, groups) {
  if (!report.split_s.length) return [];
  const { parts, whole_s, overlap_s } = splitOf(report, groups);
  if (!whole_s) return [el("div", "faint", "The GPU was not recorded.")];
  return [
    el("div", "faint", "On the GPU"),
    ...parts.map((time_s, index) => time_s > 0 && part(seconds(time_s), swatch(SERIES[index]), NAMES[index])),
    overlap_s > 0 && part(seconds(overlap_s), el("span", "faint", "communication during compute")),
  ];
}

/** Each bar is all of its steps' time. The title is the legend, with the shares in the selection or in view.
 * @param {CanvasRenderingContext2D} pen @param {View} view @param {Layout} layout @param {number} top
 */
export function paintSplit(pen, { report, theme, selection }, { bars, extent, from, to, xOf }, top) {
  const [left, base] = [xOf(from), top + TITLE + PLOT];
  const colours = SERIES.map((series) => (series < 0 ? theme.tint : theme.solid).at(series) ?? "");
  pen.fillStyle = theme.rule;
  pen.fillRect(left, base, xOf(to + 1) - left, 1);
  let hasBlanks = false;
  bars.forEach(({ first, last }, bar) => {
    const [[x, width], { parts, whole_s }] = [extent(bar), splitOf(report, [first, last])];
    hasBlanks ||= !whole_s;
    pen.globalAlpha = selection && (last < selection[0] || first > selection[1]) ? 0.4 : 1;
    let [stacked_s, y] = [0, base];
    for (const [index, time_s] of whole_s ? parts.entries() : []) {
      const edge = Math.round(base - (PLOT * (stacked_s += time_s)) / whole_s);
      pen.fillStyle = colours[index];
      pen.fillRect(x, edge, width, y - edge);
      y = edge;
    }
  });
  pen.globalAlpha = 1;
  pen.textAlign = "right";
  pen.fillStyle = theme.text;
  pen.fillText("GPU", left - 6, top + 13);
  pen.textAlign = "left";
  const { parts, whole_s } = splitOf(report, selection ?? [groupOf(report, from), groupOf(report, to)]);
  let x = left + 2;
  for (const [index, time_s] of parts.entries()) {
    if (!time_s) continue;
    const text = `${NAMES[index]} ${share(time_s, whole_s)}`;
    pen.fillStyle = colours[index];
    pen.fillRect(x, top + 8, 9, 9);
    pen.fillStyle = theme.text;
    pen.fillText(text, x + 13, top + 13);
    x += pen.measureText(text).width + 25;
  }
  pen.fillStyle = theme.faint;
  if (!whole_s || hasBlanks) pen.fillText(whole_s ? "blank: not recorded" : "not recorded in these steps", x, top + 13);
}
