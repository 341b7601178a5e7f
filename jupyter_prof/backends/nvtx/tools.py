"""Which NVTX tool this process has: another's, such as Nsight Systems, or else our listener."""

import os
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

from jupyter_prof.contract.context import PACKAGE_FOLDER

DOMAIN = "jupyter_prof"
VARIABLE = "NVTX_INJECTION64_PATH"
"""A library reads it at its first NVTX call, and keeps that tool, or none, for good."""
LISTENER = os.path.join(PACKAGE_FOLDER, "native", f"_listener{EXTENSION_SUFFIXES[0]}")


def _other_than_ours(path: str) -> str:
    """A child of a process that listens inherits the variable, perhaps from another installation."""
    return "" if "jupyter_prof/native/_listener." in path else path


def tool_is_attached() -> bool:
    """Another's. Asking the `nvtx` package instead would settle it on no tool for good."""
    return bool(_other_than_ours(os.environ.get(VARIABLE, "")))


def other_tool() -> str:
    """Its path, or nothing. C code may have set the variable since `os.environ` was read."""
    if tool_is_attached() or os.name != "posix":
        return _other_than_ours(os.environ.get(VARIABLE, ""))
    import ctypes

    getenv = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))
    return _other_than_ours(os.fsdecode(getenv(VARIABLE.encode()) or b""))


def offer_listener() -> bool:
    """Has libraries find the listener from now on, unless they are to find something else. It loads nothing."""
    if os.environ.get("NVTX_DISABLE") or not os.path.exists(LISTENER) or other_tool():
        return False
    # Past `os.environ`, so that code which looks there for a tool, or copies it for a child, finds none.
    os.putenv(VARIABLE, LISTENER)
    return True


def withdraw_listener() -> None:
    """Libraries that have found it keep it."""
    if VARIABLE not in os.environ and not other_tool():
        os.unsetenv(VARIABLE)


@cache
def find_domain() -> Any:
    """`None` where nothing would receive a range."""
    try:
        import nvtx
    except ImportError:
        return None
    # Domains ignore NVTX_DISABLE.
    domain = nvtx.get_domain(DOMAIN) if nvtx.enabled() else None
    return domain if isinstance(domain, nvtx.Domain) else None


def attached_domain() -> Any:
    """Ours, if another's tool would get its ranges. The report has them already, so the listener gets none."""
    return find_domain() if tool_is_attached() else None


def without_surrogates(text: str) -> str:
    """NVTX takes UTF-8, in which the lone surrogates of a file's name have no form."""
    return text.encode(errors="backslashreplace").decode()
