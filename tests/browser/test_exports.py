"""The report with no kernel and no network."""

import subprocess
import sys
from html import escape

import outside
from made_up import training_run

from browser.jupyter_lab import jupyter_environment, write_notebook
from browser.reports import TRAINING, Report, expect, html_of


def test_nbconvert_executes_and_exports_a_whole_report(page, tmp_path):
    outside.require_module("nbconvert")
    write_notebook(tmp_path / "run.ipynb", TRAINING)
    command = [sys.executable, "-m", "nbconvert", "--execute", "--to", "html", "run.ipynb"]
    subprocess.run(command, cwd=tmp_path, env=jupyter_environment(tmp_path), check=True)
    page.goto((tmp_path / "run.html").as_uri())
    report = Report(page)
    report.click_step(14)
    expect(report.ranked.first).to_contain_text("# compress")


def test_the_html_is_interactive_alone_in_a_sandboxed_frame(open_html):
    frame = escape(html_of(training_run().recording()))
    page = open_html(
        f'<meta charset="utf-8"><iframe sandbox="allow-scripts" width=900 height=900 srcdoc="{frame}"></iframe>'
    )
    report = Report(page.frame_locator("iframe"))
    report.click_step(14)
    expect(report.ranked.first).to_contain_text("gzip.compress")


def test_two_reports_on_a_page_are_independent(open_html):
    page = open_html('<meta charset="utf-8">' + html_of(training_run().recording()) * 2)
    first, second = map(Report, page.locator("[data-jupyter-prof]").all())
    first.click_step(14)
    expect(first.status).to_contain_text("Step 14 ")
    expect(second.status).to_contain_text("Click a step")
