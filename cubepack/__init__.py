"""Launch custom CUDA kernels from Python, checked and fast. Given NumPy arrays, they run on the CPU."""

from typing import TYPE_CHECKING

from . import elements as _elements
from . import interop as _interop  # noqa: F401  (it tells the launcher how to read arrays)
from ._native.batch import Batch
from ._native.bound import BoundLaunch
from ._native.builder import InfoBuilder
from ._native.info import AddressType, Info, Metadata, ScalarKernelArg, SizedInfoField
from ._native.launcher import KernelLauncher
from ._native.layout_values import FastDivmodArgs
from ._native.signature import NEW
from .annotations import Const, FastDivmod, In, InOut, Layout, Out, Scalar, Vector
from .backends import Compiled
from .codegen.compute_kernel import ComputeKernel
from .codegen.dialect import Dialect
from .codegen.parts import Binding, Body, CubeDim, Item, SharedMemory
from .elements import bool_, c64, c128, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from .errors import BackendError, CompileError, LaunchError
from .kernels.decorators import elementwise, kernel
from .kernels.kernel import Kernel
from .layouts.base import Divisor, LayoutArgs, TensorMeta
from .layouts.launch import ConcreteLayoutLaunch
from .layouts.linear import Linear, Permuted, Plain, Strided
from .raw.kernel import RawKernel
from .raw.module import RawModule
from .structs import struct

if TYPE_CHECKING:
    from .elements import bf16, e4m3, e5m2
else:

    def __getattr__(name: str) -> type:
        if name in _elements.NARROW:  # these need ml_dtypes, which is slow to import
            return _elements.dtype_named(name).type
        raise AttributeError(f"module 'cubepack' has no attribute {name!r}")


__version__ = "0.1.0"

__all__ = [
    "NEW", "AddressType", "BackendError", "Batch", "Binding", "Body", "BoundLaunch", "CompileError",
    "Compiled", "ComputeKernel", "ConcreteLayoutLaunch", "Const", "CubeDim", "Dialect", "Divisor",
    "FastDivmod", "FastDivmodArgs", "In", "InOut", "Info", "InfoBuilder", "Item", "Kernel", "KernelLauncher",
    "LaunchError", "Layout", "LayoutArgs", "Linear", "Metadata", "Out", "Permuted", "Plain", "RawKernel",
    "RawModule", "Scalar", "ScalarKernelArg", "SharedMemory", "SizedInfoField", "Strided", "TensorMeta",
    "Vector", "bf16", "bool_", "c64", "c128", "e4m3", "e5m2", "elementwise", "f16", "f32", "f64", "i8", "i16",
    "i32", "i64", "kernel", "struct", "u8", "u16", "u32", "u64",
]  # fmt: skip
