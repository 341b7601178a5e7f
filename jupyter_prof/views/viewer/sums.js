/** Sums over the selected steps. They match `analysis/totals.py`, which a browser test checks. */

import { across, timesOfPart } from "./report.js";

/** @import { Range, Report } from "./report.js" */

const SPARK_BINS = 40;

/** @typedef {ReturnType<typeof sum>} Sums */
/** @typedef {ReturnType<typeof spread>} Times */

/** @param {Report} report @param {Range | null} groups With none, the whole run. */
export function sum(report, groups) {
  const [first, last] = groups ?? [0, report.groups];
  const nodes = report.node_parent.length;
  const [own, elapsed, waiting, hits, weights, native] = Array.from({ length: 6 }, () => new Float64Array(nodes));
  const calls = new Float64Array(report.functions.length);
  const { cost_node, cost_group, cost_s, cost_elapsed, cost_wait_percent, cost_hits } = report;
  for (let i = 0; i < cost_s.length; i++) {
    if (cost_group[i] < first || cost_group[i] > last) continue;
    own[cost_node[i]] += cost_s[i];
    elapsed[cost_node[i]] += cost_s[i] * (cost_elapsed?.[i] ?? 1);
    waiting[cost_node[i]] += (cost_s[i] * cost_wait_percent[i]) / 100;
    hits[cost_node[i]] += cost_hits[i];
  }
  report.call_group.forEach((group, i) => {
    if (group >= first && group <= last) calls[report.call_function[i]] += report.call_count[i];
  });
  report.sample_group.forEach((group, i) => {
    if (group >= first && group <= last) weights[report.sample_node[i]] += report.sample_weight[i];
  });
  report.native_group.forEach((group, i) => {
    if (group >= first && group <= last) native[report.native_node[i]] += report.native_s[i];
  });
  const add = (/** @type {Float64Array} */ column) => across(column, [first, last]);
  const [steps, recorded] = [add(report.group_count), add(report.group_recorded)];
  const wall_s = groups ? add(report.group_s) : report.wall_s;
  const time = spread(report, own);
  divideBySamples(report, own, weights, time.node);
  const overlap = report.node_typical_overlap_s;
  const usualElapsed = report.node_typical_s.map((each, i) => (each - (overlap?.[i] ?? 0)) * recorded);
  const isComparable = groups && report.steps > 1 && recorded > 0;
  const recorded_s = groups ? Math.max(wall_s - add(report.group_paused_s), 0) : (report.recorded_s ?? wall_s);
  return {
    steps,
    wall_s,
    /** The steps that have line costs, and the time that has them. Shares are of that. */
    recorded,
    recorded_s,
    /** The time that fills a line's bar. Times add up over processes, and every bar would be full. */
    full_s: report.heat ? time.lineTotal.reduce((a, b) => Math.max(a, b), recorded_s) : recorded_s,
    time,
    /** What as many typical steps would take. */
    usual: isComparable ? spread(report, report.node_typical_s.map((each) => each * recorded)) : null,
    /** Each line's own part of the wall time, here and in as many typical steps. */
    lineElapsed: addUp(report.byLine.nearest, elapsed, report.lines.length),
    usualElapsed: addUp(report.byLine.nearest, usualElapsed, report.lines.length),
    lineWait: spread(report, waiting).lineTotal,
    lineHits: addUp(report.byLine.nearest, hits, report.lines.length),
    /** The processor time of threads without Python code, while each line ran. */
    lineNative: spread(report, native).lineTotal,
    /** The GPU time that was launched. */
    gpu: launched(report, [first, last]),
    calls,
    ...memory(report, [first, last]),
  };
}

/** @param {Report} report @param {Range} groups */
function launched(report, [first, last]) {
  const own = new Float64Array(report.node_parent.length);
  const add = (/** @type {Float64Array[]} */ ...[nodes, groups, times]) =>
    groups.forEach((group, i) => (own[nodes[i]] += group >= first && group <= last ? times[i] : 0));
  add(report.gpu_node, report.gpu_group, report.gpu_s);
  const [times, all_s] = [spread(report, own), own.reduce((a, b) => a + b, 0)];
  add(report.client_node, report.client_group, report.client_s);
  return { ...times, functionTotal: spread(report, own).functionTotal, all_s };
}

/** In bytes, by slot. @param {Report} report @param {Range} groups */
function memory({ lines, memory_slot, memory_group, memory_growth, memory_peak }, [first, last]) {
  const [growth, peak] = [new Float64Array(2 * lines.length), new Float64Array(2 * lines.length)];
  memory_group.forEach((group, i) => {
    if (group < first || group > last) return;
    growth[memory_slot[i]] += memory_growth[i];
    peak[memory_slot[i]] = Math.max(peak[memory_slot[i]], memory_peak[i]);
  });
  return { growth, peak };
}

/** @param {Report} report @param {Float64Array} own */
function spread(report, own) {
  const node = own.slice();
  for (let i = node.length - 1; i >= 0; i--) if (report.node_parent[i] >= 0) node[report.node_parent[i]] += node[i];
  return {
    node,
    lineSelf: addUp(report.byLine.nearest, own, report.lines.length),
    lineTotal: addUp(report.byLine.outermost, node, report.lines.length),
    functionSelf: addUp(report.byFunction.nearest, own, report.functions.length),
    functionTotal: addUp(report.byFunction.outermost, node, report.functions.length),
  };
}

/** @param {Float64Array} keys @param {Float64Array} values @param {number} size */
function addUp(keys, values, size) {
  const sums = new Float64Array(size);
  for (let i = 0; i < keys.length; i++) if (keys[i] >= 0) sums[keys[i]] += values[i];
  return sums;
}

/** @param {Report} report @param {Float64Array} own @param {Float64Array} weights @param {Float64Array} totals */
function divideBySamples({ node_sampled, node_parent, measuredAbove }, own, weights, totals) {
  for (let i = own.length - 1; i >= 0; i--) if (node_sampled[i]) weights[node_parent[i]] += weights[i];
  measuredAbove.forEach((owner, i) => {
    if (node_sampled[i] && weights[i]) totals[i] = (own[owner] * weights[i]) / weights[owner];
  });
}

/**
 * The mean step of each stretch of the run, for sparklines.
 *
 * @param {Report} report
 */
export function overSteps(report) {
  const bins = Math.min(report.steps, SPARK_BINS);
  const binOf = report.group_first.map((step) => Math.floor(((step - report.group_first[0]) * bins) / report.steps));
  const counts = addUp(binOf, report.group_recorded, bins).map((each) => each || 1);
  const own = Array.from(counts, () => new Float64Array(report.node_parent.length));
  const { cost_node, cost_group, cost_s } = report;
  for (let i = 0; i < cost_s.length; i++) {
    if (cost_group[i] === report.groups) continue;
    const bin = binOf[cost_group[i]];
    own[bin][cost_node[i]] += cost_s[i] / counts[bin];
  }
  /** From a time in each group, its mean in each stretch. */
  const means = (/** @type {Float64Array} */ times) => [...addUp(binOf, times, bins)].map((all, i) => all / counts[i]);
  return { binOf, means, bins: own.map((each) => spread(report, each)) };
}

/**
 * For each coloured line, each part and then all other time, its share of each group's wall time.
 *
 * @param {Report} report
 */
export function stacks(report) {
  const { coloured, cost_node, cost_group, cost_s, cost_elapsed } = report;
  const layers = Array.from({ length: coloured.length + 1 }, () => new Float32Array(report.groups + 1));
  const layerOf = Array.from(report.byLine.nearest, (line) => layers.at(coloured.indexOf(line)) ?? layers[0]);
  for (let i = 0; i < cost_s.length; i++) layerOf[cost_node[i]][cost_group[i]] += cost_s[i] * (cost_elapsed?.[i] ?? 1);
  const rest = layers[coloured.length];
  const parts = report.parts.map((_, index) => Float32Array.from(timesOfPart(report, index)));
  for (const part of parts) part.forEach((part_s, group) => (rest[group] = Math.max(rest[group] - part_s, 0)));
  return [...layers.slice(0, -1), ...parts, rest];
}
