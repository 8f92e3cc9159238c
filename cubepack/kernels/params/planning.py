"""Checking one key against a signature: dtypes, ranks and which extents must agree."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from ...elements import name_of
from .slot import ElementType, Slot

# The types that Python's own numbers have, from narrowest to widest.
_PYTHON_TYPES = ("bool_", "i64", "f64", "c128")


class Fact(NamedTuple):
    """What the key says of one slot."""

    state: str  # "array", "absent", "new", "number" or "constant"
    type: str
    rank: int
    value: Any


class AxisSource(NamedTuple):
    leaf: Slot
    first: int
    folded: int  # how many extents multiply to it


class ExtentCheck(NamedTuple):
    leaf: Slot
    axis: int
    other: Slot | None
    expected: int  # an axis of `other`, or else the extent itself
    name: str


class Planning:
    def __init__(self, facts: Sequence[Fact], computed: Sequence[str] = ()) -> None:
        self.facts = facts
        self.computed = computed  # the axes that `axes=` gives
        self.types: dict[str, str] = {}
        self.axes: dict[str, AxisSource] = {}
        self.checks: list[ExtentCheck] = []
        self._binders: dict[str, Slot] = {}

    def bind_remaining_types(self, leaves: Sequence[Slot]) -> None:
        """Binds the type variables that no array has bound: by the numbers, or else to a default."""
        self._bind_numbers([leaf for leaf in leaves if self.fact(leaf).state == "number"])
        for leaf in leaves:
            if isinstance(leaf.element, TypeVar) and leaf.element.__name__ not in self.types:
                if self.fact(leaf).state == "new":
                    raise TypeError(f"{leaf.site.label} cannot be allocated: no argument gives {leaf.element.__name__}")
                self.types[leaf.element.__name__] = (_choices(leaf.element) or ["f32"])[0]  # only absent tensors use it

    def fact(self, leaf: Slot) -> Fact:
        return self.facts[leaf.slot]

    def type_of(self, element: ElementType | None) -> str:
        assert element is not None
        return element if isinstance(element, str) else self.types[element.__name__]

    def bind_type(self, leaf: Slot, got: str, verb: str = "has dtype") -> None:
        element = leaf.element
        if not isinstance(element, TypeVar):
            if got != element:
                raise TypeError(f"{leaf.site.label} has dtype {got}, but must be {element}")
            return
        name = element.__name__
        if (choices := _choices(element)) and got not in choices:
            raise TypeError(f"{leaf.site.label} {verb} {got}, but {name} must be {' or '.join(choices)}")
        binder = self._binders.setdefault(name, leaf)
        if self.types.setdefault(name, got) != got:
            raise TypeError(f"{leaf.site.label} {verb} {got}, but {name} is {self.types[name]} from {binder.path}")

    def bind_axis(self, name: str, leaf: Slot, first: int, folded: int = 1) -> None:
        source = self.axes.setdefault(name, AxisSource(leaf, first, folded))
        if source.folded != folded:
            raise ValueError(
                f"{leaf.site.label} has {folded} leading axes, but {name} has {source.folded} in {source.leaf.path}"
            )
        if source != (leaf, first, folded):
            self.checks += [ExtentCheck(leaf, first + k, source.leaf, source.first + k, name) for k in range(folded)]

    def _bind_numbers(self, numbers: list[Slot]) -> None:
        """A variable that no array binds takes the widest of its numbers' types; a NumPy type beats Python's."""

        def precedence(leaf: Slot) -> int:
            own = self.fact(leaf).type
            return _PYTHON_TYPES.index(own) if own in _PYTHON_TYPES else len(_PYTHON_TYPES)

        for leaf in sorted(numbers, key=precedence, reverse=True):
            if isinstance(leaf.element, TypeVar) and leaf.element.__name__ not in self.types:
                self.bind_type(leaf, self.fact(leaf).type)


def _choices(variable: TypeVar) -> list[str]:
    return [name_of(choice) for choice in variable.__constraints__]
