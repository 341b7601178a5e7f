"""Shows the progress of a cell that runs for long, in a display of its own that is emptied at the end."""

import _thread
import os
import threading
import time
from collections import defaultdict

from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context, Progress
from jupyter_prof.contract.sources import physical_lines
from jupyter_prof.profiler.cell_sources import current_shell
from jupyter_prof.profiler.outputs import OutputArea
from jupyter_prof.views.progress import progress_bundle

FIRST_AFTER_S = 2.0
SHORTEST_INTERVAL_S = 0.5
LONGEST_INTERVAL_S = 5.0
AFTER_CLEAR_S = 0.1


class ProgressBackend(Backend):
    name = "progress display"
    _area: OutputArea | None = None

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self._wake, self._lock = threading.Event(), threading.Lock()
        self._is_over = False
        self._display: tuple[str, int] | None = None
        """Its id, and how often the output had been cleared when it was made."""
        shell = current_shell()
        request = getattr(shell, "parent_header", None) or {}
        # Nobody watches a notebook that runs in a batch, and under %%capture there is no socket to send to.
        if request.get("content", {}).get("allow_stdin") and getattr(shell.display_pub, "pub_socket", None) is not None:
            self._area = OutputArea(shell, self._on_clear)

    def start(self) -> None:
        if self._area:
            self._started, self._process = time.monotonic(), os.getpid()
            self._area.attach()
            # Not a `threading.Thread`, which the cell would see in `threading.enumerate()`.
            _thread.start_new_thread(self._keep_showing, (self._area,))

    def stop(self) -> None:
        if not self._area:
            return
        self._area.detach()
        if os.getpid() != self._process:
            return
        with self._lock:
            self._is_over = True
            self._wake.set()
            if self._display:
                self._area.publish("update_display_data", {}, self._display[0])
                self._display = None

    def _on_clear(self) -> None:
        if self._display and os.getpid() == self._process:
            self._wake.set()

    def _keep_showing(self, area: OutputArea) -> None:
        interval_s = FIRST_AFTER_S
        while True:
            if self._wake.wait(interval_s) and not self._is_over:
                time.sleep(AFTER_CLEAR_S)
            with self._lock:
                if self._is_over:
                    return
                self._wake.clear()
                elapsed_s = time.monotonic() - self._started
                try:
                    self._show(area, elapsed_s)
                except Exception as error:
                    self.context.notes.append(f"Progress could not be shown: {type(error).__name__}: {error}")
                    return
            interval_s = min(max(elapsed_s / 100, SHORTEST_INTERVAL_S), LONGEST_INTERVAL_S)

    def _show(self, area: OutputArea, elapsed_s: float) -> None:
        progress = self.context.progress() or Progress(0, [], [])
        data = progress_bundle(elapsed_s, progress.steps, progress.recent_steps_s, self._costliest(progress))
        if self._display and self._display[1] == area.clears:
            area.publish("update_display_data", data, self._display[0])
        elif area.takes_output:
            self._display = f"jupyter-prof-{os.urandom(8).hex()}", area.clears
            area.publish("display_data", data, self._display[0])

    def _costliest(self, progress: Progress) -> tuple[str, float] | None:
        times: dict[tuple[str, int], float] = defaultdict(float)
        for file, line, time_s in progress.lines:
            times[file, line] += time_s
        if not sum(times.values()):
            return None
        (file, line), time_s = max(times.items(), key=lambda item: item[1])
        source = self.context.target.find_source(file, "<module>", 1)
        text = "".join(physical_lines(source.shown)[source.shown_line(line) - 1 :][:1]).strip()
        return text or f"{os.path.basename(source.label)}:{line}", time_s / sum(times.values())
