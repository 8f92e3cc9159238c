"""What a layout is given, and what it must provide."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

from ..codegen.parts import Item


def integers(values: Iterable[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, values))


@dataclass(frozen=True, init=False)
class TensorMeta:
    """A shape and its strides, in elements: `TensorMeta((2, 3), (3, 1))`."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def __init__(self, shape: Iterable[int], strides: Iterable[int]) -> None:
        object.__setattr__(self, "shape", integers(shape))
        object.__setattr__(self, "strides", integers(strides))
        if len(self.shape) != len(self.strides) or min(self.shape, default=0) < 0:
            raise ValueError(f"shape {self.shape} and strides {self.strides} do not describe a tensor")
        if len(self.shape) > 64:
            raise ValueError(f"the rank is {len(self.shape)}, but the limit is 64")


class Divisor(NamedTuple):
    """A layout's value that is a `FastDivmod` in C++: `Divisor(meta.shape[-1])`."""

    value: int


LayoutValue: TypeAlias = int | Divisor | list[int] | list[Divisor]


class LayoutArgs:
    """The base of every layout. Subclass it with `source` and `values`.

    `source` is C++ that defines `to_source_pos(Index)`. It sees the values as members, and `vector_size`.

        class Reversed(LayoutArgs):
            source = "__device__ Index to_source_pos(Index p) const { return len - 1 - p; }"

            def values(self, meta, ty):
                return {"len": meta.shape[0]}
    """

    source: ClassVar[str] = ""

    def choose(self, meta: TensorMeta, ty: Item) -> "LayoutArgs":
        """The layout that does the work, for one that only picks among others."""
        return self

    def values(self, meta: TensorMeta, ty: Item) -> Mapping[str, LayoutValue]:
        """By name, in registration order. `len`, the number of logical positions, must be among them."""
        raise NotImplementedError(f"{type(self).__name__} must define values(meta, ty)")
