import subprocess
import sys

import pytest

PROGRAM = """
import os, signal, sys
import jupyter_prof as jp

class InterruptsOnce:
    def find_spec(self, name, *_):
        # Once a subpackage is whole, a second import would no longer bind its names.
        if name.startswith("numpy.") and hasattr(sys.modules.get("numpy.matrixlib"), "matrix"):
            sys.meta_path.remove(self)
            os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, InterruptsOnce())
try:
    with jp.Profiler(quiet=True, output_dir=sys.argv[1] or None):
        pass
except KeyboardInterrupt:
    print("interrupted")
import numpy
print(numpy.matrix([[2]]).sum(), numpy.linalg.norm([3]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="there, os.kill ends the process")
@pytest.mark.parametrize("folder", ["", "runs"])
def test_an_interrupt_in_our_import_of_numpy_leaves_it_whole(tmp_path, folder):
    done = subprocess.run([sys.executable, "-c", PROGRAM, folder], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["interrupted", "2", "3.0"], done.stderr
