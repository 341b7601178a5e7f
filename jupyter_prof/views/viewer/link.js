/** The widget that draws nothing. It and its report load in either order, so each calls out when it is ready. */

/** @import { Model } from "./kernel.js" */

/** A report sends this, and it bubbles. */
export const SEEKING = "jupyter-prof:seeking";
/** The widget answers with this on the report's element, with its model as the `detail`. */
export const LINKING = "jupyter-prof:linking";

export const initialize = offerModel;

/** @param {{model: Model}} widget */
export function offerModel({ model }) {
  const selector = () => `[data-jupyter-prof="${CSS.escape(model.get("token"))}"]`;
  const offer = (/** @type {EventTarget | null} */ host) => {
    if (host instanceof Element && host.matches(selector())) {
      host.dispatchEvent(new CustomEvent(LINKING, { detail: model }));
    }
  };
  const answer = (/** @type {Event} */ event) => offer(event.composedPath()[0]);
  const offerToAll = () => document.querySelectorAll(selector()).forEach(offer);
  offerToAll();
  model.on("change:token", offerToAll);
  addEventListener(SEEKING, answer);
  return () => removeEventListener(SEEKING, answer);
}
