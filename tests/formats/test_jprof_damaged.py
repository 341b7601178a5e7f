"""A damaged `.jprof` file is one clear error when it is loaded, or else a profile that works."""

import json
import random
import zlib
from dataclasses import fields, replace

import numpy as np
import pytest
from made_up import training_run
from random_runs import as_data, random_recording

from jupyter_prof.comparison import compare
from jupyter_prof.formats import jprof
from jupyter_prof.formats.container import frame, start
from jupyter_prof.formats.export.names import ENDINGS
from jupyter_prof.formats.packed import Saved, pack
from jupyter_prof.formats.source import InputFile, Limits, LoadError
from jupyter_prof.model import recording as model
from jupyter_prof.model.columns import Table
from jupyter_prof.profile import Profile

START = start(jprof.MAGIC, jprof.VERSION)
RUN = training_run(3).recording(entries=(model.Entry("a", "b", 1),))


@pytest.fixture
def read(tmp_path):
    def read(content, **limits):
        (tmp_path / "run.jprof").write_bytes(content)
        return jprof.read(InputFile(tmp_path / "run.jprof", Limits(**limits))).recording

    return read


def file_of(recording):
    return START + frame(b"RECD", pack(Saved(recording)))


def split(recording):
    unpacked = zlib.decompress(pack(Saved(recording)))
    end = 8 + int.from_bytes(unpacked[:8], "little")
    return json.loads(unpacked[8:end]), unpacked[end:]


def joined(header, columns):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return START + frame(b"RECD", zlib.compress(len(text).to_bytes(8, "little") + text + columns))


def with_value(recording, table, column, value, row=-1):
    values = getattr(getattr(recording, table), column).copy()
    values[row] = value
    return replace(recording, **{table: replace(getattr(recording, table), **{column: values})})


def test_a_file_that_is_cut_or_has_a_bit_flipped_anywhere_is_refused(read):
    content = file_of(RUN)
    for size in range(1, len(content), 3):
        with pytest.raises(LoadError, match=r"run\.jprof: the \.jprof file is cut off"):
            read(content[:size])
        with pytest.raises(LoadError):
            read(content[:size] + bytes([content[size] ^ 1 << size % 8]) + content[size + 1 :])


def test_a_newer_version_says_so(read):
    with pytest.raises(LoadError, match="format version 7, from a newer jupyter_prof"):
        read(start(jprof.MAGIC, 7) + b"anything")


def test_what_a_later_release_adds_is_skipped_with_a_note(read):
    header, columns = split(RUN)
    header["recording"]["weather"] = {"fine": True}
    header["recording"]["steps"]["mood"] = 0
    recording = read(joined(header, columns) + frame(b"NEXT", b"123") + b"junk")
    assert recording.notes == (
        "Skipped 1 record of a type that this version does not know.",
        "Skipped 2 fields that this version does not know: `recording.steps.mood`, `recording.weather`.",
        "The file’s last 4 bytes are no part of the profile, and were skipped.",
    )
    assert as_data(recording.costs) == as_data(RUN.costs)


def test_what_an_earlier_release_lacked_has_its_default(read):
    header, columns = split(RUN)
    del header["recording"]["provenance"], header["recording"]["pauses"], header["recording"]["lanes"][0]["process"]
    assert as_data(read(joined(header, columns))) == as_data(RUN)
    del header["recording"]["steps"]["overhead_s"]
    with pytest.raises(LoadError, match=r"steps\.overhead_s is missing"):
        read(joined(header, columns))


def test_a_column_that_was_left_out_is_not_stored(read):
    header, columns = split(RUN)
    assert "node" not in header["recording"]["spans"]
    assert read(joined(header, columns)).spans.node.tolist() == [-1] * len(RUN.spans)


@pytest.mark.parametrize(
    ("recording", "cause"),
    [
        (with_value(RUN, "costs", "node", len(RUN.nodes)), "costs.node is out of range"),
        (with_value(RUN, "spans", "label", -1), "spans.label is out of range"),
        (with_value(RUN, "costs", "time_s", np.nan), "costs.time_s is out of range"),
        (with_value(RUN, "steps", "duration_s", -1), "steps.duration_s is out of range"),
        (with_value(RUN, "steps", "number", 0), "steps are out of order"),
        (with_value(RUN, "nodes", "parent", 2, row=1), "comes before its parent"),
        (replace(RUN, steps=replace(RUN.steps, start_s=RUN.steps.start_s[:2])), "steps differ in length"),
        (replace(RUN, step_tags=model.StepTags.from_rows([(0, -1, 1)])), "tags differ in number"),
        (replace(RUN, sources=RUN.sources[:1]), "functions.source is out of range"),
        (replace(RUN, step_origin=model.StepOrigin("for", fetches=((9, 1),))), "fetches is out of range"),
        (replace(RUN, wall_s=np.inf), "wall_s is out of range"),
        (model.Recording("native", 1, lanes=()), "it has no lane"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_inconsistent_recording_is_refused(recording, cause, read):
    with pytest.raises(LoadError, match=f"is damaged: .*{cause}"):
        read(file_of(recording))


def test_bombs_are_refused_before_they_are_unpacked(read):
    header, columns = split(RUN)
    header["columns"].append(["f8", 2**40])
    with pytest.raises(LoadError, match="declares more data than it holds"):
        read(joined(header, columns))
    header["columns"][-1] = ["f8", 500_000]
    with pytest.raises(LoadError, match="unpacks to more than 1 MB"):
        read(joined(header, columns + bytes(4_000_000)), max_unpacked_mb=1)
    with pytest.raises(LoadError, match="unpacks to more than 1 MB"):
        read(joined(b"[" + b"[]," * 100_000 + b"[]]", b""), max_unpacked_mb=1)
    with pytest.raises(LoadError, match=r"nested too deeply|not a JSON object"):
        read(joined(b"[" * 100_000, b""))
    chain = model.Nodes(np.arange(-1, 99_999), np.zeros(100_000, np.int64))
    with pytest.raises(LoadError, match="unpacks to more than"):
        read(file_of(replace(RUN, nodes=chain)))


def test_the_limit_on_nesting_can_be_raised(read):
    content = file_of(replace(RUN, entries=(model.Entry("a", "b", json.loads("[" * 30 + "]" * 30)),)))
    with pytest.raises(LoadError, match="max_nesting"):
        read(content, max_nesting=20)
    assert read(content, max_nesting=40).entries


def use(recording, folder):
    """All that a user can do with a profile, but for plotly's figures."""
    profile = Profile(recording)
    tables = [name for name in ("lines", "functions", "steps", "step_lines", "spans") if len(getattr(profile, name))]
    parts = [profile.between(recording.start_s, recording.start_s + recording.wall_s / 2)]
    parts += [profile.step(-1)] if "steps" in tables else []
    assert all(map(str, [profile, *parts, compare(Profile(RUN), profile)]))
    for format in ENDINGS.keys() - {"jprof"}:
        try:
            profile.export(folder / format, format)
        except ValueError as error:
            assert "cannot be exported" in str(error)


def with_a_wrong_column(recording, chance):
    name, table = chance.choice([each for each in vars(recording).items() if isinstance(each[1], Table) and each[1]])
    column = chance.choice(fields(table)).name
    wrong = {"i": [-2, -1, 0, 1, 40, 2**23, 2**39, 2**61], "f": [-1, 0, 1e-300, 1e11, 1e300, np.nan], "b": [0, 1]}
    value = chance.choice(wrong[getattr(table, column).dtype.kind])
    return file_of(with_value(recording, name, column, value, chance.choice([0, -1, slice(None)])))


def with_a_wrong_header(recording, chance):
    header, columns = split(recording)
    owner, key = header, chance.choice(["recording"] * 9 + ["columns", "change"])
    while isinstance(owner[key], list | dict) and owner[key] and chance.random() < 0.9:
        owner = owner[key]
        key = chance.choice(list(owner) if isinstance(owner, dict) else range(len(owner)))
    wrong = [None, True, -1, 0, 3, 2**23, 2**70, -0.5, 1e11, np.nan, "", "x", [], [[]], {}, {"dict": [[[], 1]]}]
    owner[key] = chance.choice(wrong)
    if chance.random() < 0.15:
        del owner[key]
    return joined(header, columns)


@pytest.mark.parametrize("damage", [with_a_wrong_column, with_a_wrong_header])
@pytest.mark.parametrize("seed", range(30))
def test_whatever_loads_can_be_used(seed, damage, read, tmp_path):
    try:
        recording = read(damage(random_recording(seed), random.Random(seed)))
    except LoadError as error:
        assert "the .jprof file is damaged: " in str(error)
    else:
        use(recording, tmp_path)
