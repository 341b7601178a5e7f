"""The magics, and the hooks that let the shell itself run a profiled cell."""

from typing import Any

from jupyter_prof.backends.nvtx.tools import offer_listener, withdraw_listener
from jupyter_prof.ipython.magics import ProfileMagics

MAGICS_NAME = ProfileMagics.__name__


def load(shell: Any) -> None:
    unload(shell)
    magics = ProfileMagics(shell)
    magics.hooks.install()
    shell.register_magics(magics)
    # A library looks for an NVTX tool only once, and that is usually in a cell before the profiled one.
    offer_listener()


def unload(shell: Any) -> None:
    manager = shell.magics_manager
    magics = manager.registry.pop(MAGICS_NAME, None)
    if magics is None:
        return
    magics.hooks.remove()
    withdraw_listener()
    for table in manager.magics.values():
        for name in [name for name, magic in table.items() if getattr(magic, "__self__", None) is magics]:
            del table[name]
    shell.configurables[:] = [each for each in shell.configurables if each is not magics]
