"""Exports that were recorded on GPUs go through the code that merges a capture."""

import gzip
import sqlite3
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from outside import require_native
from profiling import load
from traces import database, sample

import jupyter_prof as jp
from jupyter_prof.backends.nsys.merging import read_work

LAUNCHES = """
    SELECT kernel.start, kernel.end, call.start, call.globalTid & 0xFFFFFF, call.globalTid >> 24 & 0xFFFFFF
    FROM CUPTI_ACTIVITY_KIND_KERNEL kernel JOIN CUPTI_ACTIVITY_KIND_RUNTIME call USING (correlationId)
    WHERE call.globalTid >> 24 = kernel.globalPid >> 24 ORDER BY kernel.start, kernel.end DESC
"""


@pytest.mark.parametrize(
    ("name", "kernels", "kernels_ns", "copies"),
    [("t4_power_iteration", 3689, 1131742684, 89), ("h100_two_devices", 3442, 44829522, 904)],
)
def test_recorded_kernels_keep_their_times_and_launches(tmp_path, name, kernels, kernels_ns, copies):
    export = tmp_path / "export.sqlite"
    export.write_bytes(gzip.decompress(sample(f"nsys/{name}.sqlite.gz").read_bytes()))
    with closing(sqlite3.connect(export)) as connection:
        start, _, launch, thread, process = np.array(connection.execute(LAUNCHES).fetchall()).T
    work, _ = read_work(export, int(process[0]), [])
    kind = np.array([each.kind for each in work.labels])[work.label]
    assert ((kind == "kernel").sum(), (kind == "memcpy").sum()) == (kernels, copies)
    assert (work.end - work.start)[kind == "kernel"].sum() == pytest.approx(kernels_ns / 1e9, rel=1e-4)
    assert (work.payload[kind == "memcpy"] > 0).all()
    rows = np.flatnonzero((kind == "kernel") & ~np.isnan(work.launch))
    assert (work.start - work.launch)[rows] == pytest.approx((start - launch) / 1e9, abs=1e-8)
    assert [work.lanes[each] for each in work.launch_lane[rows]] == thread.tolist()
    assert all(work.lanes[each].startswith("GPU ") for each in work.lane[rows])


class Replay(jp.Backend):
    """Makes up the export of a run, on a clock that starts elsewhere and runs a thousandth fast."""

    follows_schedule = False

    def prepare(self, context):
        context.wants_trail, self.launches = True, []

    def start(self):
        self.began = time.monotonic() - 100

    def launch(self):
        time.sleep(0.002)
        self.launches.append(time.monotonic())
        time.sleep(0.002)

    def collect(self):
        marks, thread = [self.began, time.monotonic()], 5 << 24 | threading.get_native_id()

        def timed(start, lasts_ns):
            start_ns = round((start - self.began) * 1.001e9)
            return {"start": start_ns, "end": start_ns + lasts_ns, "globalTid": thread, "globalPid": 5 << 24}

        launches = list(enumerate(self.launches, 1))
        ours = [(75, "jupyter_prof", marks[0]), (60, "cell", marks[0]), *((34, "clock", each) for each in marks)]
        export = database(
            self.file("export.sqlite"),
            StringIds=[{"id": 1, "value": "gemm"}, {"id": 2, "value": "cudaLaunchKernel_v7000"}],
            NVTX_EVENTS=[timed(at, 0) | {"eventType": kind, "text": text, "domainId": 1} for kind, text, at in ours],
            CUPTI_ACTIVITY_KIND_RUNTIME=[timed(at, 5000) | {"nameId": 2, "correlationId": n} for n, at in launches],
            CUPTI_ACTIVITY_KIND_KERNEL=[
                timed(at + 0.005, 10**6) | {"demangledName": 1, "correlationId": n, "deviceId": 0, "streamId": 7}
                for n, at in launches
            ],
        )
        work, self.notes = read_work(export, 5, [(each, each) for each in marks])
        self.context.reported.work.append(work)


def test_a_kernel_lands_on_the_line_and_step_of_its_launch(tmp_path):
    require_native()
    source = (
        "import time\ndef main(tool):\n    for step in range(3):\n        tool.launch()\n        time.sleep(0.01)\n"
    )
    main, tool = load(tmp_path, source)["main"], Replay()
    with jp.Profiler(quiet=True, backends=[tool], skip=[__file__]) as profiler:
        main(tool)
    spans = profiler.profile.spans
    assert spans[spans.kind.isin(["kernel", "runtime", "range"])][["name", "lane", "step", "line"]].values.tolist() == [
        [*each, step, 4]
        for step in range(3)
        for each in [("cudaLaunchKernel", "MainThread"), ("gemm", "GPU 0 stream 7")]
    ]
    assert profiler.profile.steps.gpu_compute_s.tolist() == pytest.approx([0.001] * 3, rel=0.01)
    lines = profiler.profile.lines.set_index("source")
    assert lines.gpu_s[["tool.launch()", "time.sleep(0.01)"]].tolist() == pytest.approx([0.003, 0], abs=1e-6)
    assert (len(profiler.profile.events), tool.notes) == (0, [])
