import signal
import tempfile
from pathlib import Path

import pytest
from kernel import Kernel
from outside import require_native

# A shell starts a job in the background with interrupts ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def native():
    require_native()


@pytest.fixture
def start_kernel():
    # Not under tmp_path, which can be too long for a socket's name.
    with tempfile.TemporaryDirectory() as root:
        kernels = []

        def start(environment=None, is_warm=False):
            kernels.append(Kernel(Path(root, str(len(kernels))), environment, is_warm=is_warm))
            return kernels[-1]

        yield start
        for each in kernels:
            each.close()


@pytest.fixture
def kernel(start_kernel):
    started = start_kernel(is_warm=True)
    started.check("%load_ext jupyter_prof")
    return started
