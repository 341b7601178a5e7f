/** The one tooltip of a report. */

import { el, fill, set } from "./dom.js";

/** @import { Child } from "./dom.js" */

const OFFSET = 14;

/** @typedef {ReturnType<typeof tooltip>} Tooltip */

/** @param {HTMLElement} root The positioned element that the tooltip has to stay inside. */
export function tooltip(root) {
  const node = set(el("div", "tip"), { role: "tooltip", hidden: "" });
  const hide = () => {
    node.hidden = true;
  };
  /** @param {MouseEvent} event @param {Child[]} content */
  const show = (event, content) => {
    fill(node, ...content).hidden = false;
    const frame = root.getBoundingClientRect();
    const place = (/** @type {number} */ at, /** @type {number} */ size, /** @type {number} */ room) =>
      `${at + OFFSET + size > room ? Math.max(at - OFFSET - size, 0) : at + OFFSET}px`;
    node.style.left = place(event.clientX - frame.left, node.offsetWidth, frame.width);
    node.style.top = place(event.clientY - frame.top, node.offsetHeight, frame.height);
  };
  /** @template {HTMLElement} E @param {E} element @param {() => Child[]} content */
  const attach = (element, content) => {
    element.addEventListener("pointermove", (event) => show(event, content()));
    element.addEventListener("pointerleave", hide);
    return element;
  };
  return { node, show, hide, attach };
}

/** A line of a tooltip: a label, and a value at the right. @param {string} value @param {...Child} label */
export function part(value, ...label) {
  return el("div", "part", ...label, el("span", "", value));
}
