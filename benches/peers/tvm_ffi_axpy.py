"""tvm-ffi, calling a launcher that was written in C++ and compiled ahead."""

import functools
import importlib.util
import tempfile
from typing import Any

import cupy
import numpy as np
import tvm_ffi
import tvm_ffi.libinfo

from .. import kernels
from ..operands import BLOCK, axpy_operands
from ..sources import compile_library, source
from ..timing import Case

CALL = "axpy(2.0, x, y, out)"


@functools.cache
def _module() -> Any:
    includes = [f"-I{folder}" for folder in tvm_ffi.libinfo.include_paths()]
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++17", *includes, tvm_ffi.libinfo.find_libtvm_ffi()]
        return tvm_ffi.load_module(compile_library("tvm_ffi_axpy.cpp", folder, *flags))


def _own_tensors(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: tvm_ffi.from_dlpack(array) for name, array in arrays.items()}


def cases() -> list[Case]:
    strided, arrays = cupy.RawKernel(source("axpy.cu"), "axpy_strided"), axpy_operands(cupy)
    _module().use_kernel(strided.kernel.ptr, BLOCK)
    names = {"axpy": _module().on_device, "kept_alive": strided}
    return [
        Case("tvm-ffi, its own tensors", CALL, names | _own_tensors(arrays)),
        Case("tvm-ffi, CuPy arrays", CALL, names | arrays),
    ]


def host_cases() -> list[Case]:
    """torch tensors are what it is fastest on, of other libraries' arrays, so cubepack is timed on them too."""
    arrays, names = axpy_operands(np, (2, 2)), {"axpy": _module().on_host}
    _module().on_host(2.0, *arrays.values())
    np.testing.assert_allclose(arrays["out"], 2 * arrays["x"] + arrays["y"], rtol=1e-6)
    found = [
        Case("tvm-ffi, its own tensors, 2 x 2", CALL, names | _own_tensors(arrays)),
        Case("tvm-ffi, NumPy arrays, 2 x 2", CALL, names | arrays),
    ]
    if importlib.util.find_spec("torch"):
        import torch

        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        found.append(Case("cubepack @kernel, torch tensors, 2 x 2", CALL, {"axpy": kernels.axpy} | tensors))
        found.append(Case("tvm-ffi, torch tensors, 2 x 2", CALL, names | tensors))
    return found
