/** Draws the timeline. The work depends on the pixels in view, not on the number of spans. */

import { blank, ticks } from "./canvas.js";
import { tickLabel } from "./format.js";
import { firstOver } from "./report.js";

/** @import { Track } from "./tracks.js" */
/** @import { View } from "./view.js" */

export const GUTTER = 92;
export const AXIS = 18;
export const ROW = 19;
const NARROWEST_LABEL = 22;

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
  for (let row = Math.floor(scroll / ROW); row < tracks.length && yOf(row) < height; row++) {
    const y = yOf(row);
    if (tracks[row].title) {
      pen.fillStyle = theme.rule;
      pen.fillRect(0, y, width, 1);
      pen.fillStyle = theme.faint;
      pen.fillText(fitted(pen, tracks[row].title, GUTTER - 10), 4, y + ROW / 2 + 1);
    }
    pen.globalAlpha = matches && tracks[row].kind === "spans" ? 0.3 : 1;
    paintTrack(pen, view, scene, tracks[row], y + 2, false);
    pen.globalAlpha = 1;
    if (matches) paintTrack(pen, view, scene, matches[row], y + 2, true);
  }
  if (outlined && outlined.end_s >= from && outlined.start_s <= to) {
    const [left, right] = [xOf(outlined.start_s), xOf(outlined.end_s)];
    pen.strokeStyle = theme.text;
    pen.strokeRect(Math.floor(left) + 0.5, yOf(outlined.row) + 1.5, Math.max(right - left - 1, 1), ROW - 2);
  }
  pen.restore();
}

/**
 * @param {CanvasRenderingContext2D} pen @param {View} view @param {Scene} scene @param {Track} track
 * @param {number} y @param {boolean} isMatch
 */
function paintTrack(pen, { report, theme }, { from, to, width, series }, track, y, isMatch) {
  const { kind, start, end, reach, label, count } = track;
  const scale = (width - GUTTER) / (to - from);
  const colourOf = (/** @type {number} */ i) =>
    isMatch ? theme.accent : (theme.tint.at(kind === "spans" ? series[label[i]] : kind === "steps" ? -1 : 5) ?? "");
  // Neighbouring slivers of one colour are filled as one rectangle.
  let [runColour, runLeft, runRight] = ["", 0, 0];
  const flush = () => {
    if (runRight === runLeft) return;
    pen.fillStyle = runColour;
    pen.fillRect(runLeft, y, runRight - runLeft, ROW - 3);
    runLeft = runRight;
  };
  for (let i = firstOver(reach, from - 1e-12); i < start.length && start[i] <= to; ) {
    const left = Math.max(Math.floor(GUTTER + (start[i] - from) * scale), GUTTER);
    const right = Math.max(Math.min(Math.floor(GUTTER + (end[i] - from) * scale), width + 1), left + 1);
    const colour = colourOf(i);
    if (colour !== runColour || left > runRight) {
      flush();
      [runColour, runLeft] = [colour, left];
    }
    runRight = right - left > 3 ? right - 1 : right;
    if (right - left >= NARROWEST_LABEL) {
      flush();
      const step = report.group_first[i];
      const name = kind === "spans" ? report.labels[label[i]][0] : kind === "steps" ? String(step) : "collection";
      const text = count[i] > 1 ? (kind === "steps" ? `${name}–${step + count[i] - 1}` : `${name} ×${count[i]}`) : name;
      const shown = fitted(pen, text, right - left - 7);
      pen.fillStyle = isMatch ? theme.paper : theme.text;
      if (kind !== "steps" || shown === text) pen.fillText(shown, left + 4, y + ROW / 2 - 1);
    }
    // Skip whatever else ends within the pixels just drawn.
    i = firstOver(reach, from + (right - GUTTER) / scale, i + 1);
  }
  flush();
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} room */
function fitted(pen, text, room) {
  const { width } = pen.measureText(text);
  if (width <= room) return text;
  const length = Math.floor((text.length * (room - 10)) / width);
  return length > 1 ? `${text.slice(0, length)}…` : "";
}
