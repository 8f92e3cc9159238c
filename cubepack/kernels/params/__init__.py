"""Parameter kinds, one to a file. Each says how it is read, what it requires, and what it is in C++.

To add one, subclass `Leaf` (or `Param`, for one made of others) and list its `match` below.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from .base import Param
from .constant import Constant
from .divisor import Divisor
from .dtype import DTypeParam
from .layout import LayoutParam
from .scalar import ScalarParam
from .slot import Site
from .struct import Struct
from .tensor import Tensor

Matcher: TypeAlias = Callable[[object, Site], Param | None]

_KINDS: tuple[Matcher, ...] = (
    Tensor.match,
    Constant.match,
    ScalarParam.match,
    Divisor.match,
    LayoutParam.match,
    DTypeParam.match,
)


def parse_param(annotation: object, site: Site, first_kinds: Sequence[Matcher] = ()) -> Param:
    for match in (*first_kinds, *_KINDS):
        if param := match(annotation, site):
            return param
    if struct := Struct.match(annotation, site, parse_param):
        return struct
    raise TypeError(
        f"{site.label} is annotated {annotation!r}, but must be In, Out, InOut, Scalar, Const, DType, FastDivmod "
        "or Layout with its type in brackets, int, bool, or a class under @struct"
    )
