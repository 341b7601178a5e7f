"""The exports whose readers are web pages, with the network off."""

import json
from dataclasses import replace
from pathlib import Path

import outside
import pytest
from awkward_runs import HOSTILE
from made_up import training_run
from random_runs import loaded_trace, random_recording

from browser.reports import Report, expect
from jupyter_prof.profile import Profile
from jupyter_prof.views.bundle import bundle

ROOT = Path(__file__).parents[2]
SPEEDSCOPE = ROOT / "node_modules" / "speedscope" / "dist" / "release"


def test_the_html_file_is_a_whole_report(page, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    Profile(training_run().recording(name=f"</title>{HOSTILE} é")).export(tmp_path / "run.html")
    page.goto((tmp_path / "run.html").as_uri())
    report = Report(page)
    report.click_step(14)
    expect(report.ranked.first).to_contain_text("gzip.compress")
    assert page.title() == f"</title>{HOSTILE} é"
    assert not page.evaluate("window.hacked")
    assert [url for url in requests if not url.startswith(("blob:", "data:"))] == [page.url]


@pytest.mark.parametrize("is_kept", [False, True], ids=["saved now", "saved by the first release"])
def test_a_page_draws_a_jprof_file_by_the_recipe_in_the_docs(is_kept, open_html, tmp_path):
    path = ROOT / "tests" / "formats" / "saved" / "version-1.jprof" if is_kept else tmp_path / "run.jprof"
    Profile(training_run().recording()).save(tmp_path / "run.jprof")
    recipe = (ROOT / "docs" / "format.md").read_text("utf-8").partition("```js\n")[2].partition("```")[0]
    page = open_html('<!doctype html><meta charset="utf-8"><input type="file">')
    page.set_input_files("input", path)
    page.evaluate(
        f"""async (viewer) => {{
            {recipe}
            const address = URL.createObjectURL(new Blob([viewer], {{ type: "text/javascript" }}));
            const {{ mount }} = (await import(address)).default;
            const file = new Uint8Array(await document.querySelector("input").files[0].arrayBuffer());
            await mount(document.body, payloadOf(file));
        }}""",
        bundle("viewer"),
    )
    report = Report(page)
    report.click_step(14)
    expect(report.ranked.first).to_contain_text("gzip.compress")


@pytest.fixture
def open_in_speedscope(page, tmp_path):
    """Gives the file. The app shows an alert or an error page for one that it refuses."""
    if not SPEEDSCOPE.is_dir():
        outside.missing("speedscope, which `npm ci` installs", "speedscope")

    def open_in_speedscope(recording, name, title):
        Profile(replace(recording, name=title)).export(tmp_path / name)
        page.goto((SPEEDSCOPE / "index.html").as_uri())
        page.set_input_files("input[type=file]", tmp_path / name)
        expect(page).to_have_title(f"{title} - speedscope")
        return tmp_path / name

    return open_in_speedscope


def test_speedscope_adds_up_functions_and_lines(open_in_speedscope, page):
    open_in_speedscope(training_run().recording(), "run.speedscope.json.gz", "training")
    page.keyboard.press("3")
    for name, total in (("train_step", "900.00ms"), ("loss.backward()", "600.00ms")):
        expect(page.locator("tr", has_text=name).filter(has_not_text="train_step(x)")).to_contain_text(total)
    page.keyboard.press("n")
    expect(page.locator("tr", has_text="save_checkpoint")).to_contain_text("448.00ms")
    expect(page.get_by_text("MainThread: timeline").first).to_be_visible()


def test_speedscope_reads_folded_stacks(open_in_speedscope, page):
    open_in_speedscope(training_run().recording(), "run.folded", "run.folded")
    page.keyboard.press("3")
    expect(page.locator("tr", has_text="train_step (Cell In[1]:6)")).to_contain_text("600,000")


@pytest.mark.parametrize("recording", [random_recording(5), loaded_trace()], ids=["any names", "spans alone"])
def test_speedscope_takes_what_its_schema_allows(recording, open_in_speedscope):
    path = open_in_speedscope(recording, "run.speedscope.json", "run")
    schema = json.loads((SPEEDSCOPE / "file-format-schema.json").read_bytes())
    outside.require_module("jsonschema").validate(json.loads(path.read_bytes()), schema)
