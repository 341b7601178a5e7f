/** What the timeline says of a span or an event. */

import { el } from "./dom.js";
import { count, quantity, seconds, tickLabel } from "./format.js";
import { firstOver } from "./report.js";
import { compared } from "./steps.js";
import { seriesOf, swatch } from "./theme.js";
import { part } from "./tooltip.js";

/** @import { Child } from "./dom.js" */
/** @import { Report } from "./report.js" */
/** @import { Track } from "./tracks.js" */
/** @import { View } from "./view.js" */

/** Kinds whose payload is a size. */
const IN_BYTES = ["memcpy", "memset"];

/** An index into `lines`, or -1. @param {Report} report @param {number | undefined} row */
export function lineOfRow({ line_row }, row = -1) {
  const line = firstOver(line_row, row) - 1;
  return line_row[line] === row ? line : -1;
}

/** @param {Report} report @param {number} index */
export function nameOfLane({ lanes, heat }, index) {
  const [name, , process] = lanes[index];
  return heat ? `${name} of ${process}` : name;
}

/** For each label of the kind `line`, that line. For the others, -1. @param {Report} report */
export function linesOfLabels(report) {
  const lines = report.labels.map(() => -1);
  report.span_row.forEach((row, i) => {
    const label = report.span_label[i];
    if (lines[label] < 0 && report.labels[label][1] === "line") lines[label] = lineOfRow(report, row);
  });
  return lines;
}

/** @param {Report} report @param {"span" | "event"} table @param {number} i @param {string} kind */
function payloadOf(report, table, i, kind) {
  const [high, low] = [report[`${table}_payload_high`][i], report[`${table}_payload_low`][i]];
  if (high === undefined) return "";
  const bits = new DataView(new ArrayBuffer(8));
  bits.setInt32(0, high);
  bits.setInt32(4, low);
  const value = bits.getFloat64(0);
  if (Number.isNaN(value)) return "";
  if (IN_BYTES.includes(kind)) return quantity(value, "B");
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(7))).replace(/^-/, "−");
}

/** @param {Report} report @param {"span" | "event"} table @param {number} i @param {boolean} isLaunched */
function cause(report, table, i, isLaunched) {
  const line = lineOfRow(report, report[`${table}_row`][i]);
  if (!report.lines[line]) return null;
  const { place, text } = report.lines[line];
  const word = el("span", "word", isLaunched ? "Launched by" : "From");
  return part(place, word, swatch(seriesOf(report, line)), el("code", "cut", text));
}

/** @param {View} view @param {Track} track @param {number} index @returns {Child[]} */
export function describe(view, { kind, lane, first = 0, start, end, label, merged }, index) {
  const [{ report }, spans, length_s] = [view, merged[index] + 1, end[index] - start[index]];
  const begins = part(tickLabel(start[index], Math.max(length_s, 1e-7) / 10, start[index]), "Start");
  const times = [part(seconds(length_s), "Duration"), begins];
  if (kind === "steps") return [el("div", "", ...compared(view, [index, index], length_s, spans)), begins];
  if (kind === "collections") return [el("code", "", "Garbage collection"), ...times];

  const [name, role, , category, domain, detail] = report.labels[label[index]];
  const [laneName, laneKind] = lane ? [nameOfLane(report, lane.index), report.lanes[lane.index][1]] : [];
  const table = kind === "events" ? "event" : "span";
  const crowd = kind === "events" ? "events close together" : "short spans, most of their time under this name";
  const payload = payloadOf(report, table, first + index, role);
  const where = [lane && `${role} in ${laneName}`, category, role === "line" && detail].filter(Boolean).join(" · ");
  return [
    el("code", "", name),
    el("div", "faint", where),
    role !== "line" && detail && el("div", "", el("code", "", detail)),
    spans > 1 && el("div", "faint", `${count(spans)} ${crowd}`),
    role !== "line" && cause(report, table, first + index, laneKind === "device"),
    domain && part(domain, "Domain"),
    payload && part(payload, IN_BYTES.includes(role) ? "Size" : "Payload"),
    ...(kind === "events" ? [part(tickLabel(start[index], 1e-4, start[index]), "At")] : times),
  ];
}
