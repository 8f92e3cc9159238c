"""A kernel as it was defined: its parameters, body and expressions, checked and with names resolved."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias, TypeVar

from .._native.call.signature import NEW
from .._native.launch.expression import Expression
from .._native.values.dtypes import TYPE_NAMES
from ..backends.limits import MAX_ARGUMENTS
from ..codegen.expressions import Formula, parse
from ..codegen.text import Origin, check_identifier
from ..elements import INTEGERS
from .params import parse_param
from .params.base import ElementType, Leaf, Site, element_type
from .params.element import Element
from .params.tensor import Tensor

Term: TypeAlias = SupportsIndex | str
Terms: TypeAlias = Term | Sequence[Term]


class Source(NamedTuple):
    """Everything about a kernel that `using` cannot change, as the user gave it."""

    name: str
    parameters: tuple[inspect.Parameter, ...]
    body: str
    body_origin: Origin
    elementwise: bool
    over: Terms | None
    require: Terms
    shared: Mapping[str, Sequence[Any]]
    preamble: str
    preamble_origin: Origin
    include_dirs: tuple[str, ...]
    options: tuple[str, ...]


class SharedArray(NamedTuple):
    name: str
    element: ElementType
    extents: list[Formula]


def listed(terms: Terms) -> list[Term]:
    return list(terms) if isinstance(terms, tuple | list) else [terms]  # type: ignore[list-item]


class Definition:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.name = name = source.name
        self.params = []
        for parameter in source.parameters:
            check_identifier(parameter.name, f"{name}(): the parameter")
            site = Site(name, parameter.name, source.elementwise, allocated=parameter.default is NEW)
            self.params.append(param := parse_param(parameter.annotation, site))
            if site.allocated and not getattr(param, "may_allocate", False):
                raise TypeError(f"{site.label} defaults to NEW, but only an Out can be allocated")
        self.leaves = [leaf for param in self.params for leaf in param.leaves()]
        if (count := max(len(self.params), len(self.leaves))) > MAX_ARGUMENTS:
            raise ValueError(f"{name}() has {count} parameters and fields, but the limit is {MAX_ARGUMENTS}")
        for slot, leaf in enumerate(self.leaves):
            leaf.slot = slot
        self.by_path = {leaf.path: leaf for leaf in self.leaves}
        tensors = [leaf for leaf in self.leaves if isinstance(leaf, Tensor)]
        self.axes = {axis: k for k, axis in enumerate(dict.fromkeys(a for t in tensors for a in t.axis_names()))}
        elements = (leaf.element for leaf in self.leaves)
        self.type_variables = {each.__name__: each for each in elements if isinstance(each, TypeVar)}
        self._check_names(tensors)
        self._drop_needless_keys()
        self.over_tensor, self.over = self._parse_over()
        self.requirements = [self.formula(term, "require") for term in listed(source.require)]
        self.shared = [self._parse_shared(array, spec) for array, spec in source.shared.items()]

    def formula(self, term: Term, option: str) -> Formula:
        formula = parse(term, f"{self.name}(): {option}")
        for name in formula.names():
            try:
                self.resolve(name)
            except ValueError as error:
                raise ValueError(f"{formula.label} {error}") from None
        return formula

    def expression(self, term: Term, option: str) -> Expression:
        return self.formula(term, option).native(self.resolve)

    def resolve(self, name: str) -> tuple[str, int]:
        """The native leaf for a name in an expression."""
        if name in self.axes:
            return "axis", self.axes[name]
        if (leaf := self.by_path.get(name)) and _is_integer(leaf):
            return "number", leaf.slot
        if name.endswith(".size") and isinstance(leaf := self.by_path.get(name[:-5]), Tensor | Element):
            return "size", leaf.slot
        raise ValueError(f"uses {name}, which is not an axis, an integer scalar or constant, or an array's .size")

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

    def _check_names(self, tensors: list[Tensor]) -> None:
        enums = {leaf.cls for leaf in self.leaves if leaf.cls}
        leads = {tensor.lead for tensor in tensors}
        names = [
            *(("a parameter", param.path) for param in self.params),
            *(("a type variable", variable) for variable in self.type_variables),
            *(("an axis", axis) for axis in self.axes),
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
        if self.source.elementwise and not any(
            isinstance(leaf, Element) and leaf.access != "In" for leaf in self.leaves
        ):
            raise TypeError(f"{self.name}() is @elementwise, so it needs an Out[...] or InOut[...] with no axes")

    def _parse_over(self) -> tuple[Tensor | None, list[Formula] | None]:
        over = self.source.over
        if over is None:
            return None, None
        if isinstance(over, str) and isinstance(tensor := self.by_path.get(over), Tensor):
            if tensor.optional:
                raise ValueError(f"{self.name}(): over names {over}, which is optional")
            return tensor, [self.formula(f"{over}.size" + f" // {tensor.width}" * (tensor.width > 1), "over")]
        if len(listed(over)) > 64:
            raise ValueError(f"{self.name}(): over has {len(listed(over))} axes, but the limit is 64")
        return None, [self.formula(term, "over") for term in listed(over)]

    def _parse_shared(self, name: str, spec: Sequence[Any]) -> SharedArray:
        site = Site(self.name, f"the shared array {name}")
        if not isinstance(spec, tuple | list) or len(spec) < 2:
            raise TypeError(f"{site.label} must be given as (type, extent, ...), not {spec!r}")
        if self.over is not None or self.source.elementwise:
            raise ValueError(f"{site.label} needs barriers, which over= and @elementwise lack; use grid=")
        given, *terms = spec
        element: ElementType
        if (spelled := getattr(given, "__name__", given)) in self.type_variables:
            element = self.type_variables[spelled]
        elif isinstance(given, str | TypeVar) and given not in TYPE_NAMES:
            raise TypeError(f"{site.label} has the type {given!r}, which is no element type and no argument's")
        else:
            element = given if isinstance(given, str) else element_type(given, site)
        extents = [self.formula(term, f"shared array {name}") for term in terms]
        for extent in extents[1:]:
            if not self.is_constant(extent):
                raise ValueError(f"{extent.label} varies by launch, which only a shared array's first extent may")
        return SharedArray(name, element, extents)

    def is_constant(self, formula: Formula) -> bool:
        return all(name in self.by_path and self.by_path[name].kind in ("int", "bool") for name in formula.names())


def _is_integer(leaf: Leaf) -> bool:
    """A type variable may turn out to be one; if not, the call is refused."""
    if leaf.kind == "scalar":
        return isinstance(leaf.element, TypeVar) or leaf.element in INTEGERS
    return leaf.kind in ("int", "bool", "divisor")
