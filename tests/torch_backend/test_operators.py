"""What `--torch` records, on real PyTorch."""

import re
import sys

import pytest

import jupyter_prof as jp
from jupyter_prof.views.text import text_report
from torch_backend.counting import counts, note, of_kind, source_of

ONCE = "def main():\n    train()\n"


def test_counts_agree_with_torchs_own_in_the_spans_and_in_the_report(program, capfd):
    code = program(ONCE + "    for size in (2, 3):\n        torch.ones(size, 4).sum()\n")
    code["train"]()
    profile = code.profile()
    assert capfd.readouterr().err == ""
    expected = code.torchs_counts()
    assert counts(profile) == expected
    summary = profile._summary
    labels = [summary.by_family.labels[each] for each in summary.label_totals.label]
    in_table = [(label.name, count) for label, count in zip(labels, summary.label_totals.count, strict=True)]
    assert sorted(each for each in in_table if each[0] in expected) == sorted(expected.items())


def test_operators_have_their_shapes_and_lines_and_lie_in_their_modules(program):
    profile = program(ONCE).profile(exact=True)
    products, modules = of_kind(profile, "op").query("name == 'aten::addmm'"), of_kind(profile, "module")
    assert products.detail.tolist() == ["[8], [4, 8], [8, 8]"] * 2 + ["[2], [4, 8], [8, 2]"]
    assert [source_of(profile, each) for each in products.itertuples()] == [
        *["return self.norm(x + self.attn(x))"] * 2,
        "return self.head(self.encoder(x))",
    ]
    backward = of_kind(profile, "op").query("name == 'AddmmBackward0'")
    assert {source_of(profile, each) for each in backward.itertuples()} == {"loss.backward()"}
    assert modules[["name", "category"]].values.tolist()[:4] == [
        ["model", "Net"],
        ["encoder", "Sequential"],
        ["encoder.0", "Block"],
        ["encoder.0.attn", "Linear"],
    ]
    for product, module in zip(products.itertuples(), modules.query("category == 'Linear'").itertuples(), strict=True):
        assert module.start_s < product.start_s + product.duration_s / 2 < module.start_s + module.duration_s


def test_a_part_called_by_itself_keeps_its_name_and_twin_models_get_theirs(program):
    source = """
        import copy
        teacher = copy.deepcopy(model)
        def main():
            model.head(x), teacher.head(x), nn.ReLU()(x)
            try:
                model.encoder[1](x[:, :3])
            except RuntimeError:
                pass
    """
    names = ["model.head", "teacher.head", "ReLU", "model.encoder.1", "model.encoder.1.attn"]
    assert of_kind(program(source).profile(), "module").name.tolist() == names


def test_models_are_left_as_they_were(program, torch):
    source = """
        import copy, pickle, weakref
        layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
        def main():
            with torch.no_grad():
                seen.append(layer(x[None]).tolist())
            passing = nn.Linear(8, 8)
            passing(x)
            reference = weakref.ref(passing)
            del passing
            seen.append((reference(), vars(copy.deepcopy(model)).keys(), len(pickle.dumps(layer))))
        seen = []
    """
    code, entrances = program(source), dict(vars(torch.autograd.profiler))
    code["main"]()
    profile = code.profile()
    assert code["seen"][2:] == code["seen"][:2]
    assert counts(profile)["aten::_transformer_encoder_layer_fwd"] == 1
    assert all(getattr(torch.autograd.profiler, name) is entrances[name] for name in entrances if "cupti" not in name)


def test_compiled_code_compiles_as_often_and_does_not_break(program):
    source = """
        graphs = []
        def keep(graph, inputs):
            graphs.append(len(graph.graph.nodes))
            return graph.forward
        model.head.register_forward_hook(lambda module, inputs, output: output * 2)
        compiled = torch.compile(model, backend=keep, fullgraph=True)
        def main():
            for step in range(12):
                compiled(x)
    """
    code = program(source)
    profile = code.profile()
    code["main"]()
    code.profile()
    assert len(code["graphs"]) == 1
    assert counts(profile)["aten::addmm"] == 3 * 5
    assert counts(profile, ["module"])["compiled"] == 5
    code["torch"].compiler.reset()
    code["main"]()
    assert code["graphs"][0] == code["graphs"][1]


def test_steps_inside_a_compiled_function_do_not_draw_the_profiler_into_the_compiler(program, torch):
    source = """
        @torch.compile(backend="eager")
        def main():
            for step in range(12):
                x.neg()
                torch._dynamo.graph_break()
                time.sleep(0.001)
    """
    code, frames = program(source), torch._dynamo.utils.counters["frames"]
    code["main"]()
    before = dict(frames)
    assert counts(code.profile())["aten::neg"] == 5
    assert frames == before


def test_other_threads_are_recorded_in_their_lanes(program):
    source = """
        def work():
            model.head(x)
        def main():
            thread = threading.Thread(target=work, name="worker")
            thread.start()
            thread.join()
    """
    profile = program(source).profile()
    found = of_kind(profile, "op", "module").query("name in ('head', 'aten::addmm')")
    assert found.lane.tolist() == ["worker"] * 2
    assert {source_of(profile, each) for each in found.itertuples()} == {"model.head(x)"}


def test_any_name_of_a_range_survives(program):
    source = """
        names = ['say "hi"', "größe 日本", "<b>x</b>", '", "pid": ']
        def main():
            for name in names:
                with torch.profiler.record_function(name):
                    x.neg()
    """
    code = program(source)
    assert of_kind(code.profile(), "range").name.tolist() == code["names"]


def test_an_error_keeps_the_operators_and_stops_kineto(program, torch):
    code = program(ONCE + "    raise KeyboardInterrupt\n")
    with pytest.raises(KeyboardInterrupt):
        code.profile()
    assert counts(jp.last())["aten::addmm"] == 3
    assert code.torchs_counts("train")["aten::addmm"] == 3


def test_the_other_engine_has_the_operators_and_says_what_it_lacks(program):
    profile = program(ONCE).profile(line_profiler=True)
    assert counts(profile)["aten::addmm"] == 3
    assert note(profile, "sees the calls of modules")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_is_rid_of_kineto(program):
    source = """
        import os
        def main():
            if not (child := os.fork()):
                os._exit(int(hasattr(torch.autograd.profiler._prepare_profiler, "__wrapped__")))
            statuses.append(os.waitpid(child, 0)[1])
            train()
        statuses = []
    """
    code = program(source)
    assert counts(code.profile())["aten::addmm"] == 3
    assert code["statuses"] == [0]


def test_without_torch_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(jp.OptionError, match="pip install torch"), jp.Profiler(torch=True):
        pytest.fail("the code ran")


def test_the_report_lists_modules_and_each_lines_costliest_operators(program):
    source = "big = torch.ones(400, 400)\ndef main():\n    big @ big\n    train()\n"
    text = text_report(program(source).profile(exact=True)._summary)
    assert re.search(r"work.py:\d+ +big @ big +mm (9\d|100)%", text)
    assert re.search(r"s +1 +Block +encoder.0\n", text)


def test_beside_the_graph_each_operator_counts_once(program):
    code = program("def main():\n    with torch.no_grad():\n        model(x).sum()\n")
    profile = code.profile(graph=True)
    assert counts(profile) == code.torchs_counts()
    assert (profile.graph.nodes.kind == "op").any()
    assert note(profile, "while --graph was capturing")


def test_in_a_loop_the_graph_and_the_window_have_steps_of_their_own(program):
    code = program("def main():\n    for step in range(12):\n        train()\n")
    profile = code.profile(graph=True)
    assert counts(profile) == {name: 5 * count for name, count in code.torchs_counts("train").items()}
    assert "steps 4–8" in note(profile, "--torch")
    assert note(profile, "The graph is of step 2")
