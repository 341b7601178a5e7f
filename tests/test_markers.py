import asyncio
import inspect
import threading
import weakref

import pytest
from profiling import ENGINES

import jupyter_prof as jp


def ranges(profile):
    return profile.spans[profile.spans.kind == "range"]


def test_markers_work_with_no_profile_running():
    jp.step()
    with jp.annotate("idle"):
        items = jp.steps([3, 4])
    assert (len(items), list(items), list(items), next(items), next(items)) == (2, [3, 4], [3, 4], 3, 4)
    assert not hasattr(jp.steps(iter([])), "__len__")


def test_steps_iterates_asynchronously_too():
    async def produce():
        yield 1
        yield 2

    async def consume():
        return [item async for item in jp.steps(produce())]

    with jp.Profiler(quiet=True) as profiler:
        assert asyncio.run(consume()) == [1, 2]
    assert len(profiler.profile.steps) == 2


def test_steps_does_not_keep_an_item_while_it_fetches_the_next():
    class Batch:
        pass

    alive = weakref.WeakSet()

    def produce():
        for _ in range(3):
            assert not alive
            yield (lambda batch: alive.add(batch) or batch)(Batch())

    assert list(map(id, jp.steps(produce())))


def test_bad_use_is_named():
    with pytest.raises(TypeError, match="iterable"):
        jp.steps(30)
    with pytest.raises(TypeError, match="takes a name"):
        jp.annotate(len)
    with pytest.raises(RuntimeError, match="without having been started"):
        jp.annotate("never").stop()


@pytest.mark.parametrize("engine", ENGINES)
def test_annotations_nest_overlap_and_cross_threads(engine):
    first, second = jp.annotate("first"), jp.annotate("second")
    with jp.Profiler(quiet=True, level="marks", **engine) as profiler:
        with jp.annotate("outer"), pytest.raises(KeyError), jp.annotate("<b>inner</b>"):
            raise KeyError
        first.start()
        second.start()
        first.stop()
        second.stop()
        worker = threading.Thread(target=jp.annotate("work")(lambda: None), name="worker")
        worker.start()
        worker.join()
        jp.annotate("left open").start()
    found = ranges(profiler.profile)
    assert list(zip(found.name, found.depth, strict=True)) == [
        ("outer", 0), ("<b>inner</b>", 1), ("first", 0), ("second", 1), ("work", 0), ("left open", 0)
    ]  # fmt: skip
    assert found.lane.tolist()[4] == "worker"
    assert (found.start_s + found.duration_s).max() == pytest.approx(profiler.profile.wall_s)


def test_a_decorated_function_keeps_its_kind_and_its_range_lasts():
    @jp.annotate("generator")
    def generator():
        return (yield 1)

    @jp.annotate("coroutine")
    async def coroutine():
        await asyncio.sleep(0.01)
        return [item async for item in stream()]

    @jp.annotate("stream")
    async def stream():
        await asyncio.sleep(0.01)
        yield 2

    assert inspect.isgeneratorfunction(generator)
    assert inspect.iscoroutinefunction(coroutine)
    assert inspect.isasyncgenfunction(stream)
    with jp.Profiler(quiet=True) as profiler:
        started = generator()
        assert next(started) == 1
        assert asyncio.run(coroutine()) == [2]
        with pytest.raises(StopIteration, match="sent"):
            started.send("sent")
    durations = ranges(profiler.profile).set_index("name").duration_s
    assert durations["generator"] >= durations["coroutine"] >= durations["stream"] >= 0.009


def test_annotations_are_not_lost_in_hot_code():
    def hot():
        with jp.annotate("hot"):
            pass

    with jp.Profiler(quiet=True) as profiler:
        for _ in range(30_000):
            hot()
    assert len(ranges(profiler.profile)) == 30_000
