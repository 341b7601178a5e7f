/** Draws the timeline. The work depends on the pixels in view, not on the number of spans. */

import { blank, ticks } from "./canvas.js";
import { tickLabel } from "./format.js";
import { firstOver } from "./report.js";

/** @import { Report } from "./report.js" */
/** @import { Track } from "./tracks.js" */
/** @import { View } from "./view.js" */

export const GUTTER = 92;
export const AXIS = 18;
export const ROW = 19;
const NARROWEST_LABEL = 20;

/**
 * @typedef {object} Scene
 * @property {Track[]} tracks
 * @property {Track[] | null} matches Under a search, each track's matching spans.
 * @property {number[]} series For each label, its colour.
 * @property {number} from
 * @property {number} to
 * @property {number} width
 * @property {number} height
 * @property {number} scroll
 * @property {{row: number, start_s: number, end_s: number} | null} outlined
 */

/** @param {HTMLCanvasElement} canvas @param {View} view @param {Scene} scene */
export function paintTimeline(canvas, view, scene) {
  const { theme, selection } = view;
  const { tracks, matches, from, to, width, height, scroll, outlined } = scene;
  const pen = blank(canvas, width, height);
  const xOf = (/** @type {number} */ time_s) =>
    Math.max(GUTTER, Math.min(GUTTER + ((time_s - from) / (to - from)) * (width - GUTTER), width));
  const yOf = (/** @type {number} */ row) => AXIS + row * ROW - scroll;
  pen.font = theme.font;

  const axis = ticks(from, to, (width - GUTTER) / 90);
  for (const value of axis.values) {
    const [x, label] = [Math.round(xOf(value)), tickLabel(value, axis.interval, to)];
    pen.fillStyle = theme.rule;
    pen.fillRect(x, 2, 1, height);
    pen.fillStyle = theme.faint;
    if (x + 4 + pen.measureText(label).width < width) pen.fillText(label, x + 4, AXIS / 2);
  }
  if (selection) {
    const [left, right] = [xOf(tracks[0].start[selection[0]]), xOf(tracks[0].end[selection[1]])];
    pen.fillStyle = theme.band;
    pen.fillRect(left, 0, right - left, height);
  }

  pen.save();
  pen.beginPath();
  pen.rect(0, AXIS, width, height);
  pen.clip();
  const strips = [];
  for (let row = Math.floor(scroll / ROW); row < tracks.length && yOf(row) < height; row++) {
    const y = yOf(row);
    strips.push({ track: tracks[row], y, isMatch: false });
    if (matches) strips.push({ track: matches[row], y, isMatch: true });
    if (!tracks[row].title) continue;
    pen.fillStyle = theme.rule;
    pen.fillRect(0, y, width, 1);
    pen.fillStyle = theme.faint;
    pen.fillText(fitted(pen, tracks[row].title, GUTTER - 10), 4, y + ROW / 2 + 1);
  }
  paintStrips(pen, view, scene, strips);
  if (outlined && outlined.end_s >= from && outlined.start_s <= to) {
    const [left, right] = [xOf(outlined.start_s), xOf(outlined.end_s)];
    pen.strokeStyle = theme.text;
    pen.strokeRect(Math.floor(left) + 0.5, yOf(outlined.row) + 1.5, Math.max(right - left - 1, 1), ROW - 2);
  }
  pen.restore();
}

/**
 * Thousands of slivers are slow to fill one by one, so each track is one row of pixels, stretched to its height.
 *
 * @param {CanvasRenderingContext2D} pen @param {View} view @param {Scene} scene
 * @param {{track: Track, y: number, isMatch: boolean}[]} strips
 */
function paintStrips(pen, { report, theme }, scene, strips) {
  const columns = Math.round(scene.width - GUTTER);
  const image = new ImageData(columns, strips.length);
  const [tints, accents] = [theme.tint.map(asPixel), theme.tint.map(() => asPixel(theme.accent))];
  const wide = strips.map(({ track, isMatch }, row) =>
    rasterise(track, scene, isMatch ? accents : tints, new Uint32Array(image.data.buffer, 4 * row * columns, columns)),
  );
  const scratch = new OffscreenCanvas(columns, strips.length);
  scratch.getContext("2d", { willReadFrequently: true })?.putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  strips.forEach(({ track, y, isMatch }, row) => {
    pen.globalAlpha = scene.matches && !isMatch && track.kind === "spans" ? 0.3 : 1;
    pen.drawImage(scratch, 0, row, columns, 1, GUTTER, y + 2, columns, ROW - 3);
    pen.fillStyle = isMatch ? theme.paper : theme.text;
    for (const [i, left, right] of wide[row]) {
      const text = nameOf(report, track, i);
      const shown = fitted(pen, text, right - left - 7);
      if (shown && (track.kind !== "steps" || shown === text)) pen.fillText(shown, GUTTER + left + 4, y + ROW / 2 + 1);
    }
  });
  pen.globalAlpha = 1;
}

/**
 * @param {Track} track @param {Scene} scene @param {number[]} colours @param {Uint32Array} pixels
 * @returns {number[][]} The index and the edges of each span that has room for a label.
 */
function rasterise({ kind, start, end, reach, label }, { from, to, series }, colours, pixels) {
  const scale = pixels.length / (to - from);
  const rest = colours[colours.length - (kind === "collections" ? 2 : 1)];
  const wide = [];
  for (let i = firstOver(reach, from - 1e-12); i < start.length && start[i] <= to; ) {
    const left = Math.max(Math.floor((start[i] - from) * scale), 0);
    const right = Math.max(Math.min(Math.floor((end[i] - from) * scale), pixels.length + 1), left + 1);
    const colour = kind === "spans" && series[label[i]] >= 0 ? colours[series[label[i]]] : rest;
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

/** @param {string} colour As `#rrggbb`. */
function asPixel(colour) {
  const channels = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return new Uint32Array(Uint8Array.of(...channels, 255).buffer)[0];
}

/** @param {Report} report @param {Track} track @param {number} i */
function nameOf({ labels, group_first }, { kind, label, merged }, i) {
  if (kind === "collections") return "collection";
  if (kind === "spans") return merged[i] ? `${labels[label[i]][0]} ×${merged[i] + 1}` : labels[label[i]][0];
  return merged[i] ? `${group_first[i]}–${group_first[i] + merged[i]}` : String(group_first[i]);
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} room */
function fitted(pen, text, room) {
  const { width } = pen.measureText(text);
  if (width <= room) return text;
  const length = Math.floor((text.length * (room - 10)) / width);
  return length > 1 ? `${text.slice(0, length)}…` : "";
}
