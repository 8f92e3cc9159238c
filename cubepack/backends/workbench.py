"""Scratch memory and a clock, for timing launches. This one is the host's, and a device has a subclass."""

import ctypes
import time
from collections.abc import Callable

import numpy as np

from .._native.launch.cpu import thread_count
from .processor import processor


class Workbench:
    """What it allocates lasts to the end of its `with` block. Its copies are in order with the launches."""

    def __init__(self) -> None:
        self._blocks: list[object] = []

    def identity(self) -> str:
        """Names the model of device, so that times measured on one are trusted only on its like."""
        return f"{processor()}\n{thread_count()} threads"

    def is_capturing(self) -> bool:
        return False

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._blocks.clear()

    def allocate(self, size: int) -> int:
        self._blocks.append(block := np.empty(size, np.uint8))
        return int(block.ctypes.data)

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def fill(self, target: int, byte: int, size: int) -> None:
        ctypes.memset(target, byte, size)

    def fetch(self, source: int, size: int) -> np.ndarray:
        """A copy of the bytes, on the host."""
        copy = np.empty(size, np.uint8)
        ctypes.memmove(copy.ctypes.data, source, size)
        return copy

    def store(self, target: int, memory: np.ndarray) -> None:
        """Copies bytes from the host, which may free them as soon as this returns."""
        self.copy(target, memory.ctypes.data, memory.nbytes)

    def seconds(self, launch: Callable[[], object]) -> float:
        start = time.perf_counter()
        launch()
        return time.perf_counter() - start
