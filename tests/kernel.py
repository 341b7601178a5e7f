"""A real kernel, and what a front end would get from it."""

import os
import re
import sys
from contextlib import nullcontext
from dataclasses import dataclass, field

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager
from warm_kernels import forking

TIMEOUT_S = 150


@dataclass
class Reply:
    status: str = ""
    stdout: str = ""
    stderr: str = ""
    results: list = field(default_factory=list)
    displays: list = field(default_factory=list)
    error: tuple | None = None
    traceback: str = ""
    messages: list = field(default_factory=list)
    payload: list = field(default_factory=list)

    @property
    def report(self):
        return self.displays[-1]["text/plain"]


class ThisPython(KernelManager):
    @property
    def kernel_spec(self):
        return KernelSpec(
            argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"], language="python"
        )


class Kernel:
    def __init__(self, folder, environment=None, manager=ThisPython, is_warm=False):
        folder.mkdir(exist_ok=True)
        self.manager = manager(transport="ipc", ip=str(folder / "k"), connection_file=str(folder / "kernel.json"))
        variables = (
            os.environ
            | {"IPYTHONDIR": str(folder / "ipython"), "OMP_NUM_THREADS": "1", "KINETO_LOG_LEVEL": "6"}
            | (environment or {})
        )
        variables.pop("PYTEST_CURRENT_TEST", None)
        with forking() if is_warm else nullcontext():
            self.manager.start_kernel(cwd=str(folder), env=variables)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(TIMEOUT_S)

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def run(
        self, code, *, cell_id=None, on_message=None, allow_stdin=False, store_history=True, silent=False, in_lab=False
    ):
        content = {"code": code, "silent": silent, "store_history": store_history, "allow_stdin": allow_stdin}
        request = self.client.session.msg("execute_request", content | {"stop_on_error": False, "user_expressions": {}})
        request["metadata"] = {"cellId": cell_id} if cell_id else {}
        request["metadata"] |= {"deletedCells": []} if in_lab else {}
        self.client.shell_channel.send(request)
        reply = Reply()
        while True:
            message = self.client.get_iopub_msg(timeout=TIMEOUT_S)
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            if message["content"].get("execution_state") == "idle":
                break
            _add(reply, message["msg_type"], message["content"])
            if on_message:
                on_message(message)
        # A kernel that was slow to start has been asked more than once whether it is ready, and answers each time.
        answers = iter(lambda: self.client.get_shell_msg(timeout=TIMEOUT_S), None)
        content = next(each["content"] for each in answers if each["msg_type"] == "execute_reply")
        reply.status, reply.payload = content["status"], content.get("payload", [])
        if reply.status == "error" and not reply.error:
            reply.error = content["ename"], content["evalue"]
        return reply

    def check(self, code, **keywords):
        reply = self.run(code, **keywords)
        assert reply.status == "ok", reply.traceback or reply.stderr
        return reply

    def value(self, expression):
        """Of plain data. It leaves no names, history or `Out` behind. `jp` is the package."""
        scope = "globals() | {'jp': __import__('jupyter_prof')}"
        reply = self.check(f"print(ascii(eval({expression!r}, {scope})))", store_history=False)
        return eval(reply.stdout)

    def table(self, name):
        return self.value(f"jp.last().{name}.to_dict('records')")

    def hits(self):
        return {row["source"]: row["hits"] for row in self.table("lines")}


def _add(reply, kind, content):
    reply.messages.append((kind, content))
    if kind == "stream":
        setattr(reply, content["name"], getattr(reply, content["name"]) + content["text"])
    elif kind == "execute_result":
        reply.results.append(content["data"])
    elif kind == "display_data":
        reply.displays.append(content["data"])
    elif kind == "error":
        reply.error = content["ename"], content["evalue"]
        reply.traceback = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))
