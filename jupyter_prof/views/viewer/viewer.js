/** The viewer's one entry: `mount`. The widget, the static page and any plug-in draw a report through it. */

import { el, onKeys } from "./dom.js";
import { footer } from "./footer.js";
import { graphView } from "./graph.js";
import { heatMap } from "./heat.js";
import { partsTable } from "./parts.js";
import { ranking } from "./ranking.js";
import { groupOf, numbersOf, readReport, stepNumbered } from "./report.js";
import { stepChart } from "./steps.js";
import { STYLES } from "./styles.js";
import { tabs } from "./tabs.js";
import { inOwnColour, readTheme, themeProbe } from "./theme.js";
import { timeline } from "./timeline.js";
import { Unreadable } from "./unpack.js";
import { verdict } from "./verdict.js";
import { View } from "./view.js";

/** @import { Range } from "./report.js" */

/**
 * @typedef {object} Viewer
 * @property {(steps: Range | null) => void} select Takes step numbers, and does not call `onSelect`.
 * @property {() => Range | null} selected
 * @property {(steps: Range | null) => void} onSelect Set it to hear of the reader's selections.
 * @property {(fetch: () => Promise<Uint8Array | null>) => void} offerDetail Says where a fuller payload can be had.
 * @property {() => void} dispose
 */

/**
 * What a host that has the source in an editor gives to `mount`.
 *
 * @typedef {object} Editor
 * @property {(view: View) => void} follow Is called once the report is drawn, and after each change of selection.
 * @property {(view: View, place: {block: number, number: number}) => boolean} jump Whether it can show that line.
 */

/**
 * Draw a report at the end of `parent`. If it cannot be read, this rejects and leaves nothing behind.
 *
 * @param {Element} parent @param {Uint8Array} packed @param {Editor} [editor] @returns {Promise<Viewer>}
 */
export async function mount(parent, packed, editor) {
  const host = el("div", "jupyter-prof-report");
  const shadow = host.attachShadow({ mode: "open" });
  const resizing = new ResizeObserver(() => drawn.repaint());
  // A report that is out of sight hears of no change of theme.
  const showing = new IntersectionObserver(() => drawn.repaint());
  const report = await readReport(packed);
  /** @type {ReturnType<typeof draw>} */
  let drawn;
  /** @type {Viewer} */
  const viewer = {
    onSelect() {},
    selected: () => drawn.view.selection && numbersOf(drawn.view.report, drawn.view.selection),
    select(steps) {
      const { view } = drawn;
      const groups = view.report.groups ? steps?.map((n) => groupOf(view.report, stepNumbered(view.report, n))) : null;
      view.select(groups ? [groups[0], groups[1]] : null, null, false);
    },
    offerDetail(fetch) {
      drawn.offerDetail(async () => {
        const fuller = await fetch();
        if (!fuller) return false;
        const steps = viewer.selected();
        drawn = draw(shadow, await readReport(fuller), settle, editor);
        viewer.select(steps);
        return true;
      });
    },
    dispose() {
      resizing.disconnect();
      showing.disconnect();
      host.remove();
    },
  };
  const settle = () => viewer.onSelect(viewer.selected());
  parent.append(host);
  try {
    drawn = draw(shadow, report, settle, editor);
  } catch (error) {
    host.remove();
    throw error;
  }
  resizing.observe(host);
  showing.observe(host);
  shareKeys(host);
  return viewer;
}

/** A short message for a report that `mount` refused. @param {unknown} error */
export function failure(error) {
  const reason = error instanceof Unreadable ? error.message : "This report's data is damaged.";
  return el("p", "jupyter-prof-failure", el("i", "", `${reason} Only its summary is shown.`));
}

/** @param {ShadowRoot} shadow @param {import("./report.js").Report} report @param {() => void} settle
 * @param {Editor} [editor]
 */
function draw(shadow, report, settle, editor) {
  const root = el("div", report.groups > 1 ? "report" : "report stepless");
  shadow.replaceChildren(el("style", "", STYLES), root);
  report.parts.forEach(([, , , colour], part) => inOwnColour(root, colour, report.coloured.length + part));
  const view = new View(report, root);
  let painted = "";
  const repaint = () => {
    view.theme = readTheme(root);
    const look = [root.clientWidth, devicePixelRatio, view.theme.text].join();
    if (look !== painted && root.clientWidth) view.emit("paint");
    painted = look;
  };
  const { node: notes, offerDetail } = footer(report);
  const sections = [
    verdict(view),
    report.groups > 0 && stepChart(view),
    report.heat !== undefined && heatMap(view, report.heat),
    report.parts.length > 0 && partsTable(view),
    report.lines.length > 0 && ranking(view),
    tabs(view),
    report.graph !== undefined && graphView(view, report.graph),
    (report.groups > 0 || report.labels.length > 0 || report.counters.length > 0) && timeline(view),
  ];
  if (!sections.slice(1).some(Boolean)) sections.push(el("div", "empty", "No line or function was measured."));
  root.classList.toggle("with-processes", report.heat !== undefined);
  root.classList.toggle("with-memory", report.memory_slot.length > 0);
  root.append(...sections.filter((section) => section !== false), notes, view.tip.node, themeProbe(repaint));
  onKeys(root, { Escape: () => view.select(null) });
  view.on("selection", () => {
    root.classList.toggle("comparing", view.sums.usual !== null);
    view.tip.hide();
  });
  view.on("settled", settle);
  repaint();
  if (editor) {
    root.classList.add("with-editor");
    view.jump = (place) => editor.jump(view, place);
    view.on("selection", () => editor.follow(view));
    editor.follow(view);
  }
  return { view, repaint, offerDetail };
}

/**
 * JupyterLab takes keys before they reach an output, and `d d` would delete the cell. While the report has the focus
 * it gets the plain keys, and the notebook keeps its combinations, such as Shift+Enter and Ctrl+S.
 *
 * @param {HTMLElement} host
 */
function shareKeys(host) {
  const decide = (/** @type {KeyboardEvent} */ event) => {
    const isTyping = host.shadowRoot?.activeElement?.matches("[type=search]");
    const isNotebooks = event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter");
    host.toggleAttribute("data-lm-suppress-shortcuts", isTyping || !isNotebooks);
    if (!host.isConnected) removeEventListener("keydown", decide, true);
  };
  host.addEventListener("focusin", () => addEventListener("keydown", decide, true));
  host.addEventListener("focusout", () => removeEventListener("keydown", decide, true));
}
