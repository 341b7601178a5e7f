"""Follows what a kernel sends to a cell's output area, so that ours never splits or erases the user's."""

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

OUTPUTS = {"stream", "display_data", "execute_result", "error", "input_request"}
LONGEST_TURN_S = 0.2


class OutputArea:
    """Keeps one banner in the area, through whatever clears it."""

    def __init__(self, shell: Any, has_banner: bool) -> None:
        self._publisher, self._request = shell.display_pub, shell.parent_header
        self._session, self._has_banner = shell.display_pub.session, has_banner
        self._send, self._had_own_send = self._session.send, "send" in vars(self._session)
        self._process, self._lock = os.getpid(), threading.RLock()
        self._capturing_widgets: set[str] = set()
        self._held_clear: Callable[[], object] | None = None
        self._banner: dict[str, str] = {}
        self._banner_id = ""
        self.is_attached = False

    def attach(self) -> None:
        self.is_attached = True
        self._session.send = self._follow

    def detach(self) -> None:
        """A clear that still waits for output is dropped, or the report would be that output."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        self._let_go()

    def show(self, banner: dict[str, str]) -> None:
        with self._turn():
            if not (self.is_attached and self._has_banner):
                return
            self._banner = banner
            if self._banner_id:
                self._publish("update_display_data")
            else:
                self._place_banner()

    def end_banner(self) -> None:
        """No message removes an output, but an empty one takes no room."""
        with self._turn():
            if self._banner:
                self.show({})
            self._has_banner = False

    def later(self, delay_s: float, action: Callable[[], None]) -> None:
        """On the kernel's output thread. A thread of our own would show in the cell's `threading.enumerate()`.

        The action is a method, and is held weakly: its timer can outlast the run.
        """
        loop, method = self._publisher.pub_socket.io_thread.io_loop, weakref.WeakMethod(action)
        loop.add_callback(loop.call_later, delay_s, lambda: (held := method()) and held())

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Keeps messages in order. A sender can be held up by a full queue that only the waiting thread empties."""
        is_held = self._lock.acquire(timeout=LONGEST_TURN_S)
        try:
            yield
        finally:
            if is_held:
                self._lock.release()

    def _let_go(self) -> None:
        self.end_banner()
        self.is_attached = False
        # If someone has wrapped ours since, it stays, and only passes messages on.
        if self._session.send != self._follow:
            return
        if self._had_own_send:
            self._session.send = self._send
        else:
            del self._session.send

    def _place_banner(self, even_empty: bool = False) -> None:
        if self._has_banner and not self._banner_id and not self._capturing_widgets and (self._banner or even_empty):
            self._banner_id = f"jupyter-prof-{os.urandom(8).hex()}"
            self._publish("display_data")

    def _publish(self, kind: str) -> None:
        """Past the display publisher, whose hooks and history belong to the cell."""
        content = {"data": self._banner, "metadata": {}, "transient": {"display_id": self._banner_id}}
        self._send(self._publisher.pub_socket, kind, content, parent=self._request, ident=self._publisher.topic)

    def _follow(
        self, stream: Any, msg_or_type: Any, content: Any = None, parent: Any = None, *rest: Any, **keywords: Any
    ) -> Any:
        send = partial(self._send, stream, msg_or_type, content, parent, *rest, **keywords)
        if not self.is_attached or os.getpid() != self._process:
            return send()
        kind = msg_or_type
        if isinstance(msg_or_type, dict):
            kind, content = msg_or_type.get("header", {}).get("msg_type"), msg_or_type.get("content")
            parent = msg_or_type.get("parent_header")
        content, parent = (each if isinstance(each, dict) else {} for each in (content, parent))
        is_for_cell = parent.get("header", parent).get("msg_id") == self._request["header"]["msg_id"]
        with self._turn():
            if kind == "comm_msg":
                self._notice_capture(content)
            elif is_for_cell and content.get("execution_state") == "idle":
                self._let_go()
            elif is_for_cell and not self._capturing_widgets and (kind in OUTPUTS or kind == "clear_output"):
                return self._send_to_area(kind, content, send)
        return send()

    def _send_to_area(self, kind: str, content: dict[str, Any], send: Callable[[], object]) -> object:
        if kind == "clear_output" and content.get("wait"):
            # It has no effect until the next output, which must be the cell's own. So it is sent with that.
            self._held_clear = send
            return None
        clear, self._held_clear = self._held_clear, None
        if clear and kind != "clear_output":
            clear()
        if clear or kind == "clear_output":
            self._banner_id = ""
        text = str(content.get("text", "\n"))
        if kind == "stream" and ("\r" in text or not text.endswith("\n")):
            # Placed later, the banner would cut this line in two, and strand a bar that redraws itself. Other cells
            # get no place held, which would stay as an empty output however quick they are.
            self._place_banner(even_empty=True)
        sent = send()
        self._place_banner()
        return sent

    def _notice_capture(self, content: dict[str, Any]) -> None:
        """An `Output` widget takes a request's outputs for as long as its `msg_id` names that request."""
        data = content.get("data")
        state = data.get("state") if isinstance(data, dict) else None
        if isinstance(state, dict) and "msg_id" in state:
            is_capturing = state["msg_id"] == self._request["header"]["msg_id"]
            (self._capturing_widgets.add if is_capturing else self._capturing_widgets.discard)(content["comm_id"])
