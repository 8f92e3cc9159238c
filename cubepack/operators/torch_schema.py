"""An operator's schema in torch's language, and the way back from the values that the schema allows."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..elements import INTEGERS
from ..kernels.params.base import Leaf
from .parameters import Parameters, is_written

_REQUIRED = inspect.Parameter.empty
_CONSTANTS = {"int": "int", "bool": "bool", "float": "float", "enum": "str"}
_OF_REDUCTIONS = {"axis": "int[1]?", "keepdims": "bool"}  # torch makes a list of a lone int, as for its own `dim`


class Schema:
    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        if not any(leaf.access and not leaf.optional for leaf in parameters.taken):
            raise TypeError(f"{parameters.name}() needs an array argument, from which torch can tell its device")
        # By name, the parameters whose values the schema cannot hold: an enum, a tuple, or a default such as infinity.
        self.respelled: dict[str, Leaf] = {}
        arguments: list[str] = []
        for leaf in parameters.taken:
            declared = parameters.declared[leaf.slot]
            if declared.kind is declared.KEYWORD_ONLY and "*" not in arguments:
                arguments.append("*")
            arguments.append(self._argument(leaf, declared.default))
        returns = ", ".join(["Tensor"] * len(parameters.made))
        self.text = f"({', '.join(arguments)}) -> {returns if len(parameters.made) == 1 else f'({returns})'}"

    def _argument(self, leaf: Leaf, default: Any) -> str:
        if leaf.kind == "walk":
            self.respelled[leaf.path] = leaf
            return f"{_OF_REDUCTIONS[leaf.path]} {leaf.path}={default}"
        kind = _type_of(leaf)
        if leaf.cls:
            self.respelled[leaf.path] = leaf
        if default is _REQUIRED:
            return f"{kind} {leaf.path}"
        if leaf.access and default is not None:
            raise TypeError(f"{leaf.site.label} defaults to {default!r}, but to torch it is a tensor; drop the default")
        if leaf.cls and isinstance(default, leaf.cls):
            return f'{kind} {leaf.path}="{self.default_of(leaf)}"'
        if literal := _literal(kind, default):
            return f"{kind} {leaf.path}={literal}"
        self.respelled[leaf.path] = leaf
        return f"{kind}? {leaf.path}=None"

    def kernel_values(self, arguments: Mapping[str, Any]) -> list[Any]:
        """By slot, from the operator's arguments by name."""
        values = self.parameters.by_slot(arguments)
        for name, leaf in self.respelled.items():
            given, members = values[leaf.slot], getattr(leaf, "members", {})
            if given is None:
                values[leaf.slot] = self.parameters.declared[leaf.slot].default
            elif isinstance(given, list):
                values[leaf.slot] = tuple(given)
            elif members and name in arguments:
                if given not in members:
                    raise ValueError(f"{leaf.site.label} is {given!r}, but must be one of {', '.join(members)}")
                values[leaf.slot] = members[given]
        return values

    def default_of(self, leaf: Leaf) -> Any:
        """As the operator would take it."""
        default = self.parameters.declared[leaf.slot].default
        return default.name if leaf.cls else default


def _type_of(leaf: Leaf) -> str:
    if leaf.access:
        return "Tensor" + f"(a{leaf.slot}!)" * is_written(leaf) + "?" * leaf.optional
    if leaf.kind in _CONSTANTS:
        return _CONSTANTS[leaf.kind]
    if not isinstance(leaf.element, str) or leaf.element in ("c64", "c128"):
        return "Scalar"
    return "bool" if leaf.element == "bool_" else "SymInt" if leaf.element in INTEGERS else "float"


def _literal(kind: str, default: Any) -> str | None:
    if kind.startswith("Tensor"):
        return "None"
    if isinstance(default, np.generic) and kind != "Scalar":  # a Scalar's own type may bind a type variable
        default = default.item()
    if type(default) is bool:
        return repr(default) if kind in ("bool", "Scalar") else None
    if type(default) is int and kind != "bool" and default.bit_length() < 64:
        return repr(float(default) if kind == "float" else default)
    if type(default) is float and kind in ("float", "Scalar") and math.isfinite(default):
        return repr(default)
    return None
