"""Loading a cubin on a device through CuPy, and the cold decisions about launching it."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ..._native.launch.cuda import CudaExecutable
from ..._native.launch.driver import RelaxedCapture
from ...errors import LaunchError
from ...interop.cupy_arrays import cupy_reader, uses_public_api
from ...interop.cupy_package import cupy_module
from ..base import MAX_DYNAMIC_SHARED, MAX_THREADS, REGISTERS, STATIC_SHARED, Artifact, Unit
from ..faults import SYMBOL, FaultWatch
from ..limits import STATIC_SHARED_BYTES, check_shared_memory
from .device import Device
from .nvrtc import compile_for_cuda
from .usage import launch_bound_in

_modules: dict[tuple[str, int], "CudaModule"] = {}  # never unloaded, since a graph may use them


def load_on_device(
    unit: Unit, device: Device, name_expressions: Sequence[str] = (), library_dirs: Sequence[Path] = ()
) -> "CudaModule":
    key, artifact = compile_for_cuda(unit, device.arch, name_expressions, library_dirs)
    place = key, device.number
    return _modules.get(place) or _modules.setdefault(place, CudaModule(unit.name, artifact, device))


class CudaModule:
    def __init__(self, name: str, artifact: Artifact, device: Device) -> None:
        self.binary, self.facts, self.device = artifact.binary, artifact.facts, device
        cupy, from_ptx = cupy_module(), self.facts.get("from_ptx")
        self.handle = cupy.cuda.Module()
        try:
            with device.context:
                self.handle.load(self.facts["ptx"].encode() if from_ptx else artifact.binary)
        except cupy.cuda.driver.CUDADriverError as error:
            advice = f"; its bundle has only PTX for {device.arch}, so add that target or upgrade the driver"
            raise LaunchError(
                f"{name}() could not be loaded on CUDA device {device.number}: {error}{advice if from_ptx else ''}"
            ) from None

    def address(self, symbol: str) -> int:
        with self.device.context:
            return int(self.handle.get_global_var(symbol))

    def executable(self, name: str, symbol: str, parameter_sizes: Sequence[int]) -> "CudaKernel":
        return CudaKernel(name, self, symbol, parameter_sizes)

    def fault_watch(self, name: str, parameters: Sequence[str]) -> FaultWatch:
        return _CudaFaultWatch(name, parameters, self.address(SYMBOL))


class CudaKernel(CudaExecutable):
    def __init__(self, name: str, module: CudaModule, symbol: str, parameter_sizes: Sequence[int]) -> None:
        self.device = device = module.device
        if sum(parameter_sizes) > device.parameter_bytes:
            raise ValueError(
                f"{name}(): the parameters take {sum(parameter_sizes)} bytes, "
                f"but this driver's limit is {device.parameter_bytes}"
            )
        with device.context:
            self.handle = module.handle.get_function(symbol)
        python_route = tuple(parameter_sizes) if uses_public_api() else None
        super().__init__(name, device.context, self.handle.ptr, cupy_reader(), python_route)
        self._ptx, self._symbol = module.facts.get("ptx", ""), symbol
        self.threads_ready = self.attribute(MAX_THREADS)  # by its registers and its __launch_bounds__
        self.synchronizes = module.facts["synchronizes"]
        self.static_shared_bytes = self.attribute(STATIC_SHARED)
        self.shared_ready = STATIC_SHARED_BYTES - self.static_shared_bytes

    def attribute(self, number: int) -> int:
        with self.context:
            return int(cupy_module().cuda.driver.funcGetAttribute(number, self.handle.ptr))

    def set_attribute(self, number: int, value: int) -> None:
        with self.context:
            cupy_module().cuda.driver.funcSetAttribute(self.handle.ptr, number, value)
        if number == MAX_DYNAMIC_SHARED:
            self.shared_ready = value  # a launch that needs more raises it again

    def allow(self, threads: int, shared_bytes: int, cluster: bool, cooperative: bool) -> None:
        if threads > self.threads_ready:
            raise ValueError(f"{self.name}(): a block has {threads} threads, but {self._block_limit()}")
        if shared_bytes > self.shared_ready:
            limit = self.device.shared_bytes()
            check_shared_memory(self.name, shared_bytes, self.static_shared_bytes, limit)
            # All of it, once: a launch is still charged only for what it asks.
            self.set_attribute(MAX_DYNAMIC_SHARED, limit - self.static_shared_bytes)
        where = f"CUDA device {self.device.number} ({self.device.arch})"
        if cluster and not self.device.has_clusters():
            raise ValueError(f"{self.name}(): {where} has no cluster launch, which needs sm_90 or later")
        if cooperative and not self.device.has_cooperative_launch():
            raise ValueError(f"{self.name}(): {where} has no cooperative launch")

    def _block_limit(self) -> str:
        bound = launch_bound_in(self._ptx, self._symbol)
        if bound and bound <= self.threads_ready:
            return f"the kernel's __launch_bounds__ allow {self.threads_ready}"
        return (
            f"at {self.attribute(REGISTERS)} registers a thread only {self.threads_ready} fit; use a smaller block, "
            "or bound the registers by a constant block=, by __launch_bounds__ or by the option -maxrregcount"
        )

    def launch_in_python(
        self,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        params: list[bytes],
        shared_bytes: int,
        stream: int,
    ) -> None:
        # CuPy passes a NumPy array of one element by value.
        args = tuple(np.frombuffer(param, f"V{len(param)}") for param in params)
        try:
            self.handle(grid, block, args, shared_bytes, SimpleNamespace(ptr=stream))
        except cupy_module().cuda.driver.CUDADriverError as error:
            raise LaunchError(f"{self.name}(): {error}") from None


class _CudaFaultWatch(FaultWatch):
    def reset(self, size: int, stream: int) -> None:
        if CudaExecutable.is_capturing(stream):
            raise ValueError(f"{self.name}(): a checked launch waits for its result, so it cannot be captured")
        cupy_module().cuda.runtime.memsetAsync(self.address, 0, size, stream)

    def fetch(self, record: np.ndarray, stream: int) -> None:
        runtime = cupy_module().cuda.runtime
        try:
            with RelaxedCapture():
                runtime.memcpyAsync(record.ctypes.data, self.address, record.nbytes, runtime.memcpyDeviceToHost, stream)
                runtime.streamSynchronize(stream)
        except runtime.CUDARuntimeError as error:
            raise LaunchError(f"{self.name}(): {error}") from None
