"""A class under `@struct`."""

from collections.abc import Callable, Iterator
from typing import Self, get_args, get_origin

from ..._native.call.signature import StructShape
from ...codegen.text import check_identifier
from .base import Declaration, Leaf, Param
from .lowering import Lowering
from .slot import Site

FIELDS = "__cubepack_fields__"
MAX_NESTING = 32


class Struct(Param):
    compound = "struct"

    def __init__(self, site: Site, cls: type, parse: Callable[[object, Site], Param]) -> None:
        super().__init__(site)
        if site.path.count(".") >= MAX_NESTING:
            raise ValueError(f"{site.label} nests structs past the limit of {MAX_NESTING}")
        self.cls = cls
        self.fields = {
            check_identifier(name, f"{site.label}: the field"): parse(hint, Site(site.kernel, f"{site.path}.{name}"))
            for name, hint in vars(cls)[FIELDS].items()
        }

    @classmethod
    def match(cls, annotation: object, site: Site, parse: Callable[[object, Site], Param]) -> Self | None:
        declared = get_origin(annotation) or annotation
        if not isinstance(declared, type) or FIELDS not in vars(declared):
            return None
        own = [variable.__name__ for variable in getattr(declared, "__parameters__", ())]
        if get_args(annotation) and [getattr(given, "__name__", None) for given in get_args(annotation)] != own:
            raise TypeError(f"{site.label}: a struct's type variables are the kernel's, and cannot be replaced")
        return cls(site, declared, parse)

    def leaves(self) -> Iterator[Leaf]:
        for field in self.fields.values():
            yield from field.leaves()

    def shape(self) -> StructShape:
        return StructShape(self.cls, self.site.label, self.fields, map(shape_of, self.fields.values()))

    def declare(self, lowering: Lowering) -> Declaration:
        members = {name: field.declare(lowering) for name, field in self.fields.items()}
        kind = lowering.new_type_name("struct")
        lines = [
            f"    static constexpr {ty} {name} = {value};" if constant else f"    {ty} {name};"
            for name, (ty, value, constant) in members.items()
        ]
        lowering.declarations["\n".join([f"struct {kind} {{", *lines, "};"])] = None
        lowering.macros += members
        return Declaration(kind, f"{kind}{{{', '.join(m.value for m in members.values() if not m.constant)}}}")


def shape_of(param: Param) -> StructShape | None:
    return param.shape() if isinstance(param, Struct) else None
