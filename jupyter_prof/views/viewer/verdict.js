/** The sentences that open the report. Each finding selects its steps and points at its line. */

import { button, el, sentence, set } from "./dom.js";
import { groupOf, nameSteps } from "./report.js";
import { seriesOfFinding, swatch } from "./theme.js";

/** @import { Finding, Range } from "./report.js" */
/** @import { View } from "./view.js" */

/** @param {View} view */
export function verdict(view) {
  const { name, headline, findings, remarks, change } = view.report;
  return el(
    "header",
    "",
    el("h2", "headline", name && el("span", "name", name), ...sentence(headline)),
    ...findings.map((finding) => evidenceLink(view, finding)),
    ...remarks.map((remark) => el("p", "remark", ...sentence(remark))),
    change.some(Boolean) && el("p", "change", ...sentence(change)),
  );
}

/** @param {View} view @param {Finding} finding */
function evidenceLink(view, finding) {
  const [{ report }, { message, line, select, function: name }] = [view, finding];
  /** @type {Range | null} */
  const groups = select && [groupOf(report, select[0]), groupOf(report, select[1])];
  const sought = report.labels.length > 0 && name;
  const follow = () => {
    view.select(groups, link);
    // Where there are steps to see, the ranking under them already shows the line.
    if (line >= 0) view.point(report.lines[line], !groups);
    else if (sought && !groups) view.find(sought);
  };
  const place = report.lines[line]?.place ?? (sought && "timeline");
  const target = groups ? nameSteps(report, groups).toLowerCase() : place;
  const link = button(
    "finding",
    follow,
    swatch(seriesOfFinding(report, finding)),
    el("span", "", ...sentence(message)),
    target && el("span", "go", `${target} ›`),
  );
  view.on("settled", () => set(link, { "aria-pressed": view.selector === link }));
  return link;
}
