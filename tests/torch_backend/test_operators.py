"""What `--torch` records, on real PyTorch."""

import sys

import pytest

import jupyter_prof as jp
from torch_backend.counting import counts, note, of_kind

ONCE = "def main():\n    train()\n"


def source_of(profile, span):
    lines = profile.lines
    return lines.source[(lines.file == span.file) & (lines.line == span.line)].iloc[0]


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
    assert not torch.cuda.is_initialized() or torch.cuda.is_available()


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
def test_a_forked_worker_records_nothing_and_can_use_its_own_profiler(program):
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


def test_on_a_gpu_kernels_and_copies_belong_to_the_lines_that_launched_them(program, torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    source = """
        def main():
            for step in range(12):
                on_gpu = torch.ones(1024, 1024).cuda()
                product = on_gpu @ on_gpu
                product.sum().item()
    """
    profile = program(source).profile(exact=True)
    kernels, copies = of_kind(profile, "kernel"), of_kind(profile, "memcpy").query("payload == 4 * 1024**2")
    assert "product = on_gpu @ on_gpu" in {source_of(profile, each) for each in kernels.itertuples()}
    assert copies.step.tolist() == [3, 4, 5, 6, 7]
    assert {source_of(profile, each) for each in copies.itertuples()} == {"on_gpu = torch.ones(1024, 1024).cuda()"}
    assert kernels.lane.str.startswith("GPU ").all()
    assert not profile._recording.unsynced_devices
