"""A line's costliest operators, in the source."""

import re
from dataclasses import replace

from made_up import Run

from browser.reports import expect
from jupyter_prof.model.recording import SpanLabel, Spans


def test_a_line_opens_its_operators_which_follow_the_selection(report_of):
    run = Run()
    for _ in range(30):
        with run.step():
            run.spend(0.1, "y = model(x)")
    recording = run.recording()
    labels = [SpanLabel("aten::mm", "op", detail=shapes) for shapes in ("[2, 2]", "[4, 4]")]
    labels.append(SpanLabel("<b>relu", "op"))
    node = len(recording.nodes) - 1
    rows = [(label, 0, 0, 0.1 * step + 0.03 * label + 0.001, 0.02, node) for step in (3, 4) for label in range(3)]
    report = report_of(replace(recording, labels=tuple(labels), spans=Spans.from_rows(rows)))
    report.source_row("y = model(x)").get_by_role("button", name="aten::mm").click()
    expect(report.find(".row.operator")).to_have_text(["aten::mmop80 ms4", "<b>reluop40 ms2"])
    report.click_step(3)
    expect(report.find(".row.operator").first).to_have_text("aten::mmop40 ms2")
    report.click_step(9)
    expect(report.find(".source")).to_contain_text("No operator was recorded in these steps.")
    report.click_step(4)
    report.open_tab("Spans")
    expect(report.find(".spans .row", "aten::mm")).to_have_text(re.compile(r"^aten::mmop40 ms40 ms"))
