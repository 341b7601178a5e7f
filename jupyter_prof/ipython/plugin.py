"""Answers JupyterLab's plug-in, which calls `answer` from a user expression: see `labextension/src/kernel.ts`.

The plug-in and the kernel can be of different versions, so a request keeps its meaning for good.
"""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_prof.ipython import MAGICS_NAME
from jupyter_prof.model.shell import current_shell

if TYPE_CHECKING:
    from jupyter_prof.analysis.report.summary import Summary


@dataclass(frozen=True)
class Answer:
    fields: dict[str, Any]

    def _repr_json_(self) -> dict[str, Any]:
        return self.fields

    def __repr__(self) -> str:
        return "<Answer>"


def answer(request: str) -> Answer:
    """Takes a JSON object with an `action` and its arguments. The message of what it raises is shown to the user."""
    match json.loads(request):
        case {"action": "profile", "cell": str(cell), "options": str(options)}:
            _profile_next_run(cell, options)
            return Answer({})
        case {"action": "compare", "before": str(before), "after": str(after)}:
            return Answer({"html": _compare(_held(before), _held(after))})
        case {"action": "export", "run": str(run), "name": str(name), "ending": str(ending), "replace": bool(replace)}:
            return Answer(_export(_held(run), name, ending, replace))
    raise ValueError("The kernel's jupyter_prof is older than the plug-in. Upgrade it, and restart the kernel.")


def _profile_next_run(cell: str, options: str) -> None:
    shell: Any = current_shell()
    if MAGICS_NAME not in shell.magics_manager.registry:
        shell.extension_manager.load_extension("jupyter_prof")
    shell.magics_manager.registry[MAGICS_NAME].hooks.requested[cell] = " ".join(options.splitlines())


def _held(token: str) -> Summary:
    from jupyter_prof.views.card import summary_of

    summary = summary_of(token)
    if summary is None:
        raise LookupError("The kernel no longer holds this run. Profile the cell again.")
    return summary


def _compare(before: Summary, after: Summary) -> str:
    from jupyter_prof.analysis.comparison.changes import Difference
    from jupyter_prof.views.comparison import comparison_html

    return comparison_html(Difference(before.totals, after.totals))


def _export(summary: Summary, name: str, ending: str, replace: bool) -> dict[str, Any]:
    """A name that does not say its format gets `ending`."""
    from jupyter_prof.exporting import export
    from jupyter_prof.formats.export.names import format_named_by

    shell: Any = current_shell()
    # The kernel started in the notebook's folder, and a cell may have left it since.
    path = Path(shell.starting_dir, Path(name).expanduser())
    if path.is_dir() or name.endswith(("/", os.sep)):
        raise IsADirectoryError(f"{path} is a folder. Add a name for the file.")
    if format_named_by(path) is None:
        path = path.with_name(path.name + ending)
    is_written = replace or not path.exists()
    if is_written:
        export(summary, path)
    return {"path": str(path), "written": is_written}
