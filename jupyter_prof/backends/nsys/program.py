"""The `nsys` program, and the session of its that this process runs in."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from jupyter_prof.contract.errors import OptionError
from jupyter_prof.model.names import NSYS_SESSION

PATIENCE_S = 60.0
_INJECTED = ("NSYS_", "QUADD_", "NVTX_INJECTION", "CUDA_INJECTION", "CUPTI_", "TRACE_START_IMMEDIATELY", "LD_PRELOAD")
_SETTINGS = ("NSYS_TMPDIR", "NSYS_CONFIG_DIRECTIVES")


def find_nsys() -> str:
    """Within a session, the one that began it: another version could not talk to it."""
    if sys.platform != "linux":
        raise OptionError(
            "--nsys needs Linux. Elsewhere, run Nsight Systems yourself and open its report with jp.load."
        )
    beside = Path(os.environ.get("NVTX_INJECTION64_PATH", "/")).parent / "nsys"
    if found := (NSYS_SESSION in os.environ and shutil.which(beside)) or shutil.which("nsys"):
        return os.path.abspath(found)
    raise OptionError("--nsys needs the nsys program. Install NVIDIA Nsight Systems, and put its nsys on the PATH.")


def said(output: str) -> str:
    """The end of what nsys printed, on one line and without its progress bars."""
    return " ".join(re.sub(r"(?m)^\s*\[\d+/\d+\].*$", "", output.replace("\r", "\n")).split())[-400:]


class Command:
    """A call of nsys. It runs on through an interrupt, which would leave the session halfway between two states."""

    def __init__(self, nsys: str, *words: str) -> None:
        variables = {
            name: value for name, value in os.environ.items() if not name.startswith(_INJECTED) or name in _SETTINGS
        }
        # nsys finds its sessions through this folder, and the user's code may have named another since.
        if folder := os.environ.get("NSYS_AGENT_TMP_DIR"):
            variables["TMPDIR"] = folder
        self._name, self._output = words[0], tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [nsys, *words],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env=variables,
            cwd="/",
            start_new_session=True,
        )
        self._text = ""

    def wait(self, patience_s: float | None = None) -> str:
        """Returns what it printed. It can be called again."""
        try:
            status = self._process.wait(patience_s)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
            self._output.close()
            raise RuntimeError(f"nsys {self._name} did not answer within {patience_s:g} s.") from None
        if not self._output.closed:
            with self._output:
                self._output.seek(0)
                self._text = self._output.read()
        if status:
            raise RuntimeError(f"nsys {self._name} ended with status {status}: {said(self._text)}")
        return self._text
