/** The editors of cells and files that are open, and the way to a line in one. */

import type { EditorView } from "@codemirror/view";
import type { JupyterFrontEnd } from "@jupyterlab/application";
import { Notification } from "@jupyterlab/apputils";
import type { Cell } from "@jupyterlab/cells";
import type { CodeEditor } from "@jupyterlab/codeeditor";
import type { CodeMirrorEditor } from "@jupyterlab/codemirror";
import type { IDocumentWidget } from "@jupyterlab/docregistry";
import type { FileEditor, IEditorTracker } from "@jupyterlab/fileeditor";
import type { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";

import type { Block } from "../../jupyter_prof/views/viewer/report.js";
import { keysOf, locate } from "./matching";
import { mayBe, serverPath } from "./places";
import type { Context } from "./runs";

type FileWidget = IDocumentWidget<FileEditor>;

export class Editors {
  constructor(
    private readonly app: JupyterFrontEnd,
    readonly notebooks: INotebookTracker,
    readonly files: IEditorTracker | null,
  ) {}

  /** Brings a cell to the front, in the view of its notebook that was last used. */
  showCell(context: Context, id: string): { panel: NotebookPanel; cell: Cell } | null {
    const isView = (each: NotebookPanel | null) => each?.context === context;
    const panel = [this.notebooks.currentWidget].find(isView) ?? this.notebooks.find(isView);
    const index = panel?.content.widgets.findIndex((cell) => cell.model.id === id) ?? -1;
    if (!panel || index < 0) return null;
    this.app.shell.activateById(panel.id);
    panel.content.deselectAll();
    panel.content.activeCellIndex = index;
    return { panel, cell: panel.content.widgets[index] };
  }

  /** Whether the cell is still there. */
  jumpToCell(context: Context, id: string, block: Block, number: number): boolean {
    const shown = this.showCell(context, id);
    if (!shown) return false;
    const { panel, cell } = shown;
    cell.inputHidden = false;
    void (async () => {
      await panel.content.scrollToCell(cell, "start");
      await cell.ready;
      if (cell.isDisposed || !cell.editor) return;
      panel.content.mode = "edit";
      goTo(cell.editor, block, number);
    })();
    return true;
  }

  /** Whether the file is open, or the server can open it. */
  jumpToFile(file: string, block: Block, number: number): boolean {
    const path = serverPath(file) ?? this.files?.find(({ context }) => mayBe(file, context.localPath))?.context.path;
    if (!path) return false;
    const warn = () => Notification.warning(`${path} could not be opened.`, { autoClose: 5000 });
    this.#openFile(path, block, number).catch(warn);
    return true;
  }

  async #openFile(path: string, block: Block, number: number): Promise<void> {
    const { commands } = this.app;
    const widget: FileWidget | undefined = await commands.execute("docmanager:open", { path, factory: "Editor" });
    // Notebook 7 opens it in another tab of the browser.
    if (!widget) return;
    await Promise.all([widget.context.ready, widget.revealed]);
    if (!widget.isDisposed) goTo(widget.content.editor, block, number);
  }
}

export function codeMirrorOf(editor: CodeEditor.IEditor | null): EditorView | undefined {
  return editor?.isDisposed ? undefined : (editor as CodeMirrorEditor | null)?.editor;
}

function goTo(editor: CodeEditor.IEditor, block: Block, number: number): void {
  const line = locate(block, number, keysOf(editor.model.sharedModel.getSource())) - 1;
  const position = { line, column: Math.max(editor.getLine(line)?.search(/\S/) ?? 0, 0) };
  editor.focus();
  editor.setCursorPosition(position);
  editor.revealPosition(position);
}
