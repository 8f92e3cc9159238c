"""The im2col layout: which pixel lies under each tap of the filter, at each of its places."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cubepack import Divisor, Item, LayoutArgs, TensorMeta

from .window import Shape, Window

_MAPPING = Path(__file__).with_name("im2col.cuh").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Im2col(LayoutArgs):
    """For an image of shape (batch, *spatial). Positions count (batch, *places, *taps) in C order."""

    source = "static constexpr bool transposed = false;\n" + _MAPPING

    window: Window
    places: Shape

    def values(self, meta: TensorMeta, ty: Item) -> Mapping[str, int | Divisor | list[int] | list[Divisor]]:
        batch, *extents = meta.shape
        window = self.window
        axes = zip(extents, self.places, *window, strict=True)
        return {
            "places": list(map(Divisor, self.places)),
            "taps": list(map(Divisor, window.taps)),
            "stride": list(map(Divisor, window.stride)),
            "padding": list(window.padding),
            "dilation": list(window.dilation),
            "extents": extents,
            "steps": list(meta.strides),
            "volume": math.prod(window.taps),
            # Never read: it selects U64 when a coordinate in the padding would not fit U32.
            "reach": max(max(a, b) + 2 * padding + taps * gap for a, b, taps, _, padding, gap in axes),
            "len": batch * math.prod(self.places) * math.prod(window.taps),
        }


class TransposedIm2col(Im2col):
    """The other way round: for each pixel and tap, the place from which that tap lands on the pixel."""

    source = "static constexpr bool transposed = true;\n" + _MAPPING
