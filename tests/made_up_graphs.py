"""Made-up operator graphs, and recordings that hold them."""

from dataclasses import replace

from made_up import CELL, Run

from jupyter_prof.model.graph_builder import GraphBuilder

FORWARD, BACKWARD, SAVE = "loss = model(x)", "loss.backward()", "save()"
HOSTILE = [
    '"]; evil [x="',
    "\\N\\G\\",
    "</text><script>window.ran=1</script>",
    "&lt;b&gt;",
    "a\nb\0\ud800\uffff",
    "$x$",
]


def layered(layers=6, names=("addmm", "relu", "add"), lines=(1, 2)):
    """Residual layers of 1 ms an operator, and their backward pass."""
    builder, shape = GraphBuilder("torch"), (4, 8)
    places = [builder.place(CELL, line) for line in lines]
    model, last, forward = builder.block("model", "Net"), builder.source("x", shape, "float32"), []

    def add(name, tails, **keywords):
        node = builder.op(name, builder.operators * 1e-3, 1e-3, shape=shape, dtype="float32", **keywords)
        for tail in tails:
            builder.edge(tail, node, f"{builder.nodes[tail].name}_{tail}", shape, "float32")
        return node

    for layer in range(layers):
        block, entry = builder.block(f"layers.{layer}", "Layer", model), last
        weight = builder.source(f"layers.{layer}.weight", (8, 8), "float32", "parameter")
        for name in names:
            others = [weight] if name == names[0] else [entry] if name == names[-1] else []
            last = add(name, [last, *others], place=places[0], block=block)
            forward.append(last)
    last = add("sum", [last], place=places[0])
    for node in reversed(forward):
        mirrored = builder.nodes[node]
        last = add(f"{mirrored.name}_backward", [last, node], phase="backward", place=places[1], block=mirrored.block)
    return replace(builder.graph(), step=2)


def tangled(random, size):
    """Nothing repeats, and edges go anywhere."""
    builder = GraphBuilder("torch")
    for index in range(size):
        tails = {random.randrange(max(len(builder.nodes) - 12, 0), len(builder.nodes) or 1) for _ in range(2)}
        if index % 3 == 0:
            tails.add(builder.source(f"w{index}", (index,), "float32", "parameter"))
        node = builder.op(f"op{random.getrandbits(40)}", index * 1e-3, 1e-3)
        for tail in tails:
            builder.edge(tail, node, f"t{tail}", (tail, index), "float32")
    return builder.graph()


def hostile():
    builder = GraphBuilder("torch")
    for name in HOSTILE:
        source = builder.source(name, (2,), name)
        node = builder.op(name, 0, 1e-3, place=builder.place(name, 1), block=builder.block(name, name), dtype=name)
        builder.edge(source, node, name, (2,), name)
    return builder.graph()


def recording_with(graph):
    """In step 7 only `save()` runs."""
    run = Run()
    for step in range(30):
        with run.step():
            for line in [SAVE] if step == 7 else [FORWARD, BACKWARD]:
                run.spend(0.02, line)
    recording = run.recording()
    if graph and graph.places and graph.places[0].file == CELL:
        lines = [each.strip() for each in recording.sources[recording.cell].lines]
        places = [replace(each, line=lines.index([FORWARD, BACKWARD][each.line - 1]) + 1) for each in graph.places]
        graph = replace(graph, places=tuple(places))
    return replace(recording, graph=graph)
