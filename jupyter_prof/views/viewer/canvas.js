/** What the two canvases share: sharp pixels, round ticks, and telling a click from a drag. */

const DRAG_PIXELS = 4;

/**
 * Size the canvas for the screen and clear it.
 *
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
export function blank(canvas, width, height) {
  const scale = devicePixelRatio;
  const [columns, rows] = [Math.round(width * scale), Math.round(height * scale)];
  if (canvas.width !== columns || canvas.height !== rows) {
    Object.assign(canvas, { width: columns, height: rows });
    canvas.style.height = `${height}px`;
  }
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.setTransform(scale, 0, 0, scale, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.textBaseline = "middle";
  pen.textAlign = "left";
  return pen;
}

/**
 * At most `most` round values from `low` to `high`.
 *
 * @param {number} low @param {number} high @param {number} most
 */
export function ticks(low, high, most, smallestInterval = 1e-9) {
  const rough = Math.max((high - low) / Math.max(most, 1), smallestInterval);
  const power = 10 ** Math.floor(Math.log10(rough));
  const interval = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / interval);
  const length = Math.floor(high / interval) - first + 1;
  return { interval, values: Array.from({ length }, (_, i) => (first + i) * interval) };
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(value, high));
}

/**
 * @typedef {object} Gestures
 * @property {(event: PointerEvent) => void} hover
 * @property {() => void} leave
 * @property {(event: PointerEvent) => void} click
 * @property {(start: PointerEvent) => (event: PointerEvent, isDone: boolean) => void} drag
 */

/** @param {HTMLElement} canvas @param {Gestures} on */
export function gestures(canvas, on) {
  /** @type {{start: PointerEvent, move?: ReturnType<Gestures["drag"]>} | null} */
  let press = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    // An event's offset is worked out when first read, and the page may have moved by then.
    void event.offsetX;
    press = { start: event };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!press) return on.hover(event);
    if (!press.move && Math.hypot(event.x - press.start.x, event.y - press.start.y) >= DRAG_PIXELS) {
      on.leave();
      press.move = on.drag(press.start);
    }
    press.move?.(event, false);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (press?.move) press.move(event, true);
    else if (press) on.click(event);
    press = null;
  });
  canvas.addEventListener("pointercancel", () => (press = null));
  canvas.addEventListener("pointerleave", on.leave);
  // The notebook would take the focus for its cell, or begin a selection of text or of cells.
  canvas.addEventListener("mousedown", (event) => {
    if (event.button !== 0) return;
    event.preventDefault();
    canvas.focus({ preventScroll: true, ...{ focusVisible: false } });
  });
}

/**
 * Zoom on a pinch, or on the wheel with Ctrl or ⌘. The plain wheel always scrolls the notebook.
 *
 * @param {HTMLElement} canvas @param {(factor: number, x: number, event: WheelEvent) => void} zoom
 */
export function wheelZoom(canvas, zoom) {
  const onWheel = (/** @type {WheelEvent} */ event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(clamp(event.deltaY * (event.deltaMode ? 30 : 1), -50, 50) / 100), event.offsetX, event);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
