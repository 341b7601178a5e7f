"""Unfolds a call graph into a tree in which each function keeps its own time and its total.

A graph knows who called whom, but not through which path. Where a function has several callers, its callees' time is
shared among them. Functions that call each other in a circle are laid along one line of time, on which each covers its
own work and as much of what follows as its total says.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from jupyter_prof.formats.importers.labels import Numbering
from jupyter_prof.model.recording import NO_PARENT

MOST_SHARES, MOST_NODES_FOR_SHARES = 200, 30_000
"""Sharing in proportion multiplies the nodes. Past these, whole callees go to one caller each."""
ROUNDING_S = 1e-12

Path = tuple[int, ...]
_Work = tuple[Path, int | None, float]
"""The functions through which a circle is left, the callee or None for the last one's own time, and the seconds."""


def unfold(
    own_s: list[float], total_s: list[float], callees: list[dict[int, float]]
) -> tuple[list[tuple[int, int]], dict[int, float]]:
    """The parent and function of each node, and the nodes' own times."""
    nodes: Numbering[tuple[int, int]] = Numbering()
    time_s: dict[int, float] = defaultdict(float)
    arriving: list[dict[int, float]] = [defaultdict(float) for _ in own_s]
    for circle in _circles(callees):
        work = list(_lay_out(circle, own_s, total_s, callees))
        callers = [each for member in circle for each in arriving[member].items()]
        unexplained_s = sum(each[2] for each in work) - sum(seconds for _, seconds in callers)
        if unexplained_s > ROUNDING_S or not callers:
            callers.append((NO_PARENT, max(unexplained_s, ROUNDING_S)))
        is_cheap = len(callers) * len(work) <= MOST_SHARES and len(nodes) < MOST_NODES_FOR_SHARES
        for node, (path, callee, _), seconds in (_in_proportion if is_cheap else _in_turn)(callers, work):
            for function in path:
                node = nodes[node, function]
            if callee is None:
                time_s[node] += seconds
            else:
                arriving[callee][node] += seconds
    return list(nodes), time_s


def _in_proportion(callers: list[tuple[int, float]], work: list[_Work]) -> Iterator[tuple[int, _Work, float]]:
    whole_s = sum(seconds for _, seconds in callers)
    return ((node, each, each[2] * seconds / whole_s) for node, seconds in callers for each in work)


def _in_turn(callers: list[tuple[int, float]], work: list[_Work]) -> Iterator[tuple[int, _Work, float]]:
    waiting = sorted(callers, key=lambda caller: caller[1])
    for each in work:
        left_s = each[2]
        while left_s > 0:
            node, room_s = waiting.pop()
            taken_s = min(left_s, room_s) if waiting else left_s
            if room_s - taken_s > ROUNDING_S or not waiting:
                waiting.append((node, room_s - taken_s))
            left_s -= taken_s
            yield node, each, taken_s


def _lay_out(
    circle: list[int], own_s: list[float], total_s: list[float], callees: list[dict[int, float]]
) -> Iterator[_Work]:
    members = set(circle)
    items: list[tuple[int, int | None, float]] = []
    first_items = []
    for member in circle:
        first_items.append(len(items))
        items.append((member, None, own_s[member]))
        items += [(member, callee, seconds) for callee, seconds in callees[member].items() if callee not in members]
    if len(circle) == 1:
        yield from (((member,), callee, seconds) for member, callee, seconds in items if seconds > 0)
        return
    bounds = [0.0, *accumulate(seconds for _, _, seconds in items)]
    changes = []
    for member, first in zip(circle, first_items, strict=True):
        start_s = max(min(bounds[first], bounds[-1] - total_s[member]), 0)
        changes += [(start_s, 0, member), (start_s + total_s[member], 1, member)]
    changes.sort(reverse=True)
    rank = {member: (-total_s[member], place) for place, member in enumerate(circle)}
    covering: set[int] = set()
    for (member, callee, _), now_s, end_s in zip(items, bounds, bounds[1:], strict=False):
        while now_s < end_s:
            while changes and changes[-1][0] <= now_s + ROUNDING_S:
                _, ends, function = changes.pop()
                (covering.discard if ends else covering.add)(function)
            until_s = min(changes[-1][0], end_s) if changes else end_s
            yield (*sorted(covering - {member}, key=rank.__getitem__), member), callee, until_s - now_s
            now_s = until_s


def _circles(callees: list[dict[int, float]]) -> Iterator[list[int]]:
    """The strongly connected parts by Kosaraju's method, callers first, and each in the order of its calls."""
    callers: list[list[int]] = [[] for _ in callees]
    for caller, called in enumerate(callees):
        for callee in called:
            callers[callee].append(caller)
    costliest_first = [sorted(called, key=called.__getitem__, reverse=True) for called in callees]
    roots = sorted(range(len(callees)), key=lambda function: bool(callers[function]))
    order = list(_finishing_order(roots, costliest_first, set()))[::-1]
    place, seen = {function: index for index, function in enumerate(order)}, set[int]()
    for function in order:
        if circle := sorted(_finishing_order([function], callers, seen), key=place.__getitem__):
            yield circle


def _finishing_order(starts: Iterable[int], edges: list[list[int]], seen: set[int]) -> Iterator[int]:
    stack: list[tuple[int, Iterator[int]]] = [(-1, iter(starts))]
    while stack:
        following = next((each for each in stack[-1][1] if each not in seen), None)
        if following is not None:
            seen.add(following)
            stack.append((following, iter(edges[following])))
        elif (finished := stack.pop()[0]) >= 0:
            yield finished
