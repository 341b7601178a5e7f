"""Parses the YAML of PLSSVM's performance tracker, which puts its strings in quotes without escaping them."""

import json
import re
from typing import Any

import yaml

from jupyter_prof.formats.source import InputFile

_DOCUMENT_START = re.compile(r"^(?=---(?:\s|$))", re.MULTILINE)
_WRITTEN_BY_PLSSVM = re.compile(r'^ +PLSSVM_TARGET_PLATFORMS: {2,}"', re.MULTILINE)
_STRING_LINE = re.compile(r'^( *[^\s"][^"\n]*?: +)(?:"(.*)"|\["(.*)"\]) *$', re.MULTILINE)
_EXPONENT_WITHOUT_POINT = re.compile(r"^[-+]?[0-9]+(\.[0-9]*)?[eE][-+][0-9]+$")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Makes plain data only."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT_WITHOUT_POINT, list("-+0123456789"))
for _tag in ("timestamp", "binary", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)


def documents(file: InputFile) -> list[str]:
    """The text of each, so that a damaged one costs none of the others."""
    text = re.sub(r"\r\n?", "\n", file.text())
    return [part for part in _DOCUMENT_START.split(text) if re.search(r"^[ \t]*(?!---|\.\.\.)[^\s#%]", part, re.M)]


def parse(file: InputFile, text: str) -> Any:
    """Raises `yaml.YAMLError`. What another program wrote in this layout is tried as proper YAML first."""
    if not _WRITTEN_BY_PLSSVM.search(text):
        try:
            return _parse(file, text)
        except yaml.YAMLError:
            pass
    return _parse(file, _STRING_LINE.sub(_escaped, text))


def _escaped(line: re.Match[str]) -> str:
    key, string, strings = line.groups()
    escaped = json.dumps(string if strings is None else strings.split('", "'), ensure_ascii=False)
    return key + _UNPRINTABLE.sub(lambda character: f"\\u{ord(character[0]):04x}", escaped)


def _parse(file: InputFile, text: str) -> Any:
    # Building the values recurses in C, and aliases can make them far larger than the file.
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        file.check_nesting(depth)
        if isinstance(event, yaml.AliasEvent) or (isinstance(event, yaml.CollectionStartEvent) and event.tag):
            raise yaml.YAMLError("it has an alias or a tag, which PLSSVM never writes")
    try:
        return yaml.load(text, _Loader)
    except (ValueError, KeyError, IndexError) as error:
        raise yaml.YAMLError(f"a value does not fit its type: {error}") from None
