"""Which part of a recording an index points into. Its name says so, in every table and record."""

from jupyter_prof.model.columns import Table
from jupyter_prof.model.recording import Events, Function, Nodes, Spans, SpanSums, StepTags

_TARGETS = {
    "cell": "sources",
    "counter": "counters",
    "function": "functions",
    "label": "labels",
    "lane": "lanes",
    "node": "nodes",
    "process": "processes",
    "site": "sites",
    "source": "sources",
}
_EXCEPTIONS: dict[tuple[type, str], str] = {
    (StepTags, "label"): "step_labels",
    (Nodes, "parent"): "nodes",
    (SpanSums, "outer_label"): "labels",
}


def target_of(owner: type, name: str) -> str | None:
    """The field of `Recording` that the integer `owner.name` indexes, if any."""
    return _EXCEPTIONS.get((owner, name)) or _TARGETS.get(name)


def may_be_absent(owner: type, name: str) -> bool:
    """Whether the index can be -1, for none."""
    from_record = not issubclass(owner, Table) and owner is not Function
    return from_record or (owner, name) in _EXCEPTIONS or (owner in (Spans, Events) and name == "node")
