"""An interrupt in the middle of NumPy's import breaks NumPy for the rest of the process, for the user's code too."""

import importlib
import sys
import threading
from contextlib import suppress

LONGEST_WAIT_S = 10
"""The thread could be waiting for an import that the caller is in the middle of."""


def import_numpy() -> None:
    """In a thread of its own, where no signal's handler runs. A failure is left to the import that follows."""
    if "numpy" in sys.modules:
        return
    thread = threading.Thread(target=_try_import, name="jupyter_prof import")
    # No thread can start while the interpreter ends.
    with suppress(RuntimeError):
        thread.start()
        thread.join(LONGEST_WAIT_S)


def _try_import() -> None:
    with suppress(Exception):
        importlib.import_module("numpy")
