"""Places boxes in rows, so that each arrow points down, crosses few others and passes through no box.

It is the layered method of Sugiyama: rows, then the order in each row, then the positions.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

GAP, LANE_GAP, ROW_GAP, MARGIN = 14, 8, 20, 10
STEM = 10
"""An arrow runs straight for so long beside its label."""
SWEEPS = 8
STRAIGHT = 4.0
"""How much more a long arrow resists a bend than a short one."""


@dataclass(eq=False)
class _Cell:
    """A box or, with no width, the place where a long arrow passes a row."""

    row: int
    width: float = 0
    height: float = 0
    x: float = 0
    above: list["_Cell"] = field(default_factory=list)
    below: list["_Cell"] = field(default_factory=list)


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    corners: list[tuple[int, int]]
    """Of each box, its top left."""
    paths: list[str]
    """For each arrow, in SVG's notation. It ends pointing down."""
    starts: list[tuple[int, int]]


def lay_out(sizes: list[tuple[int, int]], arrows: list[tuple[int, int]], bundled: set[int]) -> Layout:
    """An arrow's tail comes before its head. Of the `bundled` arrows, those with one head share their way."""
    cells = [_Cell(row, *size) for row, size in zip(_rows(len(sizes), arrows, bundled), sizes, strict=True)]
    passes: dict[tuple[int, int], _Cell] = {}
    routes = []
    for index, (tail, head) in enumerate(arrows):
        way = -1 - head if index in bundled else index
        between = [passes.setdefault((way, row), _Cell(row)) for row in range(cells[tail].row + 1, cells[head].row)]
        routes.append([cells[tail], *between, cells[head]])
        for upper, lower in pairwise(routes[-1]):
            if lower not in upper.below:
                upper.below.append(lower)
                lower.above.append(upper)
    rows: list[list[_Cell]] = [[] for _ in range(max((cell.row for cell in cells), default=0) + 1)]
    for cell in [*cells, *passes.values()]:
        rows[cell.row].append(cell)
    _order(rows)
    _position(rows)
    return _drawn(rows, cells, routes)


def _rows(count: int, arrows: list[tuple[int, int]], bundled: set[int]) -> list[int]:
    rows, pulls = [0] * count, [0] * count
    heads: list[list[int]] = [[] for _ in range(count)]
    for index, (tail, head) in sorted(enumerate(arrows), key=lambda each: each[1]):
        rows[head] = max(rows[head], rows[tail] + 1)
        heads[tail].append(head)
        if index not in bundled:
            pulls[tail], pulls[head] = pulls[tail] + 1, pulls[head] - 1
    # A parameter, and what is done to it first, belongs beside the operator that needs it.
    for box in reversed(range(count)):
        if heads[box] and pulls[box] >= 0:
            rows[box] = min(rows[head] for head in heads[box]) - 1
    used = {row: rank for rank, row in enumerate(sorted(set(rows)))}
    return [used[row] for row in rows]


def _order(rows: list[list[_Cell]]) -> None:
    def number(row: list[_Cell]) -> None:
        for place, cell in enumerate(row):
            cell.x = (place + 0.5) / len(row)

    def crossings() -> int:
        links = ([(cell.x, each.x) for cell in row for each in cell.below] for row in rows)
        return sum(a < c and b > d for pairs in links for a, b in pairs for c, d in pairs)

    for row in rows:
        number(row)
    best, fewest = [list(row) for row in rows], crossings()
    for sweep in range(SWEEPS):
        if not fewest:
            break
        for row in rows if sweep % 2 else reversed(rows):
            others = {cell: cell.above if sweep % 2 else cell.below for cell in row}
            row.sort(key=lambda cell: sum(each.x for each in others[cell] or [cell]) / len(others[cell] or [cell]))
            number(row)
        if (count := crossings()) < fewest:
            best, fewest = [list(row) for row in rows], count
    rows[:] = best


def _position(rows: list[list[_Cell]]) -> None:
    for row in rows:
        _pack(row, [(0.0, 1.0)] * len(row))
    for sweep in range(4 * SWEEPS):
        for row in rows if sweep % 2 else reversed(rows):
            _pack(row, [_wish(cell) for cell in row])
    _straighten(rows)


def _straighten(rows: list[list[_Cell]]) -> None:
    """Puts the longest chain on one line, and lets the rest settle around it."""
    depth: dict[_Cell, int] = {}
    follows: dict[_Cell, _Cell] = {}
    for cell in (cell for row in rows for cell in row):
        depth[cell] = max((depth[each] for each in cell.above), default=0) + bool(cell.width)
        if cell.above:
            follows[cell] = max(cell.above, key=lambda each: (bool(each.width) == bool(cell.width), depth[each]))
    main, last = set(), max(depth, key=depth.__getitem__, default=None)
    while last:
        main.add(last)
        last = follows.get(last)
    centre = median([cell.x for cell in main] or [0])

    def wish(cell: _Cell) -> tuple[float, float]:
        if cell in main:
            return centre, 1000
        is_alone = len(cell.above) == 1 and len(cell.above[0].below) == 1
        return (cell.above[0].x, STRAIGHT) if is_alone and not cell.width else _wish(cell)

    for sweep in range(SWEEPS):
        for row in rows if sweep % 2 else reversed(rows):
            _pack(row, [wish(cell) for cell in row])


def _wish(cell: _Cell) -> tuple[float, float]:
    """Where it would be, and how much that matters. Sources give way, so that the main line runs straight."""
    neighbours = [each for each in cell.above if each.above or not cell.below] + cell.below or cell.above
    if not neighbours:
        return cell.x, 0.01
    weight = 0.05 if not cell.above else STRAIGHT if not cell.width else len(neighbours)
    boxes = [each for each in neighbours if bool(each.width) == bool(cell.width)]
    return median(each.x for each in boxes or neighbours), weight


def _pack(row: list[_Cell], wishes: list[tuple[float, float]]) -> None:
    """The positions nearest to the wishes that keep the order and the gaps: neighbours that collide move as one."""
    offsets = [0.0]
    for left, right in pairwise(row):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + (GAP if left.width or right.width else LANE_GAP))
    pools: list[tuple[float, float, int]] = []
    for (wish, weight), offset in zip(wishes, offsets, strict=True):
        x, count = wish - offset, 1
        while pools and pools[-1][0] > x:
            other_x, other_weight, other_count = pools.pop()
            x = (x * weight + other_x * other_weight) / (weight + other_weight)
            weight, count = weight + other_weight, count + other_count
        pools.append((x, weight, count))
    for cell, offset, x in zip(row, offsets, (x for x, _, count in pools for _ in range(count)), strict=True):
        cell.x = x + offset


def _drawn(rows: list[list[_Cell]], cells: list[_Cell], routes: list[list[_Cell]]) -> Layout:
    every = [cell for row in rows for cell in row]
    left = min((cell.x - cell.width / 2 for cell in every), default=0) - MARGIN
    for cell in every:
        cell.x = round(cell.x - left)
    tops, bottoms = [], [MARGIN - ROW_GAP]
    for row in rows:
        # Arrows that travel far to the side need room to turn.
        reach = max((abs(cell.x - each.x) for cell in row for each in cell.above), default=0)
        tops.append(bottoms[-1] + ROW_GAP + min(int(reach) // 4, 12) + min(int(reach) // 40, 20))
        bottoms.append(tops[-1] + int(max((cell.height for cell in row), default=0)))
    del bottoms[0]

    def port(cell: _Cell, other: _Cell, others: list[_Cell]) -> int:
        """Arrows meet a box side by side, in the order of where they lead."""
        rank = sorted(others, key=lambda each: each.x).index(other)
        return round(cell.x + (rank - (len(others) - 1) / 2) * min(cell.width * 0.8 / len(others), 16))

    paths, starts = [], []
    for route in routes:
        starts.append((int(route[0].x), bottoms[route[0].row]))
        x, y = starts[-1][0], starts[-1][1] + STEM
        path = f"M{x} {y - STEM}V{y}"
        for before, cell in pairwise(route):
            next_x, top = port(cell, before, cell.above), tops[cell.row]
            middle, end = (y + top) // 2 - 2, bottoms[cell.row] - int(cell.height) - bool(cell.width)
            path += f"C{x} {middle} {next_x} {middle} {next_x} {top - 4}" * (next_x != x) + f"V{end}"
            x, y = next_x, end
        paths.append(path)
    corners = [(round(cell.x - cell.width / 2), bottoms[cell.row] - int(cell.height)) for cell in cells]
    width = max((cell.x + cell.width / 2 for cell in every), default=0) + MARGIN
    return Layout(int(width), bottoms[-1] + MARGIN, corners, paths, starts)
