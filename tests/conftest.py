import tempfile
from pathlib import Path

import pytest
from kernel import Kernel
from outside import require_native


@pytest.fixture
def native():
    require_native()


@pytest.fixture
def start_kernel():
    # Not under tmp_path, which can be too long for a socket's name.
    with tempfile.TemporaryDirectory() as root:
        kernels = []

        def start(environment=None):
            kernels.append(Kernel(Path(root, str(len(kernels))), environment))
            return kernels[-1]

        yield start
        for each in kernels:
            each.close()


@pytest.fixture
def kernel(start_kernel):
    started = start_kernel()
    started.check("%load_ext jupyter_prof")
    return started
