/** What runs beneath a line: the user's functions, and library frames. */

/** @import { Report } from "./report.js" */

const SMALLEST_SHARE = 0.02;
const PLUMBING = /<|(^|\.)(_[^_.][^.]*|__call__)$/;

/** @typedef {{function: number, time_s: number, nodes: number[]}} Callee */

/** For each line, its nodes. @param {Report} report */
export function nodesByLine(report) {
  /** @type {number[][]} */
  const nodes = Array.from(report.lines, () => []);
  report.node_line.forEach((line, node) => nodes[line]?.push(node));
  return nodes;
}

/** The nearest nodes beneath these that are not library frames, or that have a row in the function table.
 * @param {Report} report @param {number[]} nodes @returns {number[]}
 */
export function beyondLibraries(report, nodes) {
  const found = [];
  const pending = nodes.flatMap((node) => report.children[node]).reverse();
  for (let node = pending.pop(); node !== undefined; node = pending.pop()) {
    if (report.node_sampled[node]) continue;
    if (report.node_line[node] >= 0 || report.functions[report.node_function[node]].has_row) found.push(node);
    else pending.push(...[...report.children[node]].reverse());
  }
  return found;
}

/** The measured functions that these nodes call, through any library. @param {Report} report
 * @param {Float64Array} times @param {number[]} nodes
 */
export function calledFunctions(report, times, nodes) {
  const lines = [];
  for (let level = beyondLibraries(report, nodes); level.length; ) {
    lines.push(...level.filter((node) => report.node_line[node] >= 0));
    level = beyondLibraries(report, level.filter((node) => report.node_line[node] < 0));
  }
  return byFunction(report, times, lines);
}

/** The library frames directly beneath these nodes that take a fair part of `whole_s`. @param {Report} report
 * @param {Float64Array} times @param {number[]} nodes @param {number} whole_s
 */
export function libraryFrames(report, times, nodes, whole_s) {
  const beneath = nodes.flatMap((node) => report.children[node]).filter((node) => report.node_line[node] < 0);
  return byFunction(report, times, beneath).filter(({ time_s }) => time_s > SMALLEST_SHARE * whole_s);
}

/** The frame's name or, where it is only a wrapper, that of the first public function beneath it.
 * @param {Report} report @param {Float64Array} times @param {Callee} frame
 */
export function tellingName(report, times, frame) {
  for (let each = frame; each && each.time_s > frame.time_s / 2; [each] = libraryFrames(report, times, each.nodes, 0)) {
    const { name } = report.functions[each.function];
    if (!PLUMBING.test(name)) return name;
  }
  return report.functions[frame.function].name;
}

/** @param {Report} report @param {Float64Array} times @param {number[]} nodes */
function byFunction(report, times, nodes) {
  /** @type {Map<number, Callee>} */
  const callees = new Map();
  for (const node of nodes) {
    const index = report.node_function[node];
    const callee = callees.get(index) ?? { function: index, time_s: 0, nodes: [] };
    callee.time_s += times[node];
    callee.nodes.push(node);
    callees.set(index, callee);
  }
  return [...callees.values()].sort((a, b) => b.time_s - a.time_s);
}

/** Where a function's source is: its header if that is shown, or else its first measured line.
 * @param {Report} report @param {number} index
 */
export function placeOfFunction(report, index) {
  const block = report.blocks.findIndex((each) => each.function === index);
  if (block >= 0) return { block, number: report.blocks[block].lines[0][0] };
  const lines = report.node_line.filter((line, node) => line >= 0 && report.node_function[node] === index);
  return lines.length ? report.lines[lines.sort()[0]] : null;
}
