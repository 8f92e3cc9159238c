"""Scratch memory and a clock on a CUDA device, on the stream of a launch."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from ..._native.launch.driver import RelaxedCapture
from ...interop.cupy_package import cupy_module
from ..workbench import Workbench
from .device import Device


class CudaWorkbench(Workbench):
    """A launch is ordered both ways with all of its arrays' `streams`, so any one of them can time it."""

    def __init__(self, device: Device, streams: Sequence[int]) -> None:
        super().__init__()
        self._device, self._streams, self._stream = device, streams, streams[0] if streams else 0
        self._cuda = cupy_module().cuda
        self._runtime = self._cuda.runtime
        self._undo = contextlib.ExitStack()

    def identity(self) -> str:
        properties = self._runtime.getDeviceProperties(self._device.number)
        return repr((properties["name"], self._device.arch, properties["multiProcessorCount"]))

    def is_capturing(self) -> bool:
        return any(map(self._device.context.is_capturing, self._streams))

    def __enter__(self) -> None:
        with contextlib.ExitStack() as undo:
            undo.enter_context(self._cuda.Device(self._device.number))
            undo.enter_context(self._device.context)
            undo.enter_context(RelaxedCapture())  # some other stream may be capturing
            for stream in self._streams:
                self._runtime.streamSynchronize(stream)
            undo.callback(self._blocks.clear)
            undo.callback(self._runtime.streamSynchronize, self._stream)  # before the blocks are freed
            self._events = [self._runtime.eventCreate() for _ in range(2)]
            for event in self._events:
                undo.callback(self._runtime.eventDestroy, event)
            self._ballast_bytes = self._device.l2_bytes()
            self._ballast = self.allocate(self._ballast_bytes)
            self._undo = undo.pop_all()

    def __exit__(self, *exception: object) -> None:
        self._undo.close()

    def allocate(self, size: int) -> int:
        """Not from CuPy's pool, which would keep the memory from torch afterwards."""
        self._blocks.append(block := self._cuda.Memory(size))
        return int(block.ptr)

    def copy(self, target: int, source: int, size: int) -> None:
        self._runtime.memcpyAsync(target, source, size, self._runtime.memcpyDefault, self._stream)

    def fill(self, target: int, byte: int, size: int) -> None:
        self._runtime.memsetAsync(target, byte, size, self._stream)

    def fetch(self, source: int, size: int) -> np.ndarray:
        copy = np.empty(size, np.uint8)
        self.copy(copy.ctypes.data, source, size)
        self._runtime.streamSynchronize(self._stream)
        return copy

    def seconds(self, launch: Callable[[], object]) -> float:
        start, stop = self._events
        # This empties the L2 cache, and keeps the device busy while the host queues the launch.
        self.fill(self._ballast, 0, self._ballast_bytes)
        self._runtime.eventRecord(start, self._stream)
        launch()
        self._runtime.eventRecord(stop, self._stream)
        self._runtime.eventSynchronize(stop)
        return float(self._runtime.eventElapsedTime(start, stop)) / 1e3
