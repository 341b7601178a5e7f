import base64
import re
from pathlib import Path

import pytest
from awkward_runs import EDGE_CASES, HOSTILE, hostile
from made_up import training_run

from browser.reports import Report, document, expect
from jupyter_prof.views.packing import Column, pack


def with_payload(text):
    return re.sub(r'(?<=jupyter-prof-payload">)[^<]*', text, document(training_run().recording()))


def test_hostile_names_are_shown_as_written(report_of):
    report = report_of(hostile())
    report.click_step(5, steps=12)
    report.find(".callee.library").click()
    report.timeline.hover(position=report.moment(0.3, row=1))
    for place in (".headline .name", ".ranking", ".source .title", ".row.library", ".tip", "footer"):
        expect(report.find(place, HOSTILE).first).to_be_visible()
    expect(report.ranked.filter(has_text="escapes")).to_contain_text(r"'\x1b[31m \u202e \ud800'")
    for tab, place in (("Flame graph", ".frame"), ("Functions", ".functions code")):
        report.open_tab(tab)
        expect(report.find(place, HOSTILE).first).to_be_visible()
    assert report.page.locator("img[src=x]").count() == 0
    assert report.page.evaluate("window.hacked") is None


@pytest.mark.parametrize("case", EDGE_CASES)
def test_an_awkward_run_gives_a_sensible_report_at_600_pixels(page, report_of, case):
    page.set_viewport_size({"width": 600, "height": 900})
    recording = EDGE_CASES[case]()
    report = report_of(recording)
    if len(recording.steps):
        report.click_step(0, len(recording.steps))
        expect(report.status).to_contain_text("Step 0 ")
    for tab in report.root.get_by_role("tab").all() or [report.find(".headline")]:
        tab.click()
        assert not re.search("NaN|Infinity|undefined|null|false", report.root.inner_text())
        assert page.evaluate("document.documentElement.scrollWidth") <= 600
    assert report.root.bounding_box()["height"] < 700


@pytest.mark.parametrize(
    ("packed", "message"),
    [
        (b"not deflated", "damaged"),
        (pack({"version": 1}), "damaged"),
        (pack({"version": 2}), "needs a newer jupyter_prof"),
        (pack({"version": 1, "span_gap": Column("integer", 10**9, 0, b"")}), "too large"),
    ],
    ids=["noise", "no fields", "newer", "oversized"],
)
def test_an_unreadable_payload_leaves_a_message_above_the_still(open_html, packed, message):
    page = open_html(with_payload(base64.b64encode(packed).decode()))
    expect(page.locator(".jupyter-prof-failure")).to_contain_text(message)
    expect(page.locator(".jupyter-prof-still")).to_be_visible()


@pytest.mark.parametrize("saved", sorted(Path(__file__).with_name("saved").iterdir()), ids=lambda path: path.stem)
def test_the_payload_of_every_release_still_opens(open_html, saved):
    """Each file is `training_run` as that version of the payload held it. Add files, and never change one."""
    report = Report(open_html(with_payload("".join(saved.read_text().split()))))
    report.click_step(14)
    expect(report.ranked.first).to_contain_text("gzip.compress(data)")
    expect(report.ranked.first).to_contain_text("+112 ms")
    report.timeline.hover(position=report.moment(0.9, row=1))
    expect(report.tip).to_contain_text("save_checkpoint")
