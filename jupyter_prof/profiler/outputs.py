"""Follows what a kernel sends to a cell's output area, so that ours never erases the user's nor lands in a widget."""

from collections.abc import Callable
from typing import Any

OUTPUTS = {"stream", "display_data", "execute_result", "error"}


class OutputArea:
    def __init__(self, shell: Any, on_clear: Callable[[], None]) -> None:
        self._publisher, self._request = shell.display_pub, shell.parent_header
        self._session, self._on_clear = shell.display_pub.session, on_clear
        self._send = self._session.send
        self._capturing_widgets: set[str] = set()
        self._is_clear_pending = False
        self.clears = 0

    @property
    def takes_output(self) -> bool:
        """After `clear_output(wait=True)`, any new output would erase what the user still means to show."""
        return not self._is_clear_pending and not self._capturing_widgets

    def attach(self) -> None:
        self._had_own_send = "send" in vars(self._session)
        self._session.send = self._follow

    def detach(self) -> None:
        if self._session.send != self._follow:
            return
        if self._had_own_send:
            self._session.send = self._send
        else:
            del self._session.send

    def publish(self, kind: str, data: dict[str, str], display_id: str) -> None:
        """Past the display publisher, whose hooks and history belong to the cell."""
        content = {"data": data, "metadata": {}, "transient": {"display_id": display_id}}
        self._send(self._publisher.pub_socket, kind, content, parent=self._request, ident=self._publisher.topic)

    def _follow(self, stream: Any, message: Any, content: Any = None, *arguments: Any, **keywords: Any) -> Any:
        sent = self._send(stream, message, content, *arguments, **keywords)
        if isinstance(sent, dict) and isinstance(sent.get("content"), dict):
            self._notice(sent.get("msg_type") or sent.get("header", {}).get("msg_type"), sent)
        return sent

    def _notice(self, kind: str, message: dict[str, Any]) -> None:
        content = message["content"]
        if kind == "comm_msg":
            self._notice_capture(content)
        elif (
            self._capturing_widgets
            or message.get("parent_header", {}).get("msg_id") != self._request["header"]["msg_id"]
        ):
            return
        elif kind == "clear_output" and content.get("wait"):
            self._is_clear_pending = True
        elif kind == "clear_output" or (kind in OUTPUTS and self._is_clear_pending):
            self._is_clear_pending = False
            self.clears += 1
            self._on_clear()

    def _notice_capture(self, content: dict[str, Any]) -> None:
        """An `Output` widget takes a request's outputs for as long as its `msg_id` names that request."""
        data = content.get("data")
        state = data.get("state") if isinstance(data, dict) else None
        if isinstance(state, dict) and "msg_id" in state:
            (self._capturing_widgets.add if state["msg_id"] else self._capturing_widgets.discard)(content["comm_id"])
