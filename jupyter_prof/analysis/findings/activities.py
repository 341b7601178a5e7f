"""What each node of the call tree is doing, as far as the frameworks' functions on its path tell."""

from typing import get_args

import numpy as np

from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Bools, Floats
from jupyter_prof.model.frameworks import Activity, activity_of
from jupyter_prof.model.recording import NO_PARENT, Function, Recording

ACTIVITIES: tuple[Activity, ...] = get_args(Activity)
PHASES: tuple[Activity, ...] = ("data", "forward", "backward", "optimizer", "evaluation", "checkpoint")
OUTPUT: tuple[Activity, ...] = ("progress bar", "printing")
ONCE: tuple[Activity, ...] = ("compilation", "import")
UNKNOWN = -1

_STRENGTH: dict[Activity, int] = {
    "forward": 0,
    "optimizer": 0,
    "data": 1,
    "backward": 1,
    "evaluation": 2,
    "checkpoint": 3,
    "progress bar": 4,
    "printing": 4,
    "device wait": 5,
    "compilation": 6,
    "import": 6,
}
"""A call keeps all beneath it but what is stronger. The weakest keep nothing: an optimizer can run the whole step."""


class Activities:
    def __init__(self, recording: Recording, ignored: tuple[Activity, ...] = ()) -> None:
        self._recording = recording
        ignored += () if recording.unsynced_devices else ("device wait",)
        found = (activity_of(recording.sources[each.source].file, each.name) for each in recording.functions)
        self._known = {index: known for index, known in enumerate(found) if known and known[0] not in ignored}
        self._opener = np.array(self._openers(), np.int64)
        """For each node, the function that began its activity."""
        kinds = np.full(len(recording.functions) + 1, UNKNOWN)
        kinds[list(self._known)] = [ACTIVITIES.index(activity) for activity, _ in self._known.values()]
        self.kind = kinds[self._opener]
        """For each node, its position in `ACTIVITIES`, or `UNKNOWN`."""

    def _openers(self) -> list[int]:
        nodes, known = self._recording.nodes, self._known
        openers = [UNKNOWN] * len(nodes)
        if not known:
            return openers
        functions = self._recording.sites.function[nodes.site].tolist()
        for node, (parent, function) in enumerate(zip(nodes.parent.tolist(), functions, strict=True)):
            above = UNKNOWN if parent == NO_PARENT else openers[parent]
            takes_over = function in known and (above == UNKNOWN or _yields(known[above][0], known[function][0]))
            if takes_over and parent != NO_PARENT and self._only_flushes(functions[parent]):
                takes_over = False
            openers[node] = function if takes_over else above
        return openers

    def _only_flushes(self, function: int) -> bool:
        """`multiprocessing` and loky do so before they start a process, whether or not anything was printed."""
        caller = self._recording.functions[function]
        file = self._recording.sources[caller.source].file
        return caller.name == "_flush_std_streams" or (caller.name == "Popen.__init__" and "popen_loky" in file)

    def among(self, *activities: Activity) -> Bools:
        """For each node."""
        return np.isin(self.kind, [ACTIVITIES.index(each) for each in activities])

    def sums(self, by_node: Floats) -> dict[Activity, float]:
        return dict(zip(ACTIVITIES, sum_by(self.kind + 1, by_node, len(ACTIVITIES) + 1)[1:].tolist(), strict=True))

    def main_call(self, activity: Activity, by_node: Floats) -> tuple[Function, str]:
        """The function that began most of an activity, and its framework. The activity has to occur."""
        nodes = np.flatnonzero(self.among(activity))
        openers, groups = np.unique(self._opener[nodes], return_inverse=True)
        function = int(openers[sum_by(groups, by_node[nodes], len(openers)).argmax()])
        return self._recording.functions[function], self._known[function][1]


def _yields(outer: Activity, inner: Activity) -> bool:
    if inner == "device wait" and outer in ("evaluation", "checkpoint"):
        return False  # They wait for their own work.
    return _STRENGTH[inner] > _STRENGTH[outer] or (_STRENGTH[outer] == 0 and inner != outer)
