"""A thousand profiled cells in a row, with the widget view, against a thousand plain ones."""

import pytest
from leaks import CELLS, before_and_after

COUNT = 1000


@pytest.mark.stress
def test_a_thousand_profiled_cells_leak_nothing(start_kernel, native):
    growth = []
    for is_profiled in (False, True):
        kernel = start_kernel()
        kernel.check("%load_ext jupyter_prof")
        before, after = before_and_after(kernel, list(CELLS), 100, COUNT, is_profiled)
        assert (after["counts"], after["hooks"]) == (before["counts"], before["hooks"])
        growth.append({name: (after[name] - before[name]) / COUNT for name in ("objects", "blocks", "resident")})
    plain, profiled = growth
    print(f"Growth for each cell: plain {plain}, profiled {profiled}")
    # IPython itself keeps each cell's text and output, and the allocator keeps some slack.
    assert profiled["objects"] - plain["objects"] < 2 and profiled["blocks"] - plain["blocks"] < 10
    assert profiled["resident"] - plain["resident"] < 10_000
