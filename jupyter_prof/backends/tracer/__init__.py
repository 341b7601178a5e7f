"""The native engine: exact tracing while it is cheap, and samples once code is hot."""

import gc
import threading

import jupyter_prof._native as _native
from jupyter_prof.contract.backend import Backend, StepEvent
from jupyter_prof.contract.context import Context, Progress


class Tracer(Backend):
    name = "native recorder"
    _is_sampling = False

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        options, scope = context.options, context.scope
        _native.prepare(
            library_prefixes=scope.library_prefixes,
            hidden_prefixes=scope.hidden_prefixes,
            measured_prefixes=scope.measured_prefixes,
            cell_files=scope.cell_files,
            mentions=scope.mentions,
            threads_by_ident=vars(threading)["_active"],
            exact=options.exact,
            lines=options.has_lines,
            spans=options.has_functions,
            libraries=options.level == "all",
        )
        if scope.loop:
            _native.follow(*scope.loop, options.step is not None)
        elif options.step is not None:
            # The steps are a function's calls, so no loop is to be followed until the first.
            _native.follow("", 0, 0, True)
        context.watch = _native.watch
        context.current_task = _native.task
        context.progress = _progress

    def start(self) -> None:
        gc.callbacks.append(_native.on_collection)
        self._started = _native.clocks()
        self._is_sampling = _native.start(self.context.target.block, self.context.emitter)

    def step(self, event: StepEvent) -> None:
        _native.mark(event)

    def stop(self) -> None:
        _native.stop()
        self._stopped = _native.clocks()
        if _native.on_collection in gc.callbacks:
            gc.callbacks.remove(_native.on_collection)

    def collect(self) -> None:
        exported = _native.collect()

        from jupyter_prof.backends.tracer.raw import Raw
        from jupyter_prof.backends.tracer.reading import read

        read(Raw(exported, self._started, self._stopped, self._is_sampling), self.context)


def _progress() -> Progress | None:
    values = _native.progress()
    return Progress(*values) if values else None
