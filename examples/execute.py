"""Executes a notebook in a kernel of this Python and prints its profiles as text. The file stays as it is."""

import argparse
import sys
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError


class ThisPython(AsyncKernelManager):
    """The kernel that is installed as `python3` may belong to another environment."""

    @property
    def kernel_spec(self) -> KernelSpec:
        command = [sys.executable, "-m", "ipykernel_launcher", "--log-level=ERROR", "-f", "{connection_file}"]
        return KernelSpec(argv=command, language="python")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebook", type=Path)
    path = parser.parse_args().notebook
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, kernel_manager_class=ThisPython, resources={"metadata": {"path": path.parent}})
    try:
        client.execute()
    except CellExecutionError as error:
        sys.exit(str(error))
    reports = [
        output.data["text/plain"]
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if "jupyter-prof" in output.get("data", {}).get("text/html", "")
    ]
    if not reports:
        sys.exit(f"{path} showed no profile.")
    print(*reports, sep="\n\n")


if __name__ == "__main__":
    main()
