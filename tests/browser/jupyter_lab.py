"""A real JupyterLab of the tests' own, on a free port and with empty settings."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

from browser.reports import PATIENCE_MS, expect

START_PATIENCE_MS = 3 * PATIENCE_MS
TESTS = Path(__file__).parents[1]
PLUGIN = TESTS.parent / "labextension/prebuilt"
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}


def jupyter_environment(home):
    """Keeps Jupyter and IPython out of the user's own settings, and lets kernels import the tests' helpers."""
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    paths = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    return os.environ | {name: str(home / name.lower()) for name in folders} | {"PYTHONPATH": paths}


def write_notebook(path, cells):
    import nbformat

    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=metadata), path)


def _new_workspace():
    return f"lab/workspaces/{secrets.token_hex(4)}"


class Lab:
    """With `plugin`, it has the repository's build of our plug-in. Without, it has none, whatever is installed."""

    def __init__(self, chromium, home, settings=SETTINGS, plugin=False, **display):
        self.home, self.root, self._chromium = home, home / "notebooks", chromium
        self._display = {"viewport": {"width": 1300, "height": 1500}} | display
        self._token, self._context = secrets.token_hex(16), None
        self.problems = []
        """Console errors, and requests beyond the server."""
        self.root.mkdir()
        for name, values in settings.items():
            file = home / "jupyter_config_dir/lab/user-settings" / f"{name}.jupyterlab-settings"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(values))
        if plugin:
            shutil.copytree(PLUGIN, home / "jupyter_path/labextensions/jupyter-prof")
        config = home / "jupyter_config_dir/labconfig/page_config.json"
        config.parent.mkdir(parents=True)
        config.write_text(json.dumps({"disabledExtensions": {"jupyter-prof": not plugin}}))

    def __enter__(self):
        options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
        options += [f"--IdentityProvider.token={self._token}", "--LabApp.extension_manager=readonly"]
        options += ["--JupyterNotebookApp.expose_app_in_browser=True"]
        with (self.home / "server.log").open("w") as log:
            command, environment = [sys.executable, "-m", "jupyterlab", *options], jupyter_environment(self.home)
            self._server = subprocess.Popen(command, cwd=self.root, env=environment, stdout=log, stderr=log)
        try:
            self._url = self._wait_for_url()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._context:
            self._context.close()
        self._server.terminate()
        self._server.wait(60)

    def _wait_for_url(self):
        deadline = time.monotonic() + START_PATIENCE_MS / 1000
        while time.monotonic() < deadline and self._server.poll() is None:
            for file in (self.home / "jupyter_runtime_dir").glob("jpserver-*.json"):
                if (text := file.read_text()).endswith("}"):
                    return json.loads(text)["url"]
            time.sleep(0.1)
        raise RuntimeError((self.home / "server.log").read_text())

    def open(self, name, cells=None, blocked=None, app="lab"):
        """Open a notebook in a fresh browser, after writing its cells. Requests that match `blocked` fail.

        `app` can be "notebook", for Notebook 7.
        """
        if cells:
            write_notebook(self.root / name, cells)
        self._name = name
        self._visit(f"{_new_workspace()}/tree/{name}" if app == "lab" else f"notebooks/{name}", blocked)
        self._wait_until("panel.sessionContext.session?.kernel?.connectionStatus === 'connected'")
        self.call("panel.sessionContext.session.kernel.info.then(() => {})")

    def open_launcher(self):
        self._visit(_new_workspace())
        self.page.locator(".jp-Launcher").wait_for()
        self.page.evaluate("jupyterapp.restored")

    def _visit(self, route, blocked=None):
        if self._context:
            self._context.close()
        self._context = self._chromium.new_context(**self._display)
        self._context.set_default_timeout(START_PATIENCE_MS)
        self.page = self._context.new_page()
        if blocked:
            self.page.route(blocked, lambda route: route.abort())
        self._watch(self.page)
        self.page.goto(f"{self._url}{route}?token={self._token}")

    def _watch(self, page):
        own = (self._url, "ws" + self._url.removeprefix("http"), "blob:", "data:")
        note = self.problems.append
        page.on("pageerror", lambda error: note(error.stack or error.message))
        page.on("console", lambda message: message.type == "error" and note(f"{message.text} {message.location}"))
        page.on("request", lambda request: request.url.startswith(own) or note(request.url))
        page.on("websocket", lambda socket: socket.url.startswith(own) or note(socket.url))

    def _wait_until(self, condition):
        panel = "window.jupyterapp?.shell.currentWidget"
        self.page.wait_for_function(f"(panel => panel?.sessionContext && {condition})({panel})", polling=100)

    def call(self, expression):
        return self.page.evaluate(f"(panel => {expression})(window.jupyterapp.shell.currentWidget)")

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => jupyterapp.commands.execute(name, args).then(() => {})", [name, arguments]
        )

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index)

    def run(self, *indexes):
        for index in indexes:
            self.call(f"panel.content.activeCellIndex = {index}")
            self.command("notebook:run-cell")
        return self.cell(indexes[-1]).locator(".jp-OutputArea")

    def start(self, index):
        """Run a cell without waiting for it."""
        self.call(f"panel.content.activeCellIndex = {index}")
        self.page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")
        return self.cell(index).locator(".jp-OutputArea")

    def expect_output(self, index, text):
        """Widgets' messages can reach the kernel on a thread of their own, so the cell may need a second run."""
        for _ in range(20):
            if self.run(index).inner_text().strip().endswith(text):
                break
        expect(self.cell(index).locator(".jp-OutputArea-output")).to_have_text(text)

    def save(self):
        self.call("panel.context.save()")
        return json.loads((self.root / self._name).read_text(encoding="utf-8"))

    def shut_down_kernel(self):
        self.call("panel.sessionContext.shutdown()")
