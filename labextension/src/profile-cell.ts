/** Profiles a cell without changing its text: the kernel is told first, and then the cell runs as any other. */

import { type ISessionContext, Notification, showErrorMessage } from "@jupyterlab/apputils";
import type { Cell } from "@jupyterlab/cells";
import { type Notebook, NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";

import { ask, messageOf } from "./kernel";

type RunCells = (notebook: Notebook, cells: Cell[], session: ISessionContext) => Promise<boolean>;

/** The kernel remembers one request for a cell, so a second click would replace the report with a plain run. */
const underWay = new WeakSet<Cell>();

export async function profileCell({ content, sessionContext }: NotebookPanel, options: string): Promise<void> {
  const cell = content.activeCell;
  if (cell?.model.type !== "code" || !cell.model.sharedModel.getSource().trim() || underWay.has(cell)) return;
  underWay.add(cell);
  try {
    if (!sessionContext.hasNoKernel) await sessionContext.ready;
    if (sessionContext.session?.kernel?.status === "busy") {
      Notification.info("The cell will be profiled when the kernel is free.", { autoClose: 3000 });
    }
    await ask(sessionContext, "profile", { cell: cell.model.id, options });
    if (!cell.isDisposed) await run(content, cell, sessionContext);
  } catch (error) {
    void showErrorMessage("The cell was not profiled", messageOf(error));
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
