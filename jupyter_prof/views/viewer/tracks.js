/** The timeline's rows. Each is sorted by time, so that drawing can skip to what the next pixel shows. */

import { firstOver } from "./report.js";

/** @import { Report } from "./report.js" */

/**
 * @typedef {object} Track
 * @property {"steps" | "spans" | "collections" | "events" | "process"} kind
 * @property {string} title The lane's name on its first track, and empty on the others.
 * @property {{index: number, depth: number, rows: number}} [lane] For spans. `depth` counts its tracks.
 * @property {number} [first] For spans: where the track begins in the `span_` columns.
 * @property {Float64Array} start
 * @property {Float64Array} end
 * @property {Float64Array} reach The latest end so far. Unlike `end`, it ascends even where tasks overlap.
 * @property {Float64Array} label Empty unless the track holds spans or events.
 * @property {Float64Array} merged How many more spans or steps each one stands for.
 */

/** @type {Float64Array} */
const NONE = new Float64Array();
const [ROWS_IN_VIEW, FEWEST_ROWS] = [15, 2];
const NATURAL = new Intl.Collator("en", { numeric: true });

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
  const { event_s, event_label, event_merged } = report;
  if (event_s.length) tracks.push(track("events", "Events", event_s, event_s, event_label, event_merged));

  /** @type {Map<string, Track[]>} */
  const processes = new Map();
  let first = 0;
  track_lane.forEach((index, row) => {
    const columns = [report.span_start_s, report.span_end_s, report.span_label, report.span_merged];
    const [start, end, label, merged] = columns.map((column) => column.subarray(first, first + track_spans[row]));
    const [name, , process = ""] = report.lanes[index];
    const top = firstOver(track_lane, index - 1);
    const lane = { index, depth: row - top, rows: firstOver(track_lane, index) - top };
    if (!processes.has(process)) processes.set(process, []);
    const title = lane.depth ? "" : name;
    processes.get(process)?.push({ ...track("spans", title, start, end, label, merged), lane, first });
    first += track_spans[row];
  });
  const [own, ...others] = processes;
  if (report.heat) others.sort(([a], [b]) => NATURAL.compare(a, b));
  for (const [name, members] of own ? [own, ...others] : []) {
    // A heading over each worker's only thread would take half the rows.
    if (report.heat && members[0].lane?.rows === members.length) members[0].title = name;
    else if (processes.size > 1) tracks.push(track("process", name, NONE, NONE, NONE, NONE));
    tracks.push(...members);
  }
  const { collection_start_s, collection_s } = report;
  if (collection_s.length) tracks.push(simple("collections", "GC", collection_start_s, collection_s));
  return tracks;
}

/** How many rows of each lane to show at first, so that one deep stack does not hide the other lanes.
 * @param {Report} report @param {Track[]} tracks
 */
export function rowsAtFirst({ heat }, tracks) {
  const lanes = tracks.filter(({ lane }) => lane?.depth === 0).length;
  if (tracks.length <= ROWS_IN_VIEW || lanes < 2) return Infinity;
  // A worker's top row has its tasks.
  let rows = heat?.rows.some(({ measure }) => measure === "tasks") ? 1 : FEWEST_ROWS;
  while (tracks.filter(({ lane }) => (lane?.depth ?? 0) <= rows).length <= ROWS_IN_VIEW) rows++;
  return rows;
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
