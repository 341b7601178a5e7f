/** Draws the timeline. The work depends on the pixels in view, not on the number of spans. */

import { blank, ticks } from "./canvas.js";
import { tickLabel } from "./format.js";
import { firstOver } from "./report.js";

/** @import { Report } from "./report.js" */
/** @import { Track } from "./tracks.js" */
/** @import { View } from "./view.js" */

export const AXIS = 18;
export const ROW = 19;
const NARROWEST_LABEL = 20;
const DIAMOND = [[0, -5], [4, 0], [0, 5], [-4, 0]];

/**
 * @typedef {object} Scene
 * @property {Track[]} tracks
 * @property {Track[] | null} matches Under a search, each track's matching spans.
 * @property {number[]} series For each label, its colour.
 * @property {(string | undefined)[]} colours For each label, the colour that was chosen in its place.
 * @property {(track: Track) => string} titleOf
 * @property {number} gutter The width of the titles.
 * @property {number} from
 * @property {number} to
 * @property {number} width
 * @property {number} height
 * @property {number} scroll
 * @property {{row: number, start_s: number, end_s: number} | null} outlined
 */

/** Gives the pixel of a time, within the view. @param {Scene} scene */
export function placer({ from, to, gutter, width }) {
  return (/** @type {number} */ time_s) =>
    Math.max(gutter, Math.min(gutter + ((time_s - from) / (to - from)) * (width - gutter), width));
}

/** The rules at round times, and the selection.
 * @param {CanvasRenderingContext2D} pen @param {View} view @param {Scene} scene @param {number} height
 */
export function paintBackdrop(pen, { theme, selection }, scene, height) {
  const [xOf, [steps]] = [placer(scene), scene.tracks];
  const axis = ticks(scene.from, scene.to, (scene.width - scene.gutter) / 90);
  pen.fillStyle = theme.rule;
  for (const value of axis.values) pen.fillRect(Math.round(xOf(value)), 0, 1, height);
  if (selection) {
    const [left, right] = [xOf(steps.start[selection[0]]), xOf(steps.end[selection[1]])];
    pen.fillStyle = theme.band;
    pen.fillRect(left, 0, right - left, height);
  }
  return axis;
}

/** @param {HTMLCanvasElement} canvas @param {View} view @param {Scene} scene */
export function paintTimeline(canvas, view, scene) {
  const { report, theme } = view;
  const { tracks, matches, from, to, gutter, width, height, scroll, outlined } = scene;
  const pen = blank(canvas, width, height);
  const xOf = placer(scene);
  const yOf = (/** @type {number} */ row) => AXIS + row * ROW - scroll;
  pen.font = theme.font;

  const axis = paintBackdrop(pen, view, scene, height);
  pen.fillStyle = theme.faint;
  for (const value of axis.values) {
    const [x, label] = [Math.round(xOf(value)), tickLabel(value, axis.interval, to)];
    if (x + 4 + pen.measureText(label).width < width) pen.fillText(label, x + 4, AXIS / 2);
  }
  pen.fillStyle = theme.unrecorded;
  const { pause_start_s, pause_end_s } = report;
  for (let i = firstOver(pause_end_s, from); pause_start_s[i] < to; ) {
    const left = xOf(pause_start_s[i]);
    const right = Math.max(xOf(pause_end_s[i]), left + 1);
    pen.fillRect(left, AXIS, right - left, height);
    i = firstOver(pause_end_s, from + ((right + 0.5 - gutter) / (width - gutter)) * (to - from), i + 1);
  }

  pen.save();
  pen.beginPath();
  pen.rect(0, AXIS, width, height);
  pen.clip();
  const strips = [];
  for (let row = Math.floor(scroll / ROW); row < tracks.length && yOf(row) < height; row++) {
    const y = yOf(row);
    const { kind } = tracks[row];
    if (kind === "events") paintEvents(pen, view, scene, (matches ?? tracks)[row], y);
    else if (kind !== "process") {
      strips.push({ track: tracks[row], y, isMatch: false });
      if (matches) strips.push({ track: matches[row], y, isMatch: true });
    }
    if (!tracks[row].title) continue;
    pen.fillStyle = theme.rule;
    pen.fillRect(0, y, width, 1);
    pen.fillStyle = theme.hover;
    if (kind === "process") pen.fillRect(0, y, width, ROW);
    pen.fillStyle = kind === "process" ? theme.text : theme.faint;
    const room = (kind === "process" ? width : gutter) - 10;
    pen.fillText(fitted(pen, scene.titleOf(tracks[row]), room), 4, y + ROW / 2 + 1);
  }
  if (strips.length) paintStrips(pen, view, scene, strips);
  if (outlined && outlined.end_s >= from && outlined.start_s <= to) {
    const [left, right] = [xOf(outlined.start_s), xOf(outlined.end_s)];
    pen.strokeStyle = theme.text;
    pen.strokeRect(Math.floor(left) + 0.5, yOf(outlined.row) + 1.5, Math.max(right - left - 1, 1), ROW - 2);
  }
  pen.restore();
}

/** A diamond each, with its name where there is room before the next.
 * @param {CanvasRenderingContext2D} pen @param {View} view @param {Scene} scene @param {Track} track @param {number} y
 */
function paintEvents(pen, { report, theme }, scene, track, y) {
  const { start, label } = track;
  const [xOf, middle] = [placer(scene), y + ROW / 2 + 0.5];
  const apart_s = (3 * (scene.to - scene.from)) / (scene.width - scene.gutter);
  for (let i = firstOver(start, scene.from - 1e-12); start[i] <= scene.to; ) {
    const [x, colour] = [xOf(start[i]), report.labels[label[i]][2]];
    pen.fillStyle = theme.warning;
    if (colour) pen.fillStyle = colour;
    pen.beginPath();
    for (const [right, down] of DIAMOND) pen.lineTo(x + right, middle + down);
    pen.closePath();
    pen.fill();
    // A library's colour may be close to the page's.
    pen.strokeStyle = theme.faint;
    if (colour) pen.stroke();
    const room = xOf(start[i + 1] ?? Infinity) - x - 14;
    pen.fillStyle = theme.text;
    if (room > NARROWEST_LABEL) pen.fillText(fitted(pen, nameOf(report, track, i), room), x + 7, middle + 0.5);
    i = firstOver(start, start[i] + apart_s, i + 1);
  }
}

/**
 * Thousands of slivers are slow to fill one by one, so each track is one row of pixels, stretched to its height.
 *
 * @param {CanvasRenderingContext2D} pen @param {View} view @param {Scene} scene
 * @param {{track: Track, y: number, isMatch: boolean}[]} strips
 */
function paintStrips(pen, { report, theme }, scene, strips) {
  const columns = Math.round(scene.width - scene.gutter);
  const isLine = (/** @type {number} */ label) => report.labels[label]?.[1] === "line";
  const hasLines = report.labels.some((_, label) => isLine(label));
  const image = new ImageData(columns, strips.length * (hasLines ? 2 : 1));
  const [tints, accent] = [theme.tint.map((tint) => asPixel(tint)), asPixel(theme.accent)];
  const [rest, collection] = [tints[tints.length - 1], tints[5]];
  // A line is only the place of the work beneath it, so it is paler than that work, and underlined in its colour.
  const washes = theme.tint.map((tint) => asPixel(tint, 0.55, theme.isDark ? 30 : 255));
  const solids = theme.solid.map((solid) => asPixel(solid));
  const underlineOf = (/** @type {number} */ label) =>
    isLine(label) ? (solids[scene.series[label]] ?? solids[solids.length - 1]) : 0;
  /** @type {number[]} */
  const chosen = [];
  /** @param {number} label */
  const tintOf = (label) => {
    const colour = scene.colours[label];
    if (isLine(label)) return washes[scene.series[label]] ?? washes[washes.length - 1];
    if (!colour) return tints[scene.series[label]] ?? rest;
    return (chosen[label] ??= asPixel(colour, 0.5, theme.isDark ? 30 : 255));
  };
  const wide = strips.map(({ track, isMatch }, row) => {
    const plain = isMatch ? accent : track.kind === "collections" ? collection : rest;
    const colourOf = track.kind === "spans" && !isMatch ? tintOf : () => plain;
    const pixels = (/** @type {number} */ at) => new Uint32Array(image.data.buffer, 4 * at * columns, columns);
    if (hasLines && !isMatch) rasterise(track, scene, underlineOf, pixels(strips.length + row));
    return rasterise(track, scene, colourOf, pixels(row));
  });
  const scratch = new OffscreenCanvas(columns, image.height);
  scratch.getContext("2d", { willReadFrequently: true })?.putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  let current = theme.font;
  strips.forEach(({ track, y, isMatch }, row) => {
    pen.globalAlpha = scene.matches && !isMatch && track.kind === "spans" ? 0.3 : 1;
    pen.drawImage(scratch, 0, row, columns, 1, scene.gutter, y + 2, columns, ROW - 3);
    if (hasLines) pen.drawImage(scratch, 0, strips.length + row, columns, 1, scene.gutter, y + ROW - 3, columns, 2);
    pen.fillStyle = isMatch ? theme.paper : theme.text;
    for (const [i, left, right] of wide[row]) {
      const text = nameOf(report, track, i);
      const font = isLine(track.label[i]) ? theme.codeFont : theme.font;
      if (font !== current) pen.font = current = font;
      const shown = fitted(pen, text, right - left - 7);
      const x = scene.gutter + left + 4;
      if (shown && (track.kind !== "steps" || shown === text)) pen.fillText(shown, x, y + ROW / 2 + 1);
    }
  });
  pen.globalAlpha = 1;
}

/**
 * @param {Track} track @param {Scene} scene @param {(label: number) => number} colourOf @param {Uint32Array} pixels
 * @returns {number[][]} The index and the edges of each span that has room for a label.
 */
function rasterise({ kind, start, end, reach, label }, { from, to }, colourOf, pixels) {
  const scale = pixels.length / (to - from);
  const wide = [];
  for (let i = firstOver(reach, from - 1e-12); i < start.length && start[i] <= to; ) {
    const left = Math.max(Math.floor((start[i] - from) * scale), 0);
    const right = Math.max(Math.min(Math.floor((end[i] - from) * scale), pixels.length + 1), left + 1);
    const colour = colourOf(label[i]);
    const edge = Math.min(right - left > 3 ? right - 1 : right, pixels.length);
    for (let x = left; x < edge; x++) pixels[x] = colour;
    if (right - left >= NARROWEST_LABEL * (kind === "steps" ? 1 : 2)) wide.push([i, left, right]);
    i = skipTo(reach, from + right / scale, i + 1);
  }
  return wide;
}

/** The first span from `low` that ends after a time. It is usually near, so the search widens from there.
 * @param {Float64Array} reach @param {number} time_s @param {number} low
 */
function skipTo(reach, time_s, low) {
  let stride = 4;
  while (low + stride < reach.length && reach[low + stride] <= time_s) stride *= 4;
  return firstOver(reach, time_s, low, Math.min(low + stride, reach.length));
}

/** @param {string} colour As `#rrggbb`. @param {number} share How much of a grey to mix in. */
export function asPixel(colour, share = 0, grey = 0) {
  const channels = [1, 3, 5].map((at) => (1 - share) * parseInt(colour.slice(at, at + 2), 16) + share * grey);
  return new Uint32Array(Uint8Array.of(...channels, 255).buffer)[0];
}

/** @param {Report} report @param {Track} track @param {number} i */
function nameOf({ labels, firstNumbers, lastNumbers }, { kind, label, merged }, i) {
  if (kind === "collections") return "collection";
  if (kind !== "steps") return merged[i] ? `${labels[label[i]][0]} ×${merged[i] + 1}` : labels[label[i]][0];
  return merged[i] ? `${firstNumbers[i]}–${lastNumbers[i]}` : String(firstNumbers[i]);
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} room */
export function fitted(pen, text, room) {
  const { width } = pen.measureText(text);
  if (width <= room) return text;
  const length = Math.floor((text.length * (room - 10)) / width);
  return length > 1 ? `${text.slice(0, length)}…` : "";
}
