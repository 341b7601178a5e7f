"""speedscope's JSON. Each thread has a profile of its costs by line, and one of its spans in order of time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from jupyter_prof.analysis.steps.buckets import step_names
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.wording import shorten
from jupyter_prof.formats.export import NothingToExportError, json_items, json_text, well_formed
from jupyter_prof.formats.export.nesting import Nested, nest, nest_lanes, nest_rank_steps, track_name
from jupyter_prof.formats.export.stacks import lane_name, weighted_stacks
from jupyter_prof.model.names import NO_FILE
from jupyter_prof.model.recording import NO_PARENT, Recording

SCHEMA = "https://www.speedscope.app/file-format-schema.json"
LONGEST_LINE = 120


class _Frames(dict[tuple[str, str, int], int]):
    def number(self, name: str, file: str = "", line: int = 0) -> int:
        return self.setdefault((name, file, line), len(self))

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {"name": well_formed(name)} | ({} if file in ("", NO_FILE) else {"file": well_formed(file), "line": line})
            for name, file, line in self
        ]


def encode(totals: Totals) -> Iterator[bytes]:
    recording, frames = totals.recording, _Frames()
    profiles: list[Iterable[bytes]] = [[json_text(each).encode()] for each in _costs(recording, frames)]
    for lane, number, track in nest_lanes(recording):
        names = (recording.labels[label].name for label in recording.spans.label[track.row].data)
        title = f"{track_name(lane_name(recording, lane), number)}: timeline"
        profiles.append(_timeline(title, track, map(frames.number, names)))
    for number, track in enumerate(nest(recording.steps.start_s, recording.steps.duration_s)):
        steps = step_names(recording.steps, recording.steps.number[track.row])
        profiles.append(_timeline(track_name("Steps", number), track, map(frames.number, steps)))
    for rank, number, track in nest_rank_steps(recording):
        steps = step_names(recording.steps, recording.rank_steps.step[track.row])
        profiles.append(_timeline(track_name(f"{rank}: Steps", number), track, map(frames.number, steps)))
    if not profiles:
        raise NothingToExportError("it has no time in lines, functions, spans or steps")
    name = {"name": well_formed(recording.name)} if recording.name else {}
    yield _begin({"$schema": SCHEMA, "exporter": "jupyter_prof", **name}, "profiles")
    for position, profile in enumerate(profiles):
        yield b",\n" if position else b""
        yield from profile
    # Last, since the timelines number their frames as they are written.
    yield f'],\n"shared":{json_text({"frames": frames.as_json()})}}}\n'.encode()


def _begin(fields: dict[str, Any], array: str) -> bytes:
    """An object with these fields, up to where the items of a last one go."""
    return f'{json_text(fields).removesuffix("}")},"{array}":[\n'.encode()


def _costs(recording: Recording, frames: _Frames) -> list[dict[str, Any]]:
    by_lane: dict[int, list[tuple[list[int], float]]] = defaultdict(list)
    of_site: dict[int, list[int]] = {}
    for lane, sites, time_s in weighted_stacks(recording):
        of_site.update({site: _site_frames(recording, site, frames) for site in sites if site not in of_site})
        by_lane[lane].append(([frame for site in sites for frame in of_site[site]], time_s))
    profiles = []
    for lane, stacks in by_lane.items():
        samples, weights = zip(*sorted(stacks), strict=True)
        head = {"type": "sampled", "name": well_formed(f"{lane_name(recording, lane)}: totals"), "unit": "seconds"}
        profiles.append(head | {"startValue": 0, "endValue": sum(weights), "samples": samples, "weights": weights})
    return profiles


def _site_frames(recording: Recording, site: int, frames: _Frames) -> list[int]:
    """The function and then its line, so that speedscope adds up each."""
    function, line = recording.functions[recording.sites.function[site]], int(recording.sites.line[site])
    source = recording.sources[function.source]
    own = frames.number(function.name, source.file, function.line)
    if not function.has_lines:
        return [own]
    return [own, frames.number(shorten(source.line(line).strip(), LONGEST_LINE) or f"line {line}", source.file, line)]


def _timeline(name: str, track: Nested, frames: Iterable[int]) -> Iterator[bytes]:
    bounds = {"startValue": track.start_ns[0], "endValue": max(track.end_ns)}
    yield _begin({"type": "evented", "name": well_formed(name), "unit": "nanoseconds", **bounds}, "events")
    yield from json_items(_events(track, frames))
    yield b"]}"


def _events(track: Nested, frames: Iterable[int]) -> Iterator[str]:
    stack: list[tuple[int, int]] = []

    def close_down_to(parent: int) -> Iterator[str]:
        while stack and stack[-1][0] != parent:
            position, frame = stack.pop()
            yield f'{{"type":"C","frame":{frame},"at":{track.end_ns[position]}}}'

    for position, (frame, parent, start) in enumerate(zip(frames, track.parent, track.start_ns, strict=True)):
        yield from close_down_to(parent)
        yield f'{{"type":"O","frame":{frame},"at":{start}}}'
        stack.append((position, frame))
    yield from close_down_to(NO_PARENT)
