/** The timeline's rows. Each is sorted by time, so that drawing can skip to what the next pixel shows. */

import { firstOver } from "./report.js";

/** @import { Report } from "./report.js" */

/**
 * @typedef {object} Track
 * @property {"steps" | "spans" | "collections"} kind
 * @property {string} title The lane's name on its first track, and empty on the others.
 * @property {Float64Array} start
 * @property {Float64Array} end
 * @property {Float64Array} reach The latest end so far. Unlike `end`, it ascends even where tasks overlap.
 * @property {Float64Array} label Empty unless the track holds spans.
 * @property {Float64Array} count
 */

/** @type {Float64Array} */
const NONE = new Float64Array();

/**
 * @param {Track["kind"]} kind @param {string} title @param {Float64Array} start @param {Float64Array} end
 * @param {Float64Array} label @param {Float64Array} count
 * @returns {Track}
 */
function track(kind, title, start, end, label, count) {
  const reach = end.slice();
  for (let i = 1; i < reach.length; i++) if (reach[i] < reach[i - 1]) reach[i] = reach[i - 1];
  return { kind, title, start, end, reach, label, count };
}

/** @param {Report} report */
export function buildTracks(report) {
  const { span_gap, span_length, span_lane, span_depth, span_label, span_count, span_tick_s, start_s } = report;
  const tracks = [];
  /** @param {Track["kind"]} kind @param {string} title @param {Float64Array} since @param {Float64Array} length */
  const simple = (kind, title, since, length, count = NONE) => {
    const start = since.map((each) => start_s + each);
    return track(kind, title, start, start.map((each, i) => each + length[i]), NONE, count);
  };
  const stepStarts = report.group_start.map((ticks) => ticks * report.group_tick_s);
  if (report.groups) tracks.push(simple("steps", "Steps", stepStarts, report.group_s, report.group_count));

  const [start, end] = [new Float64Array(span_gap.length), new Float64Array(span_gap.length)];
  for (let i = 0, first = 0, ticks = 0; i < start.length; i++) {
    start[i] = start_s + (ticks += span_gap[i]) * span_tick_s;
    end[i] = start_s + (ticks += span_length[i]) * span_tick_s;
    if (i + 1 < start.length && span_lane[i + 1] === span_lane[i] && span_depth[i + 1] === span_depth[i]) continue;
    const title = first && span_lane[first - 1] === span_lane[i] ? "" : report.lanes[span_lane[i]][0];
    const cut = (/** @type {Float64Array} */ column) => column.subarray(first, i + 1);
    tracks.push(track("spans", title, cut(start), cut(end), cut(span_label), cut(span_count)));
    first = i + 1;
  }
  const { collection_start_s, collection_s } = report;
  if (collection_s.length) tracks.push(simple("collections", "GC", collection_start_s, collection_s));
  return tracks;
}

/** Only the spans whose label is wanted. @param {Track} whole @param {boolean[]} isWanted */
export function matching(whole, isWanted) {
  /** @type {number[]} */
  const rows = [];
  for (let i = 0; i < whole.label.length; i++) if (isWanted[whole.label[i]]) rows.push(i);
  const take = (/** @type {Float64Array} */ column) => new Float64Array(rows.length).map((_, i) => column[rows[i]]);
  return track(whole.kind, whole.title, take(whole.start), take(whole.end), take(whole.label), take(whole.count));
}

/** The span at a time, or else one within `slack_s` of it, or -1.
 * @param {Track} within @param {number} time_s @param {number} slack_s
 */
export function spanAt({ start, reach }, time_s, slack_s) {
  const next = firstOver(reach, time_s);
  if (start[next] <= time_s + slack_s && (start[next] <= time_s || !(reach[next - 1] >= time_s - slack_s))) return next;
  return reach[next - 1] >= time_s - slack_s ? next - 1 : -1;
}
