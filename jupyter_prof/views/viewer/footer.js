/** What the reader should know about the numbers: the overhead, the notes, and what a saved report left out. */

import { button, el, fill, sentence } from "./dom.js";
import { counted, seconds, share } from "./format.js";

/** @import { Report } from "./report.js" */

/** @param {Report} report */
export function footer(report) {
  const portion = report.wall_s ? ` (${share(report.overhead_s, report.wall_s)})` : "";
  const isSampled = report.line_exact.includes(0) || report.functions.some((each) => each.has_row && !each.exact);
  const facts = [
    report.overhead_s > 0
      ? `Estimated overhead: ${seconds(report.overhead_s)}${portion}.`
      : report.engine === "line_profiler" && "Times include line_profiler’s own cost, of which there is no estimate.",
    isSampled && "~ is a sampled time, and ≥ a count that is a lower bound.",
    (report.concurrent || report.heat) &&
      `Times add up over ${report.heat ? "processes and threads" : "threads and tasks"}, so shares can exceed 100%.`,
    report.spans_left_out > 0 &&
      `The timeline leaves out ${counted(report.spans_left_out, "span")} of its deepest rows and quietest lanes.`,
  ];
  const loops = report.other_loops.flatMap((loop, i) => [i ? ", " : "Other loops: ", loop]);
  const setup = report.setup.map((each) => el("p", "", each.join(": ")));
  const offer = el("span");
  const node = el(
    "footer",
    "",
    el("p", "", facts.filter(Boolean).join(" "), ...report.facts.flatMap((fact) => [" ", ...sentence(fact)])),
    loops.length > 0 && el("p", "", ...sentence([...loops, ". ", "--step", " chooses one."])),
    ...report.notes.map((note) => el("p", "", ...sentence(note))),
    report.reductions.length > 0 &&
      el("p", "reduced", `This report keeps less detail, to stay small. ${report.reductions.join(" ")} `, offer),
    report.setup.length > 0 &&
      el("details", "", el("summary", "", "Options and versions"), ...setup),
  );

  /** @param {() => Promise<boolean>} load Resolves to whether the kernel still had the profile. */
  function offerDetail(load) {
    const ask = async () => {
      fill(offer, "Waiting for the kernel…");
      if (!(await load())) fill(offer, "The kernel no longer holds this profile.");
    };
    fill(offer, button("link", ask, "Load more detail from the kernel"));
  }

  return { node, offerDetail };
}
