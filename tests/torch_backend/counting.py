from collections import Counter


def of_kind(profile, *kinds):
    return profile.spans[profile.spans.kind.isin(kinds)]


def counts(profile, kinds=("op", "range")):
    return Counter(of_kind(profile, *kinds).name)


def recorded_steps(profile):
    return sorted(set(of_kind(profile, "op").step))


def note(profile, words):
    found = [each for each in profile.notes if words in each]
    assert len(found) == 1, profile.notes
    return found[0]


def source_of(profile, span):
    lines = profile.lines
    return lines.source[(lines.file == span.file) & (lines.line == span.line)].iloc[0]
