"""TensorMap, and the driver's rules that depend on nothing but it, the dtype and the rank.

Those that depend on an array's address, shape and strides are in `_native/launch/tensor_maps.pyx`.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, SupportsIndex, TypeAlias

from .._native.launch.tensor_maps import MapSpec
from ..elements import dtype_named

MAP_BYTES = 128

_Extent: TypeAlias = SupportsIndex | str

_MAX_RANK, _MAX_BOX, _MAX_STEP = 5, 256, 8
_CHOICES = {"swizzle": (0, 32, 64, 128), "interleave": (0, 16, 32), "l2_promotion": (0, 64, 128, 256)}
_DRIVER_TYPES = ("u8", "u16", "u32", "i32", "u64", "i64", "f16", "f32", "f64", "bf16")  # CUtensorMapDataType
_FLOATS = _DRIVER_TYPES[6:]


@dataclass(frozen=True, init=False)
class TensorMap(MapSpec):
    """Makes an array an operand of Hopper's tiled copies (TMA). In the body, `a.map()` is its `const CUtensorMap*`.

    `box` and `steps` follow the array's axes, and may name constants. The other sizes are in bytes.

        a: Annotated[In[bf16, M, K], TensorMap(box=("BM", 64), swizzle=128)]
    """

    box: tuple[int | str, ...]
    swizzle: int
    steps: tuple[int | str, ...]
    interleave: int
    l2_promotion: int
    nan_fill: bool

    def __init__(
        self,
        box: _Extent | Sequence[_Extent],
        swizzle: int = 0,
        steps: _Extent | Sequence[_Extent] | None = None,
        interleave: int = 0,
        l2_promotion: int = 0,
        nan_fill: bool = False,
    ) -> None:
        if vars(self):
            raise TypeError("a TensorMap cannot be initialized twice")
        box = _extents(box, "box")
        vars(self).update(
            box=box,
            swizzle=_integer(swizzle, "swizzle"),
            steps=(1,) * len(box) if steps is None else _extents(steps, "steps"),
            interleave=_integer(interleave, "interleave"),
            l2_promotion=_integer(l2_promotion, "l2_promotion"),
            nan_fill=bool(nan_fill),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorMap, astuple(self)

    def _driver_type(self, label: str, element: str, rank: int) -> int:
        """The native half asks once for each dtype."""
        check_for_array(self, label, element, rank)
        return _DRIVER_TYPES.index(_moved_as(element))


def with_constants(spec: TensorMap, value_of: Callable[[str], int]) -> TensorMap:
    box, steps = ([value_of(each) if isinstance(each, str) else each for each in row] for row in (spec.box, spec.steps))
    return replace(spec, box=tuple(box), steps=tuple(steps))


def shared_alignment(spec: TensorMap) -> int:
    """A swizzle's pattern repeats every eight rows, and starts at a multiple of that."""
    return max(128, 8 * spec.swizzle)


def address_alignment(spec: TensorMap) -> int:
    return max(16, spec.interleave)


def check_alone(spec: TensorMap, label: str) -> None:
    """The rules that hold whatever the array. An extent that names a constant passes for now."""
    who, rank = f"{label}'s tensor map", len(spec.box)
    if not 1 <= rank <= _MAX_RANK:
        raise ValueError(f"{who} has a box of {rank} axes, but must have 1 to {_MAX_RANK}")
    if len(spec.steps) != rank:
        raise ValueError(f"{who} has {len(spec.steps)} steps, but needs one for each of its box's {rank} axes")
    for name, choices in _CHOICES.items():
        if getattr(spec, name) not in choices:
            raise ValueError(f"{who} has {name}={getattr(spec, name)}, but that must be one of {choices} bytes")
    for what, extents, most in (("a box", spec.box, _MAX_BOX), ("a step", spec.steps, _MAX_STEP)):
        for axis, extent in enumerate(extents):
            if isinstance(extent, int) and not 1 <= extent <= most:
                raise ValueError(f"{who} has {what} of {extent} along axis {axis}, but 1 to {most} would fit")
    if spec.interleave and rank < 3:
        raise ValueError(f"{who} is interleaved and has {rank} axes, but needs 3 to {_MAX_RANK}, or interleave=0")
    if spec.interleave == 32 and spec.swizzle != 32:
        raise ValueError(f"{who} has interleave=32 and swizzle={spec.swizzle}, but only swizzle=32 goes with that")


def check_rank(spec: TensorMap, label: str, rank: int) -> None:
    if rank != len(spec.box):
        raise ValueError(f"{label} has rank {rank}, but its tensor map's box {spec.box} needs rank {len(spec.box)}")


def check_for_array(spec: TensorMap, label: str, element: str, rank: int) -> None:
    who, dtype = f"{label}'s tensor map", dtype_named(element)
    check_alone(spec, label)
    for extent in (*spec.box, *spec.steps):
        if isinstance(extent, str):
            raise ValueError(f"{who} names {extent!r}, but only a decorated kernel has constants; give a number")
    check_rank(spec, label, rank)
    if dtype.kind == "c" or dtype.names is not None:
        raise TypeError(f"{label} has dtype {dtype}, which a tensor map cannot hold; pass a view of it as real numbers")
    if spec.nan_fill and element not in _FLOATS:
        raise ValueError(f"{who} has nan_fill, which needs one of {', '.join(_FLOATS)}, but the array holds {element}")
    if not spec.interleave:
        _check_row(spec, who, element)


def _check_row(spec: TensorMap, who: str, element: str) -> None:
    size, width = dtype_named(element).itemsize, int(spec.box[-1])
    row = f"{who} has a box of {width} along axis {len(spec.box) - 1}, which is {width * size} bytes of {element}"
    if spec.swizzle and width * size > spec.swizzle:
        raise ValueError(
            f"{row}, but swizzle={spec.swizzle} spans only so many; up to {spec.swizzle // size} would fit"
        )
    if width * size % 16:
        unit = 16 // size
        fitting = " or ".join(str(each) for each in (width - width % unit, width + -width % unit) if each)
        raise ValueError(f"{row}, but must be a multiple of 16 bytes; {fitting} would fit")


def _moved_as(element: str) -> str:
    """The driver has no name for the other types, and a copy needs only their size."""
    return element if element in _DRIVER_TYPES else f"u{8 * dtype_named(element).itemsize}"


def _extents(given: _Extent | Sequence[_Extent], name: str) -> tuple[int | str, ...]:
    listed = given if isinstance(given, tuple | list) else [given]
    return tuple(each if isinstance(each, str) else _integer(each, f"each extent of {name}") for each in listed)


def _integer(given: Any, name: str) -> int:
    if not isinstance(given, SupportsIndex):
        raise TypeError(f"TensorMap(): {name} must be an int, not {type(given).__name__}")
    return int(operator.index(given))
