"""Checked mode's host half: after each launch, read what include/cubepack/fault.h recorded."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence

import numpy as np

SYMBOL = "cubepack_fault"

_locks: dict[int, threading.RLock] = {}
os.register_at_fork(after_in_child=_locks.clear)


class FaultWatch:
    """Watches launches of the code whose record is at `address`. Back ends say how to reach that."""

    def __init__(self, name: str, parameters: Sequence[str], address: int) -> None:
        self.name, self.parameters, self.address = name, parameters, address

    def reset(self, size: int, stream: int) -> None:
        """Zeroes the kernel's record, ahead of what is launched on `stream` next."""
        raise NotImplementedError

    def fetch(self, record: np.ndarray, stream: int) -> None:
        """Waits for `stream`, and copies the kernel's record to `record`."""
        raise NotImplementedError

    @contextlib.contextmanager
    def __call__(self, stream: int) -> Iterator[None]:
        record = np.zeros(3 + 64 + 64, np.int64)
        with _locks.setdefault(self.address, threading.RLock()):  # all threads share the one record
            self.reset(record.nbytes, stream)
            yield
            self.fetch(record, stream)
        happened, binding, rank = record[:3].tolist()
        if happened:
            index, shape = (tuple(record[at : at + rank].tolist()) for at in (3, 3 + 64))
            name = self.parameters[binding]
            raise IndexError(f"{self.name}(): index {index} is out of bounds for {name} with shape {shape}")
