"""The report of a run whose old steps are in buckets."""

import numpy as np
from made_up_folds import STEPS, fold, long_run

from browser.reports import expect


def test_a_bucket_is_selected_whole_and_a_kept_step_alone(report_of):
    report = report_of(fold(long_run(save=2.0 * (np.arange(STEPS) == 777))))
    expect(report.status).to_contain_text("folded steps are at their mean")
    report.click_step(5050, STEPS)
    expect(report.status).to_contain_text("Steps 4992–5119 · 3.8")
    expect(report.status).to_contain_text("30 ms a step · typical · the longest 3")
    report.find(".finding", "Step 777").click()
    expect(report.status).to_contain_text("Step 777 · 2.03 s")
    expect(report.ranked.first).to_contain_text("save()")
