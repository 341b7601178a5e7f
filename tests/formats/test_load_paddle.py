"""PaddlePaddle's debug logs: real ones, against the graphs that Paddle drew from them, and small ones made here."""

import gzip
import random
import re

import pytest
from traces import contents, damaged, functions_us, loaded, loads_or_is_refused, sample

import jupyter_prof as jp
from jupyter_prof.model import graph_builder


def edges_of(profile):
    names = profile.graph.nodes.name
    return [(names[each.source], names[each.target]) for each in profile.graph.edges.itertuples()]


@pytest.mark.parametrize(("name", "counts"), [("mlp", (6, 5)), ("mlp_train", (7, 5)), ("resblock", (12, 8))])
def test_the_graph_is_paddles_own_with_its_wrong_edge_put_right(name, counts):
    profile, drawn = jp.load(sample(f"paddle/{name}.stderr.log")), sample(f"paddle/{name}.dot").read_text()
    drawn = (
        drawn.replace(",_SourceNode", "").replace('"None"', "input").replace("scale_1 -> scale_1", "concat1 -> scale_1")
    )
    expected = [
        (tail.strip('"').replace("input", "input 0"), head, tuple(map(int, re.findall(r"\d+", shape))), dtype)
        for tail, head, shape, dtype in re.findall(r"(\S+) -> (\S+) .*\nshape:(.*)\ndtype:(\w+)", drawn)
    ]
    kinds, edges = profile.graph.nodes.kind.tolist(), profile.graph.edges
    assert (profile.engine, kinds.count("op"), kinds.count("source")) == ("paddle", *counts)
    assert [
        (*ends, *rest) for ends, *rest in zip(edges_of(profile), edges["shape"], edges.dtype, strict=True)
    ] == expected


@pytest.mark.parametrize(("name", "add_us"), [("env_glog_v3", 4649), ("env_glog_v3_no_unique_names", 14028)])
def test_with_and_without_unique_names(name, add_us):
    profile = jp.load(sample(f"paddle/{name}.stderr.log"))
    assert edges_of(profile) == [("full1", "add1"), ("full1", "add1"), ("add1", "relu1")]
    assert functions_us(profile)["add"] == (1, add_us, add_us)
    assert len(profile.notes) == ("no_unique" in name)


def tensor(name, shape="2, 3", address=None):
    at = f"\n\tInitialized: 1,\n\tTensor_Impl_Ptr: {address:#x}, \n\tTensorInfo: [ " if address else ""
    end = "\n\t ]}" if address else "\n}"
    return f"{{\n\tName: {name}, {at}\n\tDtype: float32,\n\tShape: {shape},\n\tDistAttr: Unknown{end}"


def call(name, inputs, output, at="0102 03:04:05", thread=7, argument="out"):
    def message(us, text):
        return f"I{at}.{us:06} {thread:5} dygraph_functions.cc:1] \n{text}\n"

    operator, arguments = name[:-1], "".join(f" \n( x{number} , {each}), " for number, each in enumerate(inputs))
    block = (
        f"Forward Debug Info {{\nAPI_Name: {name} \nInput: [{arguments}]  \nOutput: [ \n( {argument} , {output}), ] }} "
    )
    banners = [f"Running_AD_API: {operator}", f"Running_C++_API: {name}", f"Finish_C++_API: {name}"]
    texts = [*(f"======{each}======" for each in banners), block, f"======Finish_AD_API: {operator}======"]
    return "".join(message(10 * number, text) for number, text in enumerate(texts))


NAMED = "".join(
    [
        call("conv2d1", [tensor("None"), tensor("conv2d_0.w_0", "3")], tensor("conv2d1_out"), "1231 23:59:59"),
        call("sin1", [tensor("None")], tensor("sin1_out"), "0101 00:00:00"),
        call("reshape_1", [tensor("reshape_1_out", "6")], tensor("reshape_1_out", "6"), "0101 00:00:01"),
        call("add1", [tensor("reshape_1_out", "6"), tensor("sin1_out")], tensor("add1_out", ""), "0101 00:00:02"),
    ]
)
NAMED_EDGES = [
    *[("input 0", "conv2d1"), ("conv2d_0.w_0", "conv2d1"), ("input 0", "sin1")],
    *[("conv2d1", "reshape_1"), ("reshape_1", "add1"), ("sin1", "add1")],
]


def test_an_in_place_operator_took_the_tensor_whose_name_never_comes_again(tmp_path):
    profile = loaded(tmp_path, NAMED)
    assert edges_of(profile) == NAMED_EDGES
    assert functions_us(profile) == dict.fromkeys(["conv2d", "sin", "reshape_", "add"], (1, 10, 10))
    assert profile.graph.nodes.query("kind == 'op'").start_s.tolist() == pytest.approx([0, 1, 2, 3])
    assert profile.graph.nodes.role.tolist()[:2] == ["input", "parameter"]
    assert "their edges (1) go to the latest tensor" in profile.notes[0]


def test_addresses_link_exactly_even_where_one_is_used_again(tmp_path):
    a, b, c, other = (tensor(name, address=at) for name, at in [("None", 1), ("None", 2), ("None", 3), ("data", 2)])
    calls = call("exp1", [c], a), call("sin1", [c], b), call("scale_1", [a], a), call("add1", [a, other], c)
    profile = loaded(tmp_path, "".join(calls))
    assert edges_of(profile)[2:] == [("exp1", "scale_1"), ("scale_1", "add1"), ("data", "add1")]
    assert not profile.notes


def test_a_gradient_is_not_the_freed_tensor_at_its_address(tmp_path):
    x, freed, out = (tensor("None", address=at) for at in (1, 2, 3))
    moved = "I0102 03:04:05.000050     7 accumulation_node.cc:35] CopyOrAddTensor: Move Copy Tensor ptr: 0x2\n"
    profile = loaded(tmp_path, call("exp1", [x], freed) + moved + call("square1", [freed], out))
    assert edges_of(profile) == [("input 0", "exp1"), ("input 1", "square1")]


def test_processes_that_share_a_log_keep_their_own_tensors(tmp_path):
    made = [call("full1", [], tensor("full1_out"), thread=each) for each in (7, 8)]
    used = [call("exp1", [tensor("full1_out")], tensor("exp1_out"), thread=each) for each in (7, 8)]
    edges = loaded(tmp_path, "".join(made + used)).graph.edges
    assert edges[["source", "target"]].values.tolist() == [[0, 2], [1, 3]]


def test_a_log_among_other_output_and_in_other_forms(tmp_path):
    expected = contents(loaded(tmp_path, NAMED))
    forms = [
        NAMED.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(NAMED.encode()),
        b"\xff\n" + b"a warning\n" * 10_000 + NAMED.encode(),
        '{"rate": 0.1}\n' + NAMED.replace("\nI0101", "\n\r 50%|#####  | 1/2 [00:01]I0101"),
        NAMED.replace("\tDtype", "a line of {another} thread\n\tDtype"),
        re.sub(r"(?m)^", "[rank0]: ", NAMED),
        re.sub(r"(?m)^\t+| +$", "", NAMED),
    ]
    for form in forms:
        found = contents(loaded(tmp_path, form))
        assert vars(found.pop("graph")) == vars(expected["graph"])
        assert found == {key: value for key, value in expected.items() if key != "graph"}


def test_a_cut_log_loads_up_to_its_last_whole_operator(tmp_path):
    profile = loaded(tmp_path, NAMED[: NAMED.index("add1_out")])
    assert profile.graph.nodes.name.tolist()[-1] == "reshape_1"
    assert profile.notes[-1] == "Left out: operators whose record is cut off (1)."
    assert edges_of(loaded(tmp_path, NAMED[NAMED.index("conv2d1_out") :]))[0] == ("input 0", "sin1")
    with pytest.raises(ValueError, match="a log of PaddlePaddle without a whole record"):
        loaded(tmp_path, NAMED[: NAMED.index("conv2d1_out")])


def test_a_long_log_is_cut_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(graph_builder, "MOST_OPERATORS", 2)
    profile = loaded(tmp_path, NAMED)
    assert ((profile.graph.nodes.kind == "op").sum(), len(profile.spans)) == (2, 4)
    assert graph_builder.CUT_NOTE in profile.notes


def test_damaged_logs(tmp_path):
    chance, path = random.Random(0), tmp_path / "log"
    for _ in range(25):
        path.write_bytes(damaged(NAMED.encode(), chance))
        loads_or_is_refused(path)
