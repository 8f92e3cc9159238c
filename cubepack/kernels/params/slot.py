"""Where a parameter is declared, and how the executor reads it."""

from dataclasses import dataclass
from typing import Any, TypeVar

from ..._native.call.signature import ZEROS, NewOutput
from ...codegen.tensor_map import TensorMap
from ...elements import name_of

ElementType = str | TypeVar  # a short name, or a variable that the arguments bind


@dataclass(frozen=True)
class Site:
    """Where a parameter or a struct's field is declared."""

    kernel: str
    path: str  # "x", or "p.x" for a field
    new: NewOutput | None = None  # its default, if that is NEW, NEW_LIKE or ZEROS

    @property
    def label(self) -> str:
        return f"{self.kernel}(): {self.path}"

    def allocates(self, access: str) -> bool:
        return self.new is not None and (access == "Out" or (access == "InOut" and self.new is ZEROS))


class Slot:
    """One argument, or one field of a struct argument. The attributes are the native slot's."""

    site: Site
    path: str
    kind: str
    slot: int  # its place among the kernel's slots, which the Definition sets
    access = ""
    order = ""
    width = 1
    optional = False
    may_allocate = False
    exclusive = False  # it overlaps no other array, whatever its kind and access
    is_element = False  # the body sees one element of it, not a tensor
    is_workspace = False  # the walk may put an array here
    keyed_by_type = False
    tensor_map: TensorMap | None = None  # as it was written, so it may name constants
    cls: type | None = None
    element: ElementType | None = None


def element_type(annotation: Any, site: Site) -> ElementType:
    if isinstance(annotation, TypeVar):
        return annotation
    if annotation is int or annotation is bool:
        return "i64" if annotation is int else "bool_"
    if annotation is float or annotation is complex:
        choices = "f32 or f64" if annotation is float else "c64 or c128"
        raise TypeError(
            f"{site.label} uses {annotation.__name__}, whose width Python and C++ disagree on; "
            f"say {choices}, as in Scalar[{choices[:3]}]"
        )
    try:
        return name_of(annotation)
    except TypeError as error:
        raise TypeError(f"{site.label}: {error}") from None
