"""Real kernels, forked from a process that has done the slow imports. That saves two of a kernel's three seconds."""

import atexit
import functools
import importlib
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from unittest import mock

import psutil

IMPORTED = ("ipykernel.kernelapp", "ipykernel.debugger", "pandas", "jupyter_prof.profile")


class Forked:
    """What jupyter_client needs of a `Popen`. The exit status is not known."""

    stdin = stdout = stderr = None

    def __init__(self, command, cwd, env, **_):
        server = _server(env["OMP_NUM_THREADS"])
        print(json.dumps([command[3:], cwd, env]), file=server.stdin, flush=True)
        self._process = psutil.Process(int(server.stdout.readline()))
        self.pid = self._process.pid

    def poll(self):
        return None if self._process.is_running() else 0

    def wait(self):
        self._process.wait()
        return 0

    def send_signal(self, number):
        with suppress(psutil.NoSuchProcess):
            self._process.send_signal(number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def forking():
    return mock.patch("jupyter_client.provisioning.local_provisioner.launch_kernel", Forked)


@functools.cache
def _server(threads):
    variables = os.environ | {"OMP_NUM_THREADS": threads, "PYDEVD_DISABLE_FILE_VALIDATION": "1"}
    command = [sys.executable, "-P", __file__]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables, text=True)
    atexit.register(server.communicate)
    return server


def _become_kernel(arguments, folder, variables):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    # Only now is it safe to signal its group.
    print(os.getpid(), flush=True)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv[1:] = arguments
    sys.modules["ipykernel.kernelapp"].launch_new_instance(parent_handle=os.getppid())


def _serve():
    for name in IMPORTED:
        importlib.import_module(name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if not os.fork():
            _become_kernel(*json.loads(line))
            break


if __name__ == "__main__":
    _serve()
