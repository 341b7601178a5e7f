/** Decides whose costs each editor shows: of the reports that have lines in it, the one last run or selected in. */

import type { Cell } from "@jupyterlab/cells";
import type { CodeEditor } from "@jupyterlab/codeeditor";
import type { NotebookPanel } from "@jupyterlab/notebook";

import { type Block, readReport } from "../../jupyter_prof/views/viewer/report.js";
import { View } from "../../jupyter_prof/views/viewer/view.js";
import type { Editor } from "../../jupyter_prof/views/viewer/viewer.js";
import { codeMirrorOf, type Editors } from "./editors";
import { showCosts } from "./gutter";
import { readPayload } from "./output";
import { mayBe, type Origin, type Places, placesOf } from "./places";
import { type Change, type NotebookRuns, type Run, runsOf } from "./runs";

/** A file is known only by the end of its path, so most of a function has to be in it. */
const LEAST_IN_FILE = 0.5;

interface Source extends Places {
  view: View;
  origin?: Origin;
}

export class Heat {
  /** By their owners: a run, or the tab that shows a report. */
  #sources = new Map<object, Source>();
  /** When each owner was last attended to. A saved report that only came into view never was. */
  #ranks = new WeakMap<object, number>();
  #clock = 0;
  #awaited = new WeakSet<Cell>();
  #isScheduled = false;
  #isOn = true;

  constructor(private readonly editors: Editors) {
    const { notebooks, files } = editors;
    const watch = (panel: NotebookPanel) => {
      runsOf(panel).changed.connect(this.#followRuns, this);
      panel.context.model.cells.changed.connect(this.#schedule, this);
      this.#schedule();
    };
    notebooks.forEach(watch);
    notebooks.widgetAdded.connect((_, panel) => watch(panel));
    files?.widgetAdded.connect((_, file) => void file.context.ready.then(() => this.#schedule()));
  }

  set isOn(value: boolean) {
    this.#isOn = value;
    this.#schedule();
  }

  /** For a report in an output. The same one can be in two notebooks, or be shown outside its own. */
  editorOfOutput(token: string, node: HTMLElement): Editor | undefined {
    const panels = this.editors.notebooks.filter((panel) => Boolean(runsOf(panel).find(token)));
    const panel = panels.find((each) => each.node.contains(node)) ?? panels.at(0);
    const run = panel && runsOf(panel).find(token);
    return run && this.#editor(run, { context: panel.context, cell: run.cell });
  }

  /** For a report in a tab of its own. Its costs show until `drop`. A replaced run waits for a selection in it. */
  editorOfTab(tab: object, origin?: Origin): Editor {
    if (!origin) this.prefer(tab);
    return this.#editor(tab, origin);
  }

  prefer(owner: object): void {
    this.#ranks.set(owner, ++this.#clock);
    this.#schedule();
  }

  drop(owner: object): void {
    if (this.#sources.delete(owner)) this.#schedule();
  }

  #editor(owner: object, origin?: Origin): Editor {
    return {
      follow: (view) => {
        if (this.#sources.get(owner)?.view === view || view.selection) this.prefer(owner);
        this.#show(owner, view, origin);
      },
      jump: ({ report }, { block, number }) => this.#jump(report.blocks, report.blocks[block], number, origin),
    };
  }

  #show(owner: object, view: View, origin?: Origin): void {
    if (this.#sources.get(owner)?.view !== view) {
      this.#sources.set(owner, { view, origin, ...placesOf(view.report.blocks, origin) });
    }
    this.#schedule();
  }

  #followRuns(runs: NotebookRuns, { arrived, left }: Change): void {
    for (const run of left) this.drop(run);
    // A report that cannot be read says so itself.
    for (const run of arrived) this.#showNew(runs, run).catch(() => {});
  }

  /** The report may be out of view, and so not drawn. */
  async #showNew(runs: NotebookRuns, run: Run): Promise<void> {
    this.prefer(run);
    const report = await readReport(readPayload(run.bundle));
    if (!runs.holds(run) || this.#sources.has(run)) return;
    this.#show(run, new View(report, document.createElement("div")), { context: runs.context, cell: run.cell });
  }

  #jump(blocks: Block[], block: Block, number: number, origin?: Origin): boolean {
    const { cells, files } = placesOf(blocks, origin);
    const [cell, file] = [cells, files].map((places) => [...places].find(([, own]) => own.includes(block))?.[0]);
    if (cell && origin) return this.editors.jumpToCell(origin.context, cell, block, number);
    return file !== undefined && this.editors.jumpToFile(file, block, number);
  }

  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    requestAnimationFrame(() => {
      this.#isScheduled = false;
      this.#refresh();
    });
  }

  #refresh(): void {
    const rank = ([owner]: [object, Source]) => this.#ranks.get(owner) ?? 0;
    const ranked = [...this.#sources].reverse().sort((a, b) => rank(b) - rank(a));
    const sources = this.#isOn ? ranked.map(([, source]) => source) : [];
    this.editors.notebooks.forEach(({ context, content }) => {
      const own = sources.filter(({ origin }) => origin?.context === context);
      for (const cell of content.widgets) {
        const blocksIn = ({ cells }: Source) => cells.get(cell.model.id);
        if (cell.editor) showFirst(cell.editor, own, blocksIn, 0);
        else if (own.some(blocksIn)) this.#awaitEditor(cell);
      }
    });
    this.editors.files?.forEach(({ context, content }) => {
      const blocksIn = ({ files }: Source) => [...files].find(([file]) => mayBe(file, context.localPath))?.[1];
      if (context.isReady) showFirst(content.editor, sources, blocksIn, LEAST_IN_FILE);
    });
  }

  /** A notebook makes a cell's editor when that comes into view. */
  #awaitEditor(cell: Cell): void {
    if (!this.#awaited.has(cell)) void cell.ready.then(() => this.#schedule());
    this.#awaited.add(cell);
  }
}

type BlocksIn = (source: Source) => Block[] | undefined;

function showFirst(editor: CodeEditor.IEditor, sources: Source[], blocksIn: BlocksIn, least: number): void {
  const [codeMirror, source] = [codeMirrorOf(editor), sources.find(blocksIn)];
  const blocks = source && blocksIn(source);
  if (codeMirror) showCosts(codeMirror, source && blocks ? { view: source.view, blocks, least } : null);
}
