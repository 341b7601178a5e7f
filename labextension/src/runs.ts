/** The runs of each open notebook, as its outputs tell of them. */

import type { ICodeCellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import type { IOutputModel } from "@jupyterlab/rendermime";
import { Signal } from "@lumino/signaling";

import { type Bundle, type Card, MIME_TYPE, readCard } from "./output";

/** As many as the kernel's history holds. */
const MOST_REPLACED = 20;
const SCAN_DELAY_MS = 50;

export type Context = NotebookPanel["context"];

export interface Run extends Card {
  bundle: Bundle;
  /** The id of the cell that showed its report. */
  cell: string;
}

export interface Change {
  /** Without those that the notebook was opened with. */
  arrived: Run[];
  left: Run[];
}

export class NotebookRuns {
  readonly changed = new Signal<this, Change>(this);
  #present = new Map<string, Run>();
  /** Running a cell again replaces its report, and the old one is then wanted for a comparison. */
  #replaced: Run[] = [];
  #read = new WeakMap<IOutputModel, (Card & { bundle: Bundle }) | null>();
  #timer = 0;
  #isLoaded = false;

  constructor(readonly context: Context) {
    void context.ready.then(() => {
      this.#scan();
      this.#isLoaded = true;
    });
    context.model.contentChanged.connect(() => {
      this.#timer ||= setTimeout(() => this.#scan(), SCAN_DELAY_MS);
    });
    context.disposed.connect(() => this.#scan());
  }

  /** The newest first. */
  get all(): Run[] {
    return [...this.#replaced, ...this.#present.values()].reverse().sort((a, b) => b.started_at - a.started_at);
  }

  /** Whether its report is still an output of the notebook. */
  holds(run: Run): boolean {
    return this.#present.has(run.token);
  }

  find(token: string): Run | undefined {
    if (this.#timer) this.#scan();
    return this.#present.get(token);
  }

  #scan(): void {
    clearTimeout(this.#timer);
    this.#timer = 0;
    const [before, now] = [this.#present, new Map<string, Run>()];
    for (const run of this.#inOutputs()) {
      if (!now.has(run.token)) now.set(run.token, Object.assign(before.get(run.token) ?? run, run));
    }
    const added = [...now.values()].filter(({ token }) => !before.has(token));
    const left = [...before.values()].filter(({ token }) => !now.has(token));
    this.#present = now;
    this.#replaced = [...this.#replaced.filter(({ token }) => !now.has(token)), ...left].slice(-MOST_REPLACED);
    if (added.length || left.length) this.changed.emit({ arrived: this.#isLoaded ? added : [], left });
  }

  *#inOutputs(): Generator<Run> {
    if (this.context.isDisposed) return;
    for (const cell of this.context.model.cells) {
      if (cell.type !== "code") continue;
      const { outputs } = cell as ICodeCellModel;
      for (let index = 0; index < outputs.length; index++) {
        const output = outputs.get(index);
        // Asking an output for its data copies that, so each is asked once.
        if (!this.#read.has(output)) this.#read.set(output, reportIn(output));
        const report = this.#read.get(output);
        if (report) yield { ...report, cell: cell.id };
      }
    }
  }
}

function reportIn(output: IOutputModel): (Card & { bundle: Bundle }) | null {
  const bundle = output.type === "stream" ? {} : output.data;
  try {
    return MIME_TYPE in bundle ? { ...readCard(bundle), bundle } : null;
  } catch {
    // The renderer says what is wrong with it.
    return null;
  }
}

const byContext = new WeakMap<Context, NotebookRuns>();

/** Two views of one notebook share their runs. */
export function runsOf({ context }: NotebookPanel): NotebookRuns {
  const runs = byContext.get(context) ?? new NotebookRuns(context);
  byContext.set(context, runs);
  return runs;
}
