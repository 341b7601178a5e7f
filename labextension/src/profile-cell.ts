/** Profiles a cell without changing its text: the kernel is told first, and then the cell runs as any other. */

import { type ISessionContext, showErrorMessage } from "@jupyterlab/apputils";
import type { Cell } from "@jupyterlab/cells";
import { type Notebook, NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";

import { ask, Dropped, messageOf } from "./kernel";

type RunCells = (notebook: Notebook, cells: Cell[], session: ISessionContext) => Promise<boolean>;

/** The kernel remembers one request for a cell, so a second click would replace the report with a plain run. */
const underWay = new WeakSet<Cell>();

export async function profileCell({ content, sessionContext }: NotebookPanel, options: string): Promise<void> {
  const cell = content.activeCell;
  if (cell?.model.type !== "code" || !cell.model.sharedModel.getSource().trim() || underWay.has(cell)) return;
  underWay.add(cell);
  let running: Promise<boolean> | undefined;
  const start = () => (running ??= cell.isDisposed ? undefined : run(content, cell, sessionContext));
  try {
    if (!sessionContext.hasNoKernel) await sessionContext.ready;
    // A busy kernel answers late, and the cell has to keep its place ahead of those that are run meanwhile.
    const isBusy = sessionContext.session?.kernel?.status === "busy";
    await ask(sessionContext, "profile", { cell: cell.model.id, options }, isBusy ? start : undefined);
    await start();
  } catch (error) {
    // A queued cell is dropped with its request, and looks as any dropped cell does.
    if (!(running && error instanceof Dropped)) void showErrorMessage("The cell was not profiled", messageOf(error));
  } finally {
    underWay.delete(cell);
  }
}

function run(notebook: Notebook, cell: Cell, session: ISessionContext): Promise<boolean> {
  const { runCells } = NotebookActions as { runCells?: RunCells };
  if (runCells) return runCells(notebook, [cell], session);
  // JupyterLab 4.0 can run only the selected cells.
  notebook.deselectAll();
  notebook.activeCellIndex = notebook.widgets.indexOf(cell);
  return NotebookActions.run(notebook, session);
}
