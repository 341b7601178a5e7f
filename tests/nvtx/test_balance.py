"""Every range ends once, where it began, however its code is left. `tool` checks that much for each cell."""

import pytest


def test_a_caught_exception(tool, mode):
    ranges = tool.profile(
        mode,
        """
        def inner():
            raise ValueError
        def outer():
            with jp.annotate("part"):
                inner()
        for i in range(2):
            try:
                outer()
            except ValueError:
                pass
        """,
    )
    assert ranges.outline == "cell(step0(outer(part(inner))) step1(outer(part(inner))))"


def test_an_exception_that_ends_the_cell(tool, mode):
    cell = "def check(i):\n    1 / (1 - i)\nfor i in range(5):\n    check(i)"
    assert tool.profile(mode, cell, error="ZeroDivisionError").outline == "cell(step0(check) step1(check))"


def test_the_recursion_limit(tool, mode):
    cell = (
        "def down():\n    down()\ndef after():\n    pass\ntry:\n    down()\nexcept RecursionError:\n    pass\nafter()"
    )
    ranges = tool.profile(mode, cell)
    assert len(ranges.called("down")) > 100
    assert ranges.called("cell")[0].holds(ranges.called("after")[0])


def test_an_interrupt_in_a_wait(tool, mode):
    tool.define("""
        def wait():
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            time.sleep(100)
    """)
    cell = "for i in range(3):\n    with jp.annotate('part'):\n        wait()"
    ranges = tool.profile(mode, cell, error="KeyboardInterrupt")
    assert ranges.outline == "cell(step0(part(wait)))"


def test_interrupts_at_any_moment(tool, mode):
    tool.define("""
        def tiny():
            pass
        def arm(delay):
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, delay)
    """)
    for delay in range(10):
        cell = f"for i in range(10**9):\n    i or arm({0.002 + delay / 7000})\n    tiny()"
        assert tool.profile(mode, cell, error="KeyboardInterrupt").names[:3] == ["cell", "step", "arm"]


def test_a_generator_is_one_range_from_its_first_item_to_its_end(tool, mode):
    tool.define("def items():\n    yield 1\n    yield 2\ndef use():\n    pass")
    assert (
        tool.profile(mode, "g = items()\nuse()\nnext(g)\nuse()\nlist(g)\nuse()").outline == "cell(use items(use) use)"
    )


def test_interleaved_generators_keep_their_own_ends(tool, mode):
    tool.define("def first():\n    yield\ndef second():\n    yield")
    _, first, second = tool.profile(mode, "a, b = first(), second()\nnext(a), next(b), list(a), list(b)")
    assert (first.name, second.name) == ("first", "second")
    assert first.start < second.start < first.end < second.end


@pytest.mark.parametrize("ending", ["del g", "g.close()", "pass", "g.throw(ValueError)"])
@pytest.mark.parametrize("body", ["yield 1", "try:\n        yield 1\n    finally:\n        pass"], ids=["bare", "try"])
def test_an_unfinished_generator_ends_within_the_cell(tool, mode, body, ending):
    tool.define(f"def items():\n    {body}")
    error = "ValueError" if "throw" in ending else None
    assert tool.profile(mode, f"g = items()\nnext(g)\n{ending}", error=error).outline == "cell(items)"
    assert tool.run("g = None") == []


def test_many_abandoned_generators(tool, mode):
    tool.define("def items():\n    yield 1\n    yield 2")
    assert len(tool.profile(mode, "for i in range(20):\n    next(items())").called("items")) == 20


def test_a_generator_from_before_the_cell_has_no_range(tool, mode):
    tool.define("def items():\n    yield 1\n    yield 2\ng = items()\nnext(g)")
    assert tool.profile(mode, "items, list(g)").outline == "cell"


def test_concurrent_coroutines_keep_their_own_ends(tool, mode):
    tool.define("""
        async def first():
            await asyncio.sleep(0)
        async def second():
            for _ in range(3):
                await asyncio.sleep(0)
    """)
    ranges = tool.profile(mode, "await asyncio.gather(first(), second())")
    [cell], [first], [second] = map(ranges.called, ["cell", "first", "second"])
    assert cell.start < first.start < second.start < first.end < second.end < cell.end


def test_cancelled_and_unfinished_tasks(tool, mode):
    tool.define("async def forever():\n    await asyncio.Event().wait()\ndef after():\n    pass")
    ranges = tool.profile(
        mode,
        """
        tasks = [asyncio.ensure_future(forever()), asyncio.ensure_future(forever())]
        await asyncio.sleep(0)
        tasks[0].cancel()
        await asyncio.wait(tasks[:1])
        after()
        """,
    )
    [cancelled, unfinished], [after] = ranges.called("forever"), ranges.called("after")
    assert cancelled.end < after.start < unfinished.end < ranges[0].end
    assert tool.run("tasks[1].cancel()\nawait asyncio.wait(tasks)") == []


def test_threads_have_their_own_ranges(tool, mode):
    tool.define("""
        barrier = threading.Barrier(3)
        def inner():
            barrier.wait()
        def job():
            inner()
    """)
    ranges = tool.profile(
        mode,
        """
        a, b = threading.Thread(target=job), threading.Thread(target=job)
        a.start(), b.start(), job(), inner, a.join(), b.join()
        """,
    )
    jobs, inners = ranges.called("job"), {each.thread: each for each in ranges.called("inner")}
    assert len(jobs) == len(inners) == 3
    assert all(job.holds(inners[job.thread]) for job in jobs)


def test_a_thread_that_outlasts_the_cell_is_cut_off_with_it(tool, mode):
    tool.define("began, may_end = threading.Event(), threading.Event()\ndef job():\n    began.set(), may_end.wait()")
    ranges = tool.profile(mode, "thread = threading.Thread(target=job)\nthread.start(), began.wait()")
    assert ranges[0].holds(*ranges.called("job"))
    assert tool.run("may_end.set(), thread.join()") == []


def test_a_pool_that_was_running_already(tool, native_mode):
    tool.define("""
        from concurrent.futures import ThreadPoolExecutor
        def job(i):
            return i
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
    """)
    ranges = tool.profile(native_mode, "list(pool.map(job, range(3))), pool.shutdown()")
    assert [each.thread != ranges[0].thread for each in ranges.called("job")] == [True] * 3


def test_a_forked_child_emits_only_its_own_annotations(start_tool, mode):
    tool = start_tool()
    tool.define("""
        def work():
            pass
        def split():
            with jp.annotate("across"):
                return os.fork()
    """)
    ranges = tool.profile(
        mode,
        """
        for i in range(2):
            child = split()
            with jp.annotate("after"):
                work()
            if not child:
                os._exit(0)
            os.waitpid(child, 0)
        """,
    )
    parent = type(ranges)(each for each in ranges if each.process == ranges[0].process)
    assert parent.outline == "cell(step0(split(across) after(work)) step1(split(across) after(work)))"
    assert [each.name for each in ranges if each not in parent] == ["after", "after"]


def test_a_forked_child_that_leaves_the_profile_ends_none_of_its_ranges(start_tool, mode):
    ranges = start_tool().run(f"""
        def items():
            yield 1
        with jp.Profiler(nvtx=True, exact={mode == "--exact"}, line_profiler={mode == "--line-profiler"}) as profiler:
            for i in jp.steps(range(1)):
                g = items()
                next(g)
                child = os.fork()
        if not child:
            os._exit(0)
        os.waitpid(child, 0)
    """)
    assert ranges.names[:3] == ["cell", "step", "items"]
    assert len({each.process for each in ranges}) == 1
