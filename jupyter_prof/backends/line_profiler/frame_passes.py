"""Follows one frame of the cell through its loops, by the lines that it reaches."""

from types import CodeType

from jupyter_prof.backends.line_profiler.one_liners import locate
from jupyter_prof.backends.line_profiler.passes import Loop, Passes
from jupyter_prof.backends.shared.statements import Header


class CodeLoops:
    """The loop statements of one code object."""

    def __init__(self, passes: Passes, code: CodeType) -> None:
        lines = {line for _, _, line in code.co_lines()}
        self.headers = {
            loop: loop.header
            for loop in passes.loops_in(code.co_filename)
            if loop.header and not lines.isdisjoint(range(loop.header.first_line, loop.header.last_line + 1))
        }
        self.one_liners = {loop: locate(loop.one_liner, code) for loop in self.headers if loop.one_liner}
        self.jumps_within_line = {
            jump: head for each in self.one_liners.values() for jump, head in each.jumps_within_line.items()
        }


class FramePasses:
    def __init__(self, passes: Passes, loops: CodeLoops) -> None:
        self._passes, self._loops = passes, loops
        self._inside: list[tuple[Loop, Header]] = []
        self._line = self._offset = 0

    def reach(self, line: int, offset: int) -> None:
        passes, inside, line_before, offset_before = self._passes, self._inside, self._line, self._offset
        self._line, self._offset = line, offset
        while inside and not inside[-1][1].first_line <= line <= inside[-1][0].last_line:
            passes.exit(inside.pop()[0])
        if inside:
            loop, header = inside[-1]
            if one_liner := self._loops.one_liners.get(loop):
                if offset in one_liner.heads and (line == line_before or offset <= offset_before):
                    self._confirm()
                    passes.fetch(loop)
                if offset in one_liner.body:
                    self._confirm()
                return
            if line <= header.last_line:
                if line_before > header.last_line:
                    passes.fetch(loop)
                return
            self._confirm()
        for loop, header in self._loops.headers.items():
            if header.first_line <= line <= header.last_line:
                inside.append((loop, header))
                loop.is_running, loop.entered_s = True, passes.now_s()
                passes.fetch(loop)

    def raise_at(self, offset: int) -> None:
        """A one-liner's pass that ends so has reached no new line, and will not jump back."""
        one_liner = self._loops.one_liners.get(self._inside[-1][0]) if self._inside else None
        if one_liner and offset in one_liner.body:
            self._confirm()

    def _confirm(self) -> None:
        self._passes.confirm(self._inside[-1][0], is_outermost=len(self._inside) == 1)

    def leave(self) -> None:
        self.reach(0, 0)
