"""Finds the IPython shell, without importing IPython."""

import sys
from typing import Any


def current_shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None
