/** Builds elements. Strings always become text nodes, so no name or source line can pass for markup. */

/** @import { Sentence } from "./report.js" */
/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} classes @param {...Child} children
 */
export function el(tag, classes = "", ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  return fill(element, ...children);
}

/**
 * @template {Element} E
 * @param {E} element @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  return element;
}

/**
 * @template {Element} E
 * @param {E} element @param {Record<string, string | number | boolean>} attributes
 */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
export function svg(tag, attributes) {
  return set(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
}

/** @param {string} classes @param {() => void} action @param {...Child} children */
export function button(classes, action, ...children) {
  const element = set(el("button", classes, ...children), { type: "button" });
  element.addEventListener("click", (event) => {
    event.stopPropagation();
    action();
  });
  return element;
}

/** A button that shows a sign, and says in its tooltip what it does.
 * @param {string} sign @param {string} meaning @param {() => void} action
 */
export function iconButton(sign, meaning, action) {
  return set(button("tool", action, sign), { title: meaning, "aria-label": meaning });
}

/** @param {Sentence} parts */
export function sentence(parts) {
  return parts.map((part, i) => (i % 2 ? el("code", "", String(part)) : String(part)));
}

/** @param {string[]} tokens Style and text in turn. @param {number} dedent How much leading space to leave out. */
export function highlighted(tokens, dedent) {
  const code = el("code");
  for (let i = 0; i < tokens.length; i += 2) {
    const text = i ? tokens[i + 1] : tokens[1].slice(Math.min(dedent, indentOf(tokens)));
    code.append(tokens[i] ? el("span", `token-${tokens[i]}`, text) : text);
  }
  return code;
}

/** @param {string[]} tokens */
export function indentOf([, text = ""]) {
  return text.length - text.trimStart().length;
}

/** A row of a table that is laid out by its cells' classes. @param {string} classes @param {...HTMLElement} cells */
export function row(classes, ...cells) {
  const role = classes.includes("head") ? "columnheader" : "cell";
  return set(el("div", `row ${classes}`, ...cells.map((cell) => set(cell, { role }))), { role: "row" });
}

/** @param {string} classes @param {string} label */
export function table(classes, label) {
  return set(el("div", `table ${classes}`), { role: "table", "aria-label": label });
}

/**
 * Replace children, and give the focus back to the control that has the same `data-key` as the one that had it.
 *
 * @param {HTMLElement} parent @param {Child[]} children
 */
export function refill(parent, children) {
  const key = parent.querySelector(":focus")?.getAttribute("data-key");
  fill(parent, ...children);
  const twin = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
}

/**
 * Call the action for the key, if there is one. Other keys are left to the notebook.
 *
 * @param {HTMLElement} element @param {Record<string, (event: KeyboardEvent) => void>} actions
 */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key](event);
  });
}
