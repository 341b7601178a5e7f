"""Folding, the layout, the files and the exports, on made-up graphs."""

import random
import re
import subprocess
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import pytest
from made_up_graphs import FORWARD, HOSTILE, hostile, layered, recording_with, tangled
from outside import require_program

import jupyter_prof as jp
from jupyter_prof.analysis.graph.folding import Folding
from jupyter_prof.analysis.graph.parts import operators_between
from jupyter_prof.cli import main
from jupyter_prof.model.graph import Block, GraphEdge, Place
from jupyter_prof.model.graph_builder import MOST_OPERATORS, GraphBuilder
from jupyter_prof.views.graph.fields import fit_graph
from jupyter_prof.views.graph.sheets import draw
from jupyter_prof.views.still import still


def labels(sheet, *kinds):
    return [box.label for box in sheet.boxes if box.kind in kinds]


def test_layers_and_their_backward_pass_fold_and_open():
    sheets = draw(layered(12))
    assert labels(sheets[0], "op", "block", "repeat") == ["Layer ×12", "sum", "backward"]
    repeat = next(box for box in sheets[0].boxes if box.kind == "repeat")
    assert repeat.caption == "layers.0 … 11 · 36 ops · 36 ms"
    inner = sheets[repeat.sheet]
    assert [(box.label, box.caption) for box in inner.boxes if box.kind == "op"] == [
        (name, "12 ms") for name in ("addmm", "relu", "add")
    ]
    assert (labels(inner, "parameter"), labels(inner, "input"), inner.copies) == (["weight"], ["x"], 12)
    backward = next(sheet for sheet in sheets if sheet.title == "backward")
    assert (labels(backward, "op"), backward.copies) == (["add_backward", "relu_backward", "addmm_backward"], 12)


def folded(names):
    builder = GraphBuilder("torch")
    for name in names:
        builder.op(name, 0, 0)

    def spell(item):
        inner = "".join(map(spell, item.children))
        return names[item.start] if item.kind == "op" else f"({inner}){item.copies}" if item.copies > 1 else inner

    return spell(Folding(builder.graph()).root)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("abab", "abab"),
        ("xababababy", "x(ab)4y"),
        ("aaaaaab" * 3, "((a)6b)3"),
        ("abcdefgh" * 2 + "abc", "(abcdefgh)2abc"),
        ("a" * 5000, "(a)5000"),
    ],
    ids=range(5),
)
def test_operators_fold_without_modules(names, expected):
    assert folded(names) == expected


@pytest.mark.parametrize("seed", range(4))
def test_each_operator_is_drawn_once_and_no_arrow_meets_a_box(seed):
    graph = tangled(random.Random(seed), 110)
    sheets = draw(graph)
    drawn = [name for sheet in sheets for name in labels(sheet, "op")]
    assert sorted(drawn) == sorted(node.name for node in graph.nodes if node.kind == "op")
    for sheet in sheets:
        frames = [(box.x, box.y, box.x + box.size[0], box.y + box.size[1]) for box in sheet.boxes]
        assert all(a[0] >= 0 and a[2] <= sheet.width and a[1] >= 0 and a[3] <= sheet.height for a in frames)
        assert not any(a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3] for a, b in combinations(frames, 2))
        for arrow in sheet.arrows:
            x = y = 0
            for command, text in re.findall(r"([MCV])([^MCV]+)", arrow.path):
                numbers = [int(each) for each in text.split()]
                if command == "V":
                    assert numbers[0] > y
                    assert not any(a[0] < x < a[2] and y < a[3] and a[1] < numbers[0] for a in frames)
                x, y = (x, *numbers)[-2:]
            assert arrow.head.x <= x <= arrow.head.x + arrow.head.size[0] and y == arrow.head.y - 1


def test_a_graph_is_cut_at_its_stated_size():
    builder = GraphBuilder("torch")
    while builder.has_room():
        builder.op("add", 0, 0)
    graph = jp.Profile(recording_with(builder.graph())).graph
    assert repr(graph) == f"<Operator graph: the first {MOST_OPERATORS:,} operators>"


def test_inner_sheets_give_way_to_the_reports_size():
    fields, size = fit_graph(recording_with(tangled(random.Random(0), 400)), 12_000)
    assert size <= 12_000 and len(fields["graph"]["sheets"]) > 1
    assert "inner blocks of the graph do not open" in fields["reductions"][0]


def test_a_part_reads_earlier_results_from_sources():
    part = operators_between(layered(3), 0.0025, 0.0055)
    assert [(node.name, node.role) for node in part.nodes if node.kind == "source"] == [
        ("add_4", "input"),
        ("layers.1.weight", "parameter"),
    ]
    assert [(edge.tail, edge.head) for edge in part.edges] == [(0, 2), (1, 2), (2, 3), (3, 4), (0, 4)]


def test_the_tables_survive_a_file_and_every_view_mentions_them(tmp_path):
    profile = jp.Profile(recording_with(layered()))
    profile.save(tmp_path / "run.jprof")
    loaded = jp.load(tmp_path / "run.jprof")
    assert loaded.graph.nodes.equals(profile.graph.nodes) and loaded.graph.edges.equals(profile.graph.edges)
    assert loaded.graph.nodes.iloc[2][["name", "kind", "module", "source"]].tolist() == [
        "addmm",
        "op",
        "layers.0",
        FORWARD,
    ]
    assert loaded.graph.step == loaded.step(5).graph.step == 2
    assert "37 operators of step 2" in str(loaded) and "37 operators of step 2" in still(loaded._summary)
    assert "Layer ×6" in loaded.graph._repr_svg_()
    for name in ("graph.svg", "graph.dot"):
        assert main(["export", str(tmp_path / "run.jprof"), str(tmp_path / name)]) == 0
        assert "layers.0.weight" in (tmp_path / name).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "damage",
    [
        {"edges": (GraphEdge(3, 2, "", (), ""),)},
        {"edges": (GraphEdge(0, 10**6, "", (), ""),)},
        {"places": (Place("", 1, 1), Place("", 1, 0))},
        {"blocks": (Block("", "", 0),) * 9},
        {"blocks": ()},
    ],
)
@pytest.mark.filterwarnings("ignore:.*saved without a report")
def test_a_damaged_graph_is_refused(tmp_path, damage):
    recording = recording_with(layered())
    jp.Profile(replace(recording, graph=replace(recording.graph, **damage))).save(tmp_path / "run.jprof")
    with pytest.raises(ValueError, match=r"recording\.graph\.\w+ is out of range"):
        jp.load(tmp_path / "run.jprof")


@pytest.mark.parametrize("name", ["graph.svg", "graph.dot"])
def test_without_a_graph_the_export_says_how_to_get_one(tmp_path, name):
    profile = jp.Profile(recording_with(None))
    with pytest.raises(ValueError, match="no operator graph, which --graph captures"):
        profile.export(tmp_path / name)
    assert profile.graph is None and not list(tmp_path.iterdir())


def test_names_stay_text_in_svg(tmp_path):
    jp.Profile(recording_with(hostile())).export(tmp_path / "graph.svg")
    elements = list(ElementTree.parse(tmp_path / "graph.svg").iter())
    assert {each.tag.rpartition("}")[2] for each in elements} == {"svg", "marker", "path", "rect", "g", "text", "title"}
    assert {each.text for each in elements} >= {name for name in HOSTILE if name.isprintable()}


def test_graphviz_reads_every_node_and_edge_and_names_stay_text(tmp_path):
    graph = hostile()
    jp.Profile(recording_with(graph)).export(tmp_path / "graph.dot")
    read = subprocess.run([require_program("dot"), "-Tsvg", tmp_path / "graph.dot"], capture_output=True, check=True)
    groups = [each for each in ElementTree.fromstring(read.stdout).findall(".//{*}g") if each.get("class") != "graph"]
    found = {each.findtext("{*}title"): each.findtext("{*}text") for each in groups}
    named = {f"n{index}": node for index, node in enumerate(graph.nodes)}
    named |= {f"n{edge.tail}->n{edge.head}": edge for edge in graph.edges}
    assert found == {
        key: each.name if each.name.isprintable() else ascii(each.name)[1:-1] for key, each in named.items()
    }
