/** The side panel that lists the runs of the current notebook. */

import type { INotebookTracker } from "@jupyterlab/notebook";
import { Widget } from "@lumino/widgets";

import { button, el, fill, refill, sentence, set } from "../../jupyter_prof/views/viewer/dom.js";
import { seconds } from "../../jupyter_prof/views/viewer/format.js";
import { messageOf } from "./kernel";
import type { RunActions } from "./run-actions";
import { type NotebookRuns, type Run, runsOf } from "./runs";
import { stopwatchIcon } from "./styles";

const BUTTON = "jupyter-prof-button";

export class RunsPanel extends Widget {
  #runs: NotebookRuns | null = null;
  /** The tokens of the runs to compare, in the order in which they were ticked. */
  #ticked: string[] = [];
  readonly #list = el("ul");
  readonly #status = set(el("p", "jupyter-prof-status"), { role: "status" });
  readonly #compare = button(BUTTON, () => this.#compareTicked(), "Compare");

  constructor(
    notebooks: INotebookTracker,
    private readonly actions: RunActions,
  ) {
    super({ node: el("section", "jupyter-prof-runs") });
    this.id = "jupyter-prof-runs";
    Object.assign(this.title, { icon: stopwatchIcon, caption: "Profiler Runs" });
    this.node.ariaLabel = this.title.caption;
    this.node.append(el("header", "", el("h2", "", this.title.caption), this.#compare), this.#status, this.#list);
    const follow = () => {
      const panel = notebooks.currentWidget;
      this.#runs?.changed.disconnect(this.#draw, this);
      this.#runs = panel && runsOf(panel);
      this.#runs?.changed.connect(this.#draw, this);
      fill(this.#status);
      this.#draw();
    };
    notebooks.currentChanged.connect(follow);
    follow();
  }

  protected override onAfterShow(): void {
    this.#draw();
  }

  #draw(): void {
    if (!this.isVisible) return void fill(this.#list);
    const runs = this.#runs;
    const all = runs?.all ?? [];
    this.#ticked = this.#ticked.filter((token) => all.some((run) => run.token === token));
    this.#compare.disabled = this.#ticked.length !== 2;
    this.#compare.title = this.#compare.disabled ? "Tick two runs" : "Compare the ticked runs";
    const hint = runs ? "No runs yet. Use a cell’s stopwatch, or %%profile." : "Open a notebook to see its runs.";
    refill(this.#list, runs && all.length ? all.map((run) => this.#row(runs, run)) : [el("li", "", hint)]);
  }

  #row(runs: NotebookRuns, run: Run): HTMLElement {
    const tick = set(el("input"), { type: "checkbox", "data-key": `tick ${run.token}` });
    tick.checked = this.#ticked.includes(run.token);
    tick.addEventListener("change", () => {
      this.#ticked = [...this.#ticked.filter((token) => token !== run.token), ...(tick.checked ? [run.token] : [])];
      this.#ticked = this.#ticked.slice(-2);
      this.#draw();
    });
    const open = () => this.#report(this.actions.open(runs, run, nameOf(run)));
    const save = () => this.#report(this.actions.export(runs, run).then((path) => path && `Exported to ${path}`));
    const when = [run.name && clockTime(run), !runs.holds(run) && "replaced"];
    return el(
      "li",
      "jupyter-prof-run",
      el("label", "", tick, el("b", "", nameOf(run)), el("span", "jupyter-prof-duration", seconds(run.wall_s))),
      el("p", "", ...sentence(run.verdict)),
      el(
        "footer",
        "",
        set(button(BUTTON, open, "Open"), { "data-key": `open ${run.token}` }),
        set(button(BUTTON, save, "Export…"), { "data-key": `export ${run.token}` }),
        el("span", "", when.filter(Boolean).join(" · ")),
      ),
    );
  }

  #compareTicked(): void {
    const [after, before] = this.#runs?.all.filter(({ token }) => this.#ticked.includes(token)) ?? [];
    if (!this.#runs || !before) return;
    this.#report(this.actions.compare(this.#runs, before, after, `${nameOf(before)} → ${nameOf(after)}`));
  }

  /** Says how an action ended: with its text, if it gives one, or its error. */
  #report(action: Promise<unknown>): void {
    const isBusy = this.#runs?.context.sessionContext.session?.kernel?.status === "busy";
    fill(this.#status, isBusy && "Waiting for the kernel…");
    action.then(
      (outcome) => fill(this.#status, typeof outcome === "string" && outcome),
      (error) => fill(this.#status, el("span", "jupyter-prof-error", messageOf(error))),
    );
  }
}

function nameOf(run: Run): string {
  return run.name || `Run ${clockTime(run)}`.trim();
}

function clockTime({ started_at }: Run): string {
  const date = new Date(1000 * started_at);
  if (!started_at) return "";
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}
