"""A cubin, fatbin or PTX file on a CUDA device. Each parameter's size is known, and a mangled symbol has its type."""

import functools
import re
from pathlib import Path
from typing import Any

from ..._native.launch.modules import Function
from ...codegen.raw_parameters import Parameter, parameters_in_file
from ...errors import NOT_FOUND, LaunchError, MissingKernelError, MissingNameError
from ..base import Artifact, RawProgram
from ..names import types_in_symbol
from .device import Device
from .module import CudaKernel, CudaModule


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

    def _function(self, name: str) -> Function:
        if not (function := self._module.loaded.function(name)):
            raise MissingKernelError(f"{name}(): {self._path} has no kernel with this symbol {NOT_FOUND}")
        return function

    def kernel(self, name: str) -> tuple[CudaKernel, tuple[Parameter, ...]]:
        sizes = self._function(name).parameter_sizes()
        parameters = parameters_in_file(sizes, _declared_types(self._module.binary, name), types_in_symbol(name))
        return _executable(self._module, name, sizes), parameters

    def variable(self, name: str) -> Any:
        if not self._module.loaded.variable(name):
            raise MissingNameError(f"get_global(): {self._path} has no variable with the symbol {name!r} {NOT_FOUND}")
        return self._module.variable(name)


@functools.cache
def _load(image: bytes, device: Device) -> CudaModule:
    """By content, so that copies of a module share its variables and a rebuilt file is loaded anew."""
    return CudaModule("RawModule", Artifact(image, {"synchronizes": True, "log": ""}), device)


@functools.cache
def _executable(module: CudaModule, name: str, sizes: tuple[int, ...]) -> CudaKernel:
    return module.executable(name, name, sizes)


def _declared_types(image: bytes, name: str) -> list[str]:
    """Such as "f32", if the file is PTX."""
    if b"\0" in image.rstrip(b"\0"):
        return []
    text = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", " ", image.decode(errors="replace"))
    entry = re.search(rf"\.entry\s+{re.escape(name)}\s*\(([^)]*)", text)
    found = [re.search(r"\.([usf]\d+)\b[^[]*$", each) for each in entry[1].split(",")] if entry else []
    return [match[1] if match else "" for match in found]
