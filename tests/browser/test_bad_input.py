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


def saved_by_a_release(name):
    """Add files, and never change one."""
    return with_payload("".join(Path(__file__).with_name("saved").joinpath(f"{name}.txt").read_text().split()))


def test_a_stored_report_with_threads_and_samples_opens_whole(open_html):
    report = Report(open_html(saved_by_a_release("version-1-threads")))
    expect(report.find(".headline")).to_have_text(
        "baseline1.40 s · 30 steps of for step in range(30) · typical step 35 ms"
    )
    expect(report.find(".finding .go")).to_contain_text(["step 12", "In[1]:2", "In[1]:6", "In[1]:4"])
    expect(report.ranked).to_have_text(
        [
            "loss.backward()train · In[1]:2600 ms43%30",
            "rows = parse(x)In[2]:7300 ms21%1",
            "reply = get(url)fetch · In[1]:6waiting300 ms21%30",
            "total += 1tally · In[1]:4sampled~150 ms11%≥30",
        ]
    )
    expect(report.source_row("loss.backward()")).to_contain_text("▸ Tensor.backward600 ms")
    expect(report.find("footer")).to_contain_text(
        re.compile(r"overhead: 14 ms \(1%\).*over threads.*tally was sampled")
    )
    report.timeline.hover(position=report.moment(0.65, row=3))
    expect(report.tip).to_contain_text("Garbage collectionDuration300 ms")
    report.click_step(12)
    expect(report.status).to_have_text("Step 12 · 335 ms · +300 ms (9.6× the typical 35 ms)")
    expect(report.root.get_by_role("tab")).to_have_text(["Source", "Flame graph", "Functions"])
    report.open_tab("Flame graph")
    expect(report.find(".frame", "parse(x)")).to_contain_text("+300 ms")
    report.open_tab("Functions")
    expect(report.find(".functions code")).to_have_text(["train", "fetch", "tally"])


def test_the_first_stored_report_still_opens(open_html):
    report = Report(open_html(saved_by_a_release("version-1")))
    report.click_step(14)
    expect(report.ranked.first).to_contain_text("gzip.compress(data)")
    expect(report.ranked.first).to_contain_text("+112 ms")
    report.timeline.hover(position=report.moment(0.9, row=1))
    expect(report.tip).to_contain_text("save_checkpoint")
