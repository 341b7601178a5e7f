"""A real Dask cluster on loopback, whose workers have folders of their own and never see a cell's file."""

import os
import re
import subprocess
import sys
import time

SCHEDULER = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
WORKER = ["-m", "distributed.cli.dask_worker", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
CUT_HEARTBEAT = "Failed to communicate with scheduler during heartbeat"


def wait_until(condition, patience_s=60):
    deadline = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Cluster:
    def __init__(self, folder):
        import distributed

        self._folder, self._processes = folder, {}
        self._cluster = distributed.LocalCluster(n_workers=0, **SCHEDULER)
        self.scheduler, self.address = self._cluster.scheduler, self._cluster.scheduler_address
        self.client = distributed.Client(self.address, set_as_default=False)

    def launch(self, name, threads=1, preload="", prefix=()):
        (folder := self._folder / name).mkdir(exist_ok=True)
        options = ["--name", name, "--nthreads", str(threads), "--dashboard-address", "127.0.0.1:0"]
        if preload:
            (folder / "preload.py").write_text(preload)
            options += ["--preload", "preload.py"]
        with (folder / "log").open("w") as log:
            self._processes[name] = subprocess.Popen(
                [*prefix, sys.executable, *WORKER, *options, self.address],
                cwd=folder,
                env=os.environ | {"TMPDIR": str(folder), "OMP_NUM_THREADS": "1"},
                stderr=log,
            )
        return self._processes[name]

    def tracebacks(self, name):
        """From a worker's log, but for the one that any worker logs if it closes in the middle of a heartbeat."""
        entries = re.split(r"(?m)^(?=\d{4}-\d\d-\d\d )", (self._folder / name / "log").read_text())
        return [each for each in entries if "Traceback" in each and CUT_HEARTBEAT not in each]

    def retire(self, name):
        """Once it holds no result: Dask logs a traceback if one is released while it is being moved away."""
        address = self.addresses()[name]
        wait_until(lambda: not self.scheduler.workers[address].has_what)
        self.client.retire_workers([address], close_workers=True)

    def addresses(self):
        return {str(each.name): each.address for each in list(self.scheduler.workers.values())}

    def wait_for(self, *names):
        wait_until(lambda: set(names) <= set(self.addresses()))

    def keep_only(self, *names):
        for name in set(self._processes) - set(names):
            process = self._processes.pop(name)
            process.kill()
            process.wait()
        wait_until(lambda: set(self.addresses()) <= set(names))

    def leftovers(self):
        """Whatever of the profiler is on the scheduler or a worker."""

        def on_worker(dask_worker):
            import gc
            import sys

            import cloudpickle
            import distributed.worker

            functions = [*vars(distributed.worker).values(), *vars(cloudpickle.cloudpickle).values()]
            frames = [each for each in sys._current_frames().values() for each in _stack(each)]
            codes = [getattr(each, "__code__", None) for each in functions] + [each.f_code for each in frames]
            found = [each.co_filename for each in codes if each and "test" not in each.co_filename]
            found += [*dask_worker.plugins, *dask_worker.handlers, *map(repr, gc.callbacks)]
            found = [each for each in found if "jupyter_prof" in each or "jupyter-prof" in each]
            run = getattr(sys.modules.get("jupyter_prof.profiler.current"), "run", None)
            return found + [repr(each) for each in (run, sys.gettrace(), sys.getprofile()) if each]

        def _stack(frame):
            return [frame, *_stack(frame.f_back)] if frame else []

        scheduler = self.scheduler
        names = [*scheduler.plugins, *scheduler.worker_plugins, *scheduler.handlers, *scheduler.get_events()]
        names += map(str, scheduler.task_metadata)
        on_workers = [each for found in self.client.run(on_worker).values() for each in found]
        return [each for each in names if "jupyter" in each] + on_workers

    def close(self):
        self.keep_only()
        self.client.close()
        self._cluster.close()
