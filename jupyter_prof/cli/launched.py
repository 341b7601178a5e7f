"""What nsys launches for `launcher.py`. It runs the command, and kills it when the launcher is gone.

It is run by its path and imports nothing of ours. From the socket it gets the standard streams, the command, and then
signals as single bytes. It answers with the command's status.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress


def _obey(line: socket.socket, group: int) -> None:
    with suppress(OSError):
        while order := line.recv(1):
            os.killpg(group, order[0])
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)


def main(address: str) -> None:
    line = socket.socket(socket.AF_UNIX)
    line.connect(address)
    size, (stdin, stdout, stderr), *_ = socket.recv_fds(line, 4, 3)
    command = line.recv(int.from_bytes(size), socket.MSG_WAITALL).split(b"\0")
    if "JPY_PARENT_PID" in os.environ:
        os.environ["JPY_PARENT_PID"] = str(os.getpid())
    # nsys ends a session by a signal to this process alone.
    signal.signal(signal.SIGTERM, lambda *_: line.shutdown(socket.SHUT_RD))
    child = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)
    threading.Thread(target=_obey, args=(line, child.pid), daemon=True).start()
    status = child.wait()
    with suppress(OSError):
        line.sendall(status.to_bytes(2, signed=True))


if __name__ == "__main__":
    main(sys.argv[1])
