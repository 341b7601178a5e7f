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
 * @property {Float64Array} merged How many more spans or steps each one stands for.
 */

/** @type {Float64Array} */
const NONE = new Float64Array();

/**
 * @param {Track["kind"]} kind @param {string} title @param {Float64Array} start @param {Float64Array} end
 * @param {Float64Array} label @param {Float64Array} merged
 * @returns {Track}
 */
function track(kind, title, start, end, label, merged) {
  let reach = end;
  for (let i = 1; i < reach.length; i++) {
    if (reach[i] >= reach[i - 1]) continue;
    if (reach === end) reach = end.slice();
    reach[i] = reach[i - 1];
  }
  return { kind, title, start, end, reach, label, merged };
}

/** @param {Report} report */
export function buildTracks(report) {
  const { track_lane, track_spans, start_s } = report;
  const tracks = [];
  /** @param {Track["kind"]} kind @param {string} title @param {Float64Array} since @param {Float64Array} length */
  const simple = (kind, title, since, length, merged = NONE) => {
    const start = since.map((each) => start_s + each);
    return track(kind, title, start, start.map((each, i) => each + length[i]), NONE, merged);
  };
  const stepStarts = report.group_start.map((ticks) => ticks * report.group_tick_s);
  const moreSteps = report.group_count.map((count) => count - 1);
  if (report.groups) tracks.push(simple("steps", "Steps", stepStarts, report.group_s, moreSteps));

  let first = 0;
  track_lane.forEach((lane, row) => {
    const columns = [report.span_start_s, report.span_end_s, report.span_label, report.span_merged];
    const [start, end, label, merged] = columns.map((column) => column.subarray(first, first + track_spans[row]));
    tracks.push(track("spans", lane === track_lane[row - 1] ? "" : report.lanes[lane][0], start, end, label, merged));
    first += track_spans[row];
  });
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
  return track(whole.kind, whole.title, take(whole.start), take(whole.end), take(whole.label), take(whole.merged));
}

/** The span at a time, or else one within `slack_s` of it, or -1.
 * @param {Track} within @param {number} time_s @param {number} slack_s
 */
export function spanAt({ start, reach }, time_s, slack_s) {
  const next = firstOver(reach, time_s);
  if (start[next] <= time_s + slack_s && (start[next] <= time_s || !(reach[next - 1] >= time_s - slack_s))) return next;
  return reach[next - 1] >= time_s - slack_s ? next - 1 : -1;
}
