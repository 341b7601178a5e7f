/** What the side panel can do with runs. The messages of rejections are for the user. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { Dialog, showDialog } from "@jupyterlab/apputils";
import type { CodeCell } from "@jupyterlab/cells";
import type { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { UUID } from "@lumino/coreutils";
import { Panel, type Widget } from "@lumino/widgets";

import type { Editors } from "./editors";
import { ExportForm } from "./export-form";
import type { Heat } from "./heat";
import { ask, kernelFor } from "./kernel";
import { addSanitized, ReportRenderer } from "./renderer";
import type { NotebookRuns, Run } from "./runs";
import { stopwatchIcon } from "./styles";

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
      this.heat.prefer(run);
      cell.outputHidden = false;
      await shown.panel.content.scrollToCell(cell, "start");
      await cell.ready;
      cell.node.querySelector(`[data-token="${run.token}"]`)?.scrollIntoView({ block: "start" });
      return;
    }
    const origin = { context: runs.context, cell: run.cell };
    const tab: ReportRenderer = new ReportRenderer(this.registry, { editor: () => this.heat.editorOfTab(tab, origin) });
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
    const body = new ExportForm(run.name.replace(/[^\p{L}\p{N}_-]+/gu, "-") || "profile");
    const { value } = await showDialog({ title: "Export the run", body, buttons, focusNodeSelector: "input" });
    if (!value?.name) return null;
    const write = (replace: boolean) => ask(session, "export", { run: run.token, ...value, replace });
    const { path, written } = await write(false);
    if (written) return path;
    const label = /\.ya?ml$/i.test(path) ? "Append" : "Replace";
    const choices = [Dialog.cancelButton(), Dialog.warnButton({ label })];
    const { button } = await showDialog({ title: "The file exists", body: path, buttons: choices, defaultButton: 0 });
    return button.accept ? (await write(true)).path : null;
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
