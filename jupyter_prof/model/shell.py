"""Finds the IPython shell, without importing IPython."""

import sys
from typing import Any


def current_shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def cell_id(shell: Any) -> str:
    """The notebook's id of the cell that is running, where the front end sends one."""
    request = getattr(shell, "parent_header", None) or {}
    return str((request.get("metadata") or {}).get("cellId") or "")
