"""Finds the user's lines on a stack."""

import os
from types import FrameType

from jupyter_prof.contract.context import Scope
from jupyter_prof.model.folders import is_under
from jupyter_prof.model.graph_builder import GraphBuilder
from jupyter_prof.model.names import TYPED_FILES


class UserCode:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._known: dict[str, bool] = {}

    def holds(self, file: str) -> bool:
        if file in self._scope.cell_files:
            return True
        if file not in self._known:
            scope = self._scope
            is_generated = file.startswith("<") and not file.startswith(TYPED_FILES)
            is_generated |= f"{os.sep}torchinductor_" in file
            self._known[file] = is_under(file, scope.measured_prefixes) or not (
                is_generated or is_under(file, scope.library_prefixes + scope.hidden_prefixes)
            )
        return self._known[file]

    def place(self, builder: GraphBuilder, frame: FrameType | None) -> int:
        """The user's innermost line at or above this frame, or -1."""
        lines = []
        while frame:
            if self.holds(frame.f_code.co_filename):
                lines.append((frame.f_code.co_filename, frame.f_lineno or 0))
            frame = frame.f_back
        place = -1
        for file, line in reversed(lines):
            place = builder.place(file, line, place)
        return place
