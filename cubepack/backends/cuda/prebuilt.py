"""A cubin, fatbin or PTX file on a CUDA device. Its C++ types are gone, but each parameter's size is known."""

import ctypes
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...codegen.raw_parameters import Parameter
from ...errors import NOT_FOUND, BackendError, LaunchError, MissingKernelError, MissingNameError
from ...interop.cupy_package import cupy_module
from ..base import Artifact, RawProgram
from .device import Device
from .module import CudaKernel, CudaModule

_INVALID_VALUE, _NOT_FOUND = 1, 500  # CUresult


class PrebuiltProgram(RawProgram):
    def __init__(self, path: str, device: Device) -> None:
        self._path, self._device = path, device
        self._loaded: CudaModule | None = None

    @property
    def _module(self) -> CudaModule:
        if self._loaded is None:
            try:
                image = Path(self._path).read_bytes()
            except OSError as error:
                raise LaunchError(f"RawModule(): {error} (CUDA_ERROR_FILE_NOT_FOUND)") from error
            self._loaded = _load(image, self._device)
        return self._loaded

    @property
    def handle(self) -> Any:
        return self._module.handle

    def load(self) -> None:
        _ = self._module

    def log(self, name: str | None) -> str:
        return ""

    def find(self, name: str) -> None:
        self._function(name)

    def _function(self, name: str) -> Any:
        module = self._module
        try:
            with self._device.context:
                return module.handle.get_function(name)
        except cupy_module().cuda.driver.CUDADriverError as error:
            if error.status != _NOT_FOUND:
                raise LaunchError(f"{name}(): {error}") from None
            raise MissingKernelError(f"{name}(): {self._path} has no kernel with this symbol {NOT_FOUND}") from None

    def kernel(self, name: str) -> tuple[CudaKernel, tuple[Parameter, ...]]:
        function = self._function(name)
        with self._device.context:
            sizes = tuple(_parameter_sizes(function.ptr, name))
        declared = _declared_types(self._module.binary, name)
        parameters = tuple(map(_parameter, sizes, declared if len(declared) == len(sizes) else [""] * len(sizes)))
        return _executable(self._module, name, sizes), parameters

    def variable(self, name: str) -> Any:
        """A `cupy.cuda.MemoryPointer`."""
        module, cuda = self._module, cupy_module().cuda
        address, size = ctypes.c_size_t(), ctypes.c_size_t()
        with self._device.context:
            status = _driver().cuModuleGetGlobal_v2(
                ctypes.byref(address), ctypes.byref(size), ctypes.c_void_p(module.handle.ptr), name.encode()
            )
        if status == _NOT_FOUND:
            raise MissingNameError(f"get_global(): {self._path} has no variable with the symbol {name!r} {NOT_FOUND}")
        _check(status, "get_global")
        return cuda.MemoryPointer(cuda.UnownedMemory(address.value, size.value, module, self._device.number), 0)


@functools.cache
def _load(image: bytes, device: Device) -> CudaModule:
    """By content, so that copies of a module share its variables and a rebuilt file is loaded anew."""
    return CudaModule("RawModule", Artifact(image, {"synchronizes": True, "log": ""}), device)


@functools.cache
def _executable(module: CudaModule, name: str, sizes: tuple[int, ...]) -> CudaKernel:
    return module.executable(name, name, sizes)


@functools.cache
def _driver() -> ctypes.CDLL:
    """For the two answers that CuPy does not pass on."""
    return ctypes.CDLL("libcuda.so.1")


def _check(status: int, who: str) -> None:
    if status:
        raise LaunchError(f"{who}(): {cupy_module().cuda.driver.CUDADriverError(status)}")


def _parameter_sizes(function: int, name: str) -> Iterator[int]:
    if not hasattr(_driver(), "cuFuncGetParamInfo"):
        raise BackendError(f"{name}(): checking the arguments of a kernel from a file needs driver 550 (CUDA 12.4)")
    offset, size = ctypes.c_size_t(), ctypes.c_size_t()
    for index in map(ctypes.c_size_t, itertools.count()):
        status = _driver().cuFuncGetParamInfo(
            ctypes.c_void_p(function), index, ctypes.byref(offset), ctypes.byref(size)
        )
        if status == _INVALID_VALUE:  # past the last
            return
        _check(status, name)
        yield size.value


def _declared_types(image: bytes, name: str) -> list[str]:
    """Such as "f32", if the file is PTX."""
    if b"\0" in image.rstrip(b"\0"):
        return []
    text = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", " ", image.decode(errors="replace"))
    entry = re.search(rf"\.entry\s+{re.escape(name)}\s*\(([^)]*)", text)
    found = [re.search(r"\.([usf]\d+)\b[^[]*$", each) for each in entry[1].split(",")] if entry else []
    return [match[1] if match else "" for match in found]


def _parameter(size: int, declared: str) -> Parameter:
    if declared in ("f32", "f64"):
        return Parameter(f".{declared}", False, False, declared, size, size)
    element = "i64" if declared.startswith(("u", "s")) else None  # an integer or a pointer; which, it does not say
    return Parameter(f".{declared}" if declared else f"{size} bytes", False, True, element, size, 1, untyped=True)
