"""Shows a report in the form that suits the front end."""

import sys
from collections.abc import Callable
from typing import Any

from jupyter_prof.analysis.summary import Summary
from jupyter_prof.views.text import text_report

OnSelect = Callable[[int | None, int | None], None]
"""Takes the first and the last selected step, or `None` twice when the selection is cleared."""


def show(summary: Summary, view: str | None = None, on_select: OnSelect | None = None) -> None:
    """`view` is `"widget"`, `"html"`, `"plotly"` or `"text"`; `None` takes the best for this front end."""
    if view == "plotly":
        from jupyter_prof.views.figures import figures

        for figure in figures(summary):
            figure.show()
    elif _kernel() is None:
        print(text_report(summary))
    else:
        from IPython.display import publish_display_data

        publish_display_data(mimebundle(summary))


def mimebundle(summary: Summary) -> dict[str, Any]:
    """The report without a widget, for `_repr_mimebundle_`."""
    return {"text/plain": text_report(summary)}


def _kernel() -> Any:
    ipython = sys.modules.get("IPython")
    return getattr(ipython.get_ipython(), "kernel", None) if ipython else None
