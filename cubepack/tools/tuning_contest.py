"""Choosing among a tuned kernel's candidates: which can launch, and which of those is fastest."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from .._native.call import rehearsal
from .._native.call.prepared import PreparedCall
from .._native.call.request import Candidate, Request
from .._native.call.signature import NEW, NEW_LIKE, ZEROS
from .._native.call.tuner import UNSUITED
from ..backends.workbench import Workbench
from ..errors import CompileError, LaunchError
from .timing import Stage, allocated_by, arrays_of
from .tuning_referee import Referee, Slots

# What only the driver can tell. Any other failure of a launch is a fault in the kernel, and is not passed over.
_REFUSED = r"CUDA_ERROR_(LAUNCH_OUT_OF_RESOURCES|COOPERATIVE_LAUNCH_TOO_LARGE|INVALID_CLUSTER_SIZE)"
# A compiler's verdict on the code, or ours. One that runs out of disk or memory, or is killed, says none of these.
_VERDICT = r"[\d)]: error|ptxas.*error|shared memory|barrier"

_log = logging.getLogger("cubepack")


class Entrant(NamedTuple):
    candidate: Candidate
    prepared: PreparedCall
    launches: bool  # False if its grid is empty


class Contest:
    """The candidates' attempts at one call. The slots in `scratch` are not compared, and `cleared` start as zeros."""

    def __init__(self, request: Request, device: int | None, scratch: Set[int], cleared: Set[int]) -> None:
        self._request, self._device, self._name = request, device, request.signature.name
        self._scratch, self._cleared = scratch, cleared
        self._outputs: dict[int, object] = {}  # the new ones, which all share, so that memory does not run out
        self._allocated: set[int] = set()
        self._failures: dict[Candidate, Exception] = {}

    def close(self) -> None:
        """Their tracebacks lead back here, and would keep the candidates' outputs until the collector runs."""
        self._failures.clear()

    def _prepare(self, candidate: Candidate) -> PreparedCall:
        return self._request.given(candidate).replaced(self._outputs).prepare(self._device)

    def _load(self, candidate: Candidate) -> PreparedCall:
        rehearsal.load(prepared := self._prepare(candidate))
        return prepared

    def accepting(self, candidates: Iterable[Candidate]) -> Iterator[tuple[Candidate, PreparedCall]]:
        """Those that take these arguments, and have not failed yet. It compiles nothing."""
        for candidate in candidates:
            if candidate in self._failures:
                continue
            try:
                prepared = self._prepare(candidate)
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
        leaves = self._request.signature.definition.leaves
        overwritten = {leaf.slot for leaf in leaves if leaf.access == "Out" and leaf.site.new is not ZEROS}
        slots = Slots(self._cleared, self._allocated, self._scratch, overwritten)
        with bench:
            stage = Stage(bench, entrants[0].prepared, self._allocated, self._cleared)
            referee = Referee(self._name, stage, slots, self._load)
            for candidate, prepared, _ in entrants:
                try:
                    referee.admit(candidate, prepared)
                except LaunchError as error:
                    if not re.search(_REFUSED, str(error)):
                        raise
                    self._skip(candidate, error)
            referee.check_all_is_written()
            # An empty grid may happen to agree, but its time says nothing.
            timed = [each.candidate for each in entrants if each.launches and each.candidate in referee.trials]
            if not timed:
                raise self.failure()
            seconds = dict(zip(timed, stage.best_seconds([referee.trials[each].launch for each in timed]), strict=True))
        times = "; ".join(f"{candidate.choice} {1e6 * each:.1f} us" for candidate, each in seconds.items())
        _log.info("tuned %s: %s", self._name, times)
        return min(seconds, key=seconds.__getitem__)

    def unlucky(self) -> list[Candidate]:
        """Those that failed for a cause that may pass, such as a full disk."""
        return [candidate for candidate, error in self._failures.items() if not _is_lasting(error)]

    def failure(self) -> Exception:
        """The first candidate's error, as the plain kernel would raise it. Other causes are in its notes."""
        failures = {each: self._failures[each] for each in self._request.candidates if each in self._failures}
        first, *_ = failures.values()
        if any(str(error) != str(first) for error in failures.values()):
            first.add_note(f"No candidate of {self._name}() can launch:")
            for candidate, error in failures.items():
                first.add_note(f"  {candidate.choice}: {error}")
        return first

    def _skip(self, candidate: Candidate, error: Exception) -> None:
        _log.info("skipped %s with %s: %s", self._name, candidate.choice, error)
        self._failures[candidate] = error


def _may_be_shared(leaf: object) -> bool:
    """Not ZEROS: an array that is passed is never cleared."""
    return leaf is NEW or leaf is NEW_LIKE


def _is_lasting(error: Exception) -> bool:
    """A guess. If it is wrong, a candidate is compiled again in vain, or a slower one is kept."""
    if isinstance(error, CompileError):
        return bool(re.search(_VERDICT, error.log or str(error)))
    return isinstance(error, ValueError | OverflowError) or bool(re.search(_REFUSED, str(error)))
