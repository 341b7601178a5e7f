/** The source, the flame graph and the tables, one at a time. Only the one in view is drawn. */

import { button, el, fill, onKeys, set } from "./dom.js";
import { entriesView } from "./entries.js";
import { flameView } from "./flame.js";
import { functionsView } from "./functions.js";
import { sourceView } from "./source.js";
import { spansView } from "./spans.js";

/** @import { View } from "./view.js" */

/** @param {View} view */
export function tabs(view) {
  const { report } = view;
  const [source, functions] = [sourceView(view), functionsView(view)];
  const hasFlame = report.lines.length > 0 || report.roots.length < report.node_parent.length;
  const calls = [
    ...(hasFlame ? [{ name: "Flame graph", ...flameView(view) }] : []),
    ...(functions.isEmpty ? [] : [{ name: "Functions", ...functions }]),
  ];
  /** @type {{name: string, node: HTMLElement, draw: () => void, tools?: HTMLElement}[]} */
  const pages = [
    ...(report.blocks.length ? [{ name: "Source", ...source }, ...calls] : calls.reverse()),
    ...(report.ranked_labels.length ? [{ name: "Spans", ...spansView(view) }] : []),
    ...(report.entries.length ? [{ name: "Tracked", ...entriesView(view) }] : []),
  ];
  if (!pages.length) return /** @type {const} */ (false);
  const panel = set(el("div"), { role: "tabpanel" });
  const tools = el("span");
  const buttons = pages.map(({ name }, index) => set(button("tab", () => open(index), name), { role: "tab" }));
  let current = 0;

  /** @param {number} index */
  function open(index) {
    current = index;
    buttons.forEach((tab, each) => set(tab, { "aria-selected": each === index, tabindex: each === index ? 0 : -1 }));
    fill(set(panel, { "aria-label": pages[index].name }), pages[index].node);
    fill(tools, pages[index].tools);
    pages[index].draw();
  }

  /** @param {number} by */
  function move(by) {
    open((current + by + pages.length) % pages.length);
    buttons[current].focus();
  }

  const list = set(el("div", "tabs", ...buttons), { role: "tablist" });
  onKeys(list, { ArrowLeft: () => move(-1), ArrowRight: () => move(1) });
  view.on("selection", () => pages[current].draw());
  view.on("point", () => {
    if (current !== 0) {
      const hadFocus = panel.matches(":focus-within");
      open(0);
      if (hadFocus) buttons[0].focus({ preventScroll: true });
    }
    source.reveal();
  });
  open(0);
  return el("section", "", el("div", "bar", list, el("span", "status"), tools), panel);
}
