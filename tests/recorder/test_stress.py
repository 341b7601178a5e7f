"""Hard cases for the hooks and the sampler. Each runs in a process of its own, where a crash is only a failure."""

import subprocess
import sys
import textwrap

import pytest
from outside import require_module

pytestmark = pytest.mark.usefixtures("native")

FRAME = """
import jupyter_prof as jp
{body}
expected = main()
for exact in (False, True, False):
    with jp.Profiler(quiet=True, exact=exact) as profiler:
        result = main()
    profile = profiler.profile
    assert result == expected, (result, expected)
    assert profile.engine == "native" and len(profile.lines), profile.notes
    assert (profile.lines.self_s >= 0).all() and (profile.steps.duration_s >= 0).all()
    assert (profile.spans.duration_s >= 0).all() and str(profile)
    if exact:
        assert profile.functions.set_index("function").calls.get("counted") == expected
"""

CASES = {
    "threads that come and go": """
        import threading
        def counted(done):
            done.append(sum(n for n in range(300)))
        def main():
            done = []
            for _ in range(60):
                threads = [threading.Thread(target=counted, args=[done]) for _ in range(8)]
                [each.start() for each in threads]
                [each.join() for each in threads]
            return len(done)
    """,
    "hot threads that switch often": """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        def counted(n):
            return 1
        def work(size):
            total = 0
            for n in range(size):
                total += counted(n)
            return total
        def main():
            with ThreadPoolExecutor(4) as pool:
                return sum(pool.map(work, [50_000] * 8))
    """,
    "very deep recursion": """
        import sys
        sys.setrecursionlimit(200_000)
        def counted(n):
            return 1 + counted(n - 1) if n > 1 else 1
        def main():
            return counted(100_000)
    """,
    "recursion on a small stack": """
        import threading
        threading.stack_size(256 * 1024)
        def counted(n):
            return 1 + counted(n - 1) if n > 1 else 1
        def main():
            results = []
            worker = threading.Thread(target=lambda: results.append(counted(900)))
            worker.start()
            worker.join()
            return results[0]
    """,
    "code that is compiled and freed": """
        def counted(n):
            scope = {}
            exec(compile(f"def made():\\n    return sum(range({n}))\\nmade()", "made.py", "exec"), scope)
            return 1
        def main():
            return sum(counted(n) for n in range(1500))
    """,
    "abandoned generators and exceptions": """
        def counted(n):
            try:
                for item in range(5):
                    yield item
            finally:
                n += 1
        def fail(n):
            for item in counted(n):
                if item == n % 4:
                    raise KeyError(n)
        def main():
            caught = 0
            for n in range(40_000):
                try:
                    fail(n)
                except KeyError:
                    caught += 1
            return caught
    """,
    "many tasks": """
        import asyncio
        async def counted(n):
            for _ in range(5):
                await asyncio.sleep(0.001 * (n % 3))
            return 1
        async def gather():
            return sum(await asyncio.gather(*map(counted, range(3000))))
        def main():
            return asyncio.run(gather())
    """,
    "signal handlers and finalizers": """
        import signal
        class Cycle:
            def __del__(self):
                self.done = [n for n in range(3)]
        def handle(*_):
            return [Cycle() for _ in range(3)]
        def counted():
            cycle = Cycle()
            cycle.own = cycle
            return 1
        def main():
            signal.signal(signal.SIGALRM, handle)
            signal.setitimer(signal.ITIMER_REAL, 3e-4, 3e-4)
            total = 0
            while total < 100_000:
                total += counted()
            signal.setitimer(signal.ITIMER_REAL, 0)
            return total
    """,
    "forks from a hot loop": """
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def counted(n):
            if n % 50_000 == 49_999:
                if not os.fork():
                    os._exit(sum(1 for _ in range(100_000)) != 100_000)
                assert os.wait()[1] == 0
            return 1
        def main():
            total = 0
            for n in range(200_000):
                total += counted(n)
            return total
    """,
    "greenlets": """
        from greenlet import getcurrent, greenlet
        def counted(n):
            getcurrent().parent.switch(1)
        def work():
            for n in range(5000):
                counted(n)
        def main():
            workers = [greenlet(work) for _ in range(3)]
            return sum(each.switch() or 0 for _ in range(5001) for each in workers)
    """,
}


@pytest.mark.parametrize("name", CASES)
def test_the_result_stands_and_the_profile_is_sound(name, tmp_path):
    if name == "greenlets":
        require_module("greenlet")
    script = tmp_path / "script.py"
    script.write_text(FRAME.format(body=textwrap.dedent(CASES[name])))
    finished = subprocess.run([sys.executable, "-X", "faulthandler", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
