"""The tests' JupyterLab with our plug-in, and what that adds to the page."""

import re
import shutil
import urllib.request

from browser.jupyter_lab import SETTINGS, Lab, write_notebook
from browser.reports import PATIENCE_MS

# The gutter and the code are separate columns, so a mark belongs to the line at its height.
MARKS = """(root) => {
  const middle = (node) => node.getBoundingClientRect().top + node.getBoundingClientRect().height / 2;
  const marks = [...root.querySelectorAll(".jupyter-prof-mark")];
  return [...root.querySelectorAll(".cm-line")].map((line) => [
    line.textContent.trim(),
    marks.findIndex((mark) => Math.abs(middle(mark) - middle(line)) < 4),
  ]);
}"""

# These come with or without the plug-in.
OTHERS_ERRORS = re.compile(
    "|".join(
        [
            # Notebook 7, as it starts, and on a server where JupyterLab has opened a file.
            r"^TypeError: Cannot read properties of undefined \(reading 'schema'\)\n.*/notebook_core\.",
            r"^Failed to restore the file browser\. Error: Command 'filebrowser:open-path' not registered",
            # ipywidgets, in a notebook that opens with no kernel.
            r"^TypeError: Cannot read properties of null \(reading 'kernel'\)\n.*/jupyterlab-manager/",
            # ipywidgets 7, whose layouts JupyterLab 4 cannot load.
            r"Module @jupyter-widgets/base, version \^1\.\S+ is not registered",
            # JupyterLab, when a kernel restarts.
            r"^Could not restore the debugger state|^Comm not found for comm id",
            # anywidget, if a model takes over two seconds on a busy machine. It goes on to load.
            r"\[anywidget\] Failed to initialize model",
        ]
    )
)


class PluginLab(Lab):
    def __init__(self, chromium, home, settings=SETTINGS, **display):
        super().__init__(chromium, home, settings, plugin=True, **display)

    def own_problems(self):
        return [problem for problem in self.problems if not OTHERS_ERRORS.search(problem)]

    def close(self):
        """Leaves the server as the next test expects it: with no page, no kernel and default settings."""
        if self._context:
            sessions = self._context.request.get(f"{self._url}api/sessions?token={self._token}").json()
            self._context.close()
            self._context = None
            for session in sessions:
                address = f"{self._url}api/sessions/{session['id']}?token={self._token}"
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                opener.open(urllib.request.Request(address, method="DELETE")).close()
        shutil.rmtree(self.home / "jupyter_config_dir/lab/user-settings/jupyter-prof", ignore_errors=True)

    def open_beside(self, name, cells=None):
        """Open a notebook in the same page, with no kernel."""
        if cells:
            write_notebook(self.root / name, cells)
        self.command("docmanager:open", path=name, kernelPreference={"shouldStart": False, "canStart": False})
        self._name = name
        self._wait_until(f"panel.context.path === {name!r} && panel.context.isReady")

    def cell(self, index):
        return self.page.locator(f".jp-Notebook:visible .jp-Cell[data-windowed-list-index='{index}']")

    def editor(self, index):
        return Editor(self.cell(index).locator(".cm-editor"))

    def file_editor(self):
        return Editor(self.page.locator(".jp-FileEditor:visible .cm-editor"))

    def expect_cursor(self, cell, line):
        """In the cell with that index, or with `None` in the current file. Lines count from 1."""
        editor = "panel.content.editor" if cell is None else f"panel.content.widgets?.[{cell}]?.editor"
        check = f"(editor => editor?.hasFocus() && editor.getCursorPosition().line === {line - 1})({editor})"
        self.page.wait_for_function(f"(panel => {check})(jupyterapp.shell.currentWidget)", polling=100)

    def set_source(self, index, text):
        self.page.evaluate(
            "([at, text]) => jupyterapp.shell.currentWidget.content.widgets[at].model.sharedModel.setSource(text)",
            [index, text],
        )


class Editor:
    def __init__(self, root):
        self.root = root
        self.marks = root.locator(".jupyter-prof-mark")
        self.lit = root.locator(".jupyter-prof-lit")

    def line(self, text):
        return self.root.locator(".cm-line", has_text=text).first

    def mark(self, text):
        self.marks.first.wait_for(timeout=PATIENCE_MS)
        return self.marks.nth(next(mark for line, mark in self.root.evaluate(MARKS) if text in line and mark >= 0))

    def expect_marked(self, *lines):
        """Exactly these lines have marks."""
        marked = f"({MARKS})(root).filter(([, mark]) => mark >= 0).map(([line]) => line)"
        same = f"([root, lines]) => JSON.stringify({marked}) === JSON.stringify(lines)"
        try:
            self.root.page.wait_for_function(same, arg=[self.root.element_handle(), lines], polling=100)
        finally:
            assert [line for line, mark in self.root.evaluate(MARKS) if mark >= 0] == list(lines)
