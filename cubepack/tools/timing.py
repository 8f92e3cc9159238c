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
    """Copies of the caller's memory that a call writes, and `with_inputs` of the rest too.

    Arrays that overlap do so in the copies too. The `allocated` slots need none, and the `cleared` start as zeros.
    """

    def __init__(
        self,
        bench: Workbench,
        prepared: PreparedCall,
        allocated: Set[int],
        cleared: Set[int] = frozenset(),
        with_inputs: bool = False,
    ) -> None:
        self.bench = bench
        self._distances: dict[int, int] = {}  # by slot, from an array to its copy
        self._copies: list[tuple[int, int, int]] = []  # to, from, size
        passed = [array for array in arrays_of(prepared) if array.slot not in allocated and array.stop > array.start]
        self._cleared = [array for array in passed if array.slot in cleared]
        for group in _overlapping(passed):
            if with_inputs or any(array.written for array in group):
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
        for array in self._cleared:
            self.fill(array, 0)

    def fill(self, array: Array, byte: int) -> None:
        if array.stop > array.start:
            self.bench.fill(self._start_of(array), byte, array.stop - array.start)

    def fetch(self, array: Array) -> np.ndarray:
        """What the launches see in an array: its copy's values, if it has one."""
        return self._fetch(array)[1]

    def store(self, array: Array, values: np.ndarray) -> None:
        """Has the launches see these values in an array that was copied or allocated."""
        memory, elements = self._fetch(array)  # with the gaps between them, which may be another array's
        elements[...] = values
        if memory.size:
            self.bench.store(self._start_of(array), memory)

    def _start_of(self, array: Array) -> int:
        return array.start + self._distances.get(array.slot, 0)

    def _fetch(self, array: Array) -> tuple[np.ndarray, np.ndarray]:
        if array.stop == array.start:
            return np.empty(0, np.uint8), np.empty(array.shape, array.dtype)
        memory = self.bench.fetch(self._start_of(array), array.stop - array.start)
        strides = [stride * array.dtype.itemsize for stride in array.strides]
        return memory, np.ndarray(array.shape, array.dtype, memory, array.pointer - array.start, strides)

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
