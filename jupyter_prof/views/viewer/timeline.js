/** The timeline: zoom, pan, search and hover. It follows the selection, and its step lane can make one. */

import { clamp, gestures, wheelZoom } from "./canvas.js";
import { counterTracks } from "./counters.js";
import { el, fill, iconButton, onKeys, set } from "./dom.js";
import { counted, seconds } from "./format.js";
import { firstOver } from "./report.js";
import { colourOfLabel, familyOf, seriesOf, seriesOfLabel } from "./theme.js";
import { AXIS, ROW, paintTimeline } from "./timeline-paint.js";
import { describe, linesOfLabels, nameOfLane } from "./timeline-tip.js";
import { part } from "./tooltip.js";
import { buildTracks, matching, rowsAtFirst, spanAt } from "./tracks.js";

/** @import { Scene } from "./timeline-paint.js" */
/** @import { Track } from "./tracks.js" */
/** @import { View } from "./view.js" */

const [TALLEST, SHORTEST_S] = [320, 2e-7];
const [NARROWEST_GUTTER, WIDEST_GUTTER] = [92, 190];
/** A click may be the first of two, which zoom. So it waits this long before it leaves the timeline. */
const DOUBLE_CLICK_MS = 300;
const HINT = "Drag to pan · Ctrl+wheel or double-click to zoom";
const HELP = "Timeline. W and S or + and − zoom, A and D or the arrow keys pan, 0 shows all, / searches.";

/** @param {View} view */
export function timeline(view) {
  const { report } = view;
  const everyTrack = buildTracks(report);
  const foldedRows = rowsAtFirst(report, everyTrack);
  /** @type {Set<number>} The lanes that the reader has opened to their full depth. */
  const opened = new Set();
  const [earliest, latest] = [report.start_s, report.start_s + Math.max(report.wall_s, SHORTEST_S)];
  const labelLines = linesOfLabels(report);
  let leaving = 0;
  /** @type {Scene} */
  const scene = {
    tracks: everyTrack,
    matches: null,
    series: report.labels.map((label, i) =>
      label[1] === "line" ? seriesOf(report, labelLines[i]) : seriesOfLabel(report, label),
    ),
    colours: report.labels.map((label) => colourOfLabel(report, label)),
    titleOf: (track) => (canFold(track) ? `${isOpen(track) ? "▾" : "▸"} ${track.title}` : track.title),
    gutter: NARROWEST_GUTTER,
    from: earliest,
    to: latest,
    width: 0,
    height: 0,
    scroll: 0,
    outlined: null,
  };
  const canvas = set(el("canvas"), { tabindex: 0, role: "application", "aria-label": HELP });
  const content = el("div", "", canvas);
  const scroller = set(el("div", "lanes", content), { tabindex: -1 });
  const status = set(el("span", "status cut faint", HINT), { "aria-live": "polite" });
  const search = set(el("input"), { type: "search", placeholder: "Find spans", "aria-label": "Find spans" });
  const counters = counterTracks(view, scene);

  const canFold = (/** @type {Track} */ { lane }) => (lane?.rows ?? 0) > foldedRows;
  const isOpen = (/** @type {Track} */ { lane }) => !lane || opened.has(lane.index) || scene.matches !== null;
  const length = () => scene.to - scene.from;
  const perPixel = () => length() / (scene.width - scene.gutter);
  const timeAt = (/** @type {number} */ x) => scene.from + (x - scene.gutter) * perPixel();

  function paint() {
    Object.assign(scene, { width: canvas.clientWidth, scroll: scroller.scrollTop });
    if (scene.width > scene.gutter + 1) {
      paintTimeline(canvas, view, scene);
      counters.paint();
    }
    set(canvas, { "data-from": scene.from, "data-to": scene.to, "data-gutter": scene.gutter });
  }

  /** A search opens every lane. */
  function arrange() {
    scene.tracks = everyTrack.filter((track) => isOpen(track) || (track.lane?.depth ?? 0) < foldedRows);
    const fullHeight = AXIS + scene.tracks.length * ROW + 2;
    scene.height = Math.min(fullHeight, TALLEST);
    content.style.height = `${fullHeight}px`;
  }

  function fitGutter() {
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.font = view.theme.font;
    const lanes = everyTrack.filter(({ kind, title }) => title && kind !== "process").map(scene.titleOf);
    const captions = report.counters.length ? ["mean 888 MB/s"] : [];
    const titles = [...lanes, ...report.counters.map(({ name }) => name), ...captions];
    const widest = Math.max(0, ...titles.map((title) => pen.measureText(title).width));
    const most = Math.min(WIDEST_GUTTER, canvas.clientWidth / 5);
    scene.gutter = Math.round(clamp(widest + 12, NARROWEST_GUTTER, most));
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
  function under(event) {
    const row = rowAt(event);
    const track = scene.tracks[row];
    if (event.offsetX < scene.gutter || !track) return null;
    const index = spanAt(track, timeAt(event.offsetX), (track.kind === "events" ? 5 : 2) * perPixel());
    return index < 0 ? null : { row, index, start_s: track.start[index], end_s: track.end[index] };
  }

  /** The line that a span stands for. @param {ReturnType<typeof under>} found */
  const lineOf = (found) => (found ? report.lines[labelLines[scene.tracks[found.row].label[found.index]]] : undefined);

  /** Where there is no span: a lane's whole name, or that nothing was recorded. @param {MouseEvent} event */
  function background(event) {
    const lane = scene.tracks[rowAt(event)]?.lane;
    if (event.offsetX < scene.gutter) return lane ? [nameOfLane(report, lane.index)] : [];
    const time_s = timeAt(event.offsetX);
    const pause = firstOver(report.pause_end_s, time_s);
    return report.pause_start_s[pause] <= time_s ? [part(seconds(report.pause_s[pause]), "Not recorded")] : [];
  }

  /** Show a span, or centre an event. @param {{start_s: number, end_s: number}} found @param {number} margin */
  function visit({ start_s, end_s }, margin) {
    if (end_s > start_s) show(start_s, end_s, margin);
    else show(start_s - length() / 2, start_s + length() / 2);
  }

  const rowAt = (/** @type {MouseEvent} */ { offsetY }) =>
    offsetY < AXIS ? -1 : Math.floor((offsetY - AXIS + scene.scroll) / ROW);
  const foldAt = (/** @type {MouseEvent} */ event) => {
    const track = scene.tracks[rowAt(event)];
    return event.offsetX < scene.gutter && track && canFold(track) ? track.lane : undefined;
  };
  const groupAt = (/** @type {number} */ x) => Math.max(firstOver(everyTrack[0].start, timeAt(x)) - 1, 0);
  const isOnSteps = (/** @type {MouseEvent} */ { offsetY }) =>
    report.groups > 0 && offsetY < AXIS + Math.max(ROW - scene.scroll, 0);

  gestures(canvas, {
    hover(event) {
      const found = (scene.outlined = under(event));
      const text = found ? describe(view, scene.tracks[found.row], found.index) : background(event);
      if (lineOf(found)) text.push(el("div", "faint", "Click to go to this line"));
      if (text.length) view.tip.show(event, text);
      else view.tip.hide();
      canvas.style.cursor = isOnSteps(event) || foldAt(event) || lineOf(found) ? "pointer" : "";
      paint();
    },
    leave() {
      scene.outlined = null;
      view.tip.hide();
      paint();
    },
    click(event) {
      if (isOnSteps(event) && event.offsetX >= scene.gutter) view.toggle(groupAt(event.offsetX), canvas);
      const [line, lane] = [lineOf(under(event)), foldAt(event)];
      clearTimeout(leaving);
      if (line) leaving = window.setTimeout(() => view.point(line, !view.jump(line)), DOUBLE_CLICK_MS);
      if (!lane) return;
      if (!opened.delete(lane.index)) opened.add(lane.index);
      arrange();
      paint();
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
  gestures(counters.canvas, {
    hover: (event) => counters.hover(event, timeAt(event.offsetX)),
    leave: counters.leave,
    click: () => canvas.focus({ preventScroll: true, ...{ focusVisible: false } }),
    drag(start) {
      const { from } = scene;
      return (event) => pan(from + (start.x - event.x) * perPixel() - scene.from);
    },
  });
  const swipe = (/** @type {WheelEvent} */ event) => {
    if (event.ctrlKey || Math.abs(event.deltaX) <= Math.abs(event.deltaY) || length() >= latest - earliest) return;
    event.preventDefault();
    pan(event.deltaX * perPixel());
  };
  for (const each of [canvas, counters.canvas]) {
    each.addEventListener("dblclick", (event) => {
      clearTimeout(leaving);
      const found = each === canvas && under(event);
      if (found && found.end_s > found.start_s) visit(found, 0.1);
      else if (event.offsetX >= scene.gutter) zoom(0.4, timeAt(event.offsetX));
    });
    wheelZoom(each, (factor, x) => zoom(factor, timeAt(Math.max(x, scene.gutter))));
    each.addEventListener("wheel", swipe, { passive: false });
  }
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
  /** @param {boolean} isWholeName */
  function find(isWholeName) {
    const query = search.value.trim().toLowerCase();
    const isWanted = report.labels.map(([name, kind, , category, domain]) => {
      const isNamed = [name, familyOf(name, kind)].some((each) => each.trim().toLowerCase() === query);
      const isInGroup = [category, domain].some((each) => each?.toLowerCase() === query);
      return isNamed || (!isWholeName && (name.toLowerCase().includes(query) || isInGroup));
    });
    scene.matches = query ? everyTrack.map((track) => matching(track, isWanted)) : null;
    arrange();
    scene.outlined = visited = null;
    const found = (scene.matches ?? []).reduce((all, track) => track.merged.reduce((a, b) => a + b + 1, all), 0);
    fill(status, query ? `${counted(found, "span")}${found ? " · Enter goes to the next" : ""}` : HINT);
    paint();
  }
  search.addEventListener("input", () => find(false));
  view.on("find", () => {
    search.value = view.sought;
    find(true);
    const row = scene.matches?.findIndex((track) => track.start.length > 0) ?? 0;
    scroller.scrollTop = row * ROW - scene.height / 2;
    search.focus({ preventScroll: true });
    scroller.scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
  onKeys(search, {
    Enter(event) {
      scene.outlined = visited = nextMatch(scene.matches ?? [], visited, event.shiftKey ? -1 : 1);
      if (!visited) return;
      scroller.scrollTop = visited.row * ROW - scene.height / 2;
      visit(visited, 1);
    },
  });

  arrange();
  view.on("paint", () => {
    fitGutter();
    paint();
  });
  view.on("selection", () => {
    if (view.selector === canvas) paint();
    else if (view.selection) show(everyTrack[0].start[view.selection[0]], everyTrack[0].end[view.selection[1]], 0.04);
    else showAll();
  });
  const tools = [
    report.labels.length > 0 && search,
    iconButton("−", "Zoom out", further),
    iconButton("+", "Zoom in", closer),
    iconButton("Fit", "Show the whole run", showAll),
  ];
  const bar = el("div", "bar", el("h3", "", "Timeline"), status, ...tools);
  return el("section", "timeline", bar, scroller, counters.node);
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
