"""What a framework's capture, or the reader of its log, feeds to make a graph."""

from jupyter_prof.model.graph import Block, Graph, GraphEdge, GraphNode, Phase, Place, Role, Shape

MOST_OPERATORS, MOST_EDGES = 20_000, 200_000
CUT_NOTE = f"The graph is cut: it holds at most the first {MOST_OPERATORS:,} operators, or {MOST_EDGES:,} edges."


class GraphBuilder:
    """Each method returns the position of what it added. Add an operator's sources before the operator."""

    def __init__(self, framework: str) -> None:
        self.framework = framework
        self.nodes: list[GraphNode] = []
        self.edges: list[GraphEdge] = []
        self.blocks: list[Block] = []
        self._places: dict[tuple[str, int, int], int] = {}
        self.threads: dict[float, int] = {}
        """For operators whose place has yet to be found by their time: the native id, by `start_s`."""
        self.operators = 0
        self.is_cut = False

    def has_room(self) -> bool:
        """Ask before each operator. A no is kept, as `is_cut`."""
        self.is_cut |= self.operators >= MOST_OPERATORS or len(self.edges) >= MOST_EDGES
        return not self.is_cut

    def place(self, file: str, line: int, caller: int = -1) -> int:
        return self._places.setdefault((file, line, caller), len(self._places))

    def block(self, name: str, kind: str, outer: int = -1) -> int:
        self.blocks.append(Block(name, kind, outer))
        return len(self.blocks) - 1

    def source(self, name: str, shape: Shape, dtype: str, role: Role = "input") -> int:
        self.nodes.append(GraphNode(name, "source", role=role, shape=shape, dtype=dtype))
        return len(self.nodes) - 1

    def op(
        self,
        name: str,
        start_s: float,
        duration_s: float,
        *,
        operator: str = "",
        phase: Phase = "",
        place: int = -1,
        block: int = -1,
        shape: Shape = (),
        dtype: str = "",
    ) -> int:
        self.nodes.append(GraphNode(name, "op", operator, "", phase, place, block, start_s, duration_s, shape, dtype))
        self.operators += 1
        return len(self.nodes) - 1

    def edge(self, tail: int, head: int, name: str, shape: Shape, dtype: str) -> None:
        self.edges.append(GraphEdge(tail, head, name, shape, dtype))

    def graph(self) -> Graph:
        places = tuple(Place(*each) for each in self._places)
        nodes, edges, blocks = tuple(self.nodes), tuple(self.edges), tuple(self.blocks)
        return Graph(self.framework, nodes, edges, places, blocks, is_cut=self.is_cut)
