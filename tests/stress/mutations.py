"""Ways to damage an input. Each takes bytes and a `random.Random`. Most keep the syntax, so as to reach further."""

import json
import marshal
import re
import sqlite3
import struct
import zlib
from contextlib import closing, suppress

import numpy as np
from traces import damaged

from jupyter_prof.formats.container import frame

NUMBERS = [0, 1, -1, 2, -2, 255, 2**24, 2**31 - 1, 2**31, 2**40, 2**53, 2**63 - 1, -(2**63)]
FRACTIONS = [0.5, -1e-9, 1e-320, 1e11, 1e18, 1e308, -1e308, float("inf"), float("nan")]
TEXTS = ["", " ", "0", "`", "\n", "\0", "é😀", "<b>", "a" * 3000, "ProfilerStep#9", "a.py(99999999999): f", "²", "#ff"]
VALUES = [*NUMBERS, *FRACTIONS, *TEXTS, 2**64, 10**400, "\ud800", None, True, [], {}, [[]], [1, "a"], {"a": None}]
WORDS = [
    *map(str, NUMBERS + FRACTIONS),
    *TEXTS,
    "9" * 5000,
    "null",
    "[",
    "{",
    "'",
    '"',
    "&a",
    "*a",
    "!!set",
    "---",
    ": ",
]
_WORD = re.compile(rb"\d+|[A-Za-z_]+|[^\w\s]")


def of_bytes(data, chance):
    if len(data) > 8 and chance.random() < 0.6:
        at, size = chance.randrange(len(data) - 8), chance.choice([1, 2, 4, 8])
        return data[:at] + struct.pack("<q", chance.choice(NUMBERS))[:size] + data[at + size :]
    return damaged(data.ljust(10), chance)


def of_text(data, chance):
    words, lines = list(_WORD.finditer(data)), data.splitlines(keepends=True)
    if not words or chance.random() < 0.25:
        lines.insert(chance.randint(0, len(lines)), chance.choice(lines or [b""]))
        del lines[chance.randrange(len(lines))]
        return b"".join(lines)
    word = chance.choice((chance.random() < 0.5 and [each for each in words if each[0].isdigit()]) or words)
    other = chance.choice(words)[0] if chance.random() < 0.3 else chance.choice(WORDS).encode()
    return data[: word.start()] + other + data[word.end() :]


def _parts(value):
    """The path to each part, with that part."""
    yield (), value
    inner = enumerate(value) if isinstance(value, list | tuple) else value.items() if isinstance(value, dict) else ()
    for key, each in inner:
        yield from (((key, *path), part) for path, part in _parts(each))


def _replaced(value, path, copies):
    """With these in the place of the part at `path`."""
    items = dict(value) if isinstance(value, dict) else list(value)
    if len(path) > 1:
        items[path[0]] = _replaced(items[path[0]], path[1:], copies)
    elif isinstance(items, list):
        items[path[0] : path[0] + 1] = copies
    elif copies:
        items[path[0]] = copies[0]
    else:
        del items[path[0]]
    return type(value)(items)


def _of_value(value, chance):
    parts = list(_parts(value))[1:]
    if not parts:
        return value
    path, part = chance.choice(parts)
    alike = [each for each in VALUES if type(each) is type(part)] or VALUES
    peers = [each for place, each in parts if place[-1] == path[-1]]
    others = [[chance.choice(each)] for each in (alike, alike, peers, peers, VALUES)]
    return _replaced(value, path, chance.choice([[], [part, part], *others]))


def of_json(data, chance):
    return json.dumps(_of_value(json.loads(data), chance)).encode()


def of_marshal(data, chance):
    """Only for what we made: `marshal` is not safe with damaged bytes."""
    stats = _of_value(marshal.loads(data), chance)
    if stats and chance.random() < 0.3:
        old, new = chance.choice(list(stats)), _of_value(chance.choice(list(stats)), chance)
        with suppress(TypeError):
            stats[new] = stats[old]
    return marshal.dumps(stats, chance.choice([2, 4]))


def of_database(data, chance):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(data)
        (table,) = chance.choice(database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall())
        column = chance.choice(database.execute(f"PRAGMA table_info({table})").fetchall())[1]
        rows = chance.choice(["1", f"rowid % 3 = {chance.randrange(3)}", "rowid = 1"])
        if chance.random() < 0.1:
            database.execute(f'ALTER TABLE {table} RENAME "{column}" TO "{column}_"')
        else:
            value = chance.choice([*NUMBERS, *FRACTIONS, *TEXTS, None, b"\xff"])
            database.execute(f'UPDATE {table} SET "{column}" = ? WHERE {rows}', [value])
        return database.serialize()


def _of_columns(layout, body, chance):
    index = chance.choice([at for at, (_, rows) in enumerate(layout) if rows])
    sizes = [rows * np.dtype(kind).itemsize for kind, rows in layout]
    (kind, rows), start = layout[index], sum(sizes[:index])
    planes = np.frombuffer(body, np.uint8, sizes[index], start).reshape(-1, rows)
    values = planes.T.copy().view(kind).ravel()
    values = values.cumsum() if kind == "i8" else values
    odd = chance.choice([*NUMBERS[:7], *values[:: rows // 9 + 1].tolist(), *FRACTIONS * kind.startswith("f")])
    with np.errstate(all="ignore"):
        values[chance.choice([slice(None), chance.randrange(rows), chance.randrange(rows)])] = np.array(odd).astype(
            kind
        )
    values = np.diff(values, prepend=0) if kind == "i8" else values
    return body[:start] + values.view(np.uint8).reshape(rows, -1).T.tobytes() + body[start + sizes[index] :]


def _of_recording(packed, chance):
    stream = zlib.decompress(packed)
    end = 8 + int.from_bytes(stream[:8], "little")
    header, body = json.loads(stream[8:end]), stream[end:]
    layout = header.pop("columns")
    if any(rows for _, rows in layout) and chance.random() < 0.5:
        body = _of_columns(layout, body, chance)
    else:
        header = _of_value(header, chance)
    text = json.dumps(header | {"columns": layout}).encode()
    return zlib.compress(len(text).to_bytes(8, "little") + text + body, 1)


def of_frames(data, chance):
    """A `.jprof` file or a journal, with the right checksums."""
    frames, start = [], (at := re.search(b"RECD|PART", data).start())
    while at < len(data):
        kind, length = struct.unpack_from("<4sQ", data, at)
        frames.append((kind, data[at + 12 : at + 12 + length]))
        at += 16 + length
    index = chance.randrange(len(frames))
    frames[index] = frames[index][0], _of_recording(frames[index][1], chance)
    if chance.random() < 0.1:
        chance.shuffle(frames)
    return data[:start] + b"".join(frame(*each) for each in frames)
