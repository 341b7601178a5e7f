/** The call tree as a flame graph, callers on top. Each frame is a line; library frames are collapsed at first. */

import { beyondLibraries } from "./callees.js";
import { excess, standsOut } from "./cells.js";
import { button, el, refill, set } from "./dom.js";
import { change, cost, seconds, share } from "./format.js";
import { nameSteps } from "./report.js";
import { seriesClass, seriesOf } from "./theme.js";
import { part } from "./tooltip.js";

/** @import { View } from "./view.js" */

const [ROW, DEEPEST, NARROWEST, NARROWEST_TAB_STOP] = [20, 40, 0.002, 0.04];

/** @param {View} view */
export function flameView(view) {
  const { report } = view;
  const node = el("div", "flame");
  const libraries = set(el("input"), { type: "checkbox" });
  /** @type {number[]} From a root to the frame that fills the width. */
  let path = [];
  let rows = 0;

  /** @param {number[]} to */
  function zoom(to) {
    [path, rows] = [to, 0];
    view.tip.hide();
    draw();
  }

  /** @param {number} parent A node, or -1 for the whole. */
  function childrenOf(parent) {
    if (parent < 0) return report.roots;
    const children = libraries.checked ? report.children[parent] : beyondLibraries(report, [parent]);
    const order = (/** @type {number} */ each) => (report.node_line[each] < 0 ? Infinity : report.node_line[each]);
    return [...children].sort((a, b) => order(a) - order(b) || a - b);
  }

  function draw() {
    const times = view.sums.time.node;
    const all_s = report.roots.reduce((sum, root) => sum + times[root], 0);
    const title = `${view.selection ? nameSteps(report, view.selection) : "The whole run"} · ${seconds(all_s)}`;
    const top = set(button("frame series-rest", () => zoom([]), title), { "data-key": "all" });
    const frames = [placed(top, 0, 0, 1)];
    let deepest = 0;
    /** @param {number[]} trail @param {number} left @param {number} width */
    const add = (trail, left, width) => {
      const frame = frameOf(view, trail[trail.length - 1], () => zoom(trail));
      frame.classList.toggle("above", trail.length < path.length);
      frames.push(placed(frame, trail.length, left, width));
      deepest = Math.max(deepest, trail.length);
    };
    const full_s = path.length ? times[path[path.length - 1]] : all_s;
    /** @param {number[]} trail @param {number} left */
    const addChildren = (trail, left) => {
      for (const child of childrenOf(trail.at(-1) ?? -1)) {
        const width = times[child] / full_s;
        if (width >= NARROWEST && trail.length < path.length + DEEPEST) {
          add([...trail, child], left, width);
          addChildren([...trail, child], left);
        }
        left += width;
      }
    };
    path.forEach((_, depth) => add(path.slice(0, depth + 1), 0, 1));
    addChildren(path, 0);
    // It does not shrink under a selection, so that the timeline below stays in place.
    rows = Math.max(rows, deepest + 1);
    node.style.height = `${rows * ROW}px`;
    refill(node, frames);
  }

  libraries.addEventListener("change", () => zoom([]));
  return { node, draw, tools: el("label", "toggle", libraries, "Library frames") };
}

/** @param {HTMLElement} frame @param {number} depth @param {number} left @param {number} width */
function placed(frame, depth, left, width) {
  Object.assign(frame.style, { top: `${depth * ROW}px`, left: `${100 * left}%`, width: `calc(${100 * width}% - 1px)` });
  if (width < NARROWEST_TAB_STOP) frame.tabIndex = -1;
  if (width < NARROWEST_TAB_STOP / 2) frame.style.color = "transparent";
  return frame;
}

/** @param {View} view @param {number} node @param {() => void} zoom */
function frameOf(view, node, zoom) {
  const { report, sums } = view;
  const [line, callable] = [report.node_line[node], report.functions[report.node_function[node]]];
  const source = line < 0 ? null : report.lines[line];
  const isSampled = report.node_sampled[node];
  const extra_s = isSampled ? 0 : excess(view, "node", node);
  const time = cost(sums.time.node[node], !isSampled && (source ? report.line_exact[line] : callable.exact));
  const classes = `frame ${seriesClass(seriesOf(report, line))} ${source || callable.has_row ? "" : "library"}`;
  const frame = button(classes, zoom, standsOut(view, extra_s) && el("b", "", change(extra_s)));
  frame.append(source?.text || callable.name);
  return view.tip.attach(set(frame, { "data-key": node }), () => [
    el("code", "", source?.text || callable.name),
    el("div", "faint", source ? `${source.place} in ${callable.name}` : callable.place),
    part(`${time} · ${share(sums.time.node[node], sums.recorded_s)}`, "Total"),
    sums.usual && !isSampled && part(change(extra_s), "vs typical"),
  ]);
}
