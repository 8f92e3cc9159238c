"""The parts that a ComputeKernel is made of."""

import math
import operator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..elements import dtype_named, is_record, name_of
from .records import alignment_of
from .tensor_map import TensorMap, check_for_array
from .text import Origin, check_identifier

MAX_VECTOR = 16
INDEX = "::cubepack::Index"


@dataclass(frozen=True, init=False, repr=False)
class Item:
    """An element type, and how many elements are read at a time: `Item(f32, 4)`."""

    elem: np.dtype[np.generic]
    vectorization: int

    def __init__(self, elem: type[np.generic] | np.dtype[Any], vectorization: int = 1) -> None:
        width = operator.index(vectorization)
        if not 1 <= width <= MAX_VECTOR or width & (width - 1):
            raise ValueError(f"a vector's width must be 1, 2, 4, 8 or {MAX_VECTOR}, not {width}")
        object.__setattr__(self, "elem", dtype_named(name_of(elem)))
        object.__setattr__(self, "vectorization", width)
        if width > 1 and is_record(self.elem):
            raise TypeError(f"a vector cannot hold records, such as {self.elem}")

    @property
    def size(self) -> int:
        """In bytes."""
        return self.elem.itemsize * self.vectorization

    def __str__(self) -> str:
        return name_of(self.elem) + (f"x{self.vectorization}" if self.vectorization > 1 else "")

    def __repr__(self) -> str:
        return f"Item({name_of(self.elem)}, {self.vectorization})"


@dataclass(frozen=True)
class Binding:
    """A buffer parameter. `position` is its place in registration order; a plain array has no `rank`.

    An `exclusive` output may overlap no other buffer. A `row_alignment`, in bytes, asks for contiguous rows.
    One with a `tensor_map` is registered by `register_tensor_map`, and has `.map()` in the body.

        Binding(0, Item(f32), rank=2, name="x")
    """

    position: int
    item: Item
    rank: int | None = None
    name: str = ""
    _: KW_ONLY
    exclusive: bool = False
    row_alignment: int = 0
    tensor_map: TensorMap | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.item, Item):
            raise TypeError(f"a Binding's item must be an Item, not {type(self.item).__name__}")
        if self.rank is not None and not 0 <= operator.index(self.rank) <= 64:
            raise ValueError(f"a Binding's rank is {self.rank}, but must be from 0 to the limit of 64")
        if self.tensor_map is not None:
            if not isinstance(self.tensor_map, TensorMap):
                raise TypeError(f"a Binding's tensor_map must be a TensorMap, not {type(self.tensor_map).__name__}")
            label = f"the Binding {self.name or self.position}"
            check_for_array(self.tensor_map, label, name_of(self.item.elem), self.rank or 0)


class CubeDim(NamedTuple):
    """The threads of a block, in x, y and z: `CubeDim(16, 16)`."""

    x: int = 1
    y: int = 1
    z: int = 1


@dataclass(frozen=True)
class SharedMemory:
    """An array in dynamic shared memory, aligned to its item unless `alignment` asks for more.

    For example, `SharedMemory("tile", Item(f32), (16, 16))`.
    """

    name: str
    item: Item
    shape: tuple[int, ...]
    alignment: int = 1
    _rows: str = field(default="", repr=False, kw_only=True)  # C++ for a first extent that varies by launch

    def __post_init__(self) -> None:
        check_identifier(self.name, "the shared array")
        object.__setattr__(self, "shape", tuple(map(operator.index, self.shape)))
        least = alignment_of(name_of(self.item.elem)) * self.item.vectorization
        object.__setattr__(self, "alignment", max(self.alignment, least))
        if not self.shape or self.shape[0] < 0 or min(self.shape[1:], default=1) < 1:
            raise ValueError(f"the shared array {self.name} cannot have shape {self.shape}")
        if self.alignment > 1024 or self.alignment & (self.alignment - 1):
            raise ValueError(f"the shared array {self.name} cannot be aligned to {self.alignment} bytes")

    @property
    def row_bytes(self) -> int:
        return self.item.size * math.prod(self.shape[1:])


class Loop(NamedTuple):
    """A function of the dialect's loops.h, which calls the body with `parameters` for each element."""

    function: str
    arguments: tuple[str, ...]
    parameters: tuple[str, ...]
    builtins: str


def shape_code(extents: list[str]) -> str:
    return f"::cubepack::Shape<{len(extents)}>{{{{{', '.join(extents)}}}}}"


class Scaffold(NamedTuple):
    """What the decorators put around a body, in place of one tensor for each binding."""

    declarations: tuple[str, ...]  # C++ that comes before the user's preamble
    parameters: tuple[str, ...]  # the statements that declare the parameters and axes for the body
    names: tuple[str, ...]  # the names that the body sees, which must not be macros
    loop: Loop | None
    code_origin: Origin
    preamble_origin: Origin
    knows_block: bool = False  # no launch has more threads in a block than `cube_dim`
    min_blocks: int = 0  # the second figure of `__launch_bounds__`; 0 leaves it to the compiler
    waits: bool = False  # under `pdl`, it starts by waiting for the launch ahead of it


@dataclass(frozen=True)
class Body:
    """A kernel's statements. They see each binding as a tensor, `info`, and the shared arrays.

    For example, `Body("out[UNIT_POS] = 1;")`.
    """

    code: str = ""
    preamble: str = ""
    shared: tuple[SharedMemory, ...] = ()
    checked: bool = False
    _scaffold: Scaffold | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shared", tuple(self.shared))
