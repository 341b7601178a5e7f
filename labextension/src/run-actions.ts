/** What the side panel can do with runs. The messages of rejections are for the user. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { Dialog, showDialog } from "@jupyterlab/apputils";
import type { CodeCell } from "@jupyterlab/cells";
import type { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { UUID } from "@lumino/coreutils";
import { Panel, Widget } from "@lumino/widgets";

import { el, set } from "../../jupyter_prof/views/viewer/dom.js";
import type { Editors } from "./editors";
import type { Heat } from "./heat";
import { ask, kernelFor } from "./kernel";
import { addSanitized, ReportRenderer } from "./renderer";
import type { NotebookRuns, Run } from "./runs";
import { stopwatchIcon } from "./styles";

/** The kernel goes by the name's ending: see `formats/export/names.py`. */
const FORMATS = [
  [".jprof", "jupyter_prof"],
  [".html", "Report"],
  [".json", "Chrome trace, for Perfetto"],
  [".speedscope.json", "speedscope"],
  [".pstats", "pstats"],
  [".lprof", "line_profiler"],
  [".folded", "Folded stacks"],
  [".csv", "Table of lines"],
  [".yaml", "YAML"],
];

export class RunActions {
  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly registry: IRenderMimeRegistry,
    private readonly editors: Editors,
    private readonly heat: Heat,
  ) {}

  /** Goes to the report in the notebook or, where that was replaced, opens it in a tab. */
  async open(runs: NotebookRuns, run: Run, title: string): Promise<void> {
    const shown = runs.holds(run) && this.editors.showCell(runs.context, run.cell);
    if (shown) {
      const cell = shown.cell as CodeCell;
      cell.outputHidden = false;
      await shown.panel.content.scrollToCell(cell, "start");
      await cell.ready;
      cell.node.querySelector(`[data-token="${run.token}"]`)?.scrollIntoView({ block: "start" });
      return;
    }
    const origin = { context: runs.context, cell: run.cell };
    const tab: ReportRenderer = new ReportRenderer(this.registry, () => this.heat.editorOfTab(tab, origin));
    tab.disposed.connect(() => this.heat.drop(tab));
    await tab.renderModel({ data: run.bundle });
    this.#showTab(tab, title);
  }

  async compare({ context }: NotebookRuns, before: Run, after: Run, title: string): Promise<void> {
    const { html } = await ask(context.sessionContext, "compare", { before: before.token, after: after.token });
    const comparison = new Panel();
    comparison.addClass("jupyter-prof-comparison");
    await addSanitized(comparison, this.registry, "text/html", html);
    this.#showTab(comparison, title);
  }

  /** Resolves to the file's path in the kernel, or `null` if the user thought better of it. */
  async export({ context }: NotebookRuns, run: Run): Promise<string | null> {
    const session = context.sessionContext;
    kernelFor(session, "export");
    const buttons = [Dialog.cancelButton(), Dialog.okButton({ label: "Export" })];
    const body = new NameForm(run.name.replace(/[^\p{L}\p{N}_-]+/gu, "-") || "profile");
    const { value: name } = await showDialog({ title: "Export the run", body, buttons, focusNodeSelector: "input" });
    if (!name) return null;
    const { path, written } = await ask(session, "export", { run: run.token, name, replace: false });
    if (written) return path;
    const label = /\.ya?ml$/i.test(name) ? "Append" : "Replace";
    const choices = [Dialog.cancelButton(), Dialog.warnButton({ label })];
    const { button } = await showDialog({ title: "The file exists", body: path, buttons: choices, defaultButton: 0 });
    return button.accept ? (await ask(session, "export", { run: run.token, name, replace: true })).path : null;
  }

  #showTab(content: Widget, title: string): void {
    const tab = new Tab(content, title);
    this.app.shell.add(tab, "main");
    if (tab.parent) this.app.shell.activateById(tab.id);
    // Notebook 7 has room for one document.
    else void showDialog({ title, body: tab, buttons: [Dialog.okButton({ label: "Close" })] });
  }
}

class Tab extends Panel {
  constructor(content: Widget, label: string) {
    super();
    this.id = `jupyter-prof-${UUID.uuid4()}`;
    Object.assign(this.title, { label, icon: stopwatchIcon, closable: true });
    this.addClass("jupyter-prof-page");
    this.node.tabIndex = -1;
    this.addWidget(content);
  }

  protected override onActivateRequest(): void {
    this.node.focus();
  }

  protected override onCloseRequest(): void {
    this.dispose();
  }
}

class NameForm extends Widget {
  readonly #name = set(el("input"), { type: "text" });

  constructor(stem: string) {
    super({ node: el("div", "jupyter-prof-form") });
    const options = FORMATS.map(([ending, name]) => set(el("option", "", `${name} (${ending})`), { value: ending }));
    const format = el("select", "", ...options);
    this.#name.value = stem + format.value;
    format.addEventListener("change", () => {
      this.#name.value = this.#name.value.replace(/(\.speedscope)?(\.\w+)?$/, format.value);
    });
    this.node.append(el("label", "", "Format", format), el("label", "", "File, beside the notebook", this.#name));
  }

  getValue(): string {
    return this.#name.value.trim();
  }
}
