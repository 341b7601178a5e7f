"""The user's names for modules and tensors: paths in a model, and variables."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jupyter_prof.backends.graph.torch_values import ByIdentity
from jupyter_prof.model.graph import Role


class Member(NamedTuple):
    model: str
    path: str
    role: Role = ""


class Names:
    def __init__(self, torch: Any, namespace: Mapping[str, object]) -> None:
        self._torch, self._namespace = torch, namespace
        self._members: ByIdentity[Member] = ByIdentity()
        self._model_of_path: dict[str, str] = {}

    def _variables(self, kind: type) -> Iterator[tuple[str, Any]]:
        # `isinstance` would ask a proxy for its class. The shell's own names, such as `_3`, say nothing.
        for name, value in list(self._namespace.items()):
            if issubclass(type(value), kind) and not name.startswith("_"):
                yield name, value

    def _find_models(self) -> None:
        """A variable may hold a part of another's model, so the largest come first."""
        found = [each for each in self._variables(self._torch.nn.Module) if not self._members.get(each[1])]
        for name, model in sorted(found, key=lambda each: -len(self._parts(each[1]))):
            if not self._members.get(model):
                self._add_model(name, model)

    def _parts(self, model: Any) -> list[tuple[str, Any]]:
        """Without calling the model's own methods, and without the names that wrappers add."""
        parts, waiting = {}, [("", model)]
        while waiting:
            path, module = waiting.pop()
            if module is not None and id(module) not in parts:
                parts[id(module)] = path, module
                children = reversed(list(vars(module).get("_modules", {}).items()))
                waiting += [(path if name == "_orig_mod" else f"{path}{name}.", child) for name, child in children]
        return list(parts.values())

    def _add_model(self, name: str, model: Any) -> None:
        roles: dict[str, Role] = {"_parameters": "parameter", "_buffers": "buffer"}
        for path, module in self._parts(model):
            self._members.set(module, Member(name, path[:-1]))
            for attribute, role in roles.items():
                for own, tensor in vars(module).get(attribute, {}).items():
                    if tensor is not None and not self._members.get(tensor):
                        self._members.set(tensor, Member(name, path + own, role))

    def of_module(self, module: Any) -> str:
        if not self._members.get(module):
            self._find_models()
        if not (member := self._members.get(module)):
            self._add_model(type(module).__name__, module)
            return type(module).__name__
        return member.path or member.model

    def of_tensor(self, tensor: Any) -> tuple[str, Role]:
        if not self._members.get(tensor):
            self._find_models()
        if member := self._members.get(tensor):
            is_first = self._model_of_path.setdefault(member.path, member.model) == member.model
            return member.path if is_first else f"{member.model}.{member.path}", member.role
        role: Role = "parameter" if issubclass(type(tensor), self._torch.nn.Parameter) else "input"
        return next((name for name, each in self._variables(self._torch.Tensor) if each is tensor), role), role

    def add_optimizer(self, optimizer: Any) -> None:
        for parameter, state in list(vars(optimizer).get("state", {}).items()):
            if isinstance(parameter, self._torch.Tensor) and isinstance(state, dict):
                owner = self.of_tensor(parameter)[0]
                for key, tensor in state.items():
                    if isinstance(tensor, self._torch.Tensor):
                        self._members.set(tensor, Member("", f"{owner}.{key}", "buffer"))
