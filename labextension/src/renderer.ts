/** Renders our MIME type. It runs none of the output's code, so it is safe in an untrusted notebook. */

import { type IRenderMime, type IRenderMimeRegistry, MimeModel } from "@jupyterlab/rendermime";
import { Panel, Widget } from "@lumino/widgets";

import { el, sentence } from "../../jupyter_prof/views/viewer/dom.js";
import { type Editor, failure } from "../../jupyter_prof/views/viewer/viewer.js";
import { type Bundle, MIME_TYPE, readCard, readPayload, readStill } from "./output";
import { ReportBox } from "./report-box";

/** Ahead of ipywidgets, at −10, whose output says only "model not found" once its kernel is gone. */
const RANK = -20;

/** What a report needs to know of the place where its element is. */
export interface Surroundings {
  editor(token: string, node: HTMLElement): Editor | undefined;
  hasKernel?(id: string, node: HTMLElement): boolean;
}

export function addRenderer(registry: IRenderMimeRegistry, surroundings: Surroundings): void {
  if (registry.getFactory(MIME_TYPE)) return;
  const createRenderer = () => new ReportRenderer(registry, surroundings);
  registry.addFactory({ safe: true, mimeTypes: [MIME_TYPE], createRenderer }, RANK);
}

export class ReportRenderer extends Panel implements IRenderMime.IRenderer {
  #inView: IntersectionObserver | null = null;

  constructor(
    private readonly registry: IRenderMimeRegistry,
    private readonly surroundings: Surroundings,
  ) {
    super();
    this.addClass("jupyter-prof-output");
  }

  /** The report is drawn when it comes into view. Until then its verdict holds about as much room. */
  async renderModel({ data }: { data: Bundle }): Promise<void> {
    this.#clear();
    try {
      const { token, verdict } = readCard(data);
      this.node.dataset.token = token;
      const waiting = new Widget({ node: el("div", "jupyter-prof-waiting", ...sentence(verdict)) });
      this.addWidget(waiting);
      this.#inView = new IntersectionObserver((entries, observer) => {
        if (!entries.some((entry) => entry.isIntersecting)) return;
        observer.disconnect();
        void this.#draw(data, token).finally(() => waiting.dispose());
      });
      this.#inView.observe(this.node);
    } catch (error) {
      await this.#showStill(data, error);
    }
  }

  override dispose(): void {
    this.#inView?.disconnect();
    super.dispose();
  }

  #clear(): void {
    this.#inView?.disconnect();
    for (const child of [...this.widgets]) child.dispose();
  }

  async #draw(data: Bundle, token: string): Promise<void> {
    const box = new ReportBox(token, (id) => this.surroundings.hasKernel?.(id, this.node) ?? true);
    this.addWidget(box);
    try {
      await box.draw(readPayload(data), this.surroundings.editor(token, this.node));
    } catch (error) {
      if (box.isDisposed) return;
      box.dispose();
      await this.#showStill(data, error);
    }
  }

  async #showStill(data: Bundle, error: unknown): Promise<void> {
    this.addWidget(new Widget({ node: failure(error) }));
    await addSanitized(this, this.registry, ...readStill(data));
  }
}

/** Adds content as JupyterLab would show it in an untrusted notebook. */
export function addSanitized(parent: Panel, registry: IRenderMimeRegistry, type: string, content: string) {
  const renderer = registry.createRenderer(type);
  parent.addWidget(renderer);
  return renderer.renderModel(new MimeModel({ data: { [type]: content }, trusted: false }));
}
