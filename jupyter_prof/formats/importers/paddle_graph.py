"""Links the calls in PaddlePaddle's log: by a tensor's address, or else by its name, or else by its shape."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import islice

from jupyter_prof.formats.importers.paddle_log import Call, Tensor
from jupyter_prof.model.graph import Phase, Role
from jupyter_prof.model.graph_builder import GraphBuilder

VIEWS = frozenset(
    "as_complex as_real as_strided diagonal flatten index_select_strided reshape slice squeeze strided_slice "  # noqa: SIM905
    "tensor_unfold transpose unbind unsqueeze view_dtype view_shape view_slice".split()
)
"""Their results share the memory of their first input."""
RESHAPING = frozenset(["flatten_", "reshape_", "squeeze_", "transpose_", "unsqueeze_"])
RETYPING = re.compile(r"(cast|(not_)?equal|(less|greater)_(than|equal)|logical_\w+)_")
OPTIMIZER = re.compile(r"(merged_)?(sgd|asgd|momentum|[nr]?adam[wa]?x?|adagrad|adadelta|rmsprop|rprop|lamb)_")
MOST_CANDIDATES = 500
_PARAMETER = re.compile(r"\.[wb]_\d+$")
_BUFFER = re.compile(r"(batch_norm\w*\.w_[12]|\.[wb]_\d+_\w+|^learning_rate_\d+)$")


@dataclass(slots=True)
class _Memory:
    writer: int = -1
    """The last operator that changed it in place."""


@dataclass(slots=True, eq=False)
class _Value:
    """A tensor, as one node left it."""

    node: int
    name: str
    tensor: Tensor
    memory: _Memory = field(default_factory=_Memory)
    is_read: bool = False
    is_replaced: bool = False


def _role(name: str) -> Role:
    return "buffer" if _BUFFER.search(name) else "parameter" if _PARAMETER.search(name) else "input"


def _size(tensor: Tensor) -> int:
    return math.prod(tensor.shape or ())


def _is_alike(one: Tensor, other: Tensor) -> bool:
    return (one.shape, one.dtype) == (other.shape, other.dtype)


def _is_there(tensor: Tensor) -> bool:
    """An optional argument that was not given is logged too."""
    return bool(tensor.address) or tensor.shape is not None


def _is_weight(tensor: Tensor) -> bool:
    return _role(tensor.name) == "parameter" or tensor.argument == "param_out"


def _can_become(before: Tensor, after: Tensor, call: Call) -> bool:
    """Both have as many elements. Inputs are logged after the call, which may have changed them in place."""
    has_shape = before.shape == after.shape or call.operator in RESHAPING
    return has_shape and (before.dtype == after.dtype or bool(RETYPING.fullmatch(call.operator)))


class _Linker:
    def __init__(self, calls: list[Call], builder: GraphBuilder) -> None:
        self._builder = builder
        self._has_names = any(each.name.startswith(call.name) for call in calls for each in call.outputs)
        self._last_read = {each.name: number for number, call in enumerate(calls) for each in call.inputs}
        self._last_read.pop("", None)
        self._known: dict[Hashable, _Value] = {}
        self._by_size: dict[int, list[_Value]] = defaultdict(list)
        self._states: dict[tuple[int, str], _Value] = {}
        """What an optimizer's node wrote, by argument."""
        self._inputs = 0
        self.guesses = 0

    def add(self, number: int, call: Call, start_s: float) -> None:
        # A gradient often lies where a tensor of its shape was freed.
        for address in call.new_gradients:
            self._known.pop(address, None)
            self._known.pop((call.thread, address), None)
        inputs = call.inputs_before if len(call.inputs_before) == len(call.inputs) else call.inputs
        pairs = [(before, after) for before, after in zip(inputs, call.inputs, strict=True) if _is_there(before)]
        read: list[_Value] = []
        for before, _ in pairs:
            same = (value for (other, _), value in zip(pairs, read, strict=False) if _is_same(other, before))
            read.append(next(same, None) or self._find(number, call, before, read) or self._source(call, before, read))
        outputs = [each for each in call.outputs if _is_there(each)]
        first = outputs[0] if outputs else Tensor("")
        phase: Phase = "backward" if call.is_in_backward else "optimizer" if OPTIMIZER.fullmatch(call.operator) else ""
        node = self._builder.op(
            call.name,
            start_s,
            (call.end_us - call.start_us) / 1e6,
            operator=call.operator,
            phase=phase,
            shape=first.shape or (),
            dtype=first.dtype,
        )
        for value in read:
            # What was written through a view of it since is part of it too.
            for tail in sorted({value.node, max(value.node, value.memory.writer)}):
                self._builder.edge(tail, node, value.name, value.tensor.shape or (), value.tensor.dtype)
            value.is_read = True
        for tensor in outputs:
            is_named = tensor.name.startswith(call.name) or _role(tensor.name) != "input"
            made = _Value(node, tensor.name if is_named else f"{call.name}_{tensor.argument}", tensor)
            same = (value for (_, after), value in zip(pairs, read, strict=True) if _is_same(after, tensor))
            written = next(same, None)
            if phase == "optimizer":
                self._states[node, tensor.argument.removesuffix("_out")] = made
            if not written and read and call.operator.endswith("_") and tensor is first and not self._has_names:
                written = read[0]
            if written:
                made.memory, written.is_replaced = written.memory, True
                made.memory.writer = made.memory.writer if call.operator in RESHAPING else node
            elif read and call.operator in VIEWS:
                made.memory = read[0].memory
            self._remember(call, made)

    def _remember(self, call: Call, value: _Value) -> None:
        tensor = value.tensor
        # Processes that share a log use the same names, whereas threads hand each other tensors.
        for key in filter(None, (tensor.address, tensor.name)):
            self._known[call.thread, key] = self._known[key] = value
        self._by_size[_size(tensor)].append(value)

    def _look_up(self, call: Call, key: str) -> _Value | None:
        return self._known.get((call.thread, key)) or self._known.get(key)

    def _find(self, number: int, call: Call, tensor: Tensor, read: list[_Value]) -> _Value | None:
        """`read` has the values of the arguments before this one."""
        if tensor.address:
            # A tensor that no operator made can lie where another was freed.
            value = self._look_up(call, tensor.address)
            return value if value and _is_alike(value.tensor, tensor) and value.tensor.name == tensor.name else None
        if tensor.name and not (self._has_names and any(_is_same(tensor, each) for each in call.outputs)):
            return self._look_up(call, tensor.name)
        if self._has_names and not tensor.name:
            return self._known.get((tensor.shape, tensor.dtype))
        is_optimizer = bool(OPTIMIZER.fullmatch(call.operator))
        if is_optimizer and read:
            return self._states.get((read[0].node, tensor.argument))
        recent = islice(reversed(self._by_size[_size(tensor)]), MOST_CANDIDATES)
        candidates = [each for each in recent if not each.is_replaced and _can_become(each.tensor, tensor, call)]
        if tensor.name:
            # An in-place operator's input has its new name already. The old one never comes again.
            candidates = [each for each in candidates if self._last_read.get(each.tensor.name, -1) < number]
        else:
            candidates = [each for each in candidates if not each.tensor.name]
        if is_optimizer:
            # It takes the parameters in their order.
            weights = (each for each in reversed(candidates) if _is_weight(each.tensor))
            candidates = list(islice(weights, 1))
        self.guesses += bool(candidates)
        return min(candidates, key=lambda each: each.is_read, default=None)

    def _source(self, call: Call, tensor: Tensor, read: list[_Value]) -> _Value:
        name = tensor.name
        if read and OPTIMIZER.fullmatch(call.operator) and (not name or name.startswith(f"{call.name}_")):
            name = f"{read[0].name}_{tensor.argument}"
        elif not name or name.startswith(("generated_tensor_", f"{call.name}_")):
            name, self._inputs = f"input {self._inputs}", self._inputs + 1
        value = _Value(self._builder.source(name, tensor.shape or (), tensor.dtype, _role(name)), name, tensor)
        self._remember(call, value)
        if not tensor.name:
            self._known[tensor.shape, tensor.dtype] = value
        return value


def _is_same(one: Tensor, other: Tensor) -> bool:
    return one.address == other.address if one.address else bool(one.name) and one.name == other.name


def link(calls: list[Call], builder: GraphBuilder, zero_s: float) -> list[str]:
    """Adds the forward calls, with the log's time 0 at `zero_s`. Returns notes."""
    calls = [each for each in calls if each.name]
    linker = _Linker(calls, builder)
    for number, call in enumerate(calls):
        if not builder.has_room():
            break
        linker.add(number, call, zero_s + call.start_us / 1e6)
    if not linker.guesses:
        return []
    return [
        f"Paddle's log does not say where some tensors came from, so their edges ({linker.guesses:,}) go to the latest "
        "tensor of the same shape and type. A log written with GLOG_v=5 has them all."
    ]
