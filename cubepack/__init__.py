"""Launch custom CUDA kernels from Python, checked and fast. Given NumPy arrays, they run on the CPU."""

from typing import TYPE_CHECKING

from . import _moved  # noqa: F401
from . import elements as _elements
from . import interop as _interop  # noqa: F401  (it tells the launcher how to read arrays)
from ._native.call.launcher import KernelLauncher
from ._native.call.signature import NEW, NEW_LIKE, ZEROS
from ._native.launch.batch import Batch
from ._native.launch.bound import BoundLaunch
from ._native.values.builder import InfoBuilder
from ._native.values.info import AddressType, Info, Metadata, ScalarKernelArg, SizedInfoField
from ._native.values.layout_values import FastDivmodArgs
from .annotations import Const, DType, FastDivmod, In, InOut, Layout, Out, Scalar, Vector
from .api.decorators import elementwise, kernel, reduction
from .api.kernel import Kernel, TunedKernel
from .api.structs import struct
from .backends.kernels import Compiled
from .codegen.compute_kernel import ComputeKernel
from .codegen.dialect import Dialect
from .codegen.parts import Binding, Body, CubeDim, Item, SharedMemory
from .codegen.tensor_map import TensorMap
from .elements import bool_, c64, c128, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from .errors import BackendError, CompileError, CompileWarning, LaunchError
from .kernels import launch_target as _launch_target  # noqa: F401  (and this how to load a ComputeKernel)
from .kernels.existing.declaration import Global
from .layouts.base import Divisor, LayoutArgs, TensorMeta
from .layouts.launch import ConcreteLayoutLaunch
from .layouts.linear import Linear, Permuted, Plain, Strided
from .lazy_imports import imported as _imported
from .raw.kernel import RawKernel
from .raw.module import RawModule
from .tools.sanitizer import sanitize
from .tools.sanitizer.results import Finding, Profile, SanitizerError
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .elements import bf16, e4m3, e5m2, e8m0
    from .tools.bundles import export, load
else:

    def __getattr__(name: str) -> object:
        if name in ("export", "load"):
            return getattr(_imported("cubepack.tools.bundles"), name)
        if name in _elements.NARROW:  # these need ml_dtypes, which is slow to import
            return _elements.dtype_named(name).type
        raise AttributeError(f"module 'cubepack' has no attribute {name!r}")


__all__ = [
    "NEW", "NEW_LIKE", "ZEROS",
    "AddressType", "BackendError", "Batch", "Binding", "Body", "BoundLaunch", "CompileError", "CompileWarning",
    "Compiled", "ComputeKernel", "ConcreteLayoutLaunch", "Const", "CubeDim", "DType", "Dialect", "Divisor",
    "FastDivmod", "FastDivmodArgs", "Finding", "Global", "In", "InOut", "Info", "InfoBuilder", "Item", "Kernel",
    "KernelLauncher", "LaunchError", "Layout", "LayoutArgs", "Linear", "Metadata", "Out", "Permuted", "Plain",
    "Profile", "RawKernel", "RawModule", "SanitizerError", "Scalar", "ScalarKernelArg", "SharedMemory",
    "SizedInfoField", "Strided", "TensorMap", "TensorMeta", "TunedKernel", "Vector", "bf16", "bool_", "c64", "c128",
    "e4m3", "e5m2", "e8m0", "elementwise", "export", "f16", "f32", "f64", "i8", "i16", "i32", "i64", "kernel", "load",
    "reduction", "sanitize", "struct", "u8", "u16", "u32", "u64",
]  # fmt: skip
