/** The step chart: where the selection is made, by click, drag or key. */

import { clamp, gestures, wheelZoom } from "./canvas.js";
import { button, el, fill, onKeys, set } from "./dom.js";
import { change, count, counted, number, quantity, ratio, seconds } from "./format.js";
import { splitTip } from "./gpu.js";
import { across, groupOf, nameSteps, stepsOf } from "./report.js";
import { layOut, paintBars } from "./step-bars.js";
import { valueIn } from "./step-curves.js";
import { stacks } from "./sums.js";
import { swatch } from "./theme.js";
import { part } from "./tooltip.js";

/** @import { Range, Report } from "./report.js" */
/** @import { View } from "./view.js" */

const [FEWEST_IN_VIEW, CURVES_AT_FIRST, MOST_VALUES_IN_TIP] = [20, 4, 8];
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
  let curves = Math.min(report.curves.length, CURVES_AT_FIRST);
  const showCurves = () => {
    [curves, more.hidden] = [report.curves.length, true];
    paint();
  };
  const more = button("more", showCurves, counted(report.curves.length - curves, "more curve"));
  more.hidden = curves === report.curves.length;
  const shownCount = () => layout.to - layout.from + 1;

  function paint() {
    paintBars(canvas, view, layout, layers, hovered, curves);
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
    view.layout = layout;
    hovered = -1;
    paint();
    describe();
    view.emit("layout");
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
      report.group_longest_s.length > 0 && "folded steps are at their mean",
      outside_s > 0.01 * report.wall_s && `${seconds(outside_s)} outside the steps`,
      view.whole.recorded < report.steps && "pale bars were not recorded",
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
  const bar = el("div", "bar", el("h3", "", "Steps"), status, zoomIn, zoomOut, clear);
  return el("section", "steps", bar, canvas, more);
}

/** Throughput and energy, where they are known. @param {Report} report @param {Range} groups */
function rates({ group_items, group_joules, group_s }, [first, last]) {
  let [items, time_s] = [0, 0];
  for (let group = first; group <= last && group_items.length; group++) {
    if (Number.isFinite(group_items[group])) [items, time_s] = [items + group_items[group], time_s + group_s[group]];
  }
  return [
    time_s > 0 && `${number(items / time_s)} items/s`,
    group_joules.length > 0 && quantity(across(group_joules, [first, last]), "J"),
  ];
}

/** What some steps are, and how they compare with as many typical ones.
 * @param {View} view @param {Range} groups @param {number} time_s @param {number} steps
 */
export function compared({ report }, groups, time_s, steps) {
  const [first, last] = groups;
  const label = first === last && report.step_labels[report.group_label[first]];
  const epochs = [...new Set(groups.map((group) => report.group_epoch[group]))].filter((epoch) => epoch >= 0);
  const recorded = across(report.group_recorded, groups);
  const longest_s = steps > 1 && first === last && report.group_longest_s[first];
  const facts = [
    longest_s && `the longest ${seconds(longest_s)}`,
    label,
    epochs.length > 0 && `${epochs.length > 1 ? "epochs" : "epoch"} ${epochs.join("–")}`,
    ...rates(report, groups),
    recorded < steps && (recorded ? `${count(recorded)} recorded` : "not recorded"),
  ];
  const ending = facts.flatMap((fact) => (fact ? [` · ${fact}`] : [])).join("");
  const each = steps > 1 && ` · ${seconds(time_s / steps)} a step`;
  const title = [el("b", "", nameSteps(report, groups)), ` · ${seconds(time_s)}`, each];
  return [...title, ...againstTypical(report, time_s / steps), ending];
}

/** @param {Report} report @param {number} each_s */
function againstTypical({ steps, typical_s }, each_s) {
  const extra_s = each_s - typical_s;
  if (steps < 2 || !typical_s) return [];
  if (Math.abs(extra_s) < 0.02 * typical_s) return [" · typical"];
  const tone = Math.abs(extra_s) < 0.1 * typical_s ? "" : extra_s > 0 ? "slower" : "faster";
  const times = ` (${ratio(each_s / typical_s)} the typical ${seconds(typical_s)})`;
  return [" · ", el("span", tone, change(extra_s)), times];
}

/** @param {View} view @param {Float32Array[]} layers @param {number} group */
function breakdown(view, layers, group) {
  const { report } = view;
  const names = [...report.coloured.map((line) => report.lines[line].text), ...report.parts.map(([name]) => name)];
  const parts = layers
    .map((layer, series) => ({ time_s: layer[group], series: series < names.length ? series : -1 }))
    .filter(({ time_s }) => time_s > 0.005 * report.group_s[group])
    .sort((a, b) => b.time_s - a.time_s)
    .map(({ time_s, series }) => {
      const rest = report.parts.length || !report.lines.length ? "the rest" : "other lines";
      return part(seconds(time_s), swatch(series), series < 0 ? rest : el("code", "cut", names[series]));
    });
  const paused_s = report.group_recorded[group] ? report.group_paused_s[group] : 0;
  const values = report.curves
    .map((curve) => ({ curve, value: valueIn(curve, stepsOf(report, [group, group])) }))
    .filter(({ curve, value }) => value && curve.unit !== "J")
    .slice(0, MOST_VALUES_IN_TIP);
  return [
    el("div", "", ...compared(view, [group, group], report.group_s[group], report.group_count[group])),
    ...parts,
    paused_s > 0 && part(seconds(paused_s), el("span", "swatch unrecorded"), "not recorded"),
    ...splitTip(report, [group, group]),
    ...values.map(({ curve, value }) => part(value, el("span", "faint cut", curve.name))),
  ];
}
