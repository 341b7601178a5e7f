/** The widget that draws the report. */

import { el } from "./dom.js";
import { bytesOf, connect } from "./kernel.js";
import { offerModel } from "./link.js";
import { failure, mount } from "./viewer.js";

/** @import { Model } from "./kernel.js" */

// The still is a sibling widget, which may be drawn before or after this one.
const HIDE_STILL = ".jupyter-prof-box:has(.jupyter-prof-report) .widget-html { display: none; }";

/** JupyterLab's plug-in draws the report itself, and takes only the model. */
export const initialize = offerModel;

/** @param {{model: Model, el: HTMLElement}} widget */
export async function render({ model, el: parent }) {
  parent.append(el("style", "", HIDE_STILL));
  try {
    const viewer = await mount(parent, bytesOf(model.get("packed")));
    const disconnect = connect(viewer, model);
    return () => {
      disconnect();
      viewer.dispose();
    };
  } catch (error) {
    parent.append(failure(error));
    console.warn(error);
  }
}
