/** Numbers against the steps, under the bars: memory, what the user tracked, and energy. */

import { quantity } from "./format.js";
import { firstOver, stepsOf } from "./report.js";

/** @import { Curve, Range } from "./report.js" */
/** @import { Layout } from "./step-bars.js" */
/** @import { View } from "./view.js" */

export const CURVE = 55;
const [TITLE, PLOT] = [22, 28];

/** The indexes of the first and the last point in these steps. @param {Curve} curve @param {Range} steps */
function pointsIn({ at }, [first, last]) {
  return [firstOver(at, first - 0.5), firstOver(at, last) - 1];
}

/** The value in some steps, as `0.31`, `0.52 → 0.31` or `max 90 MB`. Or nothing.
 * @param {Curve} curve @param {Range} steps
 */
export function valueIn(curve, steps) {
  const [first, last] = pointsIn(curve, steps);
  if (!curve.isLevel && first < last) {
    return `max ${quantity(curve.values.subarray(first, last + 1).reduce((a, b) => Math.max(a, b)), curve.unit)}`;
  }
  const ends = first > last ? [] : [...new Set([first, last])];
  return ends.map((index) => quantity(curve.values[index], curve.unit)).join(" → ");
}

/**
 * @param {CanvasRenderingContext2D} pen @param {View} view @param {Layout} layout @param {Curve} curve
 * @param {number} top
 */
export function paintCurve(pen, { report, theme, selection }, { from, to, xOf }, curve, top) {
  const { name, unit, at, values } = curve;
  const [left, right, base] = [xOf(from), xOf(to + 1), top + TITLE + PLOT];
  const [first, last] = pointsIn(curve, [from, to]);
  const inView = values.subarray(first, last + 1).filter(Number.isFinite);
  const high = inView.reduce((a, b) => Math.max(a, b), unit ? 0 : (inView[0] ?? curve.high));
  const low = inView.reduce((a, b) => Math.min(a, b), unit ? 0 : high);
  const yOf = (/** @type {number} */ value) => base - PLOT * (high > low ? (value - low) / (high - low) : 0.5);

  pen.fillStyle = theme.rule;
  pen.fillRect(left, base, right - left, 1);
  pen.fillStyle = theme.text;
  pen.fillText(name, left + 2, top + 13);
  pen.fillStyle = theme.faint;
  const shown = valueIn(curve, selection ? stepsOf(report, selection) : [from, to]);
  pen.fillText(shown, left + 10 + pen.measureText(name).width, top + 13);
  pen.textAlign = "right";
  for (const value of inView.length ? new Set([low, high]) : []) {
    pen.fillText(quantity(value, unit), left - 6, yOf(value) - Number(value === low), left - 6);
  }
  pen.textAlign = "left";

  pen.save();
  pen.beginPath();
  pen.rect(left, top + TITLE - 3, right - left, PLOT + 6);
  pen.clip();
  const [line, hasDots] = [new Path2D(), last - first < (right - left) / 12];
  const end = Math.min(last + 2, at.length);
  // The points that share two pixels are drawn as their range.
  for (let i = Math.max(first - 1, 0), isBroken = true; i < end; ) {
    const x = xOf(at[i] + 0.5);
    let [least, most, isOdd] = [Infinity, -Infinity, false];
    for (; i < end && xOf(at[i] + 0.5) < x + 2; i++) {
      if (Number.isFinite(values[i])) [least, most] = [Math.min(least, values[i]), Math.max(most, values[i])];
      else isOdd = true;
    }
    pen.fillStyle = theme.warning;
    if (isOdd) pen.fillRect(Math.round(x) - 1, top + TITLE, 2, PLOT);
    if (least <= most) {
      line[isBroken ? "moveTo" : "lineTo"](x, yOf((least + most) / 2));
      pen.fillStyle = theme.accent;
      if (hasDots || isBroken) pen.fillRect(x - 1.5, yOf(most) - 1.5, 3, 3);
      pen.globalAlpha = 0.45;
      if (most > least) pen.fillRect(Math.round(x) - 1, yOf(most), 2, yOf(least) - yOf(most));
      pen.globalAlpha = 1;
    }
    isBroken = least > most;
  }
  pen.strokeStyle = theme.accent;
  pen.stroke(line);
  pen.restore();
}
