/** Asks for an export's format and file, and keeps the two in step. */

import { Widget } from "@lumino/widgets";

import { el, set } from "../../jupyter_prof/views/viewer/dom.js";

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

export class ExportForm extends Widget {
  readonly #name = set(el("input"), { type: "text" });
  readonly #format = el(
    "select",
    "",
    ...FORMATS.map(([ending, name]) => set(el("option", "", `${name} (${ending})`), { value: ending })),
  );

  constructor(stem: string) {
    super({ node: el("div", "jupyter-prof-form") });
    const [name, format] = [this.#name, this.#format];
    const typed = () => FORMATS.filter(([ending]) => name.value.trim().toLowerCase().endsWith(ending)).at(-1)?.[0];
    name.value = stem + format.value;
    name.addEventListener("input", () => (format.value = typed() ?? format.value));
    format.addEventListener("change", () => {
      name.value = name.value.trim().slice(0, -(typed()?.length ?? 0) || undefined) + format.value;
    });
    this.node.append(el("label", "", "Format", format), el("label", "", "File, beside the notebook", name));
  }

  getValue(): { name: string; ending: string } {
    return { name: this.#name.value.trim(), ending: this.#format.value };
  }
}
