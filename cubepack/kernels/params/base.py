"""What every parameter kind provides."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..._native.call.launcher import KernelLauncher
from ...elements import name_of

if TYPE_CHECKING:
    from .lowering import Lowering
    from .planning import Planning

ElementType = str | TypeVar  # a short name, or a variable that the arguments bind


@dataclass(frozen=True)
class Site:
    """Where a parameter or a struct's field is declared."""

    kernel: str
    path: str  # "x", or "p.x" for a field
    elementwise: bool = False
    allocated: bool = False  # its default is NEW

    @property
    def label(self) -> str:
        return f"{self.kernel}(): {self.path}"


class Declaration(NamedTuple):
    type: str
    value: str
    constant: bool = False


class Param:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.path = site.path

    def leaves(self) -> Iterator["Leaf"]:
        raise NotImplementedError

    def declare(self, lowering: "Lowering") -> Declaration:
        """Called after every leaf has been given its place in Info."""
        raise NotImplementedError


class Leaf(Param):
    """A parameter that the hot path reads as one slot. The attributes are the native slot's."""

    kind: str
    slot: int  # set by the signature
    access = ""
    order = ""
    width = 1
    optional = False
    may_allocate = False
    keyed_by_type = False
    cls: type | None = None
    element: ElementType | None = None

    def leaves(self) -> Iterator["Leaf"]:
        yield self

    def plan(self, planning: "Planning") -> None:
        """Refuses a key that does not suit it, and binds its type variable and axes."""

    def packed_type(self, planning: "Planning") -> str | None:
        """The type of its elements, or at which its number is packed, once all variables are bound."""
        return None

    def place(self, lowering: "Lowering") -> None:
        """Claims its buffers and scalars, in the order that the packer writes them."""

    def register(self, launcher: KernelLauncher, value: Any, planning: "Planning") -> None:
        """Registers what a decorated kernel would pack for `value`."""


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
