/** The timeline: zoom, pan, search and hover. It follows the selection, and its step lane can make one. */

import { clamp, gestures, wheelZoom } from "./canvas.js";
import { el, fill, iconButton, onKeys, set } from "./dom.js";
import { count, counted, seconds, tickLabel } from "./format.js";
import { firstOver } from "./report.js";
import { compared } from "./steps.js";
import { seriesOfFunction } from "./theme.js";
import { AXIS, GUTTER, ROW, paintTimeline } from "./timeline-paint.js";
import { part } from "./tooltip.js";
import { buildTracks, matching, spanAt } from "./tracks.js";

/** @import { Scene } from "./timeline-paint.js" */
/** @import { Track } from "./tracks.js" */
/** @import { View } from "./view.js" */

const [TALLEST, SHORTEST_S] = [320, 2e-7];
const HINT = "Drag to pan · Ctrl+wheel or double-click to zoom";
const HELP = "Timeline. W and S or + and − zoom, A and D or the arrow keys pan, 0 shows all, / searches.";

/** @param {View} view */
export function timeline(view) {
  const { report } = view;
  const tracks = buildTracks(report);
  const [earliest, latest] = [report.start_s, report.start_s + Math.max(report.wall_s, SHORTEST_S)];
  const fullHeight = AXIS + tracks.length * ROW + 2;
  /** @type {Scene} */
  const scene = {
    tracks,
    matches: null,
    series: report.labels.map(([name]) => seriesOfFunction(report, name)),
    from: earliest,
    to: latest,
    width: 0,
    height: Math.min(fullHeight, TALLEST),
    scroll: 0,
    outlined: null,
  };
  const canvas = set(el("canvas"), { tabindex: 0, role: "application", "aria-label": HELP });
  const content = el("div", "", canvas);
  const scroller = set(el("div", "lanes", content), { tabindex: -1 });
  content.style.height = `${fullHeight}px`;
  const status = set(el("span", "status cut faint", HINT), { "aria-live": "polite" });
  const search = set(el("input"), { type: "search", placeholder: "Find spans", "aria-label": "Find spans" });

  const length = () => scene.to - scene.from;
  const perPixel = () => length() / (scene.width - GUTTER);
  const timeAt = (/** @type {number} */ x) => scene.from + (x - GUTTER) * perPixel();

  function paint() {
    Object.assign(scene, { width: canvas.clientWidth, scroll: scroller.scrollTop });
    if (scene.width > GUTTER) paintTimeline(canvas, view, scene);
    set(canvas, { "data-from": scene.from, "data-to": scene.to });
  }

  /** @param {number} from @param {number} to @param {number} margin As a share of the length. */
  function show(from, to, margin = 0) {
    const size = clamp((to - from) * (1 + 2 * margin), SHORTEST_S, latest - earliest);
    scene.from = clamp((from + to - size) / 2, earliest, latest - size);
    scene.to = scene.from + size;
    paint();
  }

  /** @param {number} factor */
  function zoom(factor, time_s = (scene.from + scene.to) / 2) {
    const bounded = Math.max(factor, SHORTEST_S / length());
    show(time_s - (time_s - scene.from) * bounded, time_s + (scene.to - time_s) * bounded);
  }

  const pan = (/** @type {number} */ by_s) => show(scene.from + by_s, scene.to + by_s);
  const showAll = () => show(earliest, latest);

  /** @param {MouseEvent} event */
  function under({ offsetX, offsetY }) {
    const row = Math.floor((offsetY - AXIS + scene.scroll) / ROW);
    if (offsetX < GUTTER || offsetY < AXIS || !tracks[row]) return null;
    const index = spanAt(tracks[row], timeAt(offsetX), 2 * perPixel());
    return index < 0 ? null : { row, index, start_s: tracks[row].start[index], end_s: tracks[row].end[index] };
  }

  const groupAt = (/** @type {number} */ x) => Math.max(firstOver(tracks[0].start, timeAt(x)) - 1, 0);
  const isOnSteps = (/** @type {MouseEvent} */ { offsetY }) =>
    report.groups > 0 && offsetY < AXIS + Math.max(ROW - scene.scroll, 0);

  gestures(canvas, {
    hover(event) {
      const found = (scene.outlined = under(event));
      if (found) view.tip.show(event, describe(view, tracks, found.row, found.index));
      else view.tip.hide();
      canvas.style.cursor = isOnSteps(event) ? "pointer" : "";
      paint();
    },
    leave() {
      scene.outlined = null;
      view.tip.hide();
      paint();
    },
    click(event) {
      if (isOnSteps(event) && event.offsetX >= GUTTER) view.toggle(groupAt(event.offsetX), canvas);
    },
    drag(start) {
      if (isOnSteps(start)) {
        return (event, isDone) => view.select([groupAt(start.offsetX), groupAt(event.offsetX)], canvas, isDone);
      }
      const [{ from }, top] = [scene, scroller.scrollTop];
      return (event) => {
        scroller.scrollTop = top + start.y - event.y;
        pan(from + (start.x - event.x) * perPixel() - scene.from);
      };
    },
  });
  canvas.addEventListener("dblclick", (event) => {
    const found = under(event);
    if (found) show(found.start_s, found.end_s, 0.1);
    else zoom(0.4, timeAt(event.offsetX));
  });
  wheelZoom(canvas, (factor, x) => zoom(factor, timeAt(Math.max(x, GUTTER))));
  const swipe = (/** @type {WheelEvent} */ event) => {
    if (event.ctrlKey || Math.abs(event.deltaX) <= Math.abs(event.deltaY) || length() >= latest - earliest) return;
    event.preventDefault();
    pan(event.deltaX * perPixel());
  };
  canvas.addEventListener("wheel", swipe, { passive: false });
  scroller.addEventListener("scroll", paint);

  const [closer, further] = [() => zoom(0.6), () => zoom(1 / 0.6)];
  const [left, right] = [() => pan(-length() / 6), () => pan(length() / 6)];
  onKeys(canvas, {
    ...{ w: closer, "+": closer, "=": closer, s: further, "-": further, 0: showAll },
    ...{ a: left, ArrowLeft: left, d: right, ArrowRight: right },
    ArrowUp: () => scroller.scrollBy(0, -3 * ROW),
    ArrowDown: () => scroller.scrollBy(0, 3 * ROW),
    "/": () => search.focus(),
  });

  /** @type {Scene["outlined"]} */
  let visited = null;
  search.addEventListener("input", () => {
    const query = search.value.trim().toLowerCase();
    const isWanted = report.labels.map(([name]) => name.toLowerCase().includes(query));
    scene.matches = query ? tracks.map((track) => matching(track, isWanted)) : null;
    scene.outlined = visited = null;
    const found = (scene.matches ?? []).reduce((all, track) => track.merged.reduce((a, b) => a + b + 1, all), 0);
    fill(status, query ? `${counted(found, "span")}${found ? " · Enter goes to the next" : ""}` : HINT);
    paint();
  });
  onKeys(search, {
    Enter(event) {
      scene.outlined = visited = nextMatch(scene.matches ?? [], visited, event.shiftKey ? -1 : 1);
      if (!visited) return;
      scroller.scrollTop = visited.row * ROW - scene.height / 2;
      show(visited.start_s, visited.end_s, 1);
    },
  });

  view.on("paint", paint);
  view.on("selection", () => {
    if (view.selector === canvas) paint();
    else if (view.selection) show(tracks[0].start[view.selection[0]], tracks[0].end[view.selection[1]], 0.04);
    else showAll();
  });
  const tools = [
    report.labels.length > 0 && search,
    iconButton("−", "Zoom out", further),
    iconButton("+", "Zoom in", closer),
    iconButton("Fit", "Show the whole run", showAll),
  ];
  return el("section", "timeline", el("div", "bar", el("h3", "", "Timeline"), status, ...tools), scroller);
}

/**
 * The match after or before another, in order of start and then row. It wraps around.
 *
 * @param {Track[]} matches @param {Scene["outlined"]} after @param {1 | -1} direction @returns {Scene["outlined"]}
 */
function nextMatch(matches, after, direction) {
  const candidates = matches.flatMap(({ start, end }, row) => {
    const time_s = after ? after.start_s : -direction * Infinity;
    // On the rows beyond the last match, a span that starts at the same time is still to come.
    const nudge = after && direction * (row - after.row) > 0 === direction > 0 ? -1e-12 : 0;
    const index = firstOver(start, time_s + nudge) - Number(direction < 0);
    return index in start ? [{ row, start_s: start[index], end_s: end[index] }] : [];
  });
  candidates.sort((a, b) => direction * (a.start_s - b.start_s || a.row - b.row));
  return candidates[0] ?? (after && nextMatch(matches, null, direction));
}

/** @param {View} view @param {Track[]} tracks @param {number} row @param {number} index */
function describe(view, tracks, row, index) {
  const { kind, start, end, label, merged } = tracks[row];
  const spans = merged[index] + 1;
  const length_s = end[index] - start[index];
  const begins = part(tickLabel(start[index], Math.max(length_s, 1e-7) / 10, start[index]), "Start");
  if (kind === "steps") return [el("div", "", ...compared(view, [index, index], length_s, spans)), begins];
  const [name, role] = kind === "spans" ? view.report.labels[label[index]] : ["Garbage collection", ""];
  const lane = tracks.slice(0, row + 1).findLast(({ title }) => title)?.title;
  return [
    el("code", "", name),
    role && el("div", "faint", `${role} in ${lane}`),
    spans > 1 && el("div", "faint", `${count(spans)} short spans, most of their time under this name`),
    part(seconds(length_s), "Duration"),
    begins,
  ];
}
