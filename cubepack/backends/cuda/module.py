"""A cubin on a device, and the cold decisions about launching it."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._native.launch.cuda import CudaExecutable
from ..._native.launch.driver import RelaxedCapture
from ..._native.launch.modules import Module
from ..._native.launch.streams import Stream
from ...errors import NOT_FOUND, LaunchError, MissingKernelError, MissingNameError
from ...interop.cupy_handles import cupy_module_over, memory_at
from ..base import MAX_DYNAMIC_SHARED, MAX_THREADS, REGISTERS, STATIC_SHARED, Artifact, Unit
from ..faults import SYMBOL, FaultWatch
from ..limits import STATIC_SHARED_BYTES, check_shared_memory
from .device import Device
from .nvrtc import compile_for_cuda
from .usage import launch_bound_in

_PTX_VERSION, _NON_PORTABLE_CLUSTER_ALLOWED = 5, 14  # CUfunction_attribute
_PORTABLE_CLUSTER = 8  # blocks
_VARIABLE = r"\n(?:\.visible |\.weak )?\.global [^=\n]*? (\w+)(?:\[\d+\])? ?[=;]"

_modules: dict[tuple[str, int], "CudaModule"] = {}  # by the code's key and the device's number


def load_on_device(unit: Unit, device: Device) -> "CudaModule":
    return module_of(unit.name, *compile_for_cuda(unit, device.arch), device)


def module_of(name: str, key: str, artifact: Artifact, device: Device) -> "CudaModule":
    place = key, device.number
    return _modules.get(place) or _modules.setdefault(place, CudaModule(name, artifact, device))


class CudaModule:
    def __init__(self, name: str, artifact: Artifact, device: Device) -> None:
        self.binary, self.facts, self.device = artifact.binary, artifact.facts, device
        from_ptx = self.facts.get("from_ptx")
        try:
            self.loaded = Module(device.context, self.facts["ptx"].encode() if from_ptx else artifact.binary, name)
        except LaunchError as error:
            advice = f"; its bundle has only PTX for {device.arch}, so add that target or upgrade the driver"
            raise LaunchError(f"{error}{advice if from_ptx else ''}") from None

    @functools.cached_property
    def handle(self) -> Any:
        return cupy_module_over(self.loaded.handle)

    def _span(self, symbol: str) -> tuple[int, int]:
        if not (span := self.loaded.variable(symbol)):
            raise MissingNameError(f"get_global(): the module has no variable with the symbol {symbol!r} {NOT_FOUND}")
        return span

    def address(self, symbol: str) -> int:
        return self._span(symbol)[0]

    def variable(self, symbol: str) -> Any:
        """What `get_global` returns."""
        return memory_at(*self._span(symbol), self.device.number, self)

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
        if not (function := module.loaded.function(symbol)):
            raise MissingKernelError(f"{name}(): the module has no kernel with the symbol {symbol!r} {NOT_FOUND}")
        super().__init__(name, device.context, function.handle)
        self._module, self._function = module, function
        self._ptx, self._symbol = module.facts.get("ptx", ""), symbol
        self.threads_ready = self.attribute(MAX_THREADS)  # by its registers and its __launch_bounds__
        self.synchronizes = module.facts["synchronizes"]
        self.starts_early = self.attribute(_PTX_VERSION) >= 90  # not the device's: a bundle's older PTX has no wait
        self.static_shared_bytes = self.attribute(STATIC_SHARED)
        self.shared_ready = STATIC_SHARED_BYTES - self.static_shared_bytes

    @functools.cached_property
    def handle(self) -> Any:
        with self.context:
            return self._module.handle.get_function(self._symbol)

    def attribute(self, number: int) -> int:
        return self._function.attribute(number)

    def set_attribute(self, number: int, value: int) -> None:
        self._function.set_attribute(number, value)
        if number == MAX_DYNAMIC_SHARED:
            self.shared_ready = value  # a launch that needs more raises it again

    def variable_spans(self) -> dict[str, tuple[int, int]]:
        """The address and the size of each, by symbol."""
        symbols = re.findall(_VARIABLE, self._ptx)
        return {each: span for each in symbols if each != SYMBOL and (span := self._module.loaded.variable(each))}

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        Stream(stream, self.name).copy(target, source, size)

    def is_captured(self, stream: int) -> bool:
        return Stream(stream, self.name).is_capturing()

    def allow(self, threads: int, shared_bytes: int, cluster: int, cooperative: bool) -> None:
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
        if cluster > _PORTABLE_CLUSTER:
            self.set_attribute(_NON_PORTABLE_CLUSTER_ALLOWED, 1)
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

    def blocks_that_fit(self, threads: int, shared_bytes: int) -> int:
        return self._function.blocks_per_multiprocessor(threads, shared_bytes) * self.device.multiprocessors()


class _CudaFaultWatch(FaultWatch):
    """It runs inside a launch, so the context is current."""

    def reset(self, size: int, stream: int) -> None:
        if (work := Stream(stream, self.name)).is_capturing():
            raise ValueError(f"{self.name}(): a checked launch waits for its result, so it cannot be captured")
        work.fill(self.address, 0, size)

    def fetch(self, record: np.ndarray, stream: int) -> None:
        work = Stream(stream, self.name)
        with RelaxedCapture():
            work.copy(record.ctypes.data, self.address, record.nbytes)
            work.synchronize()
