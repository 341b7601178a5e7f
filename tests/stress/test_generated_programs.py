"""Many more generated programs than tests/recorder/ has time for."""

import pytest
from recorder.checks import HOT, check_program, features_of

# How many programs a round takes, their size, and the options.
MODES = {
    "exact": (320, None, {"exact": True}),
    "default": (80, HOT, {}),
    "exact and folded": (16, HOT, {"exact": True, "buffer_mb": 1}),
    "default and folded": (16, HOT, {"buffer_mb": 1}),
}

pytestmark = [pytest.mark.stress, pytest.mark.filterwarnings("ignore::SyntaxWarning")]


@pytest.mark.parametrize("mode", MODES)
def test_counts_spans_and_sums_are_true(native, tmp_path, rounds, mode):
    count, size, options = MODES[mode]
    for seed in range(100, 100 + count * rounds):
        check_program(tmp_path, seed, features_of(seed), size, **options)
