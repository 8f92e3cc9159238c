"""Timing launches. They run on copies of the arrays that they write, so the caller's never change."""

import time
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from .._native.call import rehearsal
from .._native.call.prepared import PreparedCall
from .._native.call.rehearsal import MovedLaunch
from .._native.launch.executable import launches_are_intercepted
from ..backends.workbench import Workbench

_SECONDS = 0.03  # to spend on each launch that is timed
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 100
_ALIGNMENT = 256  # a copy keeps its address modulo this, and with that its vector width


class Array(NamedTuple):
    slot: int
    name: str
    source: object
    written: bool
    start: int  # the addresses that bound it
    stop: int
    pointer: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements


def arrays_of(prepared: PreparedCall) -> list[Array]:
    return [Array(*fields) for fields in rehearsal.arrays_of(prepared)]


def allocated_by(prepared: PreparedCall) -> set[int]:
    """The slots of the outputs that were left out."""
    return {slot for slot, fact in enumerate(prepared.snapshot()[0].recipe.planning.facts) if fact.state == "new"}


class Stage:
    """Copies of the caller's memory that a call writes. Arrays that overlap do so in the copies too."""

    def __init__(self, bench: Workbench, prepared: PreparedCall, allocated: Set[int]) -> None:
        self.bench = bench
        self._distances: dict[int, int] = {}  # by slot, from an array to its copy
        self._copies: list[tuple[int, int, int]] = []  # to, from, size
        for group in _overlapping([array for array in arrays_of(prepared) if array.slot not in allocated]):
            if any(array.written for array in group):
                start, size = group[0].start, max(array.stop for array in group) - group[0].start
                copy = bench.allocate(size + _ALIGNMENT)
                copy += (start - copy) % _ALIGNMENT
                self._copies.append((copy, start, size))
                self._distances |= {array.slot: copy - start for array in group}

    def bind(self, prepared: PreparedCall) -> MovedLaunch:
        """Takes a loaded call with the same arrays, except that it may have allocated its own outputs."""
        return MovedLaunch(prepared, self._distances)

    def reset(self) -> None:
        for copy in self._copies:
            self.bench.copy(*copy)

    def fetch(self, array: Array) -> np.ndarray:
        """What the launches have left in a written array, or in its copy."""
        memory = self.bench.fetch(array.start + self._distances.get(array.slot, 0), array.stop - array.start)
        strides = [stride * array.dtype.itemsize for stride in array.strides]
        return np.ndarray(array.shape, array.dtype, memory, array.pointer - array.start, strides)

    def best_seconds(self, launches: Sequence[MovedLaunch]) -> list[float]:
        """They take turns, so that a disturbance falls on all. Each run starts from the caller's values: a second
        run on its own results could take another time, or, as when a counter gives an index, go out of bounds."""
        best = [float("inf")] * len(launches)
        deadline = time.monotonic() + _SECONDS * len(launches)
        for done in range(1, _MOST_ROUNDS + 1):
            for at, launch in enumerate(launches):
                self.reset()
                best[at] = min(best[at], self.bench.seconds(launch))
            if done >= _FEWEST_ROUNDS and time.monotonic() > deadline:
                break
        return best


def _overlapping(arrays: Sequence[Array]) -> list[list[Array]]:
    groups: list[list[Array]] = []
    stop = 0
    for array in sorted(arrays, key=lambda array: array.start):
        if array.start >= stop:
            groups.append([])
        groups[-1].append(array)
        stop = max(stop, array.stop)
    return groups


def workbench_for(prepared: PreparedCall) -> Workbench:
    bench: Workbench = prepared.snapshot()[0].recipe.backend.workbench(rehearsal.streams_of(prepared))
    return bench


def seconds_of(name: str, prepared: PreparedCall) -> float:
    bench = workbench_for(prepared)
    if bench.is_capturing():
        raise ValueError(f"{name}(): time() waits for the device, so it cannot be called during a capture")
    if launches_are_intercepted():
        raise ValueError(f"{name}(): time() under the sanitizer would time the sanitizer; call it outside")
    if not rehearsal.load(prepared):
        return 0.0
    with bench:
        stage = Stage(bench, prepared, allocated_by(prepared))
        return stage.best_seconds([stage.bind(prepared)])[0]
