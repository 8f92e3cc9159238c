"""Checked mode's host half: after each launch, read what include/cubepack/fault.h recorded."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence

import numpy as np

SYMBOL = "cubepack_fault"

_RECORD = np.dtype(
    [
        *((field, np.int64) for field in ("happened", "binding", "rank", "line")),
        *((field, np.int64, 3) for field in ("block", "thread")),
        *((field, np.int64, 64) for field in ("index", "shape")),
        *((field, "S128") for field in ("shared_name", "file")),
    ]
)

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
        record = np.zeros(1, _RECORD)
        with _locks.setdefault(self.address, threading.RLock()):  # all threads share the one record
            self.reset(record.nbytes, stream)
            yield
            self.fetch(record, stream)
        if record["happened"][0]:
            raise IndexError(self._describe(record[0]))

    def _describe(self, fault: np.void) -> str:
        index, shape = (tuple(fault[field][: fault["rank"]].tolist()) for field in ("index", "shape"))
        block, thread = (tuple(fault[field].tolist()) for field in ("block", "thread"))
        array = _text(fault["shared_name"]) or self.parameters[fault["binding"]]
        line = f", at {_text(fault['file'])}:{fault['line']}" if fault["line"] else ""
        return (
            f"{self.name}(): index {index} is out of bounds for {array} with shape {shape}{line}, "
            f"in block {block}, thread {thread}"
        )


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
