"""Turns the recorder's nodes, which are instructions, and the sampler's stacks into one call tree of lines."""

import inspect
import os
from dataclasses import dataclass, replace

import numpy as np

from jupyter_prof.analysis.keys import grouped
from jupyter_prof.backends.shared.assembly import Assembly, Place
from jupyter_prof.backends.shared.origins import Origins
from jupyter_prof.backends.shared.statements import Statements
from jupyter_prof.backends.tracer.hits import HitCounters, has_statements, hit_counters
from jupyter_prof.backends.tracer.raw import NONE, Code, Raw
from jupyter_prof.contract.context import PACKAGE_FOLDER, Context
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.model.columns import Ints
from jupyter_prof.model.frameworks import activity_of
from jupyter_prof.model.names import TRAVELLED_FILE, is_comprehension, is_top_level
from jupyter_prof.model.recording import NO_PARENT

CALLED_BY_HOOKS = {
    os.path.join(PACKAGE_FOLDER, "backends", "shared", "framework_loops.py"),
    os.path.join(PACKAGE_FOLDER, "backends", "sync.py"),
}
"""What runs beneath these files is the profiler's own."""


@dataclass(frozen=True)
class Landing:
    """Where a sampled stack ends."""

    measured: int
    """The innermost node that has a row."""
    leaf: int
    """The innermost frame, which may be a library's."""
    is_untraced: bool
    """The tracer did not see all of this path, so samples have to supply its time."""
    is_called_by_hook: bool = False


def _is_called_for_data(code: Code) -> bool:
    known = (activity_of(each.co_filename, each.co_qualname) for each in code.callers)
    return any(each and each[0] == "data" for each in known)


class Tree:
    def __init__(self, raw: Raw, context: Context, assembly: Assembly, counters: dict[int, HitCounters]) -> None:
        """`counters` is a cache by code, which the parts of one run share."""
        self._counters = counters
        self._raw, self._context, self._assembly = raw, context, assembly
        self._contexts: list[tuple[int, int, int, int]] = raw.contexts.tolist()
        self._stacks: list[tuple[int, int, int, int]] = raw.stacks.tolist()
        self._origins = Origins(context.scope.texts)
        self._places: dict[int, Place] = {}
        self._described: dict[tuple[int, bool], Place] = {}
        self._hit_lines: dict[int, dict[int, list[int]]] = {}
        self._landings: dict[tuple[int, int], Landing] = {}
        self.stale_files: set[str] = set()
        self.uncounted_sites: set[int] = set()
        """Loop headers whose passes no instruction counts."""

        self._callers: list[int] = []
        """For each context. A caller is always in an earlier one."""
        caller_contexts = raw.context_of(raw.contexts["caller"]).tolist()
        for (_, caller, _, _), within in zip(self._contexts, caller_contexts, strict=True):
            self._callers.append(NO_PARENT if caller == NONE else self._node(caller, within))
        for code in raw.codes.values():
            if code.probes:
                self.place(code)

    def place(self, code: Code) -> Place:
        if code.id not in self._places:
            self._places[code.id] = self._add_place(code)
        return self._places[code.id]

    def _add_place(self, code: Code) -> Place:
        assembly, name = self._assembly, code.object.co_qualname
        is_function = code.object.co_flags & inspect.CO_OPTIMIZED and not is_comprehension(name)
        is_wanted = code.has_lines or self._context.options.has_functions
        file, line = code.object.co_filename, code.object.co_firstlineno
        if file == TRAVELLED_FILE and code.is_everywhere:
            file = self._origins.file_of(name, line, code.object)
        place = assembly.place(
            file,
            name,
            line,
            has_lines=code.has_lines,
            has_row=bool(is_function and is_wanted),
            is_library=not code.is_everywhere,
        )
        if _is_called_for_data(code):
            assembly.mark_function_as_fetching(place)
        is_lost = self._is_lost(code)
        if is_lost:
            assembly.mark_function_inexact(place)
        for probe in code.probes:
            if is_lost or (code.has_lines and not probe.is_traced):
                assembly.mark_site_inexact(assembly.site(place, probe.line))
        return place

    def _is_lost(self, code: Code) -> bool:
        """Some of its events were not seen."""
        return code.was_missed or code.is_retired or self._raw.is_tree_full or self._raw.failure is not None

    def statements(self, code: Code) -> Statements:
        text, name = self.place(code).text, code.object.co_name
        statements = self._assembly.statements(text)
        is_definition = has_statements(name) and not is_top_level(name)
        if text.compiled and is_definition and (name, code.object.co_firstlineno) not in statements.definitions:
            self.stale_files.add(text.label)
            return self._assembly.statements(SourceText("", "", ""))
        return statements

    def _node(self, raw_node: int, context: int) -> int:
        first_node, _, code_id, _ = self._contexts[context]
        code = self._raw.codes[code_id]
        line = code.probes[min(raw_node - first_node, len(code.probes) - 1)].line
        return self._assembly.node(self._callers[context], self._assembly.site(self.place(code), line))

    def nodes(self, raw_nodes: Ints) -> Ints:
        distinct, inverse = grouped(raw_nodes)
        pairs = zip(distinct.tolist(), self._raw.context_of(distinct).tolist(), strict=True)
        return np.array([self._node(*pair) for pair in pairs], np.int64)[inverse]

    def counted(self, raw_nodes: Ints) -> tuple[list[list[int]], Ints]:
        """For each raw node, the nodes whose hits it counts, and the function whose calls it counts or -1."""
        hit_nodes, functions = [], []
        for raw_node, context in zip(raw_nodes.tolist(), self._raw.context_of(raw_nodes).tolist(), strict=True):
            first_node, _, code_id, _ = self._contexts[context]
            code, slot = self._raw.codes[code_id], raw_node - first_node
            place = self.place(code)
            sites = [self._assembly.site(place, line) for line in self._lines_hit_by(code).get(slot, ())]
            hit_nodes.append([self._assembly.node(self._callers[context], site) for site in sites])
            functions.append(place.function if slot == len(code.probes) + code.loop_count else NONE)
        return hit_nodes, np.array(functions, np.int64)

    def _lines_hit_by(self, code: Code) -> dict[int, list[int]]:
        if code.id not in self._hit_lines:
            lines = self._hit_lines[code.id] = {}
            if self.place(code).has_lines:
                statements = self.statements(code)
                if code.id not in self._counters:
                    self._counters[code.id] = hit_counters(code, self._raw.loops, statements)
            for line, slots in self._counters.get(code.id, {}).items():
                for slot in slots or ():
                    lines.setdefault(slot, []).append(line)
                site = self._assembly.site(self.place(code), line)
                if slots is None and self._assembly.is_exact(site):
                    self.uncounted_sites.add(site)
                # A line such as `with (` has no instruction, and so no probe that would have marked it.
                is_untraced = any(slot < len(code.probes) and not code.probes[slot].is_traced for slot in slots or ())
                if slots is None or is_untraced or self._is_lost(code):
                    self._assembly.mark_site_inexact(site)
        return self._hit_lines[code.id]

    def land(self, context: int, stack: int) -> Landing:
        """The stack begins at the frame of this context or, without one, at the thread's first."""
        missing = []
        while stack != NONE and (context, stack) not in self._landings:
            missing.append(stack)
            stack = self._stacks[stack][0]
        caller = NO_PARENT if context == NONE else self._callers[context]
        landing = self._landings.get((context, stack)) or Landing(caller, caller, context == NONE)
        for row in reversed(missing):
            landing = self._landings[context, row] = self._descend(landing, row, context)
        return landing

    def _descend(self, above: Landing, row: int, context: int) -> Landing:
        assembly = self._assembly
        parent, description, offset, line = self._stacks[row]
        if above.is_called_by_hook or self._raw.descriptions[description].file in CALLED_BY_HOOKS:
            return replace(above, is_called_by_hook=True)
        code = self._raw.codes.get(self._raw.descriptions[description].code)
        is_anchor = parent == NONE and context != NONE
        if is_anchor:
            code = self._raw.codes[self._contexts[context][2]]
        elif above.leaf == NO_PARENT and not self._raw.descriptions[description].is_user_code:
            return above  # Even under --level all, library code counts only beneath the user's.
        if self._is_in_prologue(code, description, offset, line):
            # Its line is the `def`, which is another statement. What runs there is the call, or a collection.
            if not (is_anchor and code):
                return above
            line = code.probes[0].line
        if code and (is_anchor or code.is_everywhere or code.has_lines or self._was_retired_here(code, parent)):
            site = assembly.site(self.place(code), line)
            if code.was_missed or code.is_retired:
                assembly.mark_site_inexact(site)
        elif self._raw.descriptions[description].is_user_code or self._raw.descriptions[description].has_lines:
            place = self._describe(description, is_measured=True)
            assembly.mark_site_inexact(site := assembly.site(place, line))
        elif self._is_own(description):
            return above
        else:
            site = assembly.site(self._describe(description, is_measured=False), line)
            return Landing(above.measured, assembly.node(above.leaf, site), above.is_untraced)
        # As in traced calls, library frames between two measured ones are left out.
        node = assembly.node(above.measured, site)
        return Landing(node, node, above.is_untraced or not assembly.is_exact(site))

    def _is_in_prologue(self, code: Code | None, description: int, offset: int, line: int) -> bool:
        if code and code.probes:
            return offset < code.probes[0].offset
        name, _, first_line, *_ = self._raw.descriptions[description]
        return line <= first_line and not name.endswith(">")

    def _was_retired_here(self, code: Code, caller_row: int) -> bool:
        """A named library function is measured only where the cell calls it."""
        if not code.is_retired or caller_row == NONE:
            return False
        return self._raw.descriptions[self._stacks[caller_row][1]].file in self._context.scope.cell_files

    def _is_own(self, description: int) -> bool:
        """The profiler's frames, and the one that CPython puts under a constructor."""
        file = self._raw.descriptions[description].file
        return file.startswith(PACKAGE_FOLDER) or file == "__init__"

    def _describe(self, description: int, is_measured: bool) -> Place:
        if (description, is_measured) not in self._described:
            name, file, line, _, has_lines, _ = self._raw.descriptions[description]
            if file == TRAVELLED_FILE and is_measured:
                file = self._origins.file_of(name, line)
            is_function = not is_top_level(name) and not is_comprehension(name)
            has_row = is_measured and is_function and self._context.options.has_functions
            place = self._assembly.place(
                file, name, line, has_lines=has_lines and is_measured, has_row=has_row, is_library=not is_measured
            )
            if is_measured:
                self._assembly.mark_function_inexact(place)
            self._described[description, is_measured] = place
        return self._described[description, is_measured]
