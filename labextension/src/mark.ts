/** What the gutter shows beside one line, and the tip under the pointer. */

import { GutterMarker } from "@codemirror/view";

import { excess, standsOut } from "../../jupyter_prof/views/viewer/cells.js";
import { el } from "../../jupyter_prof/views/viewer/dom.js";
import { change, cost, hits, share } from "../../jupyter_prof/views/viewer/format.js";
import { nameSteps } from "../../jupyter_prof/views/viewer/report.js";
import type { View } from "../../jupyter_prof/views/viewer/view.js";

/** Beside the line that added most to the selected steps, one that added this fraction of that is lit too. */
const LEAST_LIT = 0.25;

let tip: { node: HTMLElement; owner: Node } | null = null;

/** The lines that made the selected steps slower than typical ones. They go by wall time, as in the report. */
export function culprits(view: View): Set<number> {
  const { usual, lineElapsed, usualElapsed } = view.sums;
  const extra = lineElapsed.map((own_s, line) => (usual ? own_s - usualElapsed[line] : 0));
  const most_s = extra.reduce((a, b) => Math.max(a, b), 0);
  const isLit = (extra_s: number) => extra_s > LEAST_LIT * most_s && standsOut(view, extra_s);
  return new Set([...extra.keys()].filter((line) => isLit(extra[line])));
}

export class Mark extends GutterMarker {
  readonly #sums: View["sums"];

  constructor(
    private readonly view: View,
    private readonly line: number,
  ) {
    super();
    this.#sums = view.sums;
  }

  override eq(other: Mark): boolean {
    return this.line === other.line && this.#sums === other.#sums;
  }

  override toDOM(): HTMLElement {
    const { view, line } = this;
    const { time, full_s, lineHits } = view.sums;
    const total_s = time.lineTotal[line];
    const ran = total_s > 0 || lineHits[line] > 0;
    const node = el("div", "jupyter-prof-mark", ran && cost(total_s, view.report.line_exact[line]));
    const percent = (time_s: number) => `${Math.min((100 * time_s) / full_s, 100) || 0}%`;
    node.style.setProperty("--jupyter-prof-own", percent(time.lineSelf[line]));
    node.style.setProperty("--jupyter-prof-total", percent(total_s));
    const extra_s = excess(view, "lineTotal", line);
    node.classList.toggle("jupyter-prof-slower", extra_s > 0 && standsOut(view, extra_s));
    node.classList.toggle("jupyter-prof-idle", total_s < 0.005 * full_s);
    node.addEventListener("pointerenter", () => this.#showTip(node));
    node.addEventListener("pointerleave", () => this.destroy(node));
    return node;
  }

  override destroy(node: Node): void {
    if (tip?.owner !== node) return;
    tip.node.remove();
    tip = null;
  }

  #showTip(owner: HTMLElement): void {
    const { view, line } = this;
    const { report, sums, selection } = view;
    const [total_s, isExact] = [sums.time.lineTotal[line], report.line_exact[line]];
    const rows = [
      ["Time", cost(total_s, isExact)],
      ["Self", cost(sums.time.lineSelf[line], isExact)],
      [report.heat ? "Share, over processes" : "Share", share(total_s, sums.recorded_s)],
      ["Hits", hits(sums.lineHits[line], isExact)],
      ...(sums.usual ? [["vs typical", change(excess(view, "lineTotal", line))]] : []),
    ];
    const title = [report.name, selection ? nameSteps(report, selection) : "Whole run"].filter(Boolean).join(" · ");
    const cells = rows.flatMap(([name, value]) => [el("dt", "", name), el("dd", "", value)]);
    const node = el("div", "jupyter-prof-tip", el("b", "", title), el("dl", "", ...cells));
    node.role = "tooltip";
    tip?.node.remove();
    tip = { node, owner };
    document.body.append(node);
    const { left, top, bottom } = owner.getBoundingClientRect();
    const fitsBelow = bottom + node.offsetHeight < innerHeight;
    node.style.left = `${left}px`;
    node.style.top = `${fitsBelow ? bottom + 2 : top - node.offsetHeight - 2}px`;
  }
}
