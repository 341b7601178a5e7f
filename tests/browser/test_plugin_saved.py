"""Files and notebooks that were saved elsewhere, by anyone. None of this has a kernel."""

import base64
import json
import re
import shutil
from pathlib import Path

from awkward_runs import HOSTILE, hostile
from made_up import training_run

from browser.reports import Report, expect
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.profile import Profile
from jupyter_prof.views.card import MIME_TYPE
from jupyter_prof.views.packing import Column, pack
from jupyter_prof.views.report import mimebundle

HERE = Path(__file__).parent
MARKUP = '<img src="data:," onerror="window.hacked = 1"><script>window.hacked = 1</script>'


def bundle_of(recording):
    return mimebundle(Summary(Totals(recording)))


def write_outputs(path, bundles):
    cell = {"cell_type": "code", "execution_count": None, "metadata": {}, "source": "pass"}
    outputs = [{"output_type": "display_data", "metadata": {}, "data": bundle} for bundle in bundles]
    cells = [cell | {"id": f"cell-{index}", "outputs": [output]} for index, output in enumerate(outputs)]
    path.write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}))


def with_payload(bundle, packed):
    text = base64.b64encode(packed).decode()
    return bundle | {"text/html": re.sub(r'(?<=jupyter-prof-payload">)[^<]*', text, bundle["text/html"])}


def output_in_view(plugin, index):
    plugin.call(f"panel.content.scrollToItem({index}, 'start')")
    return plugin.cell(index).locator(".jp-OutputArea-output")


def test_a_strangers_notebook(plugin):
    good = bundle_of(training_run().recording())
    good["text/html"] = MARKUP + good["text/html"]
    card = good[MIME_TYPE]
    refused = [
        (with_payload(good, b"not deflated"), "damaged"),
        (with_payload(good, pack({"version": 1, "blocks": 3})), "damaged"),
        (with_payload(good, pack({"version": 2})), "needs a newer jupyter_prof"),
        (with_payload(good, pack({"version": 1, "cost_s": Column("float", 10**9, 0, b"")})), "too large"),
        (with_payload(good, bytes(7_000_000)), "too large"),
        (good | {MIME_TYPE: card | {"version": 2}}, "needs a newer jupyter_prof"),
        (good | {MIME_TYPE: card | {"token": '"] img'}}, "damaged"),
        (good | {MIME_TYPE: [None]}, "damaged"),
        ({MIME_TYPE: card, "text/plain": good["text/plain"]}, "damaged"),
    ]
    released = base64.b64decode((HERE / "saved/version-1.txt").read_text())
    first_card = {"version": 1, "token": "a1", "name": "", "started_at": 0, "wall_s": 1.5, "verdict": ["Slow."]}
    without_card = {"text/html": good["text/html"]}
    drawn = [bundle_of(hostile()), with_payload(good, released) | {MIME_TYPE: first_card}]
    write_outputs(plugin.root / "stranger.ipynb", [*drawn, *(each for each, _ in refused), without_card, good])
    plugin.open_launcher()
    plugin.open_beside("stranger.ipynb")

    report = Report(output_in_view(plugin, 0))
    expect(report.find(".headline .name")).to_contain_text(HOSTILE)
    last = f"panel.content.widgets[{len(refused) + 3}].node"
    assert plugin.call(f"{last}.querySelector('.jupyter-prof-report')") is None
    plugin.command("jupyter-prof:show-runs")
    expect(plugin.page.locator(".jupyter-prof-run b", has_text=HOSTILE)).to_be_visible()
    report = Report(output_in_view(plugin, 1))
    report.click_step(14)
    expect(report.ranked.first).to_contain_text("+112 ms")

    for index, (_, message) in enumerate(refused, len(drawn)):
        expect(output_in_view(plugin, index)).to_contain_text(
            re.compile(rf"^This report[^.]*{message}.* Only its summary is shown\.[\s\S]*30 steps of")
        )
    expect(output_in_view(plugin, len(refused) + 2).locator(".jupyter-prof-still")).to_contain_text("30 steps of")
    expect(Report(output_in_view(plugin, len(refused) + 3)).find(".headline")).to_contain_text("30 steps of")
    assert plugin.page.locator("img[src=x], img[onerror]").count() == 0
    assert plugin.page.evaluate("window.hacked") is None


def test_a_double_click_opens_a_jprof_file(plugin):
    folder = plugin.root / "profiles"
    folder.mkdir()
    Profile(training_run().recording()).save(folder / "run.jprof")
    whole = (folder / "run.jprof").read_bytes()
    shutil.copy(HERE.parent / "formats/saved/version-1.jprof", folder)
    refused = {
        "empty": (b"", "This is not a .jprof file."),
        "cut": (whole[:200], "This file is damaged."),
        "newer": (whole[:8] + b"\2" + whole[9:], "This file needs a newer jupyter_prof."),
        "bare": (whole.replace(b"VIEW", b"MORE", 1), "This file holds no report."),
    }
    for name, (content, _) in refused.items():
        (folder / f"{name}.jprof").write_bytes(content)
    plugin.open_launcher()
    page, shown = plugin.page, plugin.page.locator(".jupyter-prof-page:visible")
    plugin.command("filebrowser:go-to-path", path="profiles")
    page.locator(".jp-DirListing-item", has_text="run.jprof").dblclick()
    report = Report(shown)
    report.click_step(14)
    expect(report.ranked.first).to_contain_text("gzip.compress(data)")

    shutil.copy(folder / "version-1.jprof", folder / "run.jprof")
    plugin.call("panel.context.revert()")
    expect(report.find(".headline .name")).to_have_text("größe")
    for name, (_, message) in refused.items():
        plugin.command("docmanager:open", path=f"profiles/{name}.jprof")
        expect(shown).to_contain_text(message)
    assert page.evaluate("[...jupyterapp.serviceManager.sessions.running()].length") == 0
