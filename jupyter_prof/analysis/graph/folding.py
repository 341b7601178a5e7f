"""Groups a graph's operators by the parts of the model, and folds what repeats.

Each group is a run of consecutive operators, so a drawing of groups has no cycles either.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from jupyter_prof.model.graph import Graph, GraphNode

MOST_CHILDREN, DEEPEST = 48, 40
MOST_PERIODS = 48
"""So many of an item's next occurrences are tried as the start of a second copy."""
FEWEST_FOLDED, FEWEST_IN_A_PAIR = 6, 16
"""Operators. A fold of fewer would hide more than it saves."""
_BACKWARD = -2


@dataclass(frozen=True, eq=False)
class Item:
    kind: Literal["op", "block", "backward", "repeat", "run"]
    start: int
    end: int
    """Both count operators only."""
    pattern: int
    """Equal for items that do the same."""
    children: tuple["Item", ...] = ()
    """Of a repeat, those of its first copy."""
    block: int = -1
    copies: int = 1
    last: "Item | None" = None
    """What the last copy of a repeat begins with."""

    @property
    def period(self) -> int:
        return (self.end - self.start) // self.copies


class Folding:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.positions = [index for index, node in enumerate(graph.nodes) if node.kind == "op"]
        self.operators: list[GraphNode] = [graph.nodes[index] for index in self.positions]
        self._patterns: dict[Hashable, int] = {}
        chains: list[tuple[int, ...]] = []
        for index, block in enumerate(graph.blocks):
            chains.append((*(chains[block.outer] if block.outer >= 0 else ()), index)[:DEEPEST])
        self._paths = [
            (_BACKWARD,) * (node.phase == "backward") + (chains[node.block] if node.block >= 0 else ())
            for node in self.operators
        ]
        self.root = Item("run", 0, len(self.operators), -1, self._children(0, len(self.operators), 0))

    def _pattern(self, *key: Hashable) -> int:
        return self._patterns.setdefault(key, len(self._patterns))

    def _children(self, start: int, end: int, depth: int) -> tuple[Item, ...]:
        items = []
        for key, run in groupby(range(start, end), lambda at: self._paths[at][depth : depth + 1]):
            positions = list(run)
            if key:
                items.append(self._group(key[0], positions[0], positions[-1] + 1, depth))
            else:
                items += [Item("op", at, at + 1, self._pattern_of(self.operators[at])) for at in positions]
        return self._folded(items)

    def _pattern_of(self, node: GraphNode) -> int:
        """Without its shape, so that a loop over parameters folds. Lines that only look alike do not."""
        place = self.graph.places[node.place] if node.place >= 0 else None
        return self._pattern(node.operator or node.name, place and (place.file, place.line))

    def _group(self, block: int, start: int, end: int, depth: int) -> Item:
        kind = "" if block == _BACKWARD else self.graph.blocks[block].kind
        work = tuple((node.operator or node.name, node.shape) for node in self.operators[start:end])
        children = self._children(start, end, depth + 1)
        return Item(
            "backward" if block == _BACKWARD else "block", start, end, self._pattern(kind, work), children, block
        )

    def _folded(self, items: list[Item]) -> tuple[Item, ...]:
        patterns, folded, at = [each.pattern for each in items], [], 0
        following: dict[int, list[int]] = defaultdict(list)
        ranks = []
        for index, pattern in enumerate(patterns):
            following[pattern].append(index)
            ranks.append(len(following[pattern]))
        while at < len(items):
            later = following[patterns[at]][ranks[at] : ranks[at] + MOST_PERIODS]
            length, copies = _longest_repeat(patterns, at, later)
            start, end = items[at].start, items[at + length * copies - 1].end
            if copies > 1 and end - start >= (FEWEST_IN_A_PAIR if copies == 2 else FEWEST_FOLDED):
                body, last = self._folded(items[at : at + length]), items[at + length * (copies - 1)]
                pattern = self._pattern(copies, *patterns[at : at + length])
                folded.append(Item("repeat", start, end, pattern, body, copies=copies, last=last))
                at += length * copies
            else:
                folded.append(items[at])
                at += 1
        while len(folded) > MOST_CHILDREN:
            size = -(-len(folded) // -(-len(folded) // MOST_CHILDREN))
            runs = [tuple(folded[first : first + size]) for first in range(0, len(folded), size)]
            folded = [Item("run", run[0].start, run[-1].end, -1, run) for run in runs]
        return tuple(folded)


def _longest_repeat(patterns: list[int], start: int, later: list[int]) -> tuple[int, int]:
    """The length and the number of the copies that reach furthest from here."""
    best = 1, 1
    for second in later:
        length, copies = second - start, 1
        if second + length > len(patterns):
            break
        is_multiple = best[1] > 1 and length % best[0] == 0 and 2 * length <= best[0] * best[1]
        if is_multiple or patterns[second - 1] != patterns[second + length - 1]:
            continue
        body = patterns[start:second]
        while patterns[start + copies * length : second + copies * length] == body:
            copies += 1
        if copies > 1 and length * copies > best[0] * best[1]:
            best = length, copies
    return best
