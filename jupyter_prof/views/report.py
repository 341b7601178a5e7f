"""Shows a report in the form that suits the front end."""

import sys
import traceback
import uuid
import weakref
from collections.abc import Callable
from typing import Any

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.wording import check_choice
from jupyter_prof.model.collector import collector_held
from jupyter_prof.model.shell import current_shell
from jupyter_prof.model.terminal import encodable
from jupyter_prof.views.card import MIME_TYPE, card
from jupyter_prof.views.page import page
from jupyter_prof.views.payload import payload
from jupyter_prof.views.still import still, verdict
from jupyter_prof.views.text import text_report

VIEWS = ("widget", "html", "plotly", "text")

# With base64, the viewer, the still and the text, each of these keeps a report under 1 MB.
MOST_BYTES = 640_000
MOST_BYTES_TWICE = 260_000
"""For a report that front ends may also save as widget state."""

OnSelect = Callable[[int | None, int | None], None]
"""Takes the first and the last selected step, or `None` twice when the selection is cleared."""

_shown_in: weakref.WeakKeyDictionary[Summary, weakref.ref[object]] = weakref.WeakKeyDictionary()


@collector_held()
def show(summary: Summary, view: str | None = None, on_select: OnSelect | None = None) -> None:
    """`view` is one of `VIEWS`; `None` takes the best for this front end. A bound `on_select` is held weakly."""
    if view is not None:
        check_choice("view", view, VIEWS)
    shell = current_shell()
    if (execution := _execution(shell)) is not None:
        _shown_in[summary] = weakref.ref(execution)
    if view == "plotly":
        _show_figures(summary, shell)
    elif getattr(shell, "kernel", None) is None:
        print(encodable(text_report(summary)))
    elif view == "text":
        _publish({"text/plain": text_report(summary)})
    else:
        _show_in_kernel(summary, view, on_select, getattr(shell, "parent_header", None) or {})


def _execution(shell: Any) -> object:
    """Stands for the cell that is running."""
    return getattr(getattr(shell, "displayhook", None), "exec_result", None)


def would_repeat(summary: Summary) -> bool:
    """Whether it is being formatted as the result of the cell that has just shown it, as after `profiler.stop()`."""
    execution, shown_in = _execution(current_shell()), _shown_in.get(summary)
    if execution is None or shown_in is None or shown_in() is not execution:
        return False
    return any(frame.f_code.co_name == "compute_format_data" for frame, _ in traceback.walk_stack(sys._getframe()))


@collector_held()
def mimebundle(summary: Summary) -> dict[str, Any]:
    """The report without a widget, for `_repr_mimebundle_`."""
    return _lasting(summary, still(summary), payload(summary, MOST_BYTES), uuid.uuid4().hex)


def _lasting(summary: Summary, still_html: str, packed: bytes, token: str) -> dict[str, Any]:
    return {
        "text/html": page(still_html, packed, token),
        "text/plain": text_report(summary),
        MIME_TYPE: card(summary, token),
    }


def _publish(data: dict[str, Any], metadata: dict[str, Any] | None = None) -> None:
    from IPython.display import publish_display_data

    publish_display_data(data, metadata or {})


def _show_figures(summary: Summary, shell: Any) -> None:
    from jupyter_prof.views.figures import figures

    # Outside a kernel the figures open in a browser, so the verdict goes to the terminal.
    sentences = [summary.headline, *(finding.message for finding in summary.verdict), *summary.remarks, summary.change]
    if getattr(shell, "kernel", None) is None:
        print(encodable(text_report(summary)))
    else:
        _publish({"text/plain": "\n".join(filter(None, sentences)), "text/html": verdict(summary)})
    for figure in figures(summary):
        figure.show()


def _show_in_kernel(summary: Summary, view: str | None, on_select: OnSelect | None, request: dict[str, Any]) -> None:
    # nbclient and papermill forbid input. No widget of theirs could ever load, and it would hide the HTML.
    if view == "html" or not request.get("content", {}).get("allow_stdin", True):
        _publish(mimebundle(summary))
        return

    from jupyter_prof.views.widget import LAB_HAS_CONTROLS, Viewer, keep_while_needed, link_for

    sender, still_html, token = request.get("metadata") or {}, still(summary), uuid.uuid4().hex
    cell, execution = sender.get("cellId"), request.get("header", {}).get("msg_id", "")
    if "deletedCells" in sender and (view is None or not LAB_HAS_CONTROLS):
        # JupyterLab and Notebook 7 prefer a widget to HTML even once its kernel is gone, and then show only "model not
        # found". Their outputs share one page, so the HTML is the view and a widget without one is its link.
        widget = link_for(summary, on_select, token, cell, execution)
        _publish(_lasting(summary, still_html, payload(summary, MOST_BYTES), token))
    else:
        packed = payload(summary, MOST_BYTES_TWICE)
        widget = Viewer(summary, on_select, still_html, packed, token)
        data, metadata = widget.display_data()
        _publish(data | _lasting(summary, still_html, packed, token), metadata)
    keep_while_needed(widget, cell, execution)
