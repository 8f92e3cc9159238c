"""A kernel as it was defined: its parameters, body and expressions, checked and with names resolved."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from .._native.call.signature import NEW_LIKE, NewOutput
from .._native.values.dtypes import TYPE_NAMES
from ..backends.limits import MAX_ARGUMENTS
from ..codegen.expressions import Formula
from ..codegen.text import check_identifier
from ..elements import accumulator
from .existing.call import Call
from .maps import TensorMaps
from .names import Names, Term, listed
from .params import parse_param
from .params.planning import Planning
from .params.slot import ElementType, Site, element_type
from .params.tensor import Tensor
from .source import Source
from .walks.grid import Walk


class SharedArray(NamedTuple):
    name: str
    element: ElementType
    extents: list[Formula]
    accumulates: bool  # its items are `Acc` of the element

    def type_in(self, planning: Planning) -> str:
        name = planning.type_of(self.element)
        return accumulator(name) if self.accumulates else name


def accumulated(given: object) -> str | None:
    """The "T" of a shared array's "Acc<T>"."""
    match = re.fullmatch(r"Acc<(\w+)>", given) if isinstance(given, str) else None
    return match[1] if match else None


class Definition:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.name = name = source.name
        self.params = []
        for parameter in source.parameters:
            check_identifier(parameter.name, f"{name}(): the parameter")
            site = Site(name, parameter.name, parameter.default if isinstance(parameter.default, NewOutput) else None)
            self.params.append(param := parse_param(parameter.annotation, site, source.walk.param_kinds))
            if site.new and not getattr(param, "may_allocate", False):
                raise TypeError(
                    f"{site.label} defaults to {site.new}, but only an Out can be allocated, or with ZEROS an InOut"
                )
            if site.new is NEW_LIKE and (order := getattr(param, "order", "")):
                raise TypeError(f"{site.label} must be {order}-contiguous, so it cannot default to NEW_LIKE; use NEW")
        self.leaves = [leaf for param in self.params for leaf in param.leaves()]
        if (count := max(len(self.params), len(self.leaves))) > MAX_ARGUMENTS:
            raise ValueError(f"{name}() has {count} parameters and fields, but the limit is {MAX_ARGUMENTS}")
        for slot, leaf in enumerate(self.leaves):
            leaf.slot = slot
        self.names = Names(name, self.leaves)
        elements = (leaf.element for leaf in self.leaves)
        self.type_variables = {each.__name__: each for each in elements if isinstance(each, TypeVar)}
        self._check_names()
        self._drop_needless_keys()
        self.walk: Walk = source.walk(self.names, source)
        for slot, leaf in enumerate(self.walk.leaves, len(self.leaves)):
            leaf.slot = slot
        self.leaves = [*self.leaves, *self.walk.leaves]
        self.computed_axes = self.names.computed_axes(source.axes)
        self.requirements = [self.names.formula(term, "require") for term in listed(source.require)]
        self.tensor_maps = TensorMaps(self.leaves, self.names, self.walk.has_barriers)
        self.min_blocks = None if source.min_blocks is None else self._parse_min_blocks(source.min_blocks)
        self.shared = [self._parse_shared(array, spec) for array, spec in source.shared.items()]
        self.call = Call(source.body, self.names) if source.backend else None

    def _drop_needless_keys(self) -> None:
        """Where an array always binds a type variable, 2 and 2.0 need no plan each."""
        always_arrays = (
            leaf
            for leaf in self.leaves
            if (isinstance(leaf, Tensor) or leaf.access in ("Out", "InOut"))
            and not (leaf.optional or leaf.may_allocate)
        )
        bound = {leaf.element for leaf in always_arrays}
        for leaf in self.leaves:
            leaf.keyed_by_type &= leaf.element not in bound

    def _check_names(self) -> None:
        tensors = [leaf for leaf in self.leaves if isinstance(leaf, Tensor)]
        enums = {leaf.cls for leaf in self.leaves if leaf.cls}
        leads = {tensor.lead for tensor in tensors}
        names = [
            *(("a parameter", param.path) for param in self.params),
            *(("a type variable", variable) for variable in self.type_variables),
            *(("an axis", axis) for axis in self.names.axes),
            *(("a single axis", axis) for axis in leads & {axis for t in tensors for axis in t.axes}),
            *(("a shared array", array) for array in self.source.shared),
            *(("an enum", enum.__name__) for enum in enums),
        ]
        uses: dict[object, str] = {}
        for use, name in names:
            check_identifier(name, f"{self.name}(): {use}'s name")
            if name in uses:
                raise ValueError(f"{self.name}(): the name {name} is used twice, for {uses[name]} and for {use}")
            uses[name] = use

    def _parse_min_blocks(self, term: Term) -> Formula:
        if self.walk.native().sets_geometry:
            raise TypeError(f"{self.name}() is a reduction, which chooses its own block, so it takes no min_blocks")
        if not self.names.is_constant(formula := self.names.formula(term, "min_blocks")):
            raise ValueError(f"{formula.label} varies by launch, but is compiled in; use numbers and constants")
        return formula

    def _parse_shared(self, name: str, spec: Sequence[Any]) -> SharedArray:
        site = Site(self.name, f"the shared array {name}")
        if not isinstance(spec, tuple | list) or len(spec) < 2:
            raise TypeError(f"{site.label} must be given as (type, extent, ...), not {spec!r}")
        if not self.walk.has_barriers:
            raise ValueError(f"{site.label} needs barriers, which over=, @elementwise and @reduction lack; use grid=")
        given, *terms = spec
        if inner := accumulated(given):
            given = inner
        element: ElementType
        if (spelled := getattr(given, "__name__", given)) in self.type_variables:
            element = self.type_variables[spelled]
        elif isinstance(given, str | TypeVar) and given not in TYPE_NAMES:
            variables = (f'"{each}", "Acc<{each}>", ' for each in self.type_variables)
            raise TypeError(
                f"{site.label} has the type {spec[0]!r}, which is no element type and no argument's; "
                f"use {''.join(variables)}f32, i64 or the like, or declare it __shared__ in the body"
            )
        else:
            element = given if isinstance(given, str) else element_type(given, site)
        extents = [self.names.formula(term, f"shared array {name}") for term in terms]
        for extent in extents[1:]:
            if not self.names.is_constant(extent):
                raise ValueError(f"{extent.label} varies by launch, which only a shared array's first extent may")
        return SharedArray(name, element, extents, inner is not None)
