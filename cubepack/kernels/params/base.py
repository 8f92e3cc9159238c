"""What every parameter kind provides."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..._native.call.launcher import KernelLauncher
from .lowering import Lowering
from .planning import Fact, Planning
from .slot import Site, Slot


class Declaration(NamedTuple):
    type: str
    value: str
    constant: bool = False


class Param:
    compound = ""  # "struct" or "layout", for an argument that is no array, number or constant

    def __init__(self, site: Site) -> None:
        self.site = site
        self.path = site.path

    def leaves(self) -> Iterator["Leaf"]:
        raise NotImplementedError

    def declare(self, lowering: Lowering) -> Declaration:
        """Called after every leaf has been given its place in Info."""
        raise NotImplementedError


class Leaf(Param, Slot):
    """A parameter that the executor reads as one slot."""

    is_walk_argument = False  # the walk adds it to the signature, as it does a reduction's `axis`
    is_dtype = False  # its argument is an element type
    is_integer = False  # an expression may name it
    constant_type: type | None = None  # int, bool, float or an Enum, if it is a `Const`

    def leaves(self) -> Iterator["Leaf"]:
        yield self

    def plan(self, planning: Planning) -> None:
        """Refuses a key that does not suit it, and binds its type variable and axes."""

    def plan_allocation(self, planning: Planning) -> None:
        """For one that was left out, once all that were passed have been planned."""

    def packed_type(self, planning: Planning) -> str | None:
        """The type of its elements, or at which its number is packed, once all variables are bound."""
        return None

    def is_walked(self, planning: Planning) -> bool:
        """Whether it is an array that takes the walk's shape."""
        return False

    def place(self, lowering: Lowering) -> None:
        """Claims its buffers and scalars, in the order that the packer writes them."""

    def integer_code(self, lowering: Lowering, label: str) -> str:
        """C++ for its value in the expression that `label` names."""
        return self.declare(lowering).value

    def trait(self, planning: Planning) -> str | None:
        """In words, what it adds to the key besides its element type."""
        return None

    def register(self, launcher: KernelLauncher, value: Any, planning: Planning) -> None:
        """Registers what a decorated kernel would pack for `value`."""


def planned(leaves: Sequence[Leaf], facts: Sequence[Fact], computed: Sequence[str] = ()) -> Planning:
    planning = Planning(facts, computed)
    for leaf in leaves:
        leaf.plan(planning)
    planning.bind_remaining_types(leaves)
    for leaf in leaves:
        if planning.fact(leaf).state == "new":
            leaf.plan_allocation(planning)
    return planning
