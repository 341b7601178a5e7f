/** Follows the host's theme, and gives canvases the colours that the style sheet gives everything else. */

import { el } from "./dom.js";

/** @import { Report } from "./report.js" */

const SERIES = 8;

/** @typedef {ReturnType<typeof readTheme>} Theme */

/**
 * Every host sets a text colour to suit its theme, so light text means a dark theme.
 *
 * @param {HTMLElement} root
 */
export function readTheme(root) {
  const style = getComputedStyle(root);
  const [red, green, blue] = (style.color.match(/[\d.]+/g) ?? []).map(Number);
  root.classList.toggle("dark", 0.3 * red + 0.6 * green + 0.1 * blue > 128);
  const read = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`).trim();
  const series = (/** @type {string} */ prefix) => [
    ...Array.from({ length: SERIES }, (_, i) => read(`${prefix}-${i}`)),
    read(`${prefix}-rest`),
  ];
  return {
    text: style.color,
    font: `11px ${style.fontFamily}`,
    codeFont: `11px ${read("mono")}`,
    faint: read("faint"),
    rule: read("rule"),
    band: read("band"),
    hover: read("hover"),
    accent: read("accent"),
    paper: read("paper"),
    warning: read("slower"),
    unrecorded: read("unrecorded"),
    isDark: root.classList.contains("dark"),
    /** By `seriesOf`: `at(-1)` is for whatever has no colour of its own. */
    solid: series("solid"),
    tint: series("tint"),
  };
}

/**
 * An element whose colour transition reports a change of theme. An observer on the page would outlive the report.
 * JupyterLab hides the page for a moment as it changes theme. That drops a transition, but starts an animation anew.
 *
 * @param {() => void} onChange
 */
export function themeProbe(onChange) {
  const probe = el("span", "probe");
  probe.addEventListener("transitionend", onChange);
  probe.addEventListener("animationend", onChange);
  return probe;
}

/** @param {Report} report @param {number} line */
export function seriesOf(report, line) {
  return report.coloured.indexOf(line);
}

/** @param {Report} report @param {import("./report.js").Finding} finding */
export function seriesOfFinding(report, { line, part = -1, function: name }) {
  if (part >= 0) return report.coloured.length + part;
  return name ? seriesOfFunction(report, name) : seriesOf(report, line);
}

/** A function takes the colour of its costliest coloured line. @param {Report} report @param {string} name */
export function seriesOfFunction(report, name) {
  if (!report.lines.length) return report.namedSeries.indexOf(name);
  return report.coloured.findIndex((line) => report.functions[report.line_function[line]].name === name);
}

/** A span takes the colour of its part or function, or else that of its kind.
 * @param {Report} report @param {import("./report.js").Label} label
 */
export function seriesOfLabel(report, [name, kind]) {
  const series = seriesOfFunction(report, report.namedSeries.includes(name) ? name : familyOf(name, kind));
  return series >= 0 ? series : kind === "kernel" ? 6 : kind === "memcpy" ? 7 : -1;
}

/** As `analysis/span_totals.py` names numbered ranges. @param {string} name @param {string} kind */
export function familyOf(name, kind) {
  return kind === "range" ? name.replace(/(?<![\p{L}\p{N}])\d+(?![\p{L}\p{N}])/gu, "N") : name;
}

/** A label's own colour, unless it is a part whose colour other parts have too.
 * @param {Report} report @param {import("./report.js").Label} label
 */
export function colourOfLabel({ parts }, [name, kind, colour]) {
  const part = parts.find(([each, line]) => line < 0 && (each === name || each === familyOf(name, kind)));
  return part ? part[3] : colour;
}

/** Gives what is inside an element the colour that the user chose, if any: all of it, or only one series.
 * @param {HTMLElement} element @param {string} [colour] @param {number} [series]
 */
export function inOwnColour(element, colour = "", series = undefined) {
  const suffix = series === undefined ? "" : `-${series}`;
  if (!/^#[\da-f]{6}$/i.test(colour)) return element;
  element.style.setProperty(`--solid${suffix}`, colour);
  element.style.setProperty(`--tint${suffix}`, `${colour}66`);
  return element;
}

/** The class that sets `--solid` and `--tint`. @param {number} series */
export function seriesClass(series) {
  return series < 0 ? "series-rest" : `series-${series}`;
}

/** @param {number} series */
export function swatch(series) {
  return el("span", `swatch ${seriesClass(series)}`);
}
