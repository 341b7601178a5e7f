/** The payload that `views/payload/` writes, and the indexes that every view needs over it. */

import { unpack } from "./unpack.js";

const VERSION = 1;
/** The last two colours are for kernels and copies. */
const MOST_NAMED_SERIES = 6;
/** The unit of `counter_at`, `event_at` and `pause_at`. */
const TICK_S = 1e-6;

/**
 * @typedef {string[]} Sentence Prose and code in turn, starting with prose.
 * @typedef {[number, number]} Range The first and the last, both included.
 *
 * @typedef {object} Finding
 * @property {string} kind
 * @property {Sentence} message
 * @property {number} line An index into the `line_` columns, or -1.
 * @property {number} [part] The part of that line that it is about, or -1.
 * @property {string} [function] What it is about, where there is no line.
 * @property {Range | null} select The numbers of the steps that show it best.
 * @property {number[]} marks The numbers of the steps to mark.
 *
 * @typedef {{
 *   name: string, place: string, has_lines: boolean, has_row: boolean, exact: boolean, compiled_by?: string,
 * }} Callable
 * @typedef {[name: string, kind: string, colour?: string, category?: string, domain?: string,
 *   detail?: string]} Label
 * @typedef {{
 *   name: string, unit: string, at: Float64Array, values: Float64Array, low: number, high: number, isLevel: boolean,
 * }} Curve
 * @typedef {[name: string, unit: string, length: number, isLevel?: boolean]} CurveTitle
 *
 * @typedef {object} Block A function's source, or the cell's.
 * @property {number} function -1 for a cell.
 * @property {[first: number, last: number, compiler: string][]} [compiled] Lines that Python does not run.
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
 *   labels: Label[], lanes: [name: string, kind: string, process?: string][],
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
 * > & Partial<Record<"cost_elapsed" | "node_typical_overlap_s", Float64Array>> & Extras} Payload
 *
 * A payload leaves out the extras that it has no use for.
 *
 * - Each of `counters` and `curves` takes its next `length` points. Those of a counter are at ticks, and hold until the
 *   next. Those of a curve are at step numbers, and may not be finite.
 * - A loaded trace may skip step numbers. `group_skipped` counts those that are missing inside a group.
 * - In a folded run, `group_longest_s` is the longest step of each group, or 0 where that is not known.
 * - `parts` divide one line, or the steps where `line` is -1. `part_s` has each part's time in every group.
 * - `memory_`, `native_`, `gpu_` and `ranked_` are sparse tables too. A slot is twice a line, plus one on a GPU.
 * - `gpu_s` is the GPU time that a node launched. `split_s` has the GPU's compute, communication, copies, idling and
 *   overlap in turn, each in every group. Only the steps in which the GPU was recorded add to it.
 * - `client_` is like `gpu_`, for what another thread launched on a node's behalf. It adds to totals alone.
 * - `operators` are the costliest of each line, and `operator_` is their sparse table.
 * - `heat.js` describes `heat` and its columns.
 * - `span_row` and `event_row` give the line that caused each, by its `line_row`, which ascends. A `_payload` is the
 *   two halves of a 64-bit float, and NaN stands for none.
 *
 * @typedef {{
 *   recorded_s?: number, facts: Sentence[], setup: [title: string, text: string][], step_labels: string[],
 *   remarks: Sentence[], entries: [category: string, name: string, value: string, times: number][],
 *   parts: [name: string, line: number, typical_s: number, colour?: string][],
 *   counters: CurveTitle[], curves: CurveTitle[],
 *   graph?: import("./graph.js").Graph, heat?: import("./heat.js").Heat,
 *   event_labels: Label[], ranked_labels: Label[], unranked_labels?: number,
 *   operators: [line: number, name: string][],
 * } & Record<(typeof EXTRA_COLUMNS)[number], Float64Array>} Extras
 *
 * @typedef {Record<"group_first" | "group_count" | "firstNumbers" | "lastNumbers", Float64Array>} Numbering
 * @typedef {{block: number, number: number, tokens: string[], place: string, text: string}} Line
 * @typedef {Omit<Payload, "span_gap" | "span_length" | "counters" | "curves"> & ReturnType<typeof indexTree>
 *   & ReturnType<typeof placeSpans> & ReturnType<typeof placeExtras> & Numbering
 *   & {lines: Line[], groups: number, steps: number, namedSeries: string[]}} Report
 */

const EXTRA_LISTS = [
  ...["facts", "remarks", "setup", "step_labels", "entries", "parts"],
  ...["counters", "curves", "event_labels", "ranked_labels", "operators"],
];
const EXTRA_COLUMNS = /** @type {const} */ ([
  "group_paused_s", "group_recorded", "group_joules", "group_epoch", "group_items", "group_label", "part_s",
  "part_outside_s", "group_skipped", "group_longest_s",
  "counter_at", "counter_value", "curve_at", "curve_value",
  "event_label", "event_at", "event_merged", "pause_at", "pause_s",
  "line_row", "span_row", "span_payload_high", "span_payload_low",
  "event_row", "event_payload_high", "event_payload_low",
  "memory_slot", "memory_group", "memory_growth", "memory_peak", "native_node", "native_group", "native_s",
  "gpu_node", "gpu_group", "gpu_s", "client_node", "client_group", "client_s", "split_s",
  "ranked_label", "ranked_group", "ranked_count", "ranked_total_s", "ranked_self_s",
  "operator_index", "operator_group", "operator_count", "operator_self_s",
  "heat_first", "heat_level", "heat_busy_s", "heat_rest_s", "heat_count", "heat_place", "heat_name",
]);

/**
 * @param {Uint8Array} packed
 * @returns {Promise<Report>}
 */
export async function readReport(packed) {
  const fields = await unpack(packed, VERSION);
  for (const name of EXTRA_LISTS) fields[name] ??= [];
  for (const name of EXTRA_COLUMNS) fields[name] ??= new Float64Array();
  const payload = withoutGaps(/** @type {Payload} */ (fields));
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
  const indexes = { ...indexTree(payload), ...placeSpans(payload), ...placeExtras(payload) };
  return { ...payload, ...indexes, lines, groups: payload.group_s.length, steps, namedSeries: namedSeries(payload) };
}

/** In a trace without lines, the names that have a colour: the parts, and then the costliest functions.
 * @param {Payload} payload
 */
function namedSeries({ line_function, parts, functions, cost_node, cost_s, node_function }) {
  if (line_function.length) return [];
  const own = new Float64Array(functions.length);
  cost_s.forEach((time_s, i) => (own[node_function[cost_node[i]]] += time_s));
  const costliest = [...own.keys()].sort((a, b) => own[b] - own[a]).map((each) => functions[each].name);
  return [...new Set([...parts.map(([name]) => name), ...costliest])].slice(0, MOST_NAMED_SERIES);
}

/**
 * Within the viewer steps count on from the first with no gap, so that their bars stand side by side. `numberOf` gives
 * what the reader and Python call a step, and `stepNumbered` goes back.
 *
 * @param {Payload} payload
 */
function withoutGaps(payload) {
  const { group_first: firstNumbers, group_count, group_skipped } = payload;
  const lastNumbers = firstNumbers.map((first, group) => first + group_count[group] - 1 + (group_skipped[group] ?? 0));
  let next = firstNumbers[0];
  const group_first = group_count.map((count) => (next += count) - count);
  const numbering = { group_first, group_count, firstNumbers, lastNumbers };
  const step = (/** @type {number} */ number) => stepNumbered(numbering, number);
  const findings = payload.findings.map((finding) => ({
    ...finding,
    select: /** @type {Range | null} */ (finding.select && finding.select.map(step)),
    marks: finding.marks.map(step),
  }));
  return { ...payload, ...numbering, findings, curve_at: payload.curve_at.map(step) };
}

/** @param {Numbering} numbering @param {number} number */
export function stepNumbered({ group_first, group_count, firstNumbers, lastNumbers }, number) {
  const group = Math.max(firstOver(firstNumbers, number) - 1, 0);
  const within = (number - firstNumbers[group]) / (lastNumbers[group] - firstNumbers[group] || 1);
  return group_first[group] + Math.round(Math.min(within, 1) * (group_count[group] - 1));
}

/** @param {Report} report @param {number} step */
export function numberOf(report, step) {
  const [group, { group_first, group_count, firstNumbers, lastNumbers }] = [groupOf(report, step), report];
  const within = (step - group_first[group]) / (group_count[group] - 1 || 1);
  return firstNumbers[group] + Math.round(within * (lastNumbers[group] - firstNumbers[group]));
}

/** The numbers of the first and the last step. @param {Report} report @param {Range} groups @returns {Range} */
export function numbersOf({ firstNumbers, lastNumbers }, [first, last]) {
  return [firstNumbers[first], lastNumbers[last]];
}

/** Events' labels join those of the spans, so that a search finds both. @param {Payload} payload */
function placeExtras(payload) {
  const inSeconds = (/** @type {Float64Array} */ ticks) => ticks.map((each) => payload.start_s + each * TICK_S);
  const pause_start_s = inSeconds(payload.pause_at);
  return {
    counters: splitCurves(payload.counters, inSeconds(payload.counter_at), payload.counter_value),
    curves: splitCurves(payload.curves, payload.curve_at, payload.curve_value),
    labels: [...payload.labels, ...payload.event_labels],
    event_label: payload.event_label.map((label) => label + payload.labels.length),
    event_s: inSeconds(payload.event_at),
    pause_start_s,
    pause_end_s: pause_start_s.map((start_s, i) => start_s + payload.pause_s[i]),
    group_recorded: payload.group_recorded.length ? payload.group_recorded : payload.group_count,
  };
}

/** @param {Payload["curves"]} list @param {Float64Array} at @param {Float64Array} all @returns {Curve[]} */
function splitCurves(list, at, all) {
  let end = 0;
  return list.map(([name, unit, length, isLevel = true]) => {
    const values = all.subarray(end, (end += length));
    const finite = values.filter(Number.isFinite);
    const [low, high] = [Math.min, Math.max].map((pick) => finite.reduce((a, b) => pick(a, b), finite[0] ?? 0));
    return { name, unit, at: at.subarray(end - length, end), values, low, high, isLevel };
  });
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
  const [first, last] = numbersOf(report, groups);
  return first === last ? `Step ${first}` : `Steps ${first}–${last}`;
}

/** The sum of a column over some groups. @param {Float64Array} column @param {Range} groups */
export function across(column, [first, last]) {
  return column.subarray(first, last + 1).reduce((a, b) => a + b, 0);
}

/** A part's time in each group. @param {Report} report @param {number} index */
export function timesOfPart({ part_s, groups }, index) {
  return part_s.subarray(index * groups, (index + 1) * groups);
}
