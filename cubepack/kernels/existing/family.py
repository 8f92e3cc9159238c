"""The Globals over one source. They are compiled together where that saves minutes of nvcc, or they share variables."""

import itertools
import re
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...backends.names import source_name
from ...backends.raw_units import users_code
from ...codegen.raw_source import RawSource, checked_source, is_old_standard
from ...elements import name_of
from ..definition import Definition
from .spelling import spelled

_MOST_COMBINATIONS = 16  # of one kernel's constrained type variables
_VARIABLE = r"__(device|managed)__[^(;{]*;"
_SET_BY_THE_HOST = (
    r"__constant__[^;(){{}}=]*\b{name}\s*(\[[^;=]*)?;|\bcuda(MemcpyToSymbol\w*|GetSymbolAddress)\s*\([^;]*\b{name}\b"
)

_families: weakref.WeakValueDictionary[RawSource, "Family"] = weakref.WeakValueDictionary()


def family_of(definition: Definition) -> "Family":
    source = definition.source
    options = (*source.options, *(f"-I{folder}" for folder in source.include_dirs))
    options = tuple(each for each in options if not is_old_standard(each))
    raw = checked_source(source.name, source.preamble, options, (), str(source.backend), False)
    raw = raw._replace(origin=source.preamble_origin)
    family = _families.setdefault(raw, Family(raw))
    family.members.add(definition)
    return family


class Family:
    def __init__(self, source: RawSource) -> None:
        self.source, self.members = source, weakref.WeakSet[Definition]()
        self._users: dict[tuple[str, str], dict[str, bytes]] = {}  # by device and variable: each function's module

    def expressions(self, member: Definition, types: Mapping[str, str], constants: Mapping[str, Any]) -> list[str]:
        """The kernel's name expression, and its probe's if it fills a struct."""
        call = member.call
        assert call
        kernel = call.function + spelled(call.template_arguments, types, constants, users_code(self.source))
        return [kernel, *filter(None, [call.probe(kernel)])]

    def companions(self, types: Mapping[str, str]) -> list[str]:
        """The name expressions that the members are likely to need."""
        if self.source.backend != "nvcc" and not re.search(_VARIABLE, users_code(self.source)):
            return []
        return [
            expression
            for member in list(self.members)
            for bindings in _likely_types(member, types)
            for expression in self.expressions(member, bindings, _defaults(member))
        ]

    def check_variables(self, who: str, function: str, device: str, module: bytes, symbols: Sequence[str]) -> None:
        """Takes the kernel's variables that have no initial value, and so must be written by something."""
        code = users_code(self.source)
        for name in (source_name(symbol).rpartition("::")[2] for symbol in symbols):
            if not re.search(rf"\b{re.escape(name)}\b", code):  # it is a library's, not the user's
                continue
            if re.search(_SET_BY_THE_HOST.format(name=re.escape(name)), code):
                raise TypeError(
                    f"{who}(): {function} uses the variable {name}, which host code would set, and that is never run; "
                    "give it an initial value, or use a RawModule and its get_global()"
                )
            users = self._users.setdefault((device, name), {})
            if other := next((each for each in users if each != function and users[each] != module), None):
                raise TypeError(
                    f"{who}(): {function} would not share the variable {name} with {other}, which was compiled apart; "
                    "define both kernels before calling either, with defaults for their constants and with type "
                    'variables such as TypeVar("T", f32, f64)'
                )
            users[function] = module


def _likely_types(member: Definition, in_use: Mapping[str, str]) -> Iterator[dict[str, str]]:
    choices = [
        [(name, ty) for ty in [*map(name_of, variable.__constraints__)] or [in_use.get(name, "f32")]]
        for name, variable in member.type_variables.items()
    ]
    return map(dict, itertools.islice(itertools.product(*choices), _MOST_COMBINATIONS))


def _defaults(member: Definition) -> dict[str, Any]:
    constants = {leaf.path for leaf in member.leaves if leaf.constant_type}
    return {
        each.name: each.default
        for each in member.source.parameters
        if each.name in constants and each.default is not each.empty
    }
