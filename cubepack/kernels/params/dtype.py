"""`DType[U]`: an element type that is passed as a value."""

import types
import typing
from typing import Self, TypeVar, get_args, get_origin

from ...annotations import DType
from .base import Declaration, Leaf
from .lowering import Lowering
from .planning import Planning
from .slot import Site


class DTypeParam(Leaf):
    kind = "dtype"
    is_dtype = True

    def __init__(self, site: Site, variable: object, optional: bool) -> None:
        super().__init__(site)
        if not isinstance(variable, TypeVar):
            raise TypeError(f"{site.label} is a DType of {variable!r}, but must be of a type variable, as in DType[U]")
        self.element, self.optional = variable, optional

    @classmethod
    def match(cls, annotation: object, site: Site) -> Self | None:
        choices = get_args(annotation) if get_origin(annotation) in (typing.Union, types.UnionType) else [annotation]
        given, *others = [each for each in choices if each is not types.NoneType]
        if others or get_origin(given) is not DType:
            return None
        return cls(site, get_args(given)[0], optional=len(choices) > 1)

    def plan(self, planning: Planning) -> None:
        if (fact := planning.fact(self)).state != "absent":
            planning.bind_type(self, fact.type, "is")

    def declare(self, lowering: Lowering) -> Declaration:
        """The body has the type as the variable itself. This serves a struct's field, or a template's deduction."""
        tag = f"::cubepack::DType<::{lowering.planning.type_of(self.element)}>"
        return Declaration(tag, f"{tag}{{}}", constant=True)
