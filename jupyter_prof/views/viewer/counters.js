/** The counter tracks under the timeline. A value holds until the next, and a pixel shows the range of those in it. */

import { blank } from "./canvas.js";
import { button, el, set } from "./dom.js";
import { counted, quantity, seconds } from "./format.js";
import { firstOver } from "./report.js";
import { asPixel, fitted, paintBackdrop, placer } from "./timeline-paint.js";
import { part } from "./tooltip.js";

/** @import { Curve } from "./report.js" */
/** @import { Scene } from "./timeline-paint.js" */
/** @import { View } from "./view.js" */

const [TRACK, TRACKS_AT_FIRST, MOST_IN_TIP] = [32, 6, 12];
/** The units that say most about a run, and so are shown first. */
const TELLING = ["%", "B", "W"];

/** @param {View} view @param {Scene} scene */
export function counterTracks(view, scene) {
  const { counters } = view.report;
  const rank = (/** @type {Curve} */ { unit, low, high }) => (low || high ? Number(!TELLING.includes(unit)) : 2);
  const first = [...counters].sort((a, b) => rank(a) - rank(b)).filter((each, i) => !i || rank(each) < 2);
  let shown = counters.filter((each) => first.slice(0, TRACKS_AT_FIRST).includes(each));
  let [painted, cursor] = ["", -1];
  const canvas = set(el("canvas"), { role: "img", "aria-label": `Counters: ${shown.map(({ name }) => name)}` });
  const showAll = () => {
    [shown, more.hidden] = [counters, true];
    paint();
  };
  const more = button("more", showAll, counted(counters.length - shown.length, "more counter"));
  more.hidden = shown.length === counters.length;

  function paint() {
    const { from, to, gutter, width } = scene;
    const look = [from, to, width, devicePixelRatio, view.theme.text, view.selection, shown.length, cursor].join();
    if (look === painted || !shown.length) return;
    painted = look;
    canvas.style.width = `${width}px`;
    const pen = blank(canvas, width, shown.length * TRACK);
    pen.font = view.theme.font;
    paintBackdrop(pen, view, scene, shown.length * TRACK);
    const image = new ImageData(Math.round(width - gutter), shown.length * TRACK);
    const colours = [asPixel(view.theme.tint[0]), asPixel(view.theme.solid[0])];
    shown.forEach((counter, row) => {
      const size = image.width * TRACK;
      rasterise(counter, scene, colours, new Uint32Array(image.data.buffer, 4 * row * size, size));
      pen.fillStyle = view.theme.rule;
      pen.fillRect(0, row * TRACK, width, 1);
      pen.fillStyle = view.theme.text;
      pen.fillText(fitted(pen, counter.name, gutter - 10), 4, row * TRACK + 11);
      pen.fillStyle = view.theme.faint;
      pen.fillText(fitted(pen, caption(counter), gutter - 10), 4, row * TRACK + 24);
    });
    const scratch = new OffscreenCanvas(image.width, image.height);
    scratch.getContext("2d", { willReadFrequently: true })?.putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.globalAlpha = 0.85;
    pen.drawImage(scratch, gutter, 0);
    pen.globalAlpha = 1;
    if (cursor >= 0) pen.fillRect(Math.round(cursor), 0, 1, image.height);
  }

  /** @param {Curve} counter */
  function caption(counter) {
    if (!view.selection) return `max ${quantity(counter.high, counter.unit)}`;
    const [[steps], [from, to]] = [scene.tracks, view.selection];
    const mean = meanOf(counter, steps.start[from], steps.end[to]);
    return Number.isNaN(mean) ? "" : `mean ${quantity(mean, counter.unit)}`;
  }

  /** @param {MouseEvent} event @param {number} time_s */
  function hover(event, time_s) {
    const row = Math.floor(event.offsetY / TRACK);
    if (event.offsetX < scene.gutter) {
      leave();
      return view.tip.show(event, [shown[row]?.name]);
    }
    cursor = placer(scene)(time_s);
    const top = Math.max(Math.min(row - MOST_IN_TIP / 2, shown.length - MOST_IN_TIP), 0);
    const values = shown.slice(top, top + MOST_IN_TIP).map(({ name, unit, at, values: all }, i) => {
      const value = all[firstOver(at, time_s) - 1];
      return value !== undefined && part(quantity(value, unit), el(top + i === row ? "b" : "span", "cut", name));
    });
    view.tip.show(event, [el("div", "faint", `At ${seconds(time_s)}`), ...values]);
    paint();
  }

  function leave() {
    cursor = -1;
    view.tip.hide();
    paint();
  }

  return { node: counters.length > 0 && el("div", "counters", canvas, more), canvas, paint, hover, leave };
}

/** @param {Curve} counter @param {number} from @param {number} to */
function meanOf({ at, values }, from, to) {
  let [sum, held_s] = [0, 0];
  for (let i = Math.max(firstOver(at, from) - 1, 0); at[i] < to; i++) {
    const length_s = Math.min(at[i + 1] ?? to, to) - Math.max(at[i], from);
    [sum, held_s] = [sum + values[i] * length_s, held_s + length_s];
  }
  return sum / held_s;
}

/** @param {Curve} counter @param {Scene} scene @param {number[]} colours @param {Uint32Array} pixels */
function rasterise({ unit, at, values, low, high }, { from, to }, [area, edge], pixels) {
  const columns = pixels.length / TRACK;
  const [bottom, top] = [Math.min(low, 0), Math.max(high, unit === "%" ? 100 : 0)];
  const rowOf = (/** @type {number} */ value) =>
    TRACK - 1 - Math.round(((TRACK - 5) * (value - bottom)) / (top - bottom || 1));
  for (let x = 0, next = firstOver(at, from); x < columns; x++) {
    let [least, most] = next ? [values[next - 1], values[next - 1]] : [Infinity, -Infinity];
    for (const end_s = from + ((x + 1) * (to - from)) / columns; at[next] < end_s; next++) {
      if (values[next] < least) least = values[next];
      if (values[next] > most) most = values[next];
    }
    if (least > most) continue;
    for (let y = rowOf(most), lowest = rowOf(least); y < TRACK; y++) pixels[y * columns + x] = y > lowest ? area : edge;
  }
}
