"""Runs a command under `nsys launch`, and stands in for it: signals, streams and the exit status pass through.

nsys puts what it launches in a session of its own, out of the reach of Jupyter's signals, and copies its output into
the report. So it launches `launched.py`, which takes this process's streams and orders over a socket.
"""

import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jupyter_prof.backends.nsys.program import said
from jupyter_prof.model.names import NSYS_SESSION

DEFAULTS = {("--trace", "-t"): "--trace=cuda,nvtx", ("--wait",): "--wait=primary"}
PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGWINCH")
LOOK_EVERY_S, PATIENCE_S = 0.5, 3.0


class LaunchError(OSError):
    """nsys did not run the command."""


def run_under_nsys(nsys: str, options: Sequence[str], command: Sequence[str]) -> int:
    """Returns the command's status, which is negative if a signal ended it."""
    given = {each.partition("=")[0] for each in options}
    options = [*(option for names, option in DEFAULTS.items() if given.isdisjoint(names)), *options]
    with tempfile.TemporaryFile("w+", errors="replace") as output, socket.socket(socket.AF_UNIX) as listener:
        # A socket's path has about 100 bytes.
        parent = "/tmp" if len(os.fsencode(tempfile.gettempdir())) > 60 else None
        with tempfile.TemporaryDirectory(prefix="jupyter-prof-", dir=parent) as folder:
            listener.bind(address := os.path.join(folder, "launcher"))
            listener.listen()
            inner = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launched.py")), address]
            session = subprocess.Popen(
                [nsys, "launch", f"--session-new=jupyter-prof-{uuid.uuid4().hex[:12]}", *options, *inner],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            while not select.select([listener], [], [], 0.1)[0]:
                if session.poll() is not None:
                    output.seek(0)
                    raise LaunchError(f"nsys launch ended with status {session.returncode}: {said(output.read())}")
        with listener.accept()[0] as line:
            status = _stand_in(line, command)
    # If it is still writing a report, it ends by itself.
    with suppress(subprocess.TimeoutExpired):
        session.wait(PATIENCE_S)
    return status


def _stand_in(line: socket.socket, command: Sequence[str]) -> int:
    def pass_on(number: int, _frame: object = None) -> None:
        with suppress(OSError):
            line.send(bytes([number]))

    def suspend(_number: int, _frame: object) -> None:
        pass_on(signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)
        pass_on(signal.SIGCONT)

    words = b"\0".join(map(os.fsencode, command))
    socket.send_fds(line, [len(words).to_bytes(4)], [0, 1, 2])
    line.sendall(words)
    handlers = {signal.Signals[name]: pass_on for name in PASSED_ON} | {signal.SIGTSTP: suspend}
    # One that is ignored, as under nohup, stays so. But a kernel takes interrupts even from a server that ignores them.
    heard = {each for each in handlers if signal.getsignal(each) != signal.SIG_IGN}
    heard |= {signal.SIGINT} if "JPY_PARENT_PID" in os.environ else set()
    before = {each: signal.signal(each, handlers[each]) for each in heard}
    try:
        server = os.getppid() if os.environ.get("JPY_PARENT_PID") == str(os.getppid()) else None
        while not select.select([line], [], [], LOOK_EVERY_S)[0]:
            if server not in (None, os.getppid()):
                pass_on(signal.SIGKILL)
        with suppress(OSError):
            if answer := line.recv(2):
                return int.from_bytes(answer, signed=True)
        return -signal.SIGKILL
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def ended_like(status: int) -> int:
    """Ends this process by the same signal, if one ended the command."""
    if status < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status


def main(words: list[str]) -> None:
    """For a kernel. Takes the path of nsys, its options, `--` and the command."""
    (installed, *options), command = words[: words.index("--")], words[words.index("--") + 1 :]
    nsys = shutil.which(installed) or shutil.which("nsys")
    try:
        if nsys and NSYS_SESSION not in os.environ:
            sys.exit(ended_like(run_under_nsys(nsys, options, command)))
    except LaunchError as error:
        print(f"jupyter-prof: {error}", file=sys.stderr, flush=True)
    # Jupyter would restart a kernel that fails again and again. In this one, --nsys says what is missing.
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
