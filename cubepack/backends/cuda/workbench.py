"""Scratch memory and a clock on a CUDA device, on the stream of a launch."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from ..._native.launch.device_memory import DeviceMemory
from ..._native.launch.driver import RelaxedCapture
from ..._native.launch.streams import Stream
from ..workbench import Workbench
from .device import Device

_WHO = "time"  # in the driver's errors


class CudaWorkbench(Workbench):
    """A launch is ordered both ways with all of its arrays' `streams`, so any one of them can time it."""

    def __init__(self, device: Device, streams: Sequence[int]) -> None:
        super().__init__()
        self._device, self._streams = device, [Stream(each, _WHO) for each in streams or [0]]
        self._stream = self._streams[0]
        self._undo = contextlib.ExitStack()

    def identity(self) -> str:
        return repr((self._device.context.device_name(), self._device.arch, self._device.multiprocessors()))

    def is_capturing(self) -> bool:
        with self._device.context:
            return any(stream.is_capturing() for stream in self._streams)

    def __enter__(self) -> None:
        with contextlib.ExitStack() as undo:
            undo.enter_context(self._device.context)
            undo.enter_context(RelaxedCapture())  # some other stream may be capturing
            for stream in self._streams:
                stream.synchronize()
            undo.callback(self._blocks.clear)
            undo.callback(self._stream.synchronize)  # before the blocks are freed
            self._ballast_bytes = self._device.l2_bytes()
            self._ballast = self.allocate(self._ballast_bytes)
            self._undo = undo.pop_all()

    def __exit__(self, *exception: object) -> None:
        self._undo.close()

    def allocate(self, size: int) -> int:
        """Not from a library's pool, which would keep the memory from other libraries afterwards."""
        self._blocks.append(block := DeviceMemory(self._device.context, size, _WHO))
        return block.address

    def copy(self, target: int, source: int, size: int) -> None:
        self._stream.copy(target, source, size)

    def fill(self, target: int, byte: int, size: int) -> None:
        self._stream.fill(target, byte, size)

    def fetch(self, source: int, size: int) -> np.ndarray:
        copy = np.empty(size, np.uint8)
        self.copy(copy.ctypes.data, source, size)
        self._stream.synchronize()
        return copy

    def store(self, target: int, memory: np.ndarray) -> None:
        super().store(target, memory)
        self._stream.synchronize()

    def seconds(self, launch: Callable[[], object]) -> float:
        # This empties the L2 cache, and keeps the device busy while the host queues the launch.
        self.fill(self._ballast, 0, self._ballast_bytes)
        return self._stream.seconds(launch)
