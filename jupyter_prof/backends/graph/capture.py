"""What the module of each framework provides."""

from array import array

from jupyter_prof.contract.context import Context
from jupyter_prof.model.graph_builder import GraphBuilder


class Capture:
    """One is made for a run, once its framework has been imported. It is on for a few stretches of that run.

    Times are `time.monotonic()`. A place takes a frame's `co_filename` and `f_lineno`, as `UserCode.place` gives it.
    """

    framework = ""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.overhead_s = 0.0
        """Add to it the time that the capture takes from the user's code between `begin` and `end`."""
        self.own_times = array("d")
        """Or, where that time is known exactly, the start and the end of each stretch of it."""

    def begin(self, builder: GraphBuilder) -> None:
        """Feed this builder with the operators from now on: as they run, or in `end`."""
        raise NotImplementedError

    def end(self) -> None:
        """Put back all that `begin` changed, also after one that failed halfway."""
        raise NotImplementedError

    def is_inside_model(self) -> bool:
        """Whether a model's call is running, so that a loop's pass is no place to end."""
        return False

    def close(self) -> None:
        """The run is over, and `end` has been called."""
