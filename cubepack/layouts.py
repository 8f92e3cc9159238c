"""Layouts: maps from a logical position to a position in a buffer, both counted in vectors."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from ._native.arrays import shape_and_strides
from ._native.info import AddressType
from ._native.launcher import KernelLauncher
from ._native.layout_values import FastDivmodArgs, LayoutValues
from .codegen.parts import Item
from .codegen.text import check_identifier
from .elements import u32, u64


def _integers(values: Iterable[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, values))


@dataclass(frozen=True, init=False)
class TensorMeta:
    """A shape and its strides, in elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def __init__(self, shape: Iterable[int], strides: Iterable[int]) -> None:
        object.__setattr__(self, "shape", _integers(shape))
        object.__setattr__(self, "strides", _integers(strides))
        if len(self.shape) != len(self.strides) or min(self.shape, default=0) < 0:
            raise ValueError(f"shape {self.shape} and strides {self.strides} do not describe a tensor")
        if len(self.shape) > 64:
            raise ValueError(f"the rank is {len(self.shape)}, but the limit is 64")


class Divisor(NamedTuple):
    """A layout's value that is a `FastDivmod` in C++."""

    value: int


LayoutValue: TypeAlias = int | Divisor | list[int] | list[Divisor]


class LayoutArgs:
    """The base of every layout. Subclass it with `source` and `values`.

    `source` is C++ that defines `to_source_pos(Index)`. It sees the values as members, and `vector_size`.
    """

    source: ClassVar[str] = ""

    def choose(self, meta: TensorMeta, ty: Item) -> "LayoutArgs":
        """The layout that does the work, for one that only picks among others."""
        return self

    def values(self, meta: TensorMeta, ty: Item) -> Mapping[str, LayoutValue]:
        """By name, in registration order. `len`, the number of logical positions, must be among them."""
        raise NotImplementedError(f"{type(self).__name__} must define values(meta, ty)")


@dataclass(frozen=True)
class Linear(LayoutArgs):
    """Positions in C order, of `reference_shape` if the tensor is broadcast. Picks the cheapest way."""

    reference_shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.reference_shape is not None:
            object.__setattr__(self, "reference_shape", _integers(self.reference_shape))

    def choose(self, meta: TensorMeta, ty: Item) -> LayoutArgs:
        if type(self) is not Linear:
            return self
        pitch = _pitch(meta) if self.reference_shape in (None, meta.shape) else None
        if pitch is None:
            return Permuted(self.reference_shape)
        return Plain() if pitch == _last_extent(meta) else Strided()

    def _seen(self, meta: TensorMeta, ty: Item) -> tuple[TensorMeta, int]:
        """The tensor as broadcast, and its length in vectors."""
        if self.reference_shape is not None:
            meta = _broadcast(meta, self.reference_shape)
        width, size = ty.vectorization, math.prod(meta.shape)
        rows = [stride for extent, stride in zip(meta.shape[:-1], meta.strides, strict=False) if extent > 1]
        if width > 1 and size and (_last_extent(meta) % width or meta.strides[-1] != 1 or math.gcd(*rows) % width):
            raise ValueError(
                f"shape {meta.shape} with strides {meta.strides} cannot be read in vectors of {width}: "
                "the last axis must be contiguous, and it and the other strides divisible by that"
            )
        return meta, size // width


class Plain(Linear):
    """C-contiguous data."""

    source = "__device__ Index to_source_pos(Index p) const { return p; }"

    def values(self, meta: TensorMeta, ty: Item) -> Mapping[str, LayoutValue]:
        meta, length = self._seen(meta, ty)
        if _pitch(meta) != _last_extent(meta):
            raise ValueError(f"Plain needs C-contiguous data, not shape {meta.shape} with strides {meta.strides}")
        return {"len": length}


class Strided(Linear):
    """Contiguous rows at a constant pitch."""

    source = """
    __device__ Index to_source_pos(Index p) const {
        auto [row, column] = width.divmod(p * vector_size);
        return (Index(row) * pitch + Index(column)) / vector_size;
    }"""

    def values(self, meta: TensorMeta, ty: Item) -> Mapping[str, LayoutValue]:
        meta, length = self._seen(meta, ty)
        pitch = _pitch(meta)
        if pitch is None:
            raise ValueError(
                f"Strided needs contiguous rows at one pitch, not shape {meta.shape} with strides {meta.strides}"
            )
        return {"width": Divisor(_last_extent(meta)), "pitch": pitch, "len": length}


class Permuted(Linear):
    """Any strides."""

    source = """
    __device__ Index to_source_pos(Index p) const {
        Index rest = p * vector_size, offset = 0;
        #pragma unroll
        for (int d = extents.size - 1; d >= 0; --d) {
            auto [quotient, coordinate] = extents[d].divmod(rest);
            offset += Index(coordinate) * strides[d];
            rest = Index(quotient);
        }
        return offset / vector_size;
    }"""

    def values(self, meta: TensorMeta, ty: Item) -> Mapping[str, LayoutValue]:
        meta, length = self._seen(meta, ty)
        return {"extents": list(map(Divisor, meta.shape)), "strides": list(meta.strides), "len": length}


def _last_extent(meta: TensorMeta) -> int:
    return meta.shape[-1] if meta.shape else 1


def _pitch(meta: TensorMeta) -> int | None:
    """The step from row to row, or None unless rows are contiguous and evenly spaced."""
    width = _last_extent(meta)
    if 0 in meta.shape:
        return width
    if width > 1 and meta.strides[-1] != 1:
        return None
    rows = [(extent, stride) for extent, stride in zip(meta.shape[:-1], meta.strides, strict=False) if extent > 1]
    if any(outer != extent * inner for (_, outer), (extent, inner) in itertools.pairwise(rows)):
        return None
    pitch = rows[-1][1] if rows else width
    return pitch if pitch >= width else None


def _broadcast(meta: TensorMeta, shape: tuple[int, ...]) -> TensorMeta:
    added = len(shape) - len(meta.shape)
    if added < 0 or any(own not in (1, wanted) for own, wanted in zip(meta.shape, shape[added:], strict=True)):
        raise ValueError(f"shape {meta.shape} does not broadcast to {shape}")
    kept = zip(meta.shape, shape[added:], meta.strides, strict=True)
    return TensorMeta(shape, [0] * added + [stride if own == wanted else 0 for own, wanted, stride in kept])


class Member(NamedTuple):
    name: str
    divides: tuple[bool, ...]  # for each of its values
    is_list: bool


class LayoutCode(NamedTuple):
    """The half of a layout that changes generated code."""

    kinds: tuple[type[LayoutArgs], ...]
    source: str
    members: tuple[Member, ...]
    vector_size: int


_keys: dict[LayoutCode, int] = {}
_next_key = itertools.count(1)


class ConcreteLayoutLaunch(LayoutValues):
    """A layout applied to one tensor: the argument for a `Layout[...]` parameter."""

    def __init__(self, meta: TensorMeta, ty: Item, value: LayoutArgs) -> None:
        for name, given, cls in (("meta", meta, TensorMeta), ("ty", ty, Item), ("value", value, LayoutArgs)):
            if not isinstance(given, cls):
                raise TypeError(f"ConcreteLayoutLaunch(): {name} must be a {cls.__name__}, not {given!r}")
        self._arguments = meta, ty, value
        self._chosen = value.choose(meta, ty)
        named = self._chosen.values(meta, ty)
        if not isinstance(length := named.get("len"), int):
            raise ValueError(f"{type(self._chosen).__name__}.values() must have an int named 'len'")
        members, self._values = [], []
        for name, entry in named.items():
            flat = list(_flattened(entry))
            check_identifier(name, "the layout value")
            members.append(Member(name, tuple(divides for _, divides in flat), isinstance(entry, list)))
            self._values += flat
        reach = sum(abs(stride) * max(extent - 1, 0) for extent, stride in zip(meta.shape, meta.strides, strict=True))
        if max(reach, length * ty.vectorization, *(abs(number) for number, _ in self._values)) >> 63:
            raise OverflowError(f"a layout of {meta} does not fit 64 bits")
        self._code = LayoutCode(
            (type(value), type(self._chosen)), self._chosen.source, tuple(members), ty.vectorization
        )
        key = _keys.get(self._code) or _keys.setdefault(self._code, next(_next_key))
        super().__init__(key, self._values, length * ty.vectorization, reach + 1)

    @classmethod
    def from_handle(cls, array: object, ty: Item, value: LayoutArgs) -> Self:
        return cls(TensorMeta(*shape_and_strides(array, "from_handle(): array")), ty, value)

    @classmethod
    def from_shape_strides(cls, shape: Iterable[int], strides: Iterable[int], ty: Item, value: LayoutArgs) -> Self:
        return cls(TensorMeta(shape, strides), ty, value)

    @property
    def meta(self) -> TensorMeta:
        return self._arguments[0]

    @property
    def ty(self) -> Item:
        return self._arguments[1]

    @property
    def value(self) -> LayoutArgs:
        return self._arguments[2]

    @property
    def chosen(self) -> LayoutArgs:
        """What `value` picked for this tensor."""
        return self._chosen

    def register(self, launcher: KernelLauncher) -> None:
        word, bits = (u64, 64) if launcher.address_type is AddressType.U64 else (u32, 32)
        if bits == 32 and self._needs_u64:
            raise OverflowError(f"a layout of {self.meta} does not fit the address type U32")
        for number, divides in self._values:
            if divides and number:
                FastDivmodArgs(number, word).register(launcher)
            else:  # the extent 0 of an empty tensor is a divisor of three zeros
                for ty in (word, word, u32) if divides else (word,):
                    launcher.register_scalar(number % 2**bits, ty)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConcreteLayoutLaunch) and self._arguments == other._arguments

    def __hash__(self) -> int:
        return hash(self._arguments[:2])

    def __repr__(self) -> str:
        return f"ConcreteLayoutLaunch{self._arguments!r}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments


def _flattened(entry: LayoutValue) -> Iterator[tuple[int, bool]]:
    for item in entry if isinstance(entry, list) else [entry]:
        if isinstance(item, Divisor) and item.value < 0:
            raise ValueError(f"a layout's divisor cannot be {item.value}")
        yield ((operator.index(item.value), True) if isinstance(item, Divisor) else (operator.index(item), False))
