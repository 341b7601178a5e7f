"""Turns the calls that PyTorch's dispatcher shows into nodes and edges."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from jupyter_prof.backends.graph.torch_callers import Within
from jupyter_prof.backends.graph.torch_names import Names
from jupyter_prof.backends.graph.torch_values import Value, Values
from jupyter_prof.model.graph import Shape
from jupyter_prof.model.graph_builder import GraphBuilder

_SILENT_NAMESPACES = ("prim::", "profiler::")
_ALIASING = ("aten::detach", "aten::lift_fresh")
"""Autograd calls the first for each tensor that it saves, and `torch.tensor` the second."""


class Signature(NamedTuple):
    name: str
    written: tuple[tuple[int, str], ...] = ()
    """The position and the keyword of each argument that the operator changes."""
    results: frozenset[str] = frozenset()
    """The keywords, such as `out`, whose earlier content does not matter."""
    is_view: bool = False
    """It reads and changes no element, even if it works in place."""

    @property
    def is_silent(self) -> bool:
        return self.name.startswith(_SILENT_NAMESPACES)


class Input(NamedTuple):
    tensor: Any
    value: Value
    shape: Shape
    dtype: str


def _describe(tensor: Any) -> tuple[Shape, str]:
    try:
        shape = tuple(size if type(size) is int else -1 for size in tensor.shape)
    except RuntimeError:
        shape = (-1,) * tensor.dim()  # A nested tensor's rows differ.
    return shape, str(tensor.dtype).removeprefix("torch.")


class Operators:
    def __init__(self, torch: Any, builder: GraphBuilder, names: Names) -> None:
        self._torch, self._builder, self._names = torch, builder, names
        self._values, self._calls = Values(), Counter[str]()
        self._signatures: dict[Any, Signature] = {}

    def signature(self, operator: Any) -> Signature:
        if operator not in self._signatures:
            self._signatures[operator] = self._read_schema(operator)
        return self._signatures[operator]

    def _read_schema(self, operator: Any) -> Signature:
        if not isinstance(operator, self._torch._ops.OpOverload):
            return Signature(f"higher_order::{operator.name()}")
        arguments = operator._schema.arguments
        written = [(at, each.name) for at, each in enumerate(arguments) if each.alias_info and each.alias_info.is_write]
        results = frozenset(each.name for each in arguments if each.is_out)
        is_view = operator.is_view or self._torch.Tag.inplace_view in operator.tags
        return Signature(operator._schema.name, tuple(written), results, is_view)

    def _tensors(self, value: Any) -> Iterator[Any]:
        if isinstance(value, self._torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            for each in value:
                yield from self._tensors(each)

    def _value(self, tensor: Any) -> Value:
        if value := self._values.own(tensor):
            return value
        is_parameter = isinstance(tensor, self._torch.nn.Parameter)
        value = self._values.of_alias(tensor)
        # Two inputs can be slices of one data set, and two parameters parts of one buffer.
        if value and not is_parameter and (self._builder.nodes[value.node].kind == "op" or self._values.has(tensor)):
            return value
        name, role = self._names.of_tensor(tensor)
        value = Value(self._builder.source(name, *_describe(tensor), role), name, is_named=True)
        self._values.define(tensor, value)
        return value

    def inputs(self, signature: Signature, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Input]:
        """Before the call, which can change their shapes."""
        given = [*arguments, *(value for key, value in keywords.items() if key not in signature.results)]
        if signature.name == "aten::lift_fresh":
            return []
        return [Input(tensor, self._value(tensor), *_describe(tensor)) for tensor in self._tensors(given)]

    def add(
        self,
        signature: Signature,
        inputs: list[Input],
        call: tuple[tuple[Any, ...], dict[str, Any], Any],
        within: Within,
        times: tuple[float, float],
    ) -> None:
        """`call` is the arguments, the keywords and the result."""
        arguments, keywords, result = call
        if signature.name in _ALIASING:
            for each in inputs:
                if not isinstance(result, self._torch.nn.Parameter):
                    self._values.alias(result, each.value)
            return
        changed = [arguments[at] if at < len(arguments) else keywords.get(key) for at, key in signature.written]
        written = {id(each): each for each in self._tensors(changed)}
        outputs = list(({id(each): each for each in self._tensors(result)} | written).values())
        shape, dtype = _describe(outputs[0]) if outputs else ((), "")
        place, block, phase = within
        node = self._builder.op(
            signature.name,
            times[0],
            times[1] - times[0],
            phase=phase,
            place=place,
            block=block,
            shape=shape,
            dtype=dtype,
        )
        part = outputs[0] if signature.is_view and len(outputs) == 1 else None
        for each in inputs:
            for value in self._values.with_writes(each.tensor, each.value, part):
                self._builder.edge(value.node, node, value.name, each.shape, each.dtype)

        stem = signature.name.rpartition("::")[2].strip("_")
        self._calls[stem] += 1
        for index, tensor in enumerate(outputs):
            before = self._values.own(tensor)
            name = f"{stem}_{self._calls[stem]}" + (f"[{index}]" if len(outputs) > 1 else "")
            value = before._replace(node=node) if before and before.is_named else Value(node, name)
            self._values.define(tensor, value, id(tensor) in written and not signature.is_view)
