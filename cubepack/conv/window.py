"""How a filter moves over an image: the options, checked, and the shapes that follow from them."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

Shape: TypeAlias = tuple[int, ...]
PerAxis: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


def per_axis(name: str, given: PerAxis, axes: int, least: int) -> Shape:
    """One integer for all the spatial axes, or one for each."""
    try:
        values = (operator.index(given),) * axes  # type: ignore[arg-type]
    except TypeError:
        values = integers(name, given, "an integer, or one for each spatial axis")
    if len(values) != axes:
        raise ValueError(f"{name} is {values}, but must have one value for each of {axes} spatial axes")
    if min(values) < least:
        raise ValueError(f"{name} is {given}, but must be at least {least}")
    return values


def integers(name: str, given: Any, expected: str) -> Shape:
    try:
        return tuple(operator.index(given[k]) for k in range(len(given)))  # a set has no order to go by
    except (TypeError, KeyError):
        raise ValueError(f"{name} is {given!r}, but must be {expected}") from None


class Window(NamedTuple):
    """Each field has one value for each spatial axis."""

    taps: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    @classmethod
    def of(cls, taps: Shape, stride: PerAxis, padding: PerAxis, dilation: PerAxis) -> "Window":
        return cls(
            taps,
            per_axis("stride", stride, len(taps), least=1),
            per_axis("padding", padding, len(taps), least=0),
            per_axis("dilation", dilation, len(taps), least=1),
        )

    def output_extents(self, extents: Shape) -> Shape:
        """How many places the filter has along each axis of an image."""
        places = []
        for axis, extent, span, stride, padding in self._along(extents):
            if span > extent + 2 * padding:
                raise ValueError(
                    f"the dilated filter spans {span} on spatial axis {axis}, "
                    f"but the padded input only {extent + 2 * padding}"
                )
            places.append((extent + 2 * padding - span) // stride + 1)
        return tuple(places)

    def transposed_extents(self, places: Shape, output_padding: PerAxis) -> Shape:
        """The smallest image on which the filter has these places, plus `output_padding`."""
        extras = per_axis("output_padding", output_padding, len(places), least=0)
        extents = []
        for axis, count, span, stride, padding in self._along(places):
            if extras[axis] >= max(stride, self.dilation[axis]):
                raise ValueError(
                    f"output_padding is {extras[axis]} on spatial axis {axis}, but must be less than "
                    f"the stride, {stride}, or the dilation, {self.dilation[axis]}"
                )
            extents.append((count - 1) * stride + span - 2 * padding + extras[axis])
            if extents[-1] < 1:
                raise ValueError(f"a padding of {padding} leaves no output on spatial axis {axis}")
        return tuple(extents)

    def _along(self, extents: Shape) -> Iterator[tuple[int, int, int, int, int]]:
        for axis, (extent, taps, stride, padding, dilation) in enumerate(zip(extents, *self, strict=True)):
            yield axis, extent, (taps - 1) * dilation + 1, stride, padding
