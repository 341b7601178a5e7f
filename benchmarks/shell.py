"""An IPython in this process, whose cells can take the time with `stamp()`."""

import contextlib
import io
import time


class Shell:
    def __init__(self, setup, **arguments):
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config

        self.shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), **arguments)
        self.stamps = []
        self.shell.user_ns["stamp"] = lambda: self.stamps.append(time.perf_counter())
        self.execute("%load_ext jupyter_prof")
        self.execute(setup)

    def execute(self, code):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            self.shell.run_cell(code, store_history=True).raise_error()
