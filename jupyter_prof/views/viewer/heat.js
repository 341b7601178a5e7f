/** The heat map of processes. Its columns stand under the step bars, or are slices of time in a run of few steps. */

import { blank, clamp, gestures, ticks } from "./canvas.js";
import { el, fill, onKeys, set } from "./dom.js";
import { count, seconds, share, tickLabel } from "./format.js";
import { firstOver, nameSteps, numberOf, stepsOf } from "./report.js";
import { leftOf, RIGHT } from "./step-bars.js";
import { seriesOf, swatch } from "./theme.js";
import { fitted } from "./timeline-paint.js";
import { lineOfRow } from "./timeline-tip.js";
import { part } from "./tooltip.js";

/** @import { Child } from "./dom.js" */
/** @import { Range } from "./report.js" */
/** @import { View } from "./view.js" */

/**
 * The `heat_` columns but the first hold the cells, row by row. `heat_first` has the position of each column's first
 * step. A level is out of `LEVELS`, and -1 where the process was not there. `heat_count` is of tasks, or of a rank's
 * steps. `heat_place` is the costliest of `places`, and `heat_name` the slowest of a row's ranks in `names`; or -1.
 *
 * @typedef {object} Heat
 * @property {{name: string, measure: string, members: number, about: string, loss: string}[]} rows
 * @property {number} slice_s How long a column is, or 0 where columns are steps.
 * @property {string[]} scales What the colours mean.
 * @property {string[]} groupings
 * @property {[text: string, row: number][]} places `row` is as in `line_row`.
 * @property {string[]} names
 *
 * @typedef {{x: number, width: number, column: number, group: number, groups: Range}} Strip A column on the screen.
 *   A click selects `group`, which is -1 outside the steps.
 */

const [LEVELS, AXIS, FIGURE, PALEST] = [32, 16, 44, 0.09];
const HELP = "Processes. Up and down read a row, left and right select a step, Shift extends, Escape clears.";

/** @param {View} view @param {Heat} heat */
export function heatMap(view, heat) {
  const { report } = view;
  const [columns, pitch] = [report.heat_first.length, heat.rows.length > 10 ? 14 : 19];
  const canvas = set(el("canvas"), { tabindex: 0, role: "application", "aria-label": HELP });
  const status = set(el("span", "status cut faint"), { "aria-live": "polite" });
  const startOf = (/** @type {number} */ group) => report.group_start[group] * report.group_tick_s;
  const columnOf = (/** @type {number} */ step) => firstOver(report.heat_first, step - report.group_first[0]) - 1;
  /** @type {Strip[]} */
  let strips = [];
  let [left, read, anchor, cursor] = [0, -1, 0, 0];
  /** @type {{row: number, strip: Strip} | null} */
  let hovered = null;

  /** @returns {Strip[]} */
  function underBars() {
    const { layout } = view;
    if (!layout) return [];
    const steps = layout.to - layout.from + 1;
    return layout.bars.map(({ first, last, slowest }, bar) => {
      const [x, width] = layout.extent(bar);
      const own = layout.from + Math.ceil((bar * steps) / layout.bars.length);
      const step = clamp(own, ...stepsOf(report, [slowest, slowest]));
      return { x, width, column: columnOf(step), group: slowest, groups: [first, last] };
    });
  }

  /** @returns {Strip[]} */
  function slices() {
    const edge = (/** @type {number} */ at) => Math.round(left + (at * (canvas.clientWidth - left - RIGHT)) / columns);
    return Array.from({ length: columns }, (_, column) => {
      const time_s = (column + 0.5) * heat.slice_s;
      const group = report.group_s.findIndex((length_s, i) => time_s >= startOf(i) && time_s < startOf(i) + length_s);
      return { x: edge(column), width: edge(column + 1) - edge(column), column, group, groups: [group, group] };
    });
  }

  /** @returns {Range} The columns of the selection, or all. */
  function selectedColumns() {
    if (!view.selection) return [0, columns - 1];
    const [first, last] = view.selection;
    const slice = (/** @type {number} */ time_s) => clamp(Math.floor(time_s / heat.slice_s), 0, columns - 1);
    if (heat.slice_s) return [slice(startOf(first)), slice(startOf(last) + report.group_s[last] - 1e-9)];
    const steps = stepsOf(report, view.selection);
    return [columnOf(steps[0]), columnOf(steps[1])];
  }

  /** @param {number} row @param {Range} range */
  function sums(row, [first, last]) {
    const add = (/** @type {Float64Array} */ cells) =>
      cells.subarray(row * columns + first, row * columns + last + 1).reduce((a, b) => a + b, 0);
    return { busy_s: add(report.heat_busy_s), rest_s: add(report.heat_rest_s), times: add(report.heat_count) };
  }

  /** A rank's own time in a step, or another's busy share. @param {number} row */
  function figure(row) {
    const { busy_s, rest_s, times } = sums(row, selectedColumns());
    if (heat.rows[row].measure === "own") return times ? seconds(busy_s / times) : "";
    return share(busy_s, busy_s + rest_s);
  }

  /** Labels and values. @param {number} row @param {Range} range @returns {string[][]} */
  function facts(row, range) {
    const [{ busy_s, rest_s, times }, { measure }] = [sums(row, range), heat.rows[row]];
    const busy = `${seconds(busy_s)} · ${share(busy_s, busy_s + rest_s)}`;
    if (!(busy_s + rest_s + times)) return [];
    if (measure === "measured") return [["Measured", busy]];
    const begun = count(Math.round(times));
    if (measure === "tasks") return [["Busy", busy], ["Idle", seconds(rest_s)], ["Tasks begun", begun]];
    const each = times > 1 ? ", a step" : "";
    return [[`Own time${each}`, seconds(busy_s / times)], [`Waiting for other ranks${each}`, seconds(rest_s / times)]];
  }

  /** @param {number} column */
  function nameColumn(column) {
    const [from_s, to_s] = [column, column + 1].map((at) => report.start_s + at * heat.slice_s);
    if (heat.slice_s) return [from_s, to_s].map((time_s) => tickLabel(time_s, heat.slice_s, to_s)).join(" to ");
    const edges = [report.heat_first[column], (report.heat_first[column + 1] ?? report.steps) - 1];
    const [first, last] = edges.map((position) => numberOf(report, report.group_first[0] + position));
    return first === last ? `Step ${first}` : `Steps ${first}–${last}`;
  }

  /** @param {number} row @param {Strip | undefined} strip @returns {Child[]} */
  function tip(row, strip) {
    const { name, members, about, loss } = heat.rows[row];
    /** @type {Range} */
    const range = strip ? [strip.column, strip.column] : selectedColumns();
    const cell = strip ? row * columns + strip.column : -1;
    const when = strip ? nameColumn(strip.column) : view.selection ? nameSteps(report, view.selection) : "";
    const [slowest, place] = [heat.names[report.heat_name[cell]], heat.places[report.heat_place[cell]]];
    const [found, series] = [facts(row, range), place ? seriesOf(report, lineOfRow(report, place[1])) : -1];
    const word = el("span", "word", heat.slice_s ? "Costliest in the run" : "Costliest");
    return [
      el("div", "", el("b", "", name), !loss && when && ` · ${when}`),
      el("div", "faint", members > 1 ? `${count(members)} processes` : about),
      loss ? el("div", "", `Lost: ${loss}.`) : !found.length && el("div", "", absence(heat.rows[row].measure)),
      found.length > 0 && slowest && part(slowest, "Slowest"),
      ...found.map(([label, value]) => part(value, label)),
      found.length > 0 && place && part("", word, swatch(series), el("code", "cut", place[0])),
    ];
  }

  function describe() {
    const across = heat.slice_s ? `In slices of ${seconds(heat.slice_s)}` : "By step";
    if (read < 0) return fill(status, [across, heat.scales.join("; ")].filter(Boolean).join(": "));
    const { name, loss } = heat.rows[read];
    const found = facts(read, selectedColumns()).map(([label, value]) => `${label}: ${value}`);
    const said = loss ? [`Lost: ${loss}`] : found.length ? found : [absence(heat.rows[read].measure)];
    return fill(status, [name, view.selection ? nameSteps(report, view.selection) : [], said].flat().join(" · "));
  }

  function paint() {
    const [{ theme, selection }, width, height] = [view, canvas.clientWidth, heat.rows.length * pitch];
    left = leftOf(report, width);
    strips = heat.slice_s ? slices() : underBars();
    if (!strips.length || width <= left) return;
    const pen = blank(canvas, width, height + (heat.slice_s ? AXIS : 2));
    const right = strips[strips.length - 1].x + strips[strips.length - 1].width;
    const isSelected = (/** @type {Strip} */ { groups }) =>
      selection !== null && groups[1] >= selection[0] && groups[0] <= selection[1];
    pen.font = theme.font;
    heat.rows.forEach(({ name, measure, loss }, row) => {
      const [y, middle] = [row * pitch, (row + 0.5) * pitch];
      pen.fillStyle = theme.band;
      if (row === read) pen.fillRect(0, y, left - 2, pitch - 1);
      pen.fillStyle = theme.text;
      pen.fillText(fitted(pen, name, left - FIGURE - 8), 4, middle);
      pen.fillStyle = loss ? theme.warning : theme.faint;
      pen.textAlign = "right";
      pen.fillText(loss ? "lost" : figure(row), left - 6, middle, FIGURE - 2);
      pen.textAlign = "left";
      if (loss) return pen.fillText(fitted(pen, loss, width - left - 8), left + 2, middle);
      pen.fillStyle = theme.solid[measure === "own" ? 5 : 0];
      for (const strip of strips) {
        const level = report.heat_level[row * columns + strip.column] / LEVELS;
        pen.globalAlpha = (PALEST + (1 - PALEST) * level) * (selection && !isSelected(strip) ? 0.5 : 1);
        if (level >= 0) pen.fillRect(strip.x, y, strip.width, pitch - 1);
      }
      pen.globalAlpha = 1;
    });
    const [first, last] = [strips.find(isSelected), strips.filter(isSelected).at(-1)];
    pen.strokeStyle = theme.accent;
    if (first && last) pen.strokeRect(first.x - 0.5, 0.5, last.x + last.width - first.x + 1, height - 1);
    pen.strokeStyle = theme.text;
    if (hovered) pen.strokeRect(hovered.strip.x + 0.5, hovered.row * pitch + 0.5, hovered.strip.width - 1, pitch - 2);
    if (heat.slice_s) paintTimes(pen, view, left, right, height);
    set(canvas, { "data-left": left, "data-right": right, "data-pitch": pitch });
  }

  const rowAt = (/** @type {MouseEvent} */ { offsetY }) => clamp(Math.floor(offsetY / pitch), 0, heat.rows.length - 1);
  const nearest = (/** @type {MouseEvent} */ { offsetX }) => strips.find(({ x, width }) => offsetX < x + width + 1);
  const stripAt = (/** @type {MouseEvent} */ event) => (event.offsetX < left ? undefined : nearest(event));
  gestures(canvas, {
    hover(event) {
      const [row, strip] = [rowAt(event), stripAt(event)];
      hovered = strip && !heat.rows[row].loss ? { row, strip } : null;
      canvas.style.cursor = strip && strip.group >= 0 ? "pointer" : "";
      view.tip.show(event, tip(row, strip));
      paint();
    },
    leave() {
      hovered = null;
      view.tip.hide();
      paint();
    },
    click(event) {
      const group = stripAt(event)?.group ?? -1;
      if (group < 0) view.select(null);
      else if (event.shiftKey && view.selection) view.select([anchor, (cursor = group)], canvas);
      else view.toggle((anchor = cursor = group), canvas);
    },
    drag: (start) => (event, isDone) => {
      const [from, to] = [start, event].map((each) => nearest(each) ?? strips[strips.length - 1]);
      const [low, high] = [Math.min(from.x, to.x), Math.max(from.x, to.x)];
      const covered = strips.filter(({ x, group }) => x >= low && x <= high && group >= 0);
      if (!covered.length) return;
      [anchor, cursor] = [covered[0].groups[0], covered[covered.length - 1].groups[1]];
      view.select([anchor, cursor], canvas, isDone);
    },
  });

  /** @param {KeyboardEvent} event @param {number} target */
  function moveTo(event, target) {
    if (!report.groups) return;
    cursor = clamp(view.selection || !Number.isFinite(target) ? target : 0, 0, report.groups - 1);
    if (!event.shiftKey || !view.selection) anchor = cursor;
    view.select([anchor, cursor], canvas);
  }
  /** @param {number} row */
  function readRow(row) {
    read = clamp(row, -1, heat.rows.length - 1);
    describe();
    paint();
  }
  onKeys(canvas, {
    ArrowLeft: (event) => moveTo(event, cursor - 1),
    ArrowRight: (event) => moveTo(event, cursor + 1),
    Home: (event) => moveTo(event, -Infinity),
    End: (event) => moveTo(event, Infinity),
    ArrowUp: () => readRow(read - 1),
    ArrowDown: () => readRow(read + 1),
  });
  canvas.addEventListener("blur", () => readRow(-1));

  view.on("paint", paint);
  view.on("layout", () => {
    hovered = null;
    paint();
  });
  view.on("selection", () => {
    if (view.selection && view.selector !== canvas) [anchor, cursor] = view.selection;
    describe();
  });
  describe();
  const groupings = heat.groupings.length > 0 && el("div", "more faint", heat.groupings.join(" "));
  return el("section", "heat", el("div", "bar", el("h3", "", "Processes"), status), canvas, groupings);
}

/** @param {string} measure */
function absence(measure) {
  if (measure === "own") return "It did not run this step.";
  return measure === "tasks" ? "Not there at the time." : "Not there, or not recorded.";
}

/** @param {CanvasRenderingContext2D} pen @param {View} view
 * @param {number} left @param {number} right @param {number} top
 */
function paintTimes(pen, { report: { start_s, wall_s }, theme }, left, right, top) {
  const axis = ticks(start_s, start_s + wall_s, (right - left) / 90);
  pen.fillStyle = theme.faint;
  for (const value of axis.values) {
    const x = Math.round(left + ((value - start_s) / wall_s) * (right - left));
    const label = tickLabel(value, axis.interval, start_s + wall_s);
    pen.fillRect(x, top, 1, 4);
    if (x + 3 + pen.measureText(label).width < right) pen.fillText(label, x + 3, top + AXIS / 2 + 1);
  }
}
