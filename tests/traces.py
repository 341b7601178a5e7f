"""Other tools' files for the tests of loading: small ones made here, and real ones that lie beside the repository."""

import json
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import pytest

import jupyter_prof as jp

SAMPLES = Path(__file__).parents[2] / "shared" / "traces"


def sample(name):
    if not SAMPLES.is_dir():
        pytest.skip("needs the sample traces in ../shared/traces")
    return SAMPLES / name


def span(name, ts, dur, cat="cpu_op", pid=1, tid=1, **others):
    return {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, **others}


def named(what, name, pid=1, tid=0):
    return {"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}}


def written(folder, content, name="trace"):
    """Bytes, text, or else JSON."""
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def loaded(folder, content, **options):
    return jp.load(written(folder, content), **options)


def functions_us(profile):
    """Calls, total and self of each function."""
    return {
        row.function: (row.calls, round(row.total_s * 1e6, 3), round(row.self_s * 1e6, 3))
        for row in profile.functions.itertuples()
    }


def contents(profile):
    """All that was loaded. Columns are text, in which NaN equals NaN."""
    return {
        name: {key: repr(column.tolist()) for key, column in value.columns().items()}
        if hasattr(value, "take")
        else value
        for name, value in vars(profile._recording).items()
    }


def events_of(profile):
    recording = profile._recording
    names = [recording.labels[label].name for label in recording.events.label]
    return list(zip(names, recording.events.time_s.tolist(), strict=True))


def readings_of(profile):
    recording = profile._recording
    return {
        counter.name: recording.readings.value[recording.readings.counter == number].tolist()
        for number, counter in enumerate(recording.counters)
    }


def entries_of(profile):
    return {(entry.category, entry.name): entry.value for entry in profile._recording.entries}


def damaged(data, random):
    """Cut off, or with a few bytes changed, dropped or repeated."""
    data = bytearray(data)
    if random.random() < 0.25:
        return bytes(data[: random.randrange(len(data))])
    for _ in range(random.randint(1, 4)):
        at = random.randrange(len(data))
        data[at : at + random.randint(0, 2)] = random.choice([b"", random.randbytes(1), b"\xff", data[at : at + 9]])
    return bytes(data)


def loads_or_is_refused(path):
    """Returns whether it loaded. What loads also has a report and tables."""
    try:
        profile = jp.load(path)
    except ValueError as error:
        assert str(error).startswith(f"Cannot load {path}: ")
        return False
    assert str(profile) and (profile.functions.self_s >= 0).all() and (profile.spans.duration_s >= 0).all()
    return True


def database(path, **tables):
    """Each table is a list of rows, and a row a dict."""
    with closing(sqlite3.connect(path)) as connection, connection:
        for table, rows in tables.items():
            columns = list(dict.fromkeys(column for row in rows for column in row))
            connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            values = [[row.get(column) for column in columns] for row in rows]
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", values)
    return path


def tlv(kind, value):
    return struct.pack("<HI", kind, len(value)) + value


def record(fixed, fields, kind=0):
    return tlv(kind, fixed + b"".join(tlv(number, text.encode()) for number, text in fields.items()))


def op_range(name, start, end, thread=7, step=1, module=4, event=4, stage=0, flags=(False, False, False)):
    fixed = struct.pack("<5Qi3Hb3?", thread, 2**64 - 1, step, start, end, thread, module, event, stage, -1, *flags)
    return record(fixed, {13: name, 14: name, 15: "module", 16: "event"})
