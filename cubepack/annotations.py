"""What a kernel's parameters are annotated with. For type checkers, each stands for the arguments it takes."""

from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, Generic, Protocol, TypeAlias, TypeVar, TypeVarTuple

import numpy as np

_Element_co = TypeVar("_Element_co", covariant=True)
_Width_co = TypeVar("_Width_co", covariant=True)
_Axes = TypeVarTuple("_Axes")
_Value = TypeVar("_Value")


class Marker(Enum):
    CONST = "const"


Const: TypeAlias = Annotated[_Value, Marker.CONST]
Const.__doc__ = """A compile-time int, bool, float or enum: `TILE: Const[int] = 16`.

It is `constexpr` in the body, and each value is compiled separately.
"""


class In(Protocol[_Element_co, *_Axes]):
    """An array that the kernel reads, with its element type and then its axes: `x: In[T, M, N]`.

    The body reads it as `x(r, c)`, whatever its strides. With no axes, `In[T]` takes any rank.
    """


class Out(Protocol[_Element_co, *_Axes]):
    """An array that the kernel writes, and that overlaps no other argument: `out: Out[T, M, N]`.

    With the default `= NEW`, a call that leaves it out allocates and returns it.
    """


class InOut(Protocol[_Element_co, *_Axes]):
    """An array that the kernel reads and writes: `counts: InOut[i32, N]`."""


class Vector(Generic[_Element_co, _Width_co]):
    """A tensor's element when it is read several at a time: `Vector[T, Literal[4]]`."""


class DType(Protocol[_Element_co]):
    """An element type as an argument, which binds a type variable: `dtype: DType[U] = f32`.

    It takes NumPy's, ml_dtypes', torch's and JAX's. With `DType[U] | None`, None leaves `U` to the other arguments.
    """


class Layout(Protocol[_Element_co]):
    """A `ConcreteLayoutLaunch` of the given kind: `Layout[Linear]`."""


if TYPE_CHECKING:
    Scalar: TypeAlias = _Value | complex | np.number[Any]
    FastDivmod: TypeAlias = _Value | int
else:

    class Scalar(Generic[_Value]):
        """A number, passed by value at the given type: `alpha: Scalar[f32]`."""

    class FastDivmod(Generic[_Value]):
        """A divisor, with the constants that make dividing by it cheap: `FastDivmod[u32]`."""
