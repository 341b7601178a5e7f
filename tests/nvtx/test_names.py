"""Which ranges there are, and what they are called."""

import outside
import pytest

FUNCTIONS = """
    def helper():
        return 1

    def load():
        return helper()

    class Model:
        def forward(self):
            return helper()

        @staticmethod
        def größe():
            return 2

    def make():
        def inner():
            return 3
        return inner

    model, closure = Model(), make()
"""


def test_the_cell_is_one_range(tool, mode):
    assert tool.profile(mode, "x = 1\ny = 2").outline == "cell"
    assert tool.notes == []


def test_named_functions_go_by_their_qualified_names(tool, mode):
    tool.define(FUNCTIONS)
    ranges = tool.profile(mode, "load()\nmodel.forward()\nModel.größe()\nclosure()\nload()")
    assert ranges.outline == "cell(load Model.forward Model.größe make.<locals>.inner load)"


def test_a_function_that_the_cell_mentions_is_named_wherever_it_is_called(tool, mode):
    tool.define(FUNCTIONS)
    assert tool.profile(mode, "load()\nhelper").outline == "cell(load(helper))"


def test_a_library_function_is_named_only_where_the_cell_calls_it(tool, mode):
    tool.define("import json, textwrap\ndef wrap():\n    return textwrap.fill('a b')")
    assert tool.profile(mode, "json.dumps([1])\ntext = wrap()").outline == "cell(dumps wrap)"


def test_functions_that_the_cell_defines_and_recursion(tool, mode):
    ranges = tool.profile(mode, "def down(n):\n    return n and down(n - 1)\ndown(2)")
    assert ranges.outline == "cell(down(down(down)))"


def test_level_marks_leaves_functions_out(tool, mode):
    tool.define(FUNCTIONS)
    ranges = tool.profile(f"{mode} --level marks", "for i in range(2):\n    with jp.annotate('a'):\n        load()")
    assert ranges.outline == "cell(step0(a) step1(a))"


def test_the_line_magic_and_the_profiler_emit_too(tool, mode):
    tool.define(FUNCTIONS)
    assert tool.run(f"%profile --nvtx -q {mode} load()").outline == "cell(load)"
    keywords = f"nvtx=True, exact={mode == '--exact'}, line_profiler={mode == '--line-profiler'}"
    assert tool.run(f"with jp.Profiler({keywords}):\n    load()").outline == "cell(load)"


def test_without_the_option_there_are_only_annotations(tool, mode):
    tool.define(FUNCTIONS)
    cell = f"%%profile -q {mode}\nfor i in range(2):\n    with jp.annotate('part'):\n        load()\n    jp.step()"
    assert tool.run(cell).outline == "part part"


def test_annotations_nest_with_the_rest(tool, mode):
    tool.define(FUNCTIONS + "\n    @jp.annotate('saving')\n    def save():\n        pass")
    ranges = tool.profile(mode, "with jp.annotate('outer'):\n    load()\n    save()")
    assert ranges.outline == "cell(outer(load saving(save)))"


def test_annotations_outside_a_profile(tool):
    ranges = tool.run("""
        @jp.annotate("generator")
        def items():
            yield 1

        @jp.annotate("coroutine")
        async def wait():
            await asyncio.sleep(0)

        with jp.annotate("block"):
            by_hand = jp.annotate("by hand").start()
            list(items())
            by_hand.stop()
            await wait()
    """)
    assert ranges.outline == "block(by hand(generator) coroutine)"


def test_an_annotation_can_outlast_the_profile(tool, mode):
    ranges = tool.run(f"%%profile --nvtx -q {mode}\nlong = jp.annotate('long').start()", "long.stop()")
    cell, long = ranges
    assert (cell.name, long.name) == ("cell", "long")
    assert long.start < cell.end < long.end


def test_a_name_that_is_not_valid_text_does_not_break_the_code(tool):
    assert tool.run(r"with jp.annotate('file \udcff'): pass").names == [r"file \udcff"]


def test_a_hot_function_stops_emitting_with_a_note(tool):
    outside.require_native()
    tool.define("def tiny(x):\n    return x\ndef spin(n):\n    for i in range(n):\n        tiny(i)")
    ranges = tool.profile("", "tiny\nspin(2_000_000)\nspin(0)")
    assert 0 < len(ranges.called("tiny")) < 2_000_000
    assert len(ranges.called("spin")) == 2
    assert any("`tiny`" in note and "no spans and NVTX ranges" in note for note in tool.notes)


def test_exact_never_stops_emitting(tool):
    outside.require_native()
    tool.define("def tiny(x):\n    return x")
    assert len(tool.profile("--exact", "sum(map(tiny, range(50_000)))").called("tiny")) == 50_000
    assert tool.notes == []


def test_another_tool_is_left_its_ranges_and_a_note_says_so(tool, receiver):
    ranges = tool.profile("", "import nvtx\nwith nvtx.annotate('theirs', domain='jupyter_prof'):\n    x = 1")
    assert len(ranges.called("theirs")) == 1
    assert "theirs" not in tool.kernel.value("list(jp.last().spans.name)")
    assert any("Another NVTX tool is attached, `receiver.so`" in each for each in tool.kernel.value("jp.last().notes"))
    assert tool.kernel.value("os.popen('echo $NVTX_INJECTION64_PATH').read().strip()") == str(receiver)


@pytest.mark.parametrize("environment", [{"NVTX_DISABLE": "1"}, {"NVTX_INJECTION64_PATH": "no-such-tool.so"}])
def test_a_tool_that_gets_nothing_is_noted(start_tool, environment):
    tool = start_tool(**environment)
    assert tool.profile("", "with jp.annotate('a'):\n    x = 1") == []
    assert any(note.startswith("No NVTX ranges were emitted") for note in tool.notes)
