/** Lays out and draws the step bars. Where steps outnumber the bars, each bar is the slowest step of its stretch. */

import { blank, clamp, ticks } from "./canvas.js";
import { seconds, tickLabel } from "./format.js";
import { paintSplit, SPLIT } from "./gpu.js";
import { across, groupOf, numberOf, stepsOf } from "./report.js";
import { CURVE, paintCurve } from "./step-curves.js";
import { seriesOfFinding } from "./theme.js";

/** @import { Range, Report } from "./report.js" */
/** @import { View } from "./view.js" */

export const RIGHT = 6;
const [LEFT, WIDEST_LEFT, TOP, BASE, HEIGHT] = [54, 200, 14, 112, 134];
const [NARROWEST, WIDEST] = [3, 56];
const EPOCHS = 17;

/** @typedef {ReturnType<typeof layOut>} Layout */

/** @param {Report} report @param {number} group */
function meanOf(report, group) {
  return report.group_s[group] / report.group_count[group];
}

/** Where the bars begin. A heat map under them needs room for its names, and a figure beside each.
 * @param {Report} report @param {number} width
 */
export function leftOf({ heat }, width) {
  const longest = heat?.rows.reduce((most, { name }) => Math.max(most, name.length), 0) ?? 0;
  return Math.round(clamp(LEFT + 6.5 * longest, LEFT, Math.min(WIDEST_LEFT, width / 2.8)));
}

/** @param {Report} report @param {Range} shown The numbers of the steps in view. @param {number} width */
export function layOut(report, [from, to], width) {
  const left = leftOf(report, width);
  const [steps, room] = [to - from + 1, Math.max(width - left - RIGHT, NARROWEST)];
  const length = Math.min(steps, Math.floor(room / NARROWEST));
  const pitch = Math.min(room / length, WIDEST);
  const bars = Array.from({ length }, (_, bar) => {
    const first = groupOf(report, from + Math.ceil((bar * steps) / length));
    const last = groupOf(report, from + Math.ceil(((bar + 1) * steps) / length) - 1);
    let slowest = first;
    for (let group = first; group <= last; group++) {
      if (meanOf(report, group) > meanOf(report, slowest)) slowest = group;
    }
    return { first, last, slowest, height_s: meanOf(report, slowest) };
  });
  const heights = bars.map((bar) => bar.height_s).sort((a, b) => a - b);
  // One huge step would flatten all the others, so the axis may stop short of it.
  const enough = Math.max(4 * heights[length >> 1], 1.15 * heights[length - 1 - Math.ceil(length / 50)] || 0);
  const tallest = heights[length - 1];
  const gap = pitch > 12 ? Math.round(pitch / 7) : pitch >= 4 ? 1 : 0;
  const edge = (/** @type {number} */ bar) => Math.round(left + bar * pitch + gap / 2);
  return {
    bars,
    pitch,
    left,
    width,
    from,
    to,
    top_s: (enough && tallest > 3 * enough ? enough : tallest) || 1e-3,
    barAt: (/** @type {number} */ x) => clamp(Math.floor((x - left) / pitch), 0, length - 1),
    /** A bar's left edge and its width. */
    extent: (/** @type {number} */ bar) => [edge(bar), edge(bar + 1) - gap - edge(bar)],
    holds: (/** @type {number} */ x) => x >= left && x < left + pitch * length,
    xOf: (/** @type {number} */ step) => left + ((step - from) / steps) * length * pitch,
  };
}

/**
 * @param {HTMLCanvasElement} canvas @param {View} view @param {Layout} layout
 * @param {Float32Array[]} layers @param {number} hovered A bar, or -1. @param {number} curves How many to draw.
 */
export function paintBars(canvas, view, layout, layers, hovered, curves) {
  const { report, theme, selection } = view;
  const { bars, pitch, left, top_s, xOf } = layout;
  const splitTop = HEIGHT + (report.group_epoch.length ? EPOCHS : 0);
  const curvesTop = splitTop + (report.split_s.length ? SPLIT : 0);
  const pen = blank(canvas, layout.width, curvesTop + curves * CURVE);
  const right = xOf(layout.to + 1);
  pen.font = theme.font;
  paintAxes(pen, view, layout);
  paintEpochs(pen, view, layout);
  const highlight = (/** @type {number} */ x, /** @type {number} */ width) => {
    pen.fillRect(x, 0, width, BASE);
    pen.fillRect(x, splitTop, width, curvesTop - splitTop + curves * CURVE);
  };
  pen.fillStyle = theme.hover;
  if (hovered >= 0) highlight(left + hovered * pitch, pitch);
  pen.fillStyle = theme.band;
  if (selection) {
    const [first, last] = stepsOf(report, selection);
    const [from, to] = [first, last + 1].map((step) => clamp(xOf(step), left, right));
    const padding = last < layout.from || first > layout.to ? 0 : Math.max(7 - (to - from), 0) / 2;
    highlight(from - padding, to - from + 2 * padding);
    pen.fillStyle = theme.accent;
    pen.fillRect(from - padding, BASE, to - from + 2 * padding, 2);
  }
  let labelledUntil = 0;
  bars.forEach(({ first, last, slowest, height_s }, bar) => {
    const [x, width] = layout.extent(bar);
    const height = Math.max(Math.min(height_s / top_s, 1) * (BASE - TOP), 1);
    // Samples can add up to more than a short step, whose height has to stay its duration.
    const recorded_s = Math.max(report.group_s[slowest] - (report.group_paused_s[slowest] ?? 0), 0);
    const whole_s = Math.max(recorded_s, layers.reduce((all, layer) => all + layer[slowest], 0)) || 1;
    const filled = report.group_s[slowest] ? (height * recorded_s) / report.group_s[slowest] : height;
    pen.globalAlpha = selection && (last < selection[0] || first > selection[1]) ? 0.4 : 1;
    let [stacked_s, y] = [0, BASE];
    layers.forEach((layer, series) => {
      const isRest = series === layers.length - 1;
      stacked_s += layer[slowest];
      const top = Math.round(BASE - filled * (isRest ? 1 : stacked_s / whole_s));
      pen.fillStyle = theme.solid.at(isRest ? -1 : series) ?? "";
      pen.fillRect(x, top, width, y - top);
      y = top;
    });
    if (y > Math.round(BASE - height)) {
      const top = Math.round(BASE - height);
      pen.fillStyle = theme.unrecorded;
      pen.fillRect(x, top, width, y - top);
      pen.fillStyle = theme.solid.at(-1) ?? "";
      pen.fillRect(x, top, width, 1);
    }
    // The few recorded steps of a long run would be hidden behind slower ones.
    if (!report.group_recorded[slowest] && across(report.group_recorded, [first, last])) {
      pen.fillStyle = theme.solid[0];
      pen.fillRect(x, BASE - 4, width, 4);
    }
    pen.globalAlpha = 1;
    if (height_s <= top_s) return;
    pen.clearRect(x, TOP + 5, width, 2);
    pen.clearRect(x, TOP + 9, width, 2);
    const label = `↑ ${seconds(height_s)}`;
    const size = pen.measureText(label).width;
    const at = Math.min(x + width / 2 - 4, layout.width - size);
    pen.fillStyle = theme.text;
    if (at < labelledUntil) return;
    pen.fillText(label, at, TOP / 2);
    labelledUntil = at + size + 6;
  });
  paintMarks(pen, view, layout);
  if (report.split_s.length) paintSplit(pen, view, layout, splitTop);
  report.curves.slice(0, curves).forEach((curve, row) => paintCurve(pen, view, layout, curve, curvesTop + row * CURVE));
}

/** A band under the axis, and a rule where each epoch begins.
 * @param {CanvasRenderingContext2D} pen @param {View} view @param {Layout} layout
 */
function paintEpochs(pen, { report, theme }, { left, from, to, xOf }) {
  const { group_epoch, group_first } = report;
  if (!group_epoch.length) return;
  const [last, y] = [groupOf(report, to), HEIGHT + 7];
  pen.textAlign = "right";
  pen.fillStyle = theme.faint;
  pen.fillText("epoch", left - 6, y + 1);
  pen.textAlign = "center";
  const first = groupOf(report, from);
  const room = (xOf(to + 1) - left) / (7 * String(group_epoch[last]).length + 12);
  const isCrowded = group_epoch[last] - group_epoch[first] > room;
  for (let group = first, edge = left; group <= last; group++) {
    const right = group < last ? Math.round(xOf(group_first[group + 1])) : xOf(to + 1);
    if (group < last && (group_epoch[group + 1] === group_epoch[group] || right - edge < 3)) continue;
    const name = String(group_epoch[group]);
    if (group_epoch[group] >= 0) {
      pen.fillStyle = theme.tint.at(-1) ?? "";
      pen.fillRect(edge + 1, y - 6, right - edge - 2, 13);
      if (group < last && right - edge > 12) pen.fillRect(right - 1, 2, 1, BASE - 2);
      pen.fillStyle = theme.text;
      if (!isCrowded && right - edge > 7 * name.length + 4) pen.fillText(name, (edge + right) / 2, y + 1);
    }
    edge = right;
  }
  pen.textAlign = "left";
  for (const epoch of isCrowded ? ticks(group_epoch[first], group_epoch[last], room / 3, 1).values : []) {
    const group = group_epoch.indexOf(epoch, first);
    if (group >= 0) pen.fillText(String(epoch), Math.max(xOf(group_first[group]), left) + 1, y + 1);
  }
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {Layout} layout */
function paintAxes(pen, { report, theme }, { left, top_s, from, to, xOf, width }) {
  const right = xOf(to + 1);
  const heights = ticks(0, top_s, 4);
  pen.textAlign = "right";
  for (const value of heights.values) {
    const y = Math.round(BASE - (value / top_s) * (BASE - TOP));
    pen.fillStyle = theme.rule;
    pen.fillRect(left, y, right - left, 1);
    pen.fillStyle = theme.faint;
    pen.fillText(tickLabel(value, heights.interval, top_s), left - 6, y);
  }
  pen.textAlign = "center";
  const digits = String(numberOf(report, to)).length;
  for (const step of ticks(from, to, (right - left) / (20 + 9 * digits), 1).values) {
    const number = String(numberOf(report, step));
    const half = pen.measureText(number).width / 2;
    pen.fillText(number, Math.min(xOf(step + 0.5), width - half), BASE + 16);
  }
  pen.textAlign = "left";
}

/** The typical step's level, and a pointer under each step that a finding names.
 * @param {CanvasRenderingContext2D} pen @param {View} view @param {Layout} layout
 */
function paintMarks(pen, { report, theme }, { left, top_s, from, to, xOf }) {
  if (report.steps > 2 && report.typical_s > 0 && report.typical_s <= top_s) {
    const y = Math.round(BASE - (report.typical_s / top_s) * (BASE - TOP));
    pen.fillStyle = theme.faint;
    for (let x = left; x < xOf(to + 1) - 3; x += 7) pen.fillRect(x, y - 1, 3, 1);
  }
  for (const finding of report.findings) {
    pen.fillStyle = theme.solid.at(seriesOfFinding(report, finding)) ?? "";
    pen.beginPath();
    for (const x of finding.marks.filter((step) => step >= from && step <= to).map((step) => xOf(step + 0.5))) {
      pen.moveTo(x, BASE + 3);
      pen.lineTo(x + 4, BASE + 9);
      pen.lineTo(x - 4, BASE + 9);
    }
    pen.fill();
  }
}
