/** The numeric cells that the ranking, the source and the function table have in common. */

import { button, el, set, svg } from "./dom.js";
import { change, cost, count, hits, quantity, seconds, share } from "./format.js";
import { gpuCells, gpuHeadings } from "./gpu.js";
import { part } from "./tooltip.js";

/** @import { Times } from "./sums.js" */
/** @import { View } from "./view.js" */

/** @typedef {Exclude<keyof Times, "node">} Measure */

const FEWEST_CORES = 1.2;
const OVER_PROCESSES = "Of the wall time. Times add up over processes, so a share can exceed 100%.";

/** @param {View} view @param {string} time @param {string} counts */
export function headings(view, time, counts) {
  return [
    el("span", "number versus", "vs typical"),
    el("span", "number", time),
    set(el("span", "number share", "Share"), view.report.heat ? { title: OVER_PROCESSES } : {}),
    ...gpuHeadings(view, counts && "GPU"),
    el("span", "number hits", counts),
    el("span", "trend", "By step"),
  ];
}

/** A name that shows its spans in the timeline. @param {View} view @param {string} name @param {number} key */
export function findButton(view, name, key) {
  return set(button("open", () => view.find(name), el("code", "", name)), { "data-key": key, title: name });
}

/** How much longer something took in the selection than in as many typical steps.
 * @param {View} view @param {keyof Times} measure @param {number} index
 */
export function excess({ sums }, measure, index) {
  return sums.usual ? sums.time[measure][index] - sums.usual[measure][index] : 0;
}

/** Whether a difference is worth the reader's eye. @param {View} view @param {number} extra_s */
export function standsOut({ sums, report }, extra_s) {
  return Math.abs(extra_s) > 0.05 * Math.max(sums.recorded_s, report.typical_s * sums.recorded);
}

/** @param {View} view @param {number} extra_s */
export function versus(view, extra_s) {
  const tone = standsOut(view, extra_s) ? (extra_s > 0 ? "slower" : "faster") : "faint";
  return el("span", `number versus ${tone}`, Math.abs(extra_s) > 0.002 * view.sums.recorded_s && change(extra_s));
}

/** A share, over a bar that is darker for the time of its own. @param {View} view
 * @param {number} time_s @param {number} own_s
 */
export function meter({ sums }, time_s, own_s) {
  const bar = (/** @type {string} */ classes, /** @type {number} */ part_s) => {
    const element = el("i", classes);
    element.style.width = `${(100 * part_s) / sums.full_s}%`;
    return part_s > 0.01 * sums.full_s && element;
  };
  return el("span", "meter", bar("whole", time_s), bar("own", own_s), time_s > 0 && share(time_s, sums.recorded_s));
}

/** @param {View} view @param {number[]} values One for each stretch of the run. */
export function sparkline({ trend, selection }, values) {
  const tallest = Math.max(...values);
  if (values.length < 2 || !tallest) return el("span", "trend");
  const chart = svg("svg", { class: "spark", viewBox: `0 0 ${values.length} 14`, preserveAspectRatio: "none" });
  const tops = values.map((value, x) => (value ? `M${x} ${(13 - (11 * value) / tallest).toFixed(1)}h1` : ""));
  chart.append(
    svg("path", { class: "area", d: tops.map((top) => top && `${top}V14h-1z`).join("") }),
    svg("path", { class: "edge", d: tops.join("") }),
  );
  if (selection) {
    const [first, last] = selection.map((group) => trend.binOf[group]);
    chart.append(svg("rect", { x: first - 0.3, width: last - first + 1.6, height: 14 }));
  }
  return el("span", "trend", set(chart, { "aria-hidden": true }));
}

/**
 * The cells under `headings`.
 *
 * @param {View} view @param {Measure} measure @param {number} index A line or a function, as the measure says.
 */
export function costCells(view, measure, index) {
  const { report, sums } = view;
  const isLine = measure.startsWith("line");
  const isExact = isLine ? report.line_exact[index] : report.functions[index].exact;
  const [time_s, times] = [sums.time[measure][index], (isLine ? sums.lineHits : sums.calls)[index]];
  const ran = time_s > 0 || times > 0;
  return [
    versus(view, excess(view, measure, index)),
    el("span", "number time", ran && cost(time_s, isExact)),
    meter(view, time_s, sums.time[isLine ? "lineSelf" : "functionSelf"][index]),
    ...gpuCells(view, measure, index),
    el("span", "number hits faint", times ? hits(times, isExact) : ""),
    sparkline(view, view.trend.bins.map((bin) => bin[measure][index])),
  ];
}

/** Which of RAM (0) and a GPU (1) any line allocated in. @param {View} view */
function memoryPlaces({ whole }) {
  return [0, 1].filter((place) => whole.peak.some((peak, slot) => slot % 2 === place && (peak || whole.growth[slot])));
}

/** The columns that follow the costs in a run with `--memory`. @param {View} view */
export function memoryColumns(view) {
  const places = memoryPlaces(view);
  const titles = places.flatMap((place) => (place ? ["GPU grown", "GPU peak"] : ["Growth", "Peak"]));
  const largest = view.whole.peak.reduce((a, b) => Math.max(a, b), 0);
  const cell = (/** @type {string} */ text, /** @type {number} */ bytes) =>
    el("span", `number bytes ${Math.abs(bytes) < largest / 100 ? "faint" : ""}`, Math.abs(bytes) >= 1 && text);
  /** @param {number} slot */
  const pair = (slot) => {
    const [growth, peak] = [view.sums.growth[slot] ?? 0, view.sums.peak[slot] ?? 0];
    return [cell(grown(growth), growth), cell(quantity(peak, "B"), peak)];
  };
  return {
    headings: () => titles.map((title) => el("span", "number bytes", title)),
    /** @param {number} line With -1 they are blank. */
    cells: (line) => places.flatMap((place) => pair(2 * line + place)),
    /** Whether a line holds enough to be worth showing for that alone. @param {number} line */
    isLarge: (line) => places.some((place) => view.whole.peak[2 * line + place] > largest / 10),
  };
}

/** @param {number} bytes */
function grown(bytes) {
  return (bytes > 0 ? "+" : "") + quantity(bytes, "B");
}

/** The cores that worked while a line ran, where native threads add to its own. @param {View} view
 * @param {number} line
 */
function coresOf({ sums }, line) {
  const time_s = sums.time.lineTotal[line];
  const cores = (time_s - sums.lineWait[line] + sums.lineNative[line]) / time_s;
  return time_s > 0 && cores >= FEWEST_CORES && cores.toFixed(1);
}

/** @param {View} view @param {number} line */
export function coresTag(view, line) {
  const cores = view.sums.time.lineSelf[line] > 0.005 * view.sums.recorded_s && coresOf(view, line);
  return cores && el("span", "tag", `${cores} cores`);
}

/** @param {View} view @param {number} line */
export function lineTip(view, line) {
  const { report, sums } = view;
  const cores = coresOf(view, line);
  const { text, place } = report.lines[line];
  const [total_s, elapsed_s, times] = [sums.time.lineTotal[line], sums.lineElapsed[line], sums.lineHits[line]];
  const isExact = report.line_exact[line];
  return [
    el("code", "", text),
    el("div", "faint", `${place} in ${report.functions[report.line_function[line]].name}`),
    part(cost(total_s, isExact), "Total"),
    part(cost(sums.time.lineSelf[line], isExact), "Self"),
    sums.lineWait[line] > 0 && part(seconds(sums.lineWait[line]), "Waiting"),
    sums.gpu.lineTotal[line] > 0 && part(seconds(sums.gpu.lineTotal[line]), "GPU time launched"),
    sums.gpu.lineTotal[line] > sums.gpu.lineSelf[line] && part(seconds(sums.gpu.lineSelf[line]), "By the line itself"),
    cores && part(cores, "Cores in use"),
    elapsed_s < 0.9 * sums.time.lineSelf[line] && part(seconds(elapsed_s), "Of the wall time"),
    sums.usual && part(seconds(sums.usual.lineTotal[line]), sums.steps > 1 ? "In as many typical steps" : "Typical"),
    isExact && times ? part(`${count(times)} × ${seconds(total_s / times)}`, "Hits") : null,
    ...["Memory", "GPU memory"].flatMap((name, onGpu) => {
      const [growth, peak] = [sums.growth[2 * line + onGpu], sums.peak[2 * line + onGpu]];
      if (!growth && !peak) return [];
      return [part(grown(growth), `${name} still held at the end`), part(quantity(peak, "B"), `${name} at its peak`)];
    }),
    !isExact && el("div", "faint", `Sampled: the time is an estimate, and ${count(times)} hits a lower bound.`),
  ];
}
