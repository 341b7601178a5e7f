"""Runs many cells in a real kernel, and counts what it holds before and after."""

import itertools

from jupyter_prof.views.card import MIME_TYPE

CENSUS = """
def census():
    import atexit, collections, gc, os, signal, sys, threading, warnings
    import comm, ipywidgets, psutil
    gc.collect()
    process, shell, monitoring = psutil.Process(), get_ipython(), getattr(sys, "monitoring", None)
    kinds = collections.Counter(type(each) for each in gc.get_objects())
    ours = {kind.__name__: n for kind, n in kinds.items() if str(kind.__module__).startswith("jupyter_prof")}
    return {
        "counts": {
            "threads": process.num_threads(),
            "descriptors": process.num_fds(),
            "children": len(process.children()),
            "widgets": sum(count for kind, count in kinds.items() if issubclass(kind, ipywidgets.Widget)),
            "comms": len(comm.get_comm_manager().comms),
            "profiles": ours.get("Profile", 0),
            "recordings": ours.get("Recording", 0),
            "runs": ours.get("Run", 0),
            "contexts": ours.get("Context", 0),
        },
        "hooks": repr([
            sys.gettrace(), sys.getprofile(), threading.gettrace(), threading.getprofile(), gc.callbacks,
            monitoring and [monitoring.get_tool(each) for each in range(6)], sys.getswitchinterval(),
            len(sys.meta_path), len(sys.path), len(warnings.filters), sorted(os.environ),
            signal.getsignal(signal.SIGTERM),
            [len(each) for each in shell.events.callbacks.values()], vars(shell.display_pub.session).get("send"),
        ]),
        "ours": ours,
        "objects": kinds.total(),
        "blocks": sys.getallocatedblocks(),
        "resident": process.memory_info().rss,
    }
"""
SET_UP = """
import os, signal, time
from concurrent.futures import ProcessPoolExecutor
import jupyter_prof as jp
def work(step):
    with jp.annotate("work"):
        jp.track("train", "loss", sum(range(3000)) / 7)
"""
LOOP = "for step in range(5):\n    work(step)\n"
POOL = "with ProcessPoolExecutor(1) as pool:\n    pool.submit(abs, 0).result()\n"
CELLS = {
    "default": ("", LOOP),
    "error": ("", LOOP + "raise ValueError"),
    "interrupt": ("", LOOP + "os.kill(os.getpid(), signal.SIGINT); time.sleep(9)"),
    "nvtx": ("--nvtx", LOOP),
    "memory": ("--memory", LOOP),
    "hardware": ("--hardware", LOOP),
    "workers": ("--workers", LOOP + POOL),
    "output": ("--output-dir runs", LOOP),
    "line_profiler": ("--line-profiler", LOOP),
    "schedule": ("--schedule wait=1,warmup=1,active=1,repeat=0", LOOP),
}
_numbers = itertools.count()


def run_cells(kernel, names, count, is_profiled=True):
    """Each is a new cell with new code. They come in turn from JupyterLab, and from a front end without ids."""
    for index in range(count):
        (options, body), number = CELLS[names[index % len(names)]], next(_numbers)
        code = f"%%profile {options}\n" * is_profiled + f"number = {number}\n{body}"
        sender = {"cell_id": str(number), "in_lab": True} if index // len(names) % 2 else {}
        reply = kernel.run(code, allow_stdin=True, **sender)
        assert (reply.error or [None])[0] in (None, "ValueError", "KeyboardInterrupt") and not reply.stderr
        assert not is_profiled or MIME_TYPE in reply.displays[-1]


def before_and_after(kernel, names, warm_up, count, is_profiled=True):
    """The warm-up has to fill the history."""
    kernel.check(CENSUS + SET_UP)
    run_cells(kernel, names, warm_up, is_profiled)
    kernel.value("census()")
    before = kernel.value("census()")
    run_cells(kernel, names, count, is_profiled)
    return before, kernel.value("census()")
