/** The operator graph, one sheet at a time. `views/graph/` has laid it out, so this only draws and links. */

import { clamp, gestures, wheelZoom } from "./canvas.js";
import { button, el, fill, iconButton, onKeys, set, svg } from "./dom.js";
import { groupOf, stepNumbered } from "./report.js";
import { seriesClass, seriesOf } from "./theme.js";

/** @import { View } from "./view.js" */

/**
 * @typedef {[
 *   kind: string, x: number, y: number, width: number, height: number, label: string, caption: string,
 *   details: string[], lines: number[], sheet: number,
 * ]} Box Its own costliest line comes first, and the lines that called it last.
 * @typedef {[path: string, isSaved: boolean, label: string, x: number, y: number, details: string[]]} Arrow
 * @typedef {{
 *   title: string, outer: number, copies: number, width: number, height: number, boxes: Box[], arrows: Arrow[],
 * }} Sheet
 * @typedef {{
 *   step: number, extent: string, sheets: Sheet[],
 *   lines: [file: string, number: number, place: string, text: string][],
 * }} Graph
 */

const HELP = "Operator graph. + and − zoom, the arrow keys pan, 0 shows all, Backspace leaves a block.";

/** @param {View} view @param {Graph} graph */
export function graphView(view, { step, extent, sheets, lines }) {
  const { report } = view;
  const places = lines.map(([file, number]) => {
    const block = report.blocks.findIndex((each) => each.file === file && each.lines.some(([n]) => n === number));
    return { block, number, line: report.lines.findIndex((each) => each?.block === block && each.number === number) };
  });
  const number = stepNumbered(report, step);
  const group = step >= 0 && report.groups && number >= report.group_first[0] ? groupOf(report, number) : -1;
  const picture = svg("svg", {});
  const stage = set(el("div", "stage", picture), { tabindex: 0, role: "application", "aria-label": HELP });
  const [trail, status] = [el("span", "trail"), set(el("span", "status cut faint"), { "aria-live": "polite" })];
  /** @type {Map<Element, {tip: (Node | string)[], box?: Box}>} */
  const parts = new Map();
  let [current, scale] = [0, 1];

  /** @param {string} text @param {Record<string, string | number>} attributes */
  const words = (text, attributes) => fill(svg("text", attributes), String(text));

  /** @param {Box} box */
  function drawBox(box) {
    const [kind, x, y, width, height, label, caption, details, [first], sheet] = box;
    const frame = { width, height, rx: height > 20 ? 4 : 9 };
    const series = places[first]?.line >= 0 ? seriesOf(report, places[first].line) : -1;
    const node = fill(
      svg("g", { class: `box ${seriesClass(series)}`, "data-kind": kind, transform: `translate(${x} ${y})` }),
      kind === "repeat" && svg("rect", { ...frame, x: 3, y: -3 }),
      svg("rect", frame),
      words(label, { x: 8, y: Math.min(height / 2 + 4, 15) }),
      words(caption, height > 30 ? { x: 8, y: 29 } : { x: width - 8, y: 15, "text-anchor": "end" }),
    );
    const [, , place, text] = lines[first] ?? [];
    const tip = [...details.map((each) => el("div", "", each)), place ? el("code", "", `${place}  ${text}`) : ""];
    parts.set(node, { tip, box });
    return sheets[sheet] || place ? set(node, { tabindex: 0, role: "button", "aria-label": label }) : node;
  }

  /** @param {Arrow} arrow */
  function drawArrow([d, isSaved, label, x, y, details]) {
    const line = svg("path", { d, class: isSaved ? "line saved" : "line", "marker-end": "url(#head)" });
    const node = fill(svg("g", { class: "link" }), svg("path", { d }), line, words(label, { x, y }));
    parts.set(node, { tip: details.map((each) => el("div", "", each)) });
    return node;
  }

  /** @param {number} index */
  function open(index) {
    const { width, height, boxes, arrows } = sheets[(current = index)];
    const head = svg("marker", { id: "head", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto" });
    parts.clear();
    set(picture, { viewBox: `0 0 ${width} ${height}` });
    fill(picture, fill(head, svg("path", { d: "M0 0L6 3L0 6z" })), ...arrows.map(drawArrow), ...boxes.map(drawBox));
    const outer = [index];
    while (sheets[outer[0]].outer < outer[0] && sheets[sheets[outer[0]].outer]) outer.unshift(sheets[outer[0]].outer);
    fill(trail, ...outer.map((each) => button("cut", () => visit(each), sheets[each].title)));
    stage.style.height = `${clamp(height + 16, 80, 600)}px`;
    zoom(clamp(stage.clientWidth / width || 1, 0.75, 1) / scale);
    stage.scrollTo((stage.scrollWidth - stage.clientWidth) / 2, 0);
    mark();
  }

  /** @param {number} index */
  function visit(index) {
    open(index);
    view.tip.hide();
    stage.focus({ preventScroll: true });
  }

  /** @param {number} factor */
  function zoom(factor, x = stage.clientWidth / 2, y = stage.clientHeight / 2) {
    const [before, frame, was] = [picture.getBoundingClientRect(), stage.getBoundingClientRect(), scale];
    scale = clamp(scale * factor, 0.05, 3);
    set(picture, { width: sheets[current].width * scale, height: sheets[current].height * scale });
    const after = picture.getBoundingClientRect();
    const shift = (/** @type {"x" | "y"} */ axis, /** @type {number} */ at) =>
      after[axis] + ((frame[axis] + at - before[axis]) * scale) / was - frame[axis] - at;
    stage.scrollBy(shift("x", x), shift("y", y));
  }

  /** Marks the boxes of the pointed line, and dims those whose line did not run in the selected steps. */
  function mark() {
    const { pointed, selection, sums } = view;
    const at = places.findIndex(({ block, number: n }) => block === pointed?.block && n === pointed.number);
    for (const [node, { box }] of parts) {
      const line = places[box?.[8][0] ?? -1]?.line;
      node.classList.toggle("pointed", Boolean(box?.[8].includes(at)));
      node.classList.toggle("idle", Boolean(selection) && line >= 0 && !sums.time.lineTotal[line]);
    }
    const isElsewhere = selection && group >= 0 && (group < selection[0] || group > selection[1]);
    const { copies } = sheets[current];
    const about = copies > 1 ? `The first of ${copies} copies, with the times of all` : extent;
    fill(status, at >= 0 ? `${lines[at][2]}  ${lines[at][3]}` : about + (isElsewhere ? ", not of the selection" : ""));
  }

  /** @param {Element | null | undefined} element */
  const partAt = (element) => parts.get(element?.closest("g") ?? picture);

  /** @param {Element | null} element */
  function act(element) {
    const box = partAt(element)?.box;
    const place = places[box?.[8][0] ?? -1];
    if (box && sheets[box[9]]) visit(box[9]);
    else if (place?.block >= 0) view.point(place, false);
  }

  /** @param {MouseEvent} event */
  const under = ({ x, y }) => /** @type {ShadowRoot} */ (stage.getRootNode()).elementFromPoint(x, y);
  gestures(stage, {
    hover(event) {
      const tip = partAt(under(event))?.tip;
      if (tip?.some(Boolean)) view.tip.show(event, tip);
      else view.tip.hide();
    },
    leave: view.tip.hide,
    click: (event) => act(under(event)),
    drag(start) {
      const [left, top] = [stage.scrollLeft + start.x, stage.scrollTop + start.y];
      return ({ x, y }) => stage.scrollTo(left - x, top - y);
    },
  });
  wheelZoom(stage, (factor, _, { x, y }) => {
    const frame = stage.getBoundingClientRect();
    zoom(1 / factor, x - frame.x, y - frame.y);
  });
  const [closer, further] = [() => zoom(1.25), () => zoom(0.8)];
  const showAll = () =>
    zoom(Math.min(stage.clientWidth / sheets[current].width, stage.clientHeight / sheets[current].height, 1) / scale);
  onKeys(stage, {
    ...{ "+": closer, "=": closer, "-": further, 0: showAll },
    Enter: ({ target }) => act(/** @type {Element} */ (target)),
    Backspace: () => visit(sheets[sheets[current].outer] ? sheets[current].outer : 0),
  });
  view.on("selection", mark);
  view.on("paint", () => open(current));
  view.on("point", () => {
    mark();
    const [shown, frame] = [picture.querySelector(".pointed"), stage].map((each) => each?.getBoundingClientRect());
    if (!shown || !frame || stage.matches(":focus-within")) return;
    stage.scrollBy(shown.x - frame.x - frame.width / 2, shown.y - frame.y - frame.height / 3);
  });
  const tools = [
    group >= 0 && button("tool", () => view.toggle(group, stage), `Select step ${step}`),
    iconButton("+", "Zoom in", closer),
    iconButton("−", "Zoom out", further),
    iconButton("Fit", "Show the whole graph", showAll),
  ];
  return el("section", "graph", el("div", "bar", trail, status, ...tools), stage);
}
