"""Taking glog's messages out of standard error, in a real process and without Paddle."""

import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs pipes in packet mode")

MESSAGE = b"I0102 03:04:05.000006  77 api.cc:8] \nForward Debug Info {\n( x , {\n}), ] } \n"
WARNING = b"W0102 03:04:05.000006  77 api.cc:8] take care\n"
START = f"""\
import ctypes, os, subprocess, sys
from jupyter_prof.backends.graph.log_tap import LogTap
message, warning, tap = {MESSAGE!r}, {WARNING!r}, LogTap()
def write_with_gil(data):
    ctypes.PyDLL(None).write(2, data, len(data))
"""


def run(program):
    return subprocess.run([sys.executable, "-c", START + program], capture_output=True, timeout=100)


def test_more_than_a_pipe_holds_is_written_under_the_gil():
    done = run("""
tap.open(shown_severity=1)
long = b"\\t" + message + b"unbalanced, and without a header\\n" * 1000
for number in range(5000):
    for text in (b"%d" % number, message, b"\\xff\\n"):
        write_with_gil(text)
for text in (long, b"x" * 3_000_000, warning):
    write_with_gil(text)
tap.shut()
print("".join(tap.take_lines()) == (message * 5000 + long + warning).decode())
tap.open(shown_severity=2)
write_with_gil(warning)
late = subprocess.Popen(["sh", "-c", "read line; echo late >&2"], stdin=subprocess.PIPE)
tap.close()
write_with_gil(message)
late.communicate()
""")
    assert done.stdout == b"True\n"
    own = b"".join(b"%d\xff\n" % number for number in range(5000)) + b"x" * 3_000_000
    assert done.stderr == own + WARNING + MESSAGE + b"late\n"


def test_the_last_words_of_a_crash_arrive():
    done = run("tap.open(shown_severity=1)\nos.write(2, message)\nos.write(2, b'last words')\nos.kill(os.getpid(), 9)")
    assert (done.returncode, done.stderr) == (-signal.SIGKILL, b"last words")
