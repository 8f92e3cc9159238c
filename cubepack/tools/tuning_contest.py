"""Choosing among a tuned kernel's candidates: which can launch, whether they agree, and which is fastest."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np

from .._native.call import rehearsal
from .._native.call.prepared import PreparedCall
from .._native.call.rehearsal import MovedLaunch
from .._native.call.request import Candidate, Request
from .._native.call.signature import NEW, NEW_LIKE
from ..backends.workbench import Workbench
from ..errors import BackendError, CompileError, LaunchError
from .timing import Array, Stage, allocated_by, arrays_of

# What checking, compiling and loading raise for a candidate that does not suit the arguments or the device.
UNSUITED = (ValueError, OverflowError, CompileError, BackendError)
# What only the driver can tell. Any other failure of a launch is a fault in the kernel, and is not passed over.
_REFUSED = r"CUDA_ERROR_(LAUNCH_OUT_OF_RESOURCES|COOPERATIVE_LAUNCH_TOO_LARGE|INVALID_CLUSTER_SIZE)"
_UNWRITTEN = 0xFF  # NaN, or -1

_log = logging.getLogger("cubepack")


class Entrant(NamedTuple):
    candidate: Candidate
    prepared: PreparedCall
    launches: bool  # False if the call has nothing to do


class Contest:
    """For one call."""

    def __init__(self, request: Request, device: int | None) -> None:
        self._request, self._device, self._name = request, device, request.signature.name
        self._outputs: dict[int, object] = {}  # the new ones, which all share, so that memory does not run out
        self._allocated: set[int] = set()
        self._failures: dict[Candidate, Exception] = {}

    def accepting(self, candidates: Iterable[Candidate]) -> Iterator[tuple[Candidate, PreparedCall]]:
        """Those that take these arguments. It compiles nothing."""
        for candidate in candidates:
            try:
                prepared = self._request.given(candidate).replaced(self._outputs).prepare(self._device)
            except UNSUITED as error:
                self._skip(candidate, error)
                continue
            self._allocated |= allocated_by(prepared)
            if not self._request.signature.definition.computed_axes:  # which may differ by candidate
                leaves = self._request.leaves
                self._outputs = {a.slot: a.source for a in arrays_of(prepared) if _may_be_shared(leaves[a.slot])}
            yield candidate, prepared

    def entrants(self, candidates: Iterable[Candidate]) -> Iterator[Entrant]:
        """Those that also compile, and fit the device."""
        for candidate, prepared in self.accepting(candidates):
            try:
                launches = rehearsal.load(prepared)
            except UNSUITED as error:
                self._skip(candidate, error)
            else:
                yield Entrant(candidate, prepared, launches)

    def fastest(self, entrants: Sequence[Entrant], bench: Workbench) -> Candidate:
        with bench:
            stage = Stage(bench, entrants[0].prepared, self._allocated)
            launches = self._agreeing(stage, entrants)
            if not launches:
                raise self.failure()
            seconds = dict(zip(launches, stage.best_seconds(list(launches.values())), strict=True))
        times = "; ".join(f"{candidate.choice} {1e6 * each:.1f} us" for candidate, each in seconds.items())
        _log.info("tuned %s: %s", self._name, times)
        return min(seconds, key=seconds.__getitem__)

    def failure(self) -> Exception:
        """The first candidate's error, as the plain kernel would raise it. Other causes are in its notes."""
        first, *_ = self._failures.values()
        if any(str(error) != str(first) for error in self._failures.values()):
            first.add_note(f"No candidate of {self._name}() can launch:")
            for candidate, error in self._failures.items():
                first.add_note(f"  {candidate.choice}: {error}")
        return first

    def _skip(self, candidate: Candidate, error: Exception) -> None:
        if candidate not in self._failures:
            _log.info("skipped %s with %s: %s", self._name, candidate.choice, error)
            self._failures[candidate] = error

    def _agreeing(self, stage: Stage, entrants: Sequence[Entrant]) -> dict[Candidate, MovedLaunch]:
        launches: dict[Candidate, MovedLaunch] = {}
        expected: list[np.ndarray] = []
        for candidate, prepared, _ in entrants:
            stage.reset()
            written = [array for array in arrays_of(prepared) if array.written]
            for array in written:
                if array.slot in self._allocated:  # fresh memory may well hold an earlier, right result
                    stage.bench.fill(array.start, _UNWRITTEN, array.stop - array.start)
            launch = stage.bind(prepared)
            try:
                launch()
            except (LaunchError, IndexError) as error:
                if not re.search(_REFUSED, str(error)):
                    error.add_note(f"It was being tuned, with {candidate.choice}.")
                    raise
                self._skip(candidate, error)
                continue
            if launches:
                for array, first in zip(written, expected, strict=False):
                    self._compare(array, (next(iter(launches)), first), (candidate, stage.fetch(array)))
            else:
                expected = list(map(stage.fetch, written))
            launches[candidate] = launch
        return launches

    def _compare(self, array: Array, *results: tuple[Candidate, np.ndarray]) -> None:
        (one, first), (other, second) = results
        if first.shape != second.shape:
            what, values = f"on a shape: {array.name}.shape", (first.shape, second.shape)
        elif (differs := _differences(first, second)).any():
            at = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
            what = f"in {differs.sum()} of {differs.size} elements: {array.name}{list(at)}"
            values = first[at], second[at]
        else:
            return
        raise ValueError(
            f"{self._name}(): the candidates disagree {what} is {values[0]} with {one.choice}, "
            f"but {values[1]} with {other.choice}"
        )


def _may_be_shared(leaf: object) -> bool:
    """Not ZEROS: an array that is passed is never cleared."""
    return leaf is NEW or leaf is NEW_LIKE


def _differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Integers must be equal. Floats may differ in the lower half of their digits, as sums in another order do."""
    if first.dtype.names:
        fields = (_differences(first[name], second[name]) for name in first.dtype.names)
        return np.asarray(np.any([field.reshape(*first.shape, -1).any(-1) for field in fields], axis=0))
    if first.dtype.kind in "biu":
        return np.asarray(first != second)
    tolerance = float(ml_dtypes.finfo(first.dtype).eps) ** 0.5  # type: ignore[no-untyped-call]
    wide = first.dtype if first.dtype.itemsize >= 4 else np.dtype(np.float32)
    with np.errstate(all="ignore"):
        first, second = np.asarray(first, wide), np.asarray(second, wide)
        # A sum that cancels to near zero has the error of its neighbours. A median, so that one outlier hides nothing.
        sizes = np.abs(first[np.isfinite(first) & (first != 0)])
        typical = float(np.median(sizes)) if sizes.size else 0.0
        return np.asarray(~np.isclose(second, first, tolerance, tolerance * typical, equal_nan=True))
