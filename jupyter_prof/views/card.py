"""A report's entry under our own MIME type, which JupyterLab's plug-in renders. `labextension/src/output.ts` reads it.

It holds what the list of runs needs. The plug-in takes the payload from the output's HTML, so that is saved only once.
Saved notebooks hold cards, so a field keeps its meaning for good.
"""

import weakref
from typing import Any

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.views.labels import name_text, sentence

MIME_TYPE = "application/vnd.jupyter-prof.report+json"
VERSION = 1

_by_token: weakref.WeakValueDictionary[str, Summary] = weakref.WeakValueDictionary()


def card(summary: Summary, token: str) -> dict[str, Any]:
    """`token` then stands for this summary in `summary_of`."""
    _by_token[token] = summary
    recording = summary.recording
    return {
        "version": VERSION,
        "token": token,
        "name": name_text(recording.name),
        "started_at": float(recording.provenance.started_at),
        "wall_s": float(recording.wall_s),
        "verdict": sentence(summary.verdict[0].message if summary.verdict else summary.headline),
    }


def summary_of(token: str) -> Summary | None:
    """`None` once nothing holds the profile."""
    return _by_token.get(token)
