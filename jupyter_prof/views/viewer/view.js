/** The state that the views share: the report, the one selection, and its sums. */

import { overSteps, sum } from "./sums.js";
import { readTheme } from "./theme.js";
import { tooltip } from "./tooltip.js";

/** @import { Range, Report } from "./report.js" */

/**
 * - `selection`: the selection or its sums changed. During a drag it fires often, and `settled` follows at the end.
 * - `paint`: the width or the theme changed.
 * - `layout`: the step bars were laid out anew, as `layout` says.
 * - `point`: a line was asked for, and is in `pointed`.
 * - `find`: the spans of a name were asked for, and it is in `sought`.
 *
 * @typedef {"selection" | "settled" | "paint" | "layout" | "point" | "find"} Happening
 */

export class View {
  /** @type {Range | null} The selected groups. */
  selection = null;
  /** @type {unknown} The element that made the selection. */
  selector = null;
  /** @type {{block: number, number: number, scroll: boolean} | null} */
  pointed = null;
  sought = "";
  /** @type {import("./step-bars.js").Layout | null} */
  layout = null;
  /** @type {(place: {block: number, number: number}) => boolean} Shows a line in the host's editor, if it can. */
  jump = () => false;
  /** @type {Record<Happening, (() => void)[]>} */
  #listeners = { selection: [], settled: [], paint: [], layout: [], point: [], find: [] };

  /** @param {Report} report @param {HTMLElement} root */
  constructor(report, root) {
    this.report = report;
    this.whole = sum(report, null);
    this.sums = this.whole;
    this.trend = overSteps(report);
    this.theme = readTheme(root);
    this.tip = tooltip(root);
  }

  /** @param {Happening} happening @param {() => void} listener */
  on(happening, listener) {
    this.#listeners[happening].push(listener);
  }

  /** @param {Happening} happening */
  emit(happening) {
    for (const listener of this.#listeners[happening]) listener();
  }

  /** @param {Range | null} groups In either order. @param {unknown} selector */
  select(groups, selector = null, isSettled = true) {
    /** @type {Range | null} */
    const ordered = groups && [Math.min(...groups), Math.max(...groups)];
    this.selector = selector;
    if (String(ordered) !== String(this.selection)) {
      this.selection = ordered;
      this.sums = ordered ? sum(this.report, ordered) : this.whole;
      this.emit("selection");
    }
    if (isSettled) this.emit("settled");
  }

  /** A click on the only selected group clears it. @param {number} group @param {unknown} selector */
  toggle(group, selector) {
    this.select(String(this.selection) === String([group, group]) ? null : [group, group], selector);
  }

  /** Show a line in the source. @param {{block: number, number: number}} place */
  point({ block, number }, scroll = true) {
    this.pointed = { block, number, scroll };
    this.tip.hide();
    this.emit("point");
  }

  /** Show the spans of this name in the timeline. @param {string} name */
  find(name) {
    this.sought = name;
    this.emit("find");
  }
}
