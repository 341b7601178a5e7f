/** The viewer inside a Lumino widget. */

import { Widget } from "@lumino/widgets";

import { seekKernel } from "../../jupyter_prof/views/viewer/kernel.js";
import { type Editor, mount } from "../../jupyter_prof/views/viewer/viewer.js";

export class ReportBox extends Widget {
  #undo = () => {};

  /** With a `token`, the report hands its selection to the kernel's widget of that token, if there is one. */
  constructor(
    private readonly token = "",
    private readonly isOwnKernel?: (id: string) => boolean,
  ) {
    super();
    if (token) this.node.dataset.jupyterProf = token;
  }

  /** Call it once. It rejects if the payload cannot be read. */
  async draw(packed: Uint8Array, editor?: Editor): Promise<void> {
    const viewer = await mount(this.node, packed, {
      follow: (view) => this.isDisposed || editor?.follow(view),
      jump: (view, place) => editor?.jump(view, place) ?? false,
    });
    if (this.isDisposed) return viewer.dispose();
    const unlink = this.token ? seekKernel(viewer, this.node, this.isOwnKernel) : null;
    this.#undo = () => {
      unlink?.();
      viewer.dispose();
    };
  }

  override dispose(): void {
    if (!this.isDisposed) this.#undo();
    super.dispose();
  }
}
