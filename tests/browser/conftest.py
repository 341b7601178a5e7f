import outside
import pytest

from browser.jupyter_lab import Lab
from browser.plugin_lab import PluginLab
from browser.reports import Report, document


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.is_relative_to(config.rootpath / "tests" / "browser"):
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="package")
def chromium():
    program = outside.require_program("chromium", "chromium-browser", "google-chrome")
    with outside.require_module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A page with the network off, on which any script error fails the test."""
    context = chromium.new_context(offline=True, viewport={"width": 1000, "height": 1200})
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error.stack))
    yield page
    context.close()
    assert not errors


@pytest.fixture
def open_html(page, tmp_path):
    def open_html(html):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    return open_html


@pytest.fixture
def report_of(open_html):
    return lambda recording, **options: Report(open_html(document(recording, **options)))


@pytest.fixture(scope="module")
def lab(chromium, tmp_path_factory):
    outside.require_module("jupyterlab")
    with Lab(chromium, tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="package")
def _server_with_plugin(chromium, tmp_path_factory):
    outside.require_module("jupyterlab")
    with PluginLab(chromium, tmp_path_factory.mktemp("plugin")) as lab:
        yield lab


@pytest.fixture
def plugin(_server_with_plugin):
    """JupyterLab with our plug-in. A console error, or a request beyond the server, fails the test."""
    lab = _server_with_plugin
    lab.problems.clear()
    yield lab
    problems = lab.own_problems()
    lab.close()
    assert not problems, "\n".join(problems)
