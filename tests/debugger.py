"""What a front end's debugger asks of a real kernel, over its control channel."""

import itertools

from kernel import TIMEOUT_S


class Debugger:
    def __init__(self, kernel):
        self.client, self.numbers, self.thread, self.printed = kernel.client, itertools.count(1), None, ""
        self.ask("initialize", clientID="test", adapterID="python", linesStartAt1=True, pathFormat="path")
        self.ask("attach")

    def ask(self, command, **arguments):
        content = {"type": "request", "seq": next(self.numbers), "command": command, "arguments": arguments}
        self.client.control_channel.send(self.client.session.msg("debug_request", content))
        reply = self.client.get_control_msg(timeout=TIMEOUT_S)["content"]
        assert reply["success"], reply
        return reply.get("body")

    def break_at(self, cell, *lines):
        source = {"path": self.ask("dumpCell", code=cell)["sourcePath"]}
        self.ask("setBreakpoints", source=source, breakpoints=[{"line": line} for line in lines])
        self.ask("configurationDone")

    def run(self, cell):
        self.request = self.client.execute(cell, allow_stdin=False)
        return self._wait()

    def go(self, command):
        self.ask(command, threadId=self.thread)
        return self._wait()

    def detach(self):
        self.ask("disconnect", restart=False, terminateDebuggee=False)
        return self._wait()

    def value(self, expression):
        return self.ask("evaluate", expression=expression, frameId=self.frame["id"], context="watch")["result"]

    def _wait(self):
        """The function and the line at which the cell stops next, or its status once it has ended."""
        while True:
            message = self.client.get_iopub_msg(timeout=TIMEOUT_S)
            content = message["content"]
            if content.get("event") == "stopped":
                self.thread = content["body"]["threadId"]
                self.frame = self.ask("stackTrace", threadId=self.thread)["stackFrames"][0]
                return self.frame["name"], self.frame["line"]
            if message["msg_type"] == "stream":
                self.printed += content["text"]
            if content.get("execution_state") == "idle" and message["parent_header"].get("msg_id") == self.request:
                answers = iter(lambda: self.client.get_shell_msg(timeout=TIMEOUT_S), None)
                return next(each["content"]["status"] for each in answers if each["msg_type"] == "execute_reply")
