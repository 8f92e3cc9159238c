"""What the last sanitized launch did to its arrays, which one with `pdl=True` may not meet before it has waited."""

import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .memory import Group

_KINDS = ("touched", "written")
NO_FOOTPRINT = {"name": b"", "touched": b"", "written": b""}


class _Trace(NamedTuple):
    """In one group of arrays, as rows of a start and a stop at the arrays' own addresses."""

    spans: Mapping[str, np.ndarray]
    owner: Callable[[], object]  # gives None once the memory has been freed


class History:
    """Of one thread's launches on one queue. A footprint is the struct of that name in csrc/sanitizer/sanitizer.h."""

    def __init__(self) -> None:
        self._name = ""
        self._traces: list[_Trace] = []

    def record(self, name: str, footprint: Mapping[str, bytes], groups: Sequence[Group]) -> None:
        rows = {kind: np.frombuffer(footprint[kind], np.int64).reshape(-1, 2) for kind in _KINDS}
        self._name = name
        self._traces = [
            _Trace(
                {kind: _within(rows[kind], group.start + group.shift, group.size) - group.shift for kind in _KINDS},
                _weakly(group.arguments[0].source),
            )
            for group in groups
        ]

    def footprint(self, groups: Sequence[Group]) -> dict[str, bytes]:
        """Where the copies of these arrays are. Freed memory counts only in an output that nothing has filled since."""
        footprint = {"name": self._name.encode()}
        for kind in _KINDS:
            parts = [
                _within(trace.spans[kind], group.start, group.size) + group.shift
                for group in groups
                for trace in self._traces
                if trace.owner() is not None or all(each.unwritten for each in group.arguments)
            ]
            rows = np.concatenate([np.empty((0, 2), np.int64), *parts])
            footprint[kind] = rows[np.argsort(rows[:, 0], kind="stable")].tobytes()
        return footprint


def history_in(kept: threading.local, queue: Hashable) -> History:
    histories: dict[Hashable, History] = vars(kept).setdefault("histories", {})
    return histories.setdefault(queue, History())


def _within(rows: np.ndarray, start: int, size: int) -> np.ndarray:
    first, last = np.searchsorted(rows[:, 1], start, "right"), np.searchsorted(rows[:, 0], start + size)
    return rows[first : last if size else first].clip(start, start + size)


def _weakly(array: Any) -> Callable[[], object]:
    """A view may go while its memory stays."""
    while (base := getattr(array, "base", getattr(array, "_base", None))) is not None:
        array = base
    try:
        return weakref.ref(array)
    except TypeError:
        return object
