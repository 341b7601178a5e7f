"""A report on a page, handled as a reader would handle it."""

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.views.report import mimebundle

PATIENCE_MS = 20_000
# Sleeps, so that a busy machine cannot hide the checkpoints.
TRAINING = [
    """%load_ext jupyter_prof
import time
def train_step():
    time.sleep(0.005)
def save_checkpoint():
    time.sleep(0.25)  # compress""",
    """%%profile --nvtx -v profile
for step in range(30):
    train_step()
    if step and step % 7 == 0:
        save_checkpoint()""",
]
CHART_LEFT, CHART_RIGHT, WIDEST_BAR = 54, 6, 56


def html_of(recording):
    return mimebundle(Summary(Totals(recording)))["text/html"]


def document(recording, style=""):
    return f'<!doctype html><meta charset="utf-8"><body style="{style}">{html_of(recording)}'


def expect(locator):
    from playwright import sync_api

    sync_api.expect.set_options(timeout=PATIENCE_MS)
    return sync_api.expect(locator)


class Report:
    def __init__(self, within):
        self.root = within.locator(".jupyter-prof-report .report")
        self.root.wait_for(timeout=PATIENCE_MS)
        self.page = self.root.page
        self.chart = self.find(".steps canvas")
        self.status = self.find(".steps .status")
        self.ranked = self.find(".ranking .row:not(.head)")
        self.timeline = self.find(".lanes canvas")
        self.tip = self.find(".tip")

    def find(self, selector, text=None):
        return self.root.locator(selector, has_text=text)

    def bar(self, step, steps=30):
        pitch = min((self.chart.bounding_box()["width"] - CHART_LEFT - CHART_RIGHT) / steps, WIDEST_BAR)
        return {"x": CHART_LEFT + (step + 0.5) * pitch, "y": 100}

    def click_step(self, step, steps=30):
        self.chart.click(position=self.bar(step, steps))

    def drag_steps(self, first, last, steps=30):
        self.chart.drag_to(self.chart, source_position=self.bar(first, steps), target_position=self.bar(last, steps))

    def open_tab(self, name):
        self.root.get_by_role("tab", name=name).click()

    def source_row(self, text):
        return self.find(".source .row:not(.title)", text)

    def window(self):
        """The seconds at which the timeline's view begins and ends."""
        return tuple(float(self.timeline.get_attribute(f"data-{edge}")) for edge in ("from", "to"))

    def moment(self, time_s, row):
        start_s, end_s = self.window()
        left = float(self.timeline.get_attribute("data-gutter"))
        width = self.timeline.bounding_box()["width"] - left
        return {"x": left + (time_s - start_s) / (end_s - start_s) * width, "y": 28 + 19 * row}
