"""Times contenders in turn, in many short rounds, and keeps each one's best round.

Every statement is compiled into the same loop and reads its names as locals, so none pays for a wrapper.
The loop's own few nanoseconds stay in every figure, which can only understate a ratio.
"""

import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .results import Figure
from .session import CPU, Driver, Session

ROUND_SECONDS = 0.001
QUEUE_ROOM = 200  # launches that a real driver takes without making the host wait for the device


@dataclass(frozen=True)
class Case:
    name: str
    statement: str
    names: Mapping[str, object]
    calls: int = 1  # what the statement's time is divided by
    launches: int | None = None  # that the statement queues, if not one for each call

    def timer(self) -> timeit.Timer:
        setup = "\n".join(f"{name} = _names[{name!r}]" for name in self.names)
        return timeit.Timer(self.statement, setup, globals={"_names": self.names})


def time_on_host(session: Session, cases: Sequence[Case]) -> list[Figure]:
    return _interleave(session, cases, CPU, lambda case: 10**6, lambda: None)


def time_launches(session: Session, cases: Sequence[Case]) -> list[Figure]:
    """Host time only: the device catches up between rounds, off the clock."""

    def most_loops(case: Case) -> int:
        if session.driver is Driver.REAL:
            return QUEUE_ROOM // (case.launches or case.calls)
        return 1 if session.driver is Driver.SIMULATED else 10**6

    return _interleave(session, cases, session.label, most_loops, session.synchronize)


def _interleave(
    session: Session,
    cases: Sequence[Case],
    label: str,
    most_loops: Callable[[Case], int],
    settle: Callable[[], None],
) -> list[Figure]:
    timers = [case.timer() for case in cases]
    loops = [_loops(timer, most_loops(case), settle) for case, timer in zip(cases, timers, strict=True)]
    best = [float("inf")] * len(cases)
    rounds, seconds = (10, 0.3) if session.quick else (500, 8.0)
    deadline = time.monotonic() + seconds
    for _ in range(rounds):
        for index, timer in enumerate(timers):
            settle()
            best[index] = min(best[index], timer.timeit(loops[index]) / loops[index])
        if time.monotonic() > deadline:
            break
    settle()
    return [Figure(case.name, 1e9 * each / case.calls, "ns", label) for case, each in zip(cases, best, strict=True)]


def _loops(timer: timeit.Timer, most: int, settle: Callable[[], None]) -> int:
    """How many runs of the statement fill a round."""
    timer.timeit(1)  # compiles
    loops = 1
    while 2 * loops <= most:
        settle()
        # The better of two, so that one interruption does not make a contender's rounds too short.
        if min(timer.repeat(2, loops)) >= ROUND_SECONDS:
            break
        loops *= 2
    return loops
