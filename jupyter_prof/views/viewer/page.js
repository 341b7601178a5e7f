/** Starts the viewer in the HTML that `views/page.py` writes. */

import { seekKernel } from "./kernel.js";
import { fromBase64 } from "./unpack.js";
import { failure, mount } from "./viewer.js";

/** @param {HTMLElement} host */
export async function start(host) {
  // A front end can run the script again, and a copy of the element can carry an empty viewer.
  if (Reflect.has(host, "jupyterProf")) return;
  Reflect.set(host, "jupyterProf", true);
  host.querySelector(".jupyter-prof-report")?.remove();
  const still = /** @type {HTMLElement} */ (host.querySelector(".jupyter-prof-still"));
  try {
    const viewer = await mount(host, fromBase64(host.querySelector(".jupyter-prof-payload")?.textContent ?? ""));
    still.style.display = "none";
    seekKernel(viewer, host);
  } catch (error) {
    still.before(failure(error));
    console.warn(error);
  }
}
