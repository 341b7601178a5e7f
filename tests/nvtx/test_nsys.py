"""Real Nsight Systems, which needs no GPU. Its report holds the whole environment, so only the events are read."""

import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import outside

CELL = """\
%%profile --nvtx -q {mode}
def train_step():
    with jp.annotate("forward"):
        time.sleep(0.005)
for batch in range(3):
    train_step()
"""

# The kernel is a child of what nsys starts, as it is under `nsys profile jupyter lab`.
DRIVER = """\
import sys
from pathlib import Path
sys.path.insert(0, sys.argv[1])
from kernel import Kernel
kernel = Kernel(Path.cwd() / "kernel")
try:
    kernel.check("%load_ext jupyter_prof\\nimport time, jupyter_prof as jp")
    kernel.check(sys.argv[2])
finally:
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel()
"""

DOMAIN_NAME = 75
RANGES = f"""
    SELECT coalesce(text, value), int64Value, start, end FROM NVTX_EVENTS LEFT JOIN StringIds ON textId = id
    WHERE eventType != {DOMAIN_NAME} AND domainId IN
        (SELECT domainId FROM NVTX_EVENTS WHERE eventType = {DOMAIN_NAME} AND text = 'jupyter_prof')
    ORDER BY start
"""


def test_nsys_records_the_ranges_of_a_kernel(mode):
    nsys = outside.require_program("nsys")
    options = ["--trace=nvtx", "--sample=none", "--cpuctxsw=none", "--kill=none", "--output=report", "--export=sqlite"]
    # Not tmp_path, which pytest keeps.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "driver.py").write_text(DRIVER)
        driver = [sys.executable, "driver.py", Path(__file__).parents[1], CELL.format(mode=mode)]
        subprocess.run([nsys, "profile", *options, *driver], cwd=folder, check=True)
        with closing(sqlite3.connect(Path(folder, "report.sqlite"))) as report:
            cell, *ranges = report.execute(RANGES).fetchall()

    assert cell[0] == "cell"
    in_each_step = [("train_step", None), ("forward", None)]
    assert [row[:2] for row in ranges] == [each for step in range(3) for each in [("step", step), *in_each_step]]
    for first in range(0, 9, 3):
        *_, starts, ends = zip(cell, *ranges[first : first + 3], strict=True)
        times = [*starts, *reversed(ends)]
        assert times == sorted(times)
