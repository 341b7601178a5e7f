"""Shows the progress of a cell that runs for long, in a display of its own that is emptied at the end."""

import os
import threading
from collections import defaultdict

from jupyter_prof.analysis.wording import gist
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.engine import Progress
from jupyter_prof.contract.errors import fault
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.shell import current_shell
from jupyter_prof.model.text import split_lines
from jupyter_prof.profiler.outputs import OutputArea
from jupyter_prof.views.progress import progress_bundle

FIRST_AFTER_S = 2.0
SHORTEST_INTERVAL_S = 0.5
LONGEST_INTERVAL_S = 5.0


class ProgressBackend(Backend):
    name = "progress"
    follows_schedule = False
    _area: OutputArea | None = None

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self._is_over, self._reading, self._process = False, threading.Lock(), os.getpid()
        shell = current_shell()
        request = getattr(shell, "parent_header", None) or {}
        # Nobody watches a notebook that runs in a batch, and under %%capture there is no socket to send to.
        self._is_watched = bool(request.get("content", {}).get("allow_stdin"))
        if request and hasattr(getattr(shell.display_pub, "pub_socket", None), "io_thread"):
            self._area = OutputArea(shell, self._is_watched)

    def start(self) -> None:
        if self._area:
            self._area.attach()
        if self._area and self._is_watched:
            self._started = monotonic()
            self._area.later(FIRST_AFTER_S, self._show)

    def stop(self) -> None:
        if self._area and os.getpid() == self._process:
            # The engine's data must not be collected while it is being read.
            with self._reading:
                self._is_over = True
            self._area.end_banner()

    def collect(self) -> None:
        # Not in `stop`, since inline figures are sent after it.
        if self._area:
            self._area.detach()

    def _show(self) -> None:
        with self._reading:
            if self._is_over or not (self._area and self._area.is_attached):
                return
            elapsed_s = monotonic() - self._started
            try:
                now = self.context.engine.progress() or Progress(0, [], [])
                self._area.show(progress_bundle(elapsed_s, now.steps, now.recent_steps_s, self._costliest(now)))
            except Exception as error:
                self.context.note(fault("Progress could not be shown", error))
            else:
                self._area.later(min(max(elapsed_s / 100, SHORTEST_INTERVAL_S), LONGEST_INTERVAL_S), self._show)

    def _costliest(self, progress: Progress) -> tuple[str, float] | None:
        times: dict[tuple[str, int], float] = defaultdict(float)
        for file, line, time_s in progress.lines:
            times[file, line] += time_s
        if not sum(times.values()):
            return None
        (file, line), time_s = max(times.items(), key=lambda item: item[1])
        source = self.context.target.find_source(file, "<module>", 1)
        text = gist("".join(split_lines(source.shown)[source.shown_line(line) - 1 :][:1]))
        return text or f"{os.path.basename(source.label)}:{line}", time_s / sum(times.values())
