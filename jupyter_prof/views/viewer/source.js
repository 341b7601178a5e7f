/** The cell and its functions, with the cost of each line. A selection changes the numbers and moves nothing. */

import { calledFunctions, libraryFrames, nodesByLine, placeOfFunction, tellingName } from "./callees.js";
import { coresTag, costCells, headings, lineTip, memoryColumns, meter } from "./cells.js";
import { button, el, highlighted, indentOf, refill, row, set, table } from "./dom.js";
import { cost, counted } from "./format.js";
import { gpuHeadings, launchesMuch } from "./gpu.js";
import { operatorRows, operatorsOf } from "./operators.js";
import { seriesClass, seriesOf, swatch } from "./theme.js";

/** @import { Callee } from "./callees.js" */
/** @import { View } from "./view.js" */

const [ROWS_AT_FIRST, BLOCKS_AT_FIRST, LONGEST_UNFOLDED, MOST_COSTLY_LINES] = [22, 6, 16, 8];
const [MOST_CALLEES, MOST_LIBRARY_ROWS, MOST_OPEN_CELLS] = [2, 16, 3];

/** @param {View} view */
export function sourceView(view) {
  const { report, whole } = view;
  const node = table("source", "Source with the cost of each line");
  const nodesOf = nodesByLine(report);
  const memory = memoryColumns(view);
  const isLarge = (/** @type {number} */ line) => memory.isLarge(line) || launchesMuch(view, line);
  const cellCount = report.blocks.filter((block) => block.function < 0).length;
  const blocks = report.blocks.map((block, index) => {
    const lines = block.lines.map(([, line]) => line).filter((line) => line >= 0);
    return {
      ...block,
      index,
      own_s: lines.reduce((sum, line) => sum + Math.max(whole.time.lineSelf[line], whole.gpu.lineSelf[line]), 0),
      isColoured: lines.some((line) => report.coloured.includes(line)),
      isNamed: report.findings.some(({ line }) => lines.includes(line)) || lines.some(isLarge),
      unfolded: worthShowing(view, block.lines, isLarge),
      isOpen: false,
    };
  });
  blocks.sort((a, b) => Number(b.function < 0) - Number(a.function < 0) || (a.function < 0 ? 0 : b.own_s - a.own_s));
  let [room, listed] = [ROWS_AT_FIRST, BLOCKS_AT_FIRST + Math.max(cellCount - 1, 0)];
  for (const block of blocks.slice(0, listed)) {
    const isMain = block.function < 0 && cellCount <= MOST_OPEN_CELLS;
    block.isOpen = isMain || block.isNamed || (block.isColoured && room > 2);
    if (block.isOpen) room -= block.unfolded.size + 1;
  }
  /** @type {Set<number>} The lines whose library frames are shown. */
  const opened = new Set();
  /** @type {Set<number>} The lines whose operators are shown. */
  const withOperators = new Set();

  /** @param {string} key @param {string} classes @param {() => void} change @param {...(Node | string)} label */
  function control(key, classes, change, ...label) {
    const act = () => {
      change();
      draw();
    };
    return set(button(classes, act, ...label), { "data-key": key });
  }

  /** @param {typeof blocks[number]} block */
  function titleRow(block) {
    const callable = report.functions[block.function];
    const arrow = el("span", "arrow", block.isOpen ? "▾" : "▸");
    const wholeName = cellCount > 1 ? "Cell" : block.file.startsWith("Cell ") ? "This cell" : "Top level";
    const name = el("code", "", callable?.name ?? wholeName);
    const toggle = control(`block ${block.index}`, "open", () => (block.isOpen = !block.isOpen), arrow, name);
    const place = set(el("span", "faint cut", block.place), { title: block.file });
    const isSampled = block.lines.some(([, line]) => line >= 0 && !report.line_exact[line]);
    const label = el("span", "text", set(toggle, { "aria-expanded": block.isOpen }), place);
    if (isSampled) label.append(el("span", "tag", "sampled"));
    if (callable?.compiled_by) label.append(compiledTag(callable.compiled_by));
    const cells = callable?.has_row ? [...costCells(view, "functionTotal", block.function), ...memory.cells(-1)] : [];
    return row("title series-rest", label, ...cells);
  }

  /** @param {typeof blocks[number]} block */
  function blockRows(block) {
    const rows = [];
    const dedent = Math.min(...block.lines.map(([, , tokens]) => (tokens.length ? indentOf(tokens) : Infinity)));
    /** @type {number[]} */
    let hidden = [];
    const endFold = () => {
      const numbers = hidden;
      const unfold = () => numbers.forEach((number) => block.unfolded.add(number));
      const label = `⋯ ${counted(numbers.length, "line")}`;
      if (numbers.length) rows.push(control(`fold ${block.index} ${numbers[0]}`, "more", unfold, label));
      hidden = [];
    };
    for (const [number, line, tokens] of block.lines) {
      if (block.unfolded.has(number)) {
        endFold();
        const element = lineRow(number, line, highlighted(tokens, dedent));
        const compiled = block.compiled?.find(([first, last]) => number >= first && number <= last);
        element.classList.toggle("compiled", Boolean(compiled) && line < 0);
        if (compiled?.[0] === number && !report.functions[block.function]?.compiled_by) {
          element.firstElementChild?.append(compiledTag(compiled[2]));
        }
        element.classList.toggle("pointed", view.pointed?.block === block.index && view.pointed.number === number);
        element.classList.add("code");
        element.addEventListener("click", () => {
          // A drag that selects text ends in a click too.
          if (String(getSelection())) return;
          view.jump({ block: block.index, number });
          if (report.graph) view.point({ block: block.index, number }, false);
        });
        rows.push(element, ...(withOperators.has(line) ? operatorRows(view, line, memory.cells) : []));
        rows.push(...(opened.has(line) ? libraryRows(view, nodesOf[line], line, memory.cells) : []));
      } else hidden.push(number);
    }
    endFold();
    return rows;
  }

  /** @param {number} number @param {number} line @param {HTMLElement} code */
  function lineRow(number, line, code) {
    const series = seriesOf(report, line);
    const label = el("span", "text", el("span", "gutter", String(number)), swatch(series), code);
    if (line < 0) return row("", label);
    label.append(...operatorsToggle(line), ...calleeLinks(line), coresTag(view, line) || "");
    const cells = [...costCells(view, "lineTotal", line), ...memory.cells(line)];
    for (const cell of cells) view.tip.attach(cell, () => lineTip(view, line));
    const most_s = Math.max(view.sums.time.lineTotal[line], view.sums.gpu.lineTotal[line]);
    const isIdle = most_s < 0.005 * view.sums.recorded_s && !isLarge(line);
    return row(`${seriesClass(series)} ${isIdle ? "idle" : ""}`, label, ...cells);
  }

  /** @param {number} line */
  function operatorsToggle(line) {
    const [costliest] = operatorsOf(report, line);
    if (!costliest) return [];
    const isOpen = withOperators.has(line);
    const flip = () => withOperators.delete(line) || withOperators.add(line);
    const toggle = control(`operators ${line}`, "callee library cut", flip, `${isOpen ? "▾" : "▸"} ${costliest.name}`);
    return [set(toggle, { "aria-expanded": isOpen, title: "The costliest operators of this line" })];
  }

  /** @param {number} line */
  function calleeLinks(line) {
    const links = calledFunctions(report, whole.time.node, nodesOf[line])
      .filter((callee) => callee.nodes.some((each) => report.node_line[each] !== line))
      .slice(0, MOST_CALLEES)
      .map((callee) => {
        const follow = () => {
          view.point(placeOfFunction(report, callee.function) ?? report.lines[line]);
        };
        const { name } = report.functions[callee.function];
        const link = button("callee cut", follow, `→ ${name}`);
        return set(link, { "data-key": `callee ${line} ${callee.function}`, title: `Go to ${name}` });
      });
    const [frame] = libraryFrames(report, whole.time.node, nodesOf[line], 10 * whole.time.lineTotal[line]);
    if (!frame || whole.time.lineTotal[line] < 0.005 * whole.recorded_s) return links;
    const label = `${opened.has(line) ? "▾" : "▸"} ${tellingName(report, whole.time.node, frame)}`;
    const flip = () => opened.delete(line) || opened.add(line);
    const toggle = control(`library ${line}`, "callee library cut", flip, label);
    return [...links, set(toggle, { "aria-expanded": opened.has(line), title: "Library frames beneath this line" })];
  }

  function draw() {
    const shown = blocks.filter((block, rank) => rank < listed || block.isOpen);
    const rest = blocks.length - shown.length;
    refill(node, [
      row("head", el("span"), ...headings(view, "Total", "Hits"), ...memory.headings()),
      ...shown.flatMap((block) => [titleRow(block), ...(block.isOpen ? blockRows(block) : [])]),
      rest > 0 && control("more", "more", () => (listed += 30), counted(rest, "more function")),
    ]);
  }

  /** Open the pointed line's block and fold. */
  function reveal() {
    const block = blocks.find(({ index }) => index === view.pointed?.block);
    if (!block || !view.pointed) return;
    block.isOpen = true;
    block.unfolded.add(view.pointed.number);
    draw();
    if (view.pointed.scroll) node.querySelector(".pointed")?.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }

  return { node, draw, reveal };
}

/** @param {string} compiler */
function compiledTag(compiler) {
  return el("span", "tag", `compiled by ${compiler} · lines not measured`);
}

/** Of a long block, the header and the costly lines with their neighbours.
 * @param {View} view @param {[number, number, string[]][]} lines @param {(line: number) => boolean} isLarge
 */
function worthShowing({ whole, report }, lines, isLarge) {
  const numbers = lines.map(([number]) => number);
  if (lines.length <= LONGEST_UNFOLDED) return new Set(numbers);
  /** @param {number} line */
  const timeOf = (line) => Math.max(whole.time.lineTotal[line] ?? 0, whole.gpu.lineTotal[line] ?? 0);
  const costly = [...lines]
    .sort((a, b) => timeOf(b[1]) - timeOf(a[1]))
    .filter(([, line], rank) => report.coloured.includes(line) || rank < MOST_COSTLY_LINES)
    .filter(([, line], rank) => rank === 0 || timeOf(line) > 0.005 * whole.recorded_s)
    .concat(lines.filter(([, line]) => isLarge(line)));
  const kept = new Set([numbers[0], ...costly.flatMap(([number]) => [number - 1, number, number + 1])]);
  // A fold takes a row too, so it is not worth it for one line.
  const isAlone = (/** @type {number} */ number) => kept.has(number - 1) && kept.has(number + 1);
  return new Set(numbers.filter((number) => kept.has(number) || isAlone(number)));
}

/** @param {View} view @param {number[]} nodes @param {number} line @param {(line: number) => HTMLElement[]} more */
function libraryRows(view, nodes, line, more) {
  const { report, sums } = view;
  /** @type {HTMLElement[]} */
  const rows = [];
  const beneath = (/** @type {number[]} */ above) =>
    libraryFrames(report, sums.time.node, above, sums.time.lineTotal[line]);
  /** @param {Callee} frame @param {number} depth */
  const add = ({ function: index, time_s, nodes: own }, depth) => {
    if (rows.length >= MOST_LIBRARY_ROWS) return;
    const { name, place } = report.functions[index];
    const label = el("span", "text faint", el("code", "", name), el("span", "faint cut", place));
    label.style.paddingLeft = `${72 + 10 * depth}px`;
    const time = el("span", "number faint", cost(time_s, !own.some((node) => report.node_sampled[node])));
    const [versus, ...blanks] = ["versus", "number hits", "trend"].map((classes) => el("span", classes));
    blanks.unshift(...gpuHeadings(view, ""));
    rows.push(row("library series-rest", label, versus, time, meter(view, time_s, 0), ...blanks, ...more(-1)));
    for (const frame of beneath(own)) add(frame, depth + 1);
  };
  for (const frame of beneath(nodes)) add(frame, 0);
  return rows.length ? rows : [el("div", "more faint", "No library frame was sampled in these steps.")];
}
