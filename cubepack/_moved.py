"""Pickles name a class by its module, so each module that held one keeps its former name too."""

import sys

from . import backends
from ._native.call import launcher
from ._native.launch import batch, bound
from ._native.values import builder, info, layout_values
from .api import decorators, kernel, structs
from .backends.kernels import Compiled

for _module in (batch, bound, builder, info, launcher, layout_values):
    sys.modules[f"cubepack._native.{_module.__name__.rpartition('.')[2]}"] = _module
for _module in (decorators, kernel, structs):
    sys.modules[_module.__name__.replace(".api.", ".kernels.")] = _module
sys.modules["cubepack.structs"] = structs
vars(backends)["Compiled"] = Compiled
