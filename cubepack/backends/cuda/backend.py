"""A CUDA device, or only its architecture, as a `Backend`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...codegen.dialect import Dialect
from ...codegen.raw_source import RawSource
from ...lazy_imports import importing
from ..base import Artifact, Backend, RawProgram, Unit
from .device import Device, device_numbered
from .module import CudaKernel, load_on_device
from .nvrtc import compile_for_cuda, compile_for_target
from .raw import program_for

if TYPE_CHECKING:
    from .workbench import CudaWorkbench


class CudaBackend(Backend):
    dialect = Dialect.CUDA
    vector_bytes = 16

    def __init__(self, target: int | str) -> None:
        self._target = target
        self.name = "CUDA" if isinstance(target, str) else f"CUDA {target}"

    @property
    def _device(self) -> Device:
        assert isinstance(self._target, int), "an architecture is only compiled for"
        return device_numbered(self._target)

    def shared_limit(self) -> int:
        return self._device.shared_bytes()

    def multiprocessors(self) -> int:
        return super().multiprocessors() if isinstance(self._target, str) else self._device.multiprocessors()

    def parameter_limit(self) -> int:
        return self._device.parameter_bytes

    def compile(self, unit: Unit) -> Artifact:
        if isinstance(self._target, str):
            return compile_for_target(unit, self._target)
        return compile_for_cuda(unit, self._device.arch)[1]

    def load(
        self, unit: Unit, symbol: str, parameter_sizes: Sequence[int], watched: Sequence[str] | None
    ) -> CudaKernel:
        module = load_on_device(unit, self._device)
        kernel = module.executable(unit.name, symbol, parameter_sizes)
        if watched is not None:
            kernel.watch = module.fault_watch(unit.name, watched)
        return kernel

    def raw_program(self, source: RawSource, who: str) -> RawProgram:
        return program_for(self._target if isinstance(self._target, str) else self._device, source, who)

    def workbench(self, streams: Sequence[int]) -> "CudaWorkbench":
        with importing:
            from .workbench import CudaWorkbench

        return CudaWorkbench(self._device, streams)
