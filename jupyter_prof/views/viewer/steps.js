/** The step chart: where the selection is made, by click, drag or key. */

import { clamp, gestures, wheelZoom } from "./canvas.js";
import { button, el, fill, onKeys, set } from "./dom.js";
import { change, count, ratio, seconds } from "./format.js";
import { groupOf, nameSteps, stepsOf } from "./report.js";
import { layOut, paintBars } from "./step-bars.js";
import { stacks } from "./sums.js";
import { swatch } from "./theme.js";
import { part } from "./tooltip.js";

/** @import { Range } from "./report.js" */
/** @import { View } from "./view.js" */

const FEWEST_IN_VIEW = 20;
const HELP = "Step durations. Arrow keys select a step, Shift extends, + and − zoom, Escape clears.";

/** @param {View} view */
export function stepChart(view) {
  const { report } = view;
  const canvas = set(el("canvas"), { tabindex: 0, role: "application", "aria-label": HELP });
  const layers = stacks(report);
  const everything = stepsOf(report, [0, report.groups - 1]);
  let layout = layOut(report, everything, 0);
  let [hovered, anchor, cursor] = [-1, 0, 0];

  const status = set(el("span", "status cut"), { "aria-live": "polite" });
  const zoomIn = button("tool", () => view.selection && showAround(stepsOf(report, view.selection)), "Zoom in");
  const zoomOut = button("tool", () => showSteps(everything), "All steps");
  const clear = button("tool", () => view.select(null), "Clear");
  const shownCount = () => layout.to - layout.from + 1;

  function paint() {
    paintBars(canvas, view, layout, layers, hovered);
    const [first, last] = view.selection ? stepsOf(report, view.selection) : everything;
    zoomIn.hidden = layout.pitch > 10 || 2 * Math.max(last - first + 1, FEWEST_IN_VIEW) > shownCount();
    zoomOut.hidden = shownCount() === report.steps;
    clear.hidden = !view.selection;
  }

  /** @param {Range} steps */
  function showSteps([from, to]) {
    const size = clamp(Math.round(to - from + 1), Math.min(FEWEST_IN_VIEW, report.steps), report.steps);
    const first = clamp(Math.round((from + to + 1 - size) / 2), everything[0], everything[1] + 1 - size);
    layout = layOut(report, [first, first + size - 1], canvas.clientWidth);
    hovered = -1;
    paint();
    describe();
  }

  /** @param {Range} steps */
  function showAround([first, last]) {
    const margin = Math.max((last - first) / 10, FEWEST_IN_VIEW - (last - first) / 2);
    showSteps([first - margin, last + margin]);
  }

  /** @param {number} factor @param {number} step The step that stays in place. */
  function zoom(factor, step) {
    showSteps([step - (step - layout.from) * factor, step + (layout.to - step) * factor]);
  }

  function describe() {
    const stretch = Math.ceil(shownCount() / layout.bars.length);
    const outside_s = report.wall_s - report.group_s.reduce((a, b) => a + b, 0);
    const hints = [
      "Click a step or drag over several",
      stretch > 1 && `each bar is the slowest of ${count(stretch)}`,
      outside_s > 0.01 * report.wall_s && `${seconds(outside_s)} outside the steps`,
    ];
    if (view.selection) fill(status, ...compared(view, view.selection, view.sums.wall_s, view.sums.steps));
    else fill(status, el("span", "faint", hints.filter(Boolean).join(" · ")));
  }

  /** @param {KeyboardEvent} event @param {number} target */
  function moveTo(event, target) {
    cursor = clamp(view.selection || Math.abs(target - cursor) > 1 ? target : 0, 0, report.groups - 1);
    if (!event.shiftKey || !view.selection) anchor = cursor;
    view.select([anchor, cursor], canvas);
  }

  gestures(canvas, {
    hover(event) {
      hovered = layout.holds(event.offsetX) ? layout.barAt(event.offsetX) : -1;
      if (hovered < 0) view.tip.hide();
      else view.tip.show(event, breakdown(view, layers, layout.bars[hovered].slowest));
      paint();
    },
    leave() {
      hovered = -1;
      view.tip.hide();
      paint();
    },
    click(event) {
      if (!layout.holds(event.offsetX)) return view.select(null);
      cursor = layout.bars[layout.barAt(event.offsetX)].slowest;
      if (event.shiftKey && view.selection) view.select([anchor, cursor], canvas);
      else view.toggle((anchor = cursor), canvas);
    },
    drag: (start) => (event, isDone) => {
      const [from, to] = [start, event].map(({ offsetX }) => layout.bars[layout.barAt(offsetX)]);
      [anchor, cursor] = from.first <= to.first ? [from.first, to.last] : [from.last, to.first];
      view.select([anchor, cursor], canvas, isDone);
    },
  });
  wheelZoom(canvas, (factor, x) => zoom(factor, report.group_first[layout.bars[layout.barAt(x)].first]));
  const centre = () => (view.selection ? report.group_first[cursor] : (layout.from + layout.to) / 2);
  onKeys(canvas, {
    ArrowLeft: (event) => moveTo(event, cursor - 1),
    ArrowRight: (event) => moveTo(event, cursor + 1),
    Home: (event) => moveTo(event, -Infinity),
    End: (event) => moveTo(event, Infinity),
    "+": () => zoom(0.5, centre()),
    "=": () => zoom(0.5, centre()),
    "-": () => zoom(2, centre()),
    0: () => showSteps(everything),
  });

  view.on("paint", () => showSteps([layout.from, layout.to]));
  view.on("selection", () => {
    if (view.selection && view.selector !== canvas) [anchor, cursor] = view.selection;
    const isInView = cursor >= groupOf(report, layout.from) && cursor <= groupOf(report, layout.to);
    const shift = view.selection && !isInView ? report.group_first[cursor] - (layout.from + layout.to) / 2 : 0;
    showSteps([layout.from + shift, layout.to + shift]);
  });
  return el("section", "steps", el("div", "bar", el("h3", "", "Steps"), status, zoomIn, zoomOut, clear), canvas);
}

/** How some steps compare with as many typical ones.
 * @param {View} view @param {Range} groups @param {number} time_s @param {number} steps
 */
export function compared({ report }, groups, time_s, steps) {
  const each_s = time_s / steps;
  const extra_s = each_s - report.typical_s;
  const title = [el("b", "", nameSteps(report, groups)), ` · ${seconds(time_s)}`];
  if (steps > 1) title.push(` · ${seconds(each_s)} a step`);
  if (report.steps < 2 || !report.typical_s) return title;
  if (Math.abs(extra_s) < 0.02 * report.typical_s) return [...title, " · typical"];
  const tone = Math.abs(extra_s) < 0.1 * report.typical_s ? "" : extra_s > 0 ? "slower" : "faster";
  const times = ` (${ratio(each_s / report.typical_s)} the typical ${seconds(report.typical_s)})`;
  return [...title, " · ", el("span", tone, change(extra_s)), times];
}

/** @param {View} view @param {Float32Array[]} layers @param {number} group */
function breakdown(view, layers, group) {
  const { report } = view;
  const parts = layers
    .map((layer, series) => ({ time_s: layer[group], series: series < report.coloured.length ? series : -1 }))
    .filter(({ time_s }) => time_s > 0.005 * report.group_s[group])
    .sort((a, b) => b.time_s - a.time_s)
    .map(({ time_s, series }) => {
      const label = series < 0 ? "other lines" : el("code", "cut", report.lines[report.coloured[series]].text);
      return part(seconds(time_s), swatch(series), label);
    });
  return [el("div", "", ...compared(view, [group, group], report.group_s[group], report.group_count[group])), ...parts];
}
