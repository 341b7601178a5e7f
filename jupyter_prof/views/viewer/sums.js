/** Sums over the selected steps. They match `analysis/totals.py`, which a browser test checks. */

/** @import { Range, Report } from "./report.js" */

const SPARK_BINS = 40;

/** @typedef {ReturnType<typeof sum>} Sums */
/** @typedef {ReturnType<typeof spread>} Times */

/** @param {Report} report @param {Range | null} groups With none, the whole run. */
export function sum(report, groups) {
  const [first, last] = groups ?? [0, report.groups];
  const nodes = report.node_parent.length;
  const [own, elapsed, waiting, hits, weights] = Array.from({ length: 5 }, () => new Float64Array(nodes));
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
  const add = (/** @type {Float64Array} */ column) => column.subarray(first, last + 1).reduce((a, b) => a + b, 0);
  const steps = add(report.group_count);
  const time = spread(report, own);
  divideBySamples(report, own, weights, time.node);
  const overlap = report.node_typical_overlap_s;
  const usualElapsed = report.node_typical_s.map((each, i) => (each - (overlap?.[i] ?? 0)) * steps);
  return {
    steps,
    wall_s: groups ? add(report.group_s) : report.wall_s,
    time,
    /** What as many typical steps would take. */
    usual: groups && report.steps > 1 ? spread(report, report.node_typical_s.map((each) => each * steps)) : null,
    /** Each line's own part of the wall time, here and in as many typical steps. */
    lineElapsed: addUp(report.byLine.nearest, elapsed, report.lines.length),
    usualElapsed: addUp(report.byLine.nearest, usualElapsed, report.lines.length),
    lineWait: spread(report, waiting).lineTotal,
    lineHits: addUp(report.byLine.nearest, hits, report.lines.length),
    calls,
  };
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
  const counts = addUp(binOf, report.group_count, bins);
  const own = Array.from(counts, () => new Float64Array(report.node_parent.length));
  const { cost_node, cost_group, cost_s } = report;
  for (let i = 0; i < cost_s.length; i++) {
    if (cost_group[i] === report.groups) continue;
    const bin = binOf[cost_group[i]];
    own[bin][cost_node[i]] += cost_s[i] / counts[bin];
  }
  return { binOf, bins: own.map((each) => spread(report, each)) };
}

/**
 * For each coloured line and then for all other time, its part of each group's wall time.
 *
 * @param {Report} report
 */
export function stacks(report) {
  const { coloured, cost_node, cost_group, cost_s, cost_elapsed } = report;
  const layers = Array.from({ length: coloured.length + 1 }, () => new Float32Array(report.groups + 1));
  const layerOf = Array.from(report.byLine.nearest, (line) => layers.at(coloured.indexOf(line)) ?? layers[0]);
  for (let i = 0; i < cost_s.length; i++) layerOf[cost_node[i]][cost_group[i]] += cost_s[i] * (cost_elapsed?.[i] ?? 1);
  return layers;
}
