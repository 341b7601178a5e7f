"""The quick ways of grouping, ranking, nesting and packing give what the plain ways do."""

import gc
import json
import zlib

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from jupyter_prof.analysis.detail import greatest
from jupyter_prof.analysis.findings.robust import absolute_deviations, median, quantile, row_medians, running_low
from jupyter_prof.analysis.keys import among, distinct, grouped, looked_up, without
from jupyter_prof.analysis.nesting import depths
from jupyter_prof.analysis.reshaping.gaps import across_gaps
from jupyter_prof.analysis.steps.buckets import middle_steps
from jupyter_prof.backends.shared.timeline import Timeline
from jupyter_prof.model.collector import collector_held
from jupyter_prof.model.recording import Pauses, Spans
from jupyter_prof.views.packing import integers, pack

SIZES = (1, 2, 5, 9, 10, 501, 2000)


@pytest.mark.parametrize("size", (0, *SIZES))
@pytest.mark.parametrize("reach", (1, 3, 1000, 2**30))
@pytest.mark.parametrize("dtype", (np.int32, np.int64))
def test_keys_group_as_in_numpy(size, reach, dtype):
    keys = np.random.default_rng(size).integers(-reach, reach, size, dtype)
    values, inverse = np.unique(keys, return_inverse=True)
    assert distinct(keys).tolist() == values.tolist()
    assert [each.tolist() for each in grouped(keys)] == [values.tolist(), inverse.tolist()]
    assert among(keys, keys[::3]).tolist() == np.intersect1d(keys, keys[::3]).tolist()
    assert without(keys, keys[::3]).tolist() == np.setdiff1d(keys, keys[::3]).tolist()
    assert looked_up(lambda each: each // 3, keys).tolist() == (keys // 3).tolist()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("digits", (1, 9))
def test_ranks_are_those_of_a_full_sort(size, digits):
    values = np.random.default_rng(size).random(size).round(digits)
    assert median(values) == np.median(values) == row_medians(values[None, :])[0]
    assert [quantile(values, each) for each in (0, 0.4, 0.9, 1)] == pytest.approx(np.quantile(values, (0, 0.4, 0.9, 1)))
    windows = sliding_window_view(np.pad(values, 4, mode="reflect"), 9)
    assert running_low(values).tolist() == np.sort(windows)[:, 3].tolist()
    assert greatest(values, 5).tolist() == np.argsort(-values, kind="stable")[:5].tolist()
    subsets = np.arange(size) < np.array([[1], [size // 2 + 1], [size]])
    distances = [np.abs(values[each] - np.median(values[each])).sum() for each in subsets]
    assert absolute_deviations(values, subsets) == pytest.approx(distances)
    left_out = size * 2 // 5
    assert middle_steps(values).tolist() == np.argsort(values, kind="stable")[left_out : size - left_out].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_a_span_lies_beneath_the_latest_that_is_still_open(seed):
    def nested(start, end, room):
        yield start, end
        edges = np.sort(random.integers(start, end + 1, random.integers(1, 3) * 2)).tolist() if room else []
        for inner in zip(edges[::2], edges[1::2], strict=True):
            yield from nested(*inner, room - 1)

    random = np.random.default_rng(seed)
    spans, expected = sorted(nested(0, 10**6, 8), key=lambda each: (each[0], -each[1])), []
    for index, (start, _) in enumerate(spans):
        expected.append(next((expected[each] + 1 for each in reversed(range(index)) if spans[each][1] > start), 0))
    assert depths(*np.array(spans, np.float64).T).tolist() == expected


@pytest.mark.parametrize("parts", (1, 3))
@pytest.mark.parametrize("size", (0, *SIZES))
def test_of_spans_that_start_together_the_longest_comes_first(size, parts):
    start, length = np.random.default_rng(size).integers(0, 1 + size // 2, (2, size)).astype(np.float64)
    timeline = Timeline(1, "MainThread")
    for rows in np.array_split(np.arange(size), parts):
        timeline.add(rows, 0 * rows, start[rows], (start + length)[rows])
    spans, order = timeline.finish(size), np.lexsort((-length, start))
    assert spans.label.tolist() == order.tolist()
    assert (spans.start_s.tolist(), spans.duration_s.tolist()) == (start[order].tolist(), length[order].tolist())


def test_spans_in_any_order_are_lost_only_inside_a_gap():
    gaps = Pauses.from_rows([(1.0, 1.0), (5.0, 1.0)])
    times = [(5.2, 0.5), (0.0, 9.0), (1.5, 1.0), (1.0, 1.0), (3.0, 0.0)]
    spans = Spans.from_rows((label, 0, 0, *each) for label, each in enumerate(times))
    assert across_gaps(spans, gaps, gaps).label.tolist() == [1, 2, 4]


def test_long_and_short_columns_pack_into_one_stream():
    lengths = (10, 50_000, 50_000, 0, 10, 10, 50_000)
    columns = {str(index): integers(np.arange(length) % 100) for index, length in enumerate(lengths)}
    data = zlib.decompress(pack({"title": "text", **columns}))
    end = 4 + int.from_bytes(data[:4], "little")
    assert json.loads(data[4:end])["title"] == "text"
    assert data[end:] == b"".join(each.data for each in columns.values())


@pytest.mark.parametrize("was_enabled", (True, False))
def test_the_collector_is_left_as_it_was(was_enabled):
    gc.enable() if was_enabled else gc.disable()
    try:
        with pytest.raises(KeyboardInterrupt), collector_held():
            with collector_held():
                pass
            assert not gc.isenabled()
            raise KeyboardInterrupt
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()
