/** Ties a viewer to the model of a widget from `views/widget.py`. */

import { LINKING, SEEKING } from "./link.js";

/** @import { Viewer } from "./viewer.js" */

/**
 * The part of anywidget's model that is used here.
 *
 * @typedef {object} Model
 * @property {(name: string) => any} get
 * @property {(name: string, value: unknown) => void} set
 * @property {() => void} save_changes
 * @property {(content: unknown) => void} send
 * @property {(event: string, listener: (...values: any[]) => void) => void} on
 * @property {(event: string, listener: (...values: any[]) => void) => void} off
 * @property {{kernel?: {id: string} | null}} [widget_manager] Only JupyterLab's has a kernel.
 */

/** @param {DataView} view */
export function bytesOf(view) {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/** @param {Viewer} viewer @param {Model} model @returns {() => void} Undoes it. */
export function connect(viewer, model) {
  // The widget moves on to the cell's next report, which a copy of this one can outlive.
  const token = model.get("token");
  const hasMovedOn = () => model.get("token") !== token;
  const follow = () => {
    if (hasMovedOn()) return;
    const steps = model.get("selection");
    viewer.select(steps.length ? steps : null);
  };
  viewer.onSelect = (steps) => {
    if (hasMovedOn()) return;
    model.set("selection", steps ?? []);
    model.save_changes();
  };
  viewer.offerDetail(
    () =>
      new Promise((resolve) => {
        if (hasMovedOn()) return resolve(null);
        const receive = (/** @type {unknown} */ _, /** @type {DataView[]} */ [buffer] = []) => {
          model.off("msg:custom", receive);
          resolve(buffer ? bytesOf(buffer) : null);
        };
        model.on("msg:custom", receive);
        model.send({ type: "detail" });
      }),
  );
  // The reader may have been quicker than the widget.
  if (viewer.selected()) viewer.onSelect(viewer.selected());
  else follow();
  model.on("change:selection", follow);
  const disconnect = () => {
    model.off("change:selection", follow);
    model.off("change:token", disconnect);
  };
  model.on("change:token", disconnect);
  return disconnect;
}

/**
 * Connects to the widget that has the host's token, if there ever is one.
 *
 * @param {Viewer} viewer @param {HTMLElement} host
 * @param {(kernel: string) => boolean} [isOwn] Takes a kernel's id. A copy of a notebook has the original's tokens.
 * @returns {() => void} Undoes it.
 */
export function seekKernel(viewer, host, isOwn = () => true) {
  let disconnect = () => {};
  const seek = () => host.dispatchEvent(new Event(SEEKING, { bubbles: true, composed: true }));
  const link = (/** @type {Event} */ event) => {
    const model = /** @type {CustomEvent<Model>} */ (event).detail;
    const kernel = model.widget_manager?.kernel?.id;
    if (kernel && !isOwn(kernel)) return;
    host.removeEventListener(LINKING, link);
    disconnect = connect(viewer, model);
  };
  host.addEventListener(LINKING, link);
  // A notebook can keep an output off the page while the widget loads.
  host.addEventListener("pointerenter", seek);
  host.addEventListener("focusin", seek);
  seek();
  return () => {
    host.removeEventListener(LINKING, link);
    disconnect();
  };
}
