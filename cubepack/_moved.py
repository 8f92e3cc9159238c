"""Pickles name a class by its module, so each module that held one keeps its former name too."""

import sys

from ._native.values import info, layout_values
from .kernels import structs

sys.modules |= {
    "cubepack._native.info": info,
    "cubepack._native.layout_values": layout_values,
    "cubepack.structs": structs,
}
