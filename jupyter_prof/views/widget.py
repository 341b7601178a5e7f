"""The widgets that tie a report to its kernel."""

import inspect
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import anywidget
import ipywidgets
import traitlets

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.views.bundle import bundle
from jupyter_prof.views.payload import payload

MOST_LIVE_BYTES = 8_000_000
MOST_WIDGETS = 100
LAB_HAS_CONTROLS = not ipywidgets.__version__.startswith("7.")
"""JupyterLab 4 cannot load the built-in widgets of ipywidgets 7, such as the box that holds a `Viewer`."""

OnSelect = Callable[[int | None, int | None], None]


class Link(anywidget.AnyWidget):
    """Draws nothing. It brings the selection from the report that has its token, and sends it full detail on request.

    Widgets live until they are closed, so this one holds the profile weakly.
    """

    _esm = bundle("link")
    token = traitlets.Unicode().tag(sync=True)
    selection = traitlets.List(traitlets.Int(), maxlen=2).tag(sync=True)

    def __init__(self, summary: Summary, on_select: OnSelect | None, **state: Any) -> None:
        super().__init__(**state)
        self.serve(summary, on_select, self.token)
        self.observe(self._report_selection, "selection")
        self.on_msg(self._send_detail)

    def serve(self, summary: Summary, on_select: OnSelect | None, token: str) -> None:
        self._summary = weakref.ref(summary)
        self._on_select = weakref.WeakMethod(on_select) if inspect.ismethod(on_select) else lambda: on_select
        with self.hold_sync():
            self.token, self.selection = token, []

    def _report_selection(self, _change: object) -> None:
        if on_select := self._on_select():
            on_select(*((self.selection[0], self.selection[-1]) if self.selection else (None, None)))

    def _send_detail(self, _widget: object, content: object, _buffers: object) -> None:
        if content == {"type": "detail"}:
            summary = self._summary()
            self.send(content, [payload(summary, MOST_LIVE_BYTES)] if summary else [])

    def parts(self) -> list[Any]:
        """Every widget that has to be closed with this one."""
        return [self, self.layout]

    @property
    def has_profile(self) -> bool:
        return self._summary() is not None

    def let_go(self) -> None:
        """Frees it in the kernel, while its report is still on the page."""
        for part in self.parts():
            part.close()


class Viewer(Link):
    """Draws the report from its own state, since a busy kernel could not answer."""

    _esm = bundle("widget")
    packed = traitlets.Bytes().tag(sync=True)

    def __init__(self, summary: Summary, on_select: OnSelect | None, still: str, packed: bytes, token: str) -> None:
        super().__init__(summary, on_select, packed=packed, token=token)
        # Built-in widgets load where this one cannot, such as offline. The viewer hides the still once it has drawn.
        self._still = ipywidgets.HTML(still)
        self.box = ipywidgets.VBox([self._still, self], _dom_classes=["jupyter-prof-box"])

    def parts(self) -> list[Any]:
        return [self.box, self.box.layout, self._still, self._still.layout, self._still.style, *super().parts()]

    def let_go(self) -> None:
        """A front end that heard of the closing would take the report off the page."""
        for part in self.parts():
            if part.comm:
                part.comm.publish_msg = lambda *_, **__: None
        super().let_go()

    def display_data(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The box's MIME data, and the metadata that Colab needs in order to load anywidget."""
        kind = "application/vnd.jupyter.widget-view+json"
        data, metadata = self._repr_mimebundle_() or ({}, {})
        return {kind: {**data[kind], "model_id": self.box.model_id}}, metadata


class _Shown(NamedTuple):
    widget: Link
    cell: str | None
    """The notebook's id of it, where the front end sends one."""
    execution: str

    def is_replaced_by(self, cell: object, execution: str) -> bool:
        """Running a cell again clears its outputs, but their widgets would stay in the kernel and the browser."""
        return self.cell is not None and self.cell == cell and self.execution != execution


_shown: list[_Shown] = []
"""The oldest first."""


def link_for(summary: Summary, on_select: OnSelect | None, token: str, cell: object, execution: str) -> Link:
    """Takes over a link whose report was replaced, or whose profile is gone: a browser keeps some of each for good."""
    links = [each for each in _shown if each.widget.comm and not isinstance(each.widget, Viewer)]
    replaced = (each for each in links if each.is_replaced_by(cell, execution))
    spare = next(replaced, None) or next((each for each in links if not each.widget.has_profile), None)
    if spare is None:
        return Link(summary, on_select, token=token)
    _shown.remove(spare)
    spare.widget.serve(summary, on_select, token)
    return spare.widget


def keep_while_needed(widget: Link, cell: object, execution: str) -> None:
    """And closes the earlier widgets that no longer are."""
    for each in list(_shown):
        if each.is_replaced_by(cell, execution):
            _shown.remove(each)
            for part in each.widget.parts():
                part.close()
        elif not each.widget.has_profile or len(_shown) >= MOST_WIDGETS:
            _shown.remove(each)
            each.widget.let_go()
    _shown.append(_Shown(widget, cell if isinstance(cell, str) else None, execution))
