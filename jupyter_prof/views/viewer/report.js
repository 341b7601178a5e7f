/** The payload that `views/payload.py` writes, and the indexes that every view needs over it. */

import { unpack } from "./unpack.js";

const VERSION = 1;

/**
 * @typedef {string[]} Sentence Prose and code in turn, starting with prose.
 * @typedef {[number, number]} Range The first and the last, both included.
 *
 * @typedef {object} Finding
 * @property {string} kind
 * @property {Sentence} message
 * @property {number} line An index into the `line_` columns, or -1.
 * @property {Range | null} select The numbers of the steps that show it best.
 * @property {number[]} marks The numbers of the steps to mark.
 *
 * @typedef {{name: string, place: string, has_lines: boolean, has_row: boolean, exact: boolean}} Callable
 *
 * @typedef {object} Block A function's source, or the cell's.
 * @property {number} function -1 for the cell.
 * @property {string} file
 * @property {string} place
 * @property {[number: number, line: number, tokens: string[]][]} lines `line` is -1 where nothing was measured.
 */

/**
 * Times are seconds, or ticks since `start_s`. Columns that share a prefix are one table.
 *
 * - A group is one step or, in a reduced report, several. In the sparse `cost_`, `call_` and `sample_` tables the
 *   group after the last is the time outside the steps.
 * - Nodes are the call tree, parents first. A cost is a node's own. A sampled node has none: samples divide its
 *   nearest measured ancestor's time.
 * - Threads and tasks overlap. `cost_elapsed` is the fraction of a cost that made its step longer, and the overlap is
 *   the rest. Payloads that lack these columns have no overlap.
 * - A track is one depth of one lane, and takes the next `track_spans` spans. Each begins `span_gap` ticks after the
 *   one before it ends, and also stands for `span_merged` others.
 *
 * @typedef {{
 *   name: string, engine: string, start_s: number, wall_s: number, overhead_s: number, typical_s: number,
 *   concurrent: boolean, headline: Sentence, change: Sentence, notes: Sentence[], other_loops: string[],
 *   reductions: string[], findings: Finding[], coloured: number[], functions: Callable[], blocks: Block[],
 *   labels: [name: string, kind: string][], lanes: [name: string, kind: string][],
 *   group_tick_s: number, span_tick_s: number, spans_left_out: number,
 * } & Record<
 *   | "line_function" | "line_exact"
 *   | "node_parent" | "node_function" | "node_line" | "node_sampled" | "node_typical_s"
 *   | "group_first" | "group_count" | "group_start" | "group_s"
 *   | "cost_node" | "cost_group" | "cost_s" | "cost_wait_percent" | "cost_hits"
 *   | "call_function" | "call_group" | "call_count"
 *   | "sample_node" | "sample_group" | "sample_weight"
 *   | "track_lane" | "track_spans"
 *   | "span_label" | "span_gap" | "span_length" | "span_merged"
 *   | "collection_start_s" | "collection_s",
 *   Float64Array
 * > & Partial<Record<"cost_elapsed" | "node_typical_overlap_s", Float64Array>>} Payload
 *
 * @typedef {{block: number, number: number, tokens: string[], place: string, text: string}} Line
 * @typedef {Omit<Payload, "span_gap" | "span_length"> & ReturnType<typeof indexTree> & ReturnType<typeof placeSpans>
 *   & {lines: Line[], groups: number, steps: number}} Report
 */

/**
 * @param {Uint8Array} packed
 * @returns {Promise<Report>}
 */
export async function readReport(packed) {
  const payload = /** @type {Payload} */ (await unpack(packed, VERSION));
  /** @type {Line[]} */
  const lines = [];
  payload.blocks.forEach(({ lines: rows, place }, block) => {
    for (const [number, line, tokens] of rows) {
      if (line >= payload.line_function.length) throw new RangeError("line");
      const text = tokens.filter((_, i) => i % 2).join("");
      if (line >= 0) lines[line] = { block, number, tokens, place: `${place}:${number}`, text: text.trim() };
    }
  });
  const steps = payload.group_count.reduce((sum, count) => sum + count, 0);
  return { ...payload, ...indexTree(payload), ...placeSpans(payload), lines, groups: payload.group_s.length, steps };
}

/** Turns gaps and lengths into seconds in place, since there can be millions. @param {Payload} payload */
function placeSpans({ span_gap: span_start_s, span_length: span_end_s, span_tick_s, start_s }) {
  for (let i = 0, ticks = 0; i < span_start_s.length; i++) {
    span_start_s[i] = start_s + (ticks += span_start_s[i]) * span_tick_s;
    span_end_s[i] = start_s + (ticks += span_end_s[i]) * span_tick_s;
  }
  return { span_start_s, span_end_s };
}

/** @param {Payload} payload */
function indexTree({ node_parent, node_line, node_function, node_sampled, functions }) {
  if (node_parent.some((parent, node) => parent >= node || parent < -1)) throw new RangeError("parent");
  const rowed = node_function.map((each, node) => (functions[each].has_row && !node_sampled[node] ? each : -1));
  const measured = node_sampled.map((isSampled, node) => (isSampled ? -1 : node));
  /** @type {number[][]} */
  const children = Array.from(node_parent, () => []);
  /** @type {number[]} */
  const roots = [];
  node_parent.forEach((parent, node) => (children[parent] ?? roots).push(node));
  return {
    children,
    roots,
    byLine: paths(node_parent, node_line),
    byFunction: paths(node_parent, rowed),
    measuredAbove: nearestKeys(node_parent, measured),
  };
}

/** @param {Float64Array} parents @param {Float64Array} keys */
function nearestKeys(parents, keys) {
  const nearest = keys.slice();
  parents.forEach((parent, node) => {
    if (keys[node] < 0 && parent >= 0) nearest[node] = nearest[parent];
  });
  return nearest;
}

/**
 * For each node, the key that owns its own time, and the key whose total it counts in. Under recursion only the
 * outermost node of a key counts.
 *
 * @param {Float64Array} parents @param {Float64Array} keys
 */
function paths(parents, keys) {
  const outermost = keys.map((key, node) => {
    for (let above = parents[node]; key >= 0 && above >= 0; above = parents[above]) if (keys[above] === key) return -1;
    return key;
  });
  return { nearest: nearestKeys(parents, keys), outermost };
}

/**
 * The first index from `low` whose value is over `limit`, or `high`.
 *
 * @param {Float64Array} ascending @param {number} limit
 */
export function firstOver(ascending, limit, low = 0, high = ascending.length) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (ascending[middle] > limit) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @param {Report} report @param {number} step */
export function groupOf(report, step) {
  return Math.max(firstOver(report.group_first, step) - 1, 0);
}

/** @param {Report} report @param {Range} groups @returns {Range} */
export function stepsOf(report, [first, last]) {
  return [report.group_first[first], report.group_first[last] + report.group_count[last] - 1];
}

/** @param {Report} report @param {Range} groups */
export function nameSteps(report, groups) {
  const [first, last] = stepsOf(report, groups);
  return first === last ? `Step ${first}` : `Steps ${first}–${last}`;
}
