"""An operator's schema in torch's language."""

import inspect
import math
from enum import Enum
from typing import Any

import numpy as np

from .._native.operators.torch_entry import Argument
from ..elements import INTEGERS
from ..kernels.params.base import Leaf
from .parameters import Parameters, is_written

_REQUIRED = inspect.Parameter.empty
_OF_REDUCTIONS = {"axis": "int[1]?", "keepdims": "bool"}  # torch makes a list of a lone int, as for its own `dim`


class Schema:
    def __init__(self, parameters: Parameters) -> None:
        if not any(leaf.access and not leaf.optional for leaf in parameters.taken):
            raise TypeError(f"{parameters.name}() needs an array argument, from which torch can tell its device")
        declared = list(parameters.signature.parameters.values())
        self.positional = sum(each.kind is not each.KEYWORD_ONLY for each in declared)
        self.arguments: list[Argument] = []
        spelled: list[str] = []
        for leaf, each in zip(parameters.taken, declared, strict=True):
            kind, default = _with_default(leaf, _type_of(leaf), each.default)
            spelled.append(_spelling(leaf, kind, default))
            self.arguments.append(
                Argument(
                    leaf.path,
                    leaf.site.label,
                    kind,
                    default=default,
                    fallback=None if each.default is _REQUIRED else each.default,
                    place=parameters.place_of(leaf),
                    members=getattr(leaf, "members", {}),
                    is_written=is_written(leaf),
                    is_element=leaf.is_element and not leaf.exclusive,
                )
            )
        if self.positional < len(spelled):
            spelled.insert(self.positional, "*")
        returns = ", ".join(["Tensor"] * len(parameters.returned))
        self.text = f"({', '.join(spelled)}) -> {returns if len(parameters.returned) == 1 else f'({returns})'}"


def _type_of(leaf: Leaf) -> str:
    if leaf.is_walk_argument:
        return _OF_REDUCTIONS[leaf.path]
    if leaf.access:
        return "Tensor" + "?" * leaf.optional
    if leaf.is_dtype:
        return "ScalarType" + "?" * leaf.optional
    if leaf.constant_type:
        return leaf.constant_type.__name__ if leaf.constant_type in (int, bool, float) else "str"
    if not isinstance(leaf.element, str) or leaf.element in ("c64", "c128"):
        return "Scalar"
    if leaf.element == "u64":
        return "u64"
    return "bool" if leaf.element == "bool_" else "SymInt" if leaf.element in INTEGERS else "float"


def _with_default(leaf: Leaf, kind: str, default: Any) -> tuple[str, Any]:
    """The type and the default in the schema. If it cannot hold the kernel's default, None stands for that."""
    if default is _REQUIRED or (default is None and kind.endswith("?")):
        return kind, default
    if leaf.access:
        raise TypeError(f"{leaf.site.label} defaults to {default!r}, but to torch it is a tensor; drop the default")
    if leaf.is_dtype:
        if leaf.optional:
            raise TypeError(f"{leaf.site.label} may be None, so to torch that must be its default, not {default!r}")
        return "ScalarType?", None
    if isinstance(default, Enum) and type(default) is leaf.constant_type:
        return kind, default.name
    if isinstance(default, np.generic) and kind != "Scalar":  # a Scalar's own type may bind a type variable
        default = default.item()
    if type(default) is bool and kind in ("bool", "Scalar"):
        return kind, default
    if type(default) is int and kind not in ("bool", "str") and default.bit_length() < 64:
        if kind != "float":
            return kind, default
        default = float(default)
    # torch leaves out an argument that equals its default, so with a default of 0.0 it would lose -0.0.
    if type(default) is float and kind in ("float", "Scalar") and math.isfinite(default) and default != 0:
        return kind, default
    return kind + "?", None


def _spelling(leaf: Leaf, kind: str, default: Any) -> str:
    kind = kind.replace("u64", "Scalar")  # which, unlike torch's integers, can hold 2^63 and more
    if is_written(leaf):
        kind = kind.replace("Tensor", f"Tensor(a{leaf.slot}!)")
    if default is _REQUIRED:
        return f"{kind} {leaf.path}"
    return f'{kind} {leaf.path}="{default}"' if isinstance(default, str) else f"{kind} {leaf.path}={default!r}"
