import os

import pytest


@pytest.fixture
def rounds():
    """A long test multiplies its number of seeds by this."""
    return int(os.environ.get("STRESS_ROUNDS", "1"))
