"""All that users reach without an underscore. Whatever is released stays, so a name joins these lists on purpose."""

import inspect
from argparse import ArgumentParser
from dataclasses import fields

import pytest
from IPython.core.magic import Magics

import jupyter_prof as jp
from jupyter_prof.cli import files, kernels, run
from jupyter_prof.formats.export.names import ENDINGS
from jupyter_prof.ipython.arguments import FLAGS
from jupyter_prof.ipython.magics import ProfileMagics
from jupyter_prof.model.finding import Finding, FindingKind
from jupyter_prof.operator_graph import OperatorGraph

PACKAGE = """Backend OptionError Profile Profiler ProfilerAction annotate compare history is_tracking last load mark
    measure merge pause resume running schedule step steps track"""
OPTIONS = """backends buffer_mb dask exact functions graph hardware keep_files level line_profiler memory modules name
    nsys nvtx output_dir quiet schedule skip step sync torch view workers"""
SHARED_FLAGS = """--buffer-mb --dask --exact --graph --hardware --keep-files --level --line-profiler --memory --name
    --nsys --nvtx --output-dir --schedule --skip --step --sync --torch --view --with --workers -f -q"""
LOAD_FLAGS = "--document --frequency-mhz --max-nesting --max-unpacked-mb"
COMMANDS = {
    "show": LOAD_FLAGS,
    "export": f"{LOAD_FLAGS} --format --output -f -o",
    "compare": f"{LOAD_FLAGS} --fail-over",
    "install-kernel": "--display-name --name --nsys --nsys-options --prefix --sys-prefix --user",
}
MEMBERS = {
    "Profile": """between counters engine entries events export findings folder functions gpus graph lines name notes
        options plot process_lines process_steps processes save selection show spans step step_lines steps versions
        wall_s""",
    "Profiler": "clear_entries enable enabled entries events get profile reference_time start step stop",
    "Backend": "collect context file follows_schedule name prepare start step stop",
    "context": "add_entry add_event add_reading add_span note options",
    "options": OPTIONS,
    "comparison": "after before functions lines plot steps within_spread",
    "graph": "edges nodes step",
    "finding": "cost_s file kind line message source steps",
    "annotation": "name start stop",
    "schedule": "active repeat skip_first wait warmup",
    "steps": "",
}
FOR_BUILT_IN_BACKENDS = {
    "context": """add_memory before_hand_over before_part emitter ending engine folder graph_windows is_paused
        may_want_trail notes off_clock on_loop_end origin part recording reported run_folder scope step_loop target
        wants_trail""",
    "options": "checked has_functions has_lines",
    "schedule": "next_busy_step parse",
}
"""The docs promise none of these."""
PARAMETERS = {
    jp.annotate: "name color category",
    jp.compare: "before after",
    jp.load: "path frequency_mhz document max_unpacked_mb max_nesting",
    jp.mark: "name",
    jp.measure: "function",
    jp.merge: "profiles",
    jp.schedule: "wait warmup active repeat skip_first",
    jp.step: "label items",
    jp.steps: "iterable",
    jp.track: "category name value",
    jp.Backend.file: "self name intermediate",
    jp.Backend.prepare: "self context",
    jp.Backend.step: "self number action",
    jp.Profile.between: "self start_s end_s",
    jp.Profile.export: "self path format",
    jp.Profile.plot: "self kind",
    jp.Profile.save: "self path",
    jp.Profile.show: "self view",
    jp.Profile.step: "self n",
    jp.Profiler: "misplaced enabled on_trace_ready options",
    jp.Profiler.get: "self name",
    jp.Profiler.step: "self label items",
}


def names(text):
    return set(text.split())


@pytest.fixture(scope="module")
def held():
    """One of each thing that a user can get hold of."""
    backend = jp.Backend()
    with jp.Profiler(quiet=True, backends=[backend]) as profiler:
        pass
    return {
        "Profile": profiler.profile,
        "Profiler": profiler,
        "Backend": backend,
        "context": backend.context,
        "options": backend.context.options,
        "comparison": jp.compare(profiler.profile, profiler.profile),
        "graph": OperatorGraph(None, ()),
        "finding": Finding(*[None] * len(fields(Finding))),
        "annotation": jp.annotate("load"),
        "schedule": jp.schedule(active=1),
        "steps": jp.steps(range(3)),
    }


def test_the_package():
    assert set(jp.__all__) == names(PACKAGE)
    assert set(dir(jp)) == names(f"{PACKAGE} load_ipython_extension unload_ipython_extension")
    assert all(getattr(jp, name).__name__ == name for name in dir(jp))


@pytest.mark.parametrize("kind", MEMBERS)
def test_members(held, kind):
    reachable = {name for name in dir(held[kind]) if not name.startswith("_")}
    assert reachable == names(MEMBERS[kind]) | names(FOR_BUILT_IN_BACKENDS.get(kind, ""))


@pytest.mark.parametrize("function", PARAMETERS, ids=lambda each: each.__qualname__)
def test_parameters(function):
    assert list(inspect.signature(function).parameters) == PARAMETERS[function].split()


def test_the_magics_and_their_options():
    assert {kind: set(each) for kind, each in ProfileMagics.magics.items()} == {
        "cell": {"profile"},
        "line": {"profile", "profile_start", "profile_stop"},
    }
    assert set(ProfileMagics.class_trait_names()) - set(Magics.class_trait_names()) == names(OPTIONS)
    assert set(FLAGS.names) == names(f"{SHARED_FLAGS} -m -v")


def test_the_commands_and_their_flags():
    commands = ArgumentParser().add_subparsers()
    files.add_commands(commands)
    kernels.add_command(commands)
    flags = {name: set(parser._option_string_actions) - {"-h", "--help"} for name, parser in commands.choices.items()}
    assert flags == {name: names(each) for name, each in COMMANDS.items()}
    assert set(run.FLAGS.names) == names(f"{SHARED_FLAGS} --modules")


def test_the_words_that_programs_compare():
    assert set(ENDINGS) == names("chrome csv dot folded html jprof lprof pstats speedscope svg yaml")
    assert [each.name for each in jp.ProfilerAction] == ["NONE", "WARMUP", "RECORD", "RECORD_AND_SAVE"]
    assert set(FindingKind.__args__) == names(
        "data_wait gpu_idle gpu_wait growth hotspot idle_pool memory periodic spike straggler warmup"
    )
