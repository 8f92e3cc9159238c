"""The built-in layouts, which number positions in C order."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from ..codegen.parts import Item
from .base import Divisor, LayoutArgs, LayoutValue, TensorMeta, integers


@dataclass(frozen=True)
class Linear(LayoutArgs):
    """The layout that numbers positions in C order, as the cheapest of `Plain`, `Strided` and `Permuted`.

    With a `reference_shape`, the tensor is broadcast to that.

        ConcreteLayoutLaunch.from_handle(x, Item(f32), Linear())
    """

    reference_shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.reference_shape is not None:
            object.__setattr__(self, "reference_shape", integers(self.reference_shape))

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
    """The layout of C-contiguous data: `ConcreteLayoutLaunch.from_handle(x, Item(f32), Plain())`."""

    source = "__device__ Index to_source_pos(Index p) const { return p; }"

    def values(self, meta: TensorMeta, ty: Item) -> Mapping[str, LayoutValue]:
        meta, length = self._seen(meta, ty)
        if _pitch(meta) != _last_extent(meta):
            raise ValueError(f"Plain needs C-contiguous data, not shape {meta.shape} with strides {meta.strides}")
        return {"len": length}


class Strided(Linear):
    """The layout of contiguous rows at a constant pitch.

    For example, `ConcreteLayoutLaunch.from_handle(x[:, :3], Item(f32), Strided())`.
    """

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
    """The layout of any strides: `ConcreteLayoutLaunch.from_handle(x.T, Item(f32), Permuted())`."""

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
