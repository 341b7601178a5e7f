"""`--dask`: has the workers of a dask.distributed cluster record themselves, and collects what they hand in."""

from __future__ import annotations

import json
import os
import socket
from typing import TYPE_CHECKING, Any

from jupyter_prof.backends.dask.schedulers import find_scheduler
from jupyter_prof.backends.shared.briefing import brief
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import OptionError

if TYPE_CHECKING:
    from jupyter_prof.backends.dask.link import Link


class DaskBackend(Backend):
    name = "dask"
    follows_schedule = False
    _link: Link | None = None

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self._process = os.getpid()
        self._briefed: tuple[int, ...] = ()
        self._scheduler = scheduler = find_scheduler(context.options.dask or True, context.target.namespace)

        from jupyter_prof.backends.dask.link import Probe

        if not scheduler.is_known_to_run and (why := Probe(scheduler).why_unreachable()):
            raise OptionError(f"--dask found no scheduler at {scheduler.address}: {why}.")

    def start(self) -> None:
        from jupyter_prof.backends.dask.link import Link

        self._link = link = Link(self._scheduler, self.context.engine.clock, self._news_if_any)
        try:
            link.open()
            if link.failure:
                raise ConnectionError(f"The scheduler at {self._scheduler.address} could not be used: {link.failure}")
        except BaseException:
            self._link = None
            link.close()
            raise

    def _news_if_any(self) -> dict[str, Any] | None:
        if (state := self.context.scope.size) == self._briefed:
            return None
        news, self._briefed = self._news(), state
        return news

    def _news(self) -> dict[str, Any]:
        """As JSON, since Dask's messages cannot hold every string."""
        told = brief(self.context) | {"host": socket.gethostname(), "process_id": self._process}
        return {"op": "news", "brief": json.dumps(told), "texts": json.dumps(self.context.scope.texts())}

    def stop(self) -> None:
        self._stopped = self.context.engine.clock()
        if self._link and os.getpid() == self._process:
            self._link.stop(self._news())

    def collect(self) -> None:
        link, self._link = self._link, None
        if not link:
            return
        try:
            link.gather()
        finally:
            link.close()
        self._report(link)

    def _report(self, link: Link) -> None:
        from jupyter_prof.analysis.units import format_seconds
        from jupyter_prof.backends.dask.clocks import offset
        from jupyter_prof.backends.dask.roll import followed

        context = self.context
        if not link.workers:
            context.note("The Dask cluster had no workers.")
            return
        taken = {each.recording.processes[0].name for each in context.reported.followed}
        found = followed(list(link.workers.values()), offset(link.clocks), taken, self._stopped)
        context.reported.followed += found
        present = [each.recording for each in found if not each.recording.processes[0].loss]
        if present:
            error = format_seconds(max(each.processes[0].clock_error_s for each in present))
            context.note(f"The Dask workers' clocks were matched to this one by round trips, to within ±{error}.")
        if len(present) == len(found) and not any(len(each.tasks) for each in present):
            context.note(f"No task ran on the Dask cluster at {self._scheduler.address}.")
