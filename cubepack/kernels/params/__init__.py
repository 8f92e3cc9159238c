"""Parameter kinds, one to a file. Each says how it is read, what it requires, and what it is in C++.

To add one, subclass `Leaf` (or `Param`, for one made of others) and list its `match` below.
"""

from .base import Param, Site
from .constant import Constant
from .divisor import Divisor
from .element import Element
from .layout import LayoutParam
from .scalar import ScalarParam
from .struct import Struct
from .tensor import Tensor

_KINDS = (Element.match, Tensor.match, Constant.match, ScalarParam.match, Divisor.match, LayoutParam.match)


def parse_param(annotation: object, site: Site) -> Param:
    for match in _KINDS:
        if param := match(annotation, site):
            return param
    if struct := Struct.match(annotation, site, parse_param):
        return struct
    raise TypeError(
        f"{site.label} is annotated {annotation!r}, but must be In, Out, InOut, Scalar, Const, FastDivmod or "
        "Layout with its type in brackets, int, bool, or a class under @struct"
    )
