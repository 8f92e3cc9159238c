"""What a long run of launches leaves behind"""

import mmap
from collections.abc import Iterator
from pathlib import Path

from tests import recorder

from ..results import Figure, Note, at_most
from ..session import Driver, Session
from .launch import call_case

GROWTH = "growth of resident memory"
DRIVER_CALLS = ("allocations", "copies", "synchronizations")

# The allowance is for the interpreter's own pages; a leak of a byte a launch would be 150 times as much.
TARGETS = [at_most(GROWTH, 64, "KiB"), *(at_most(f"driver {calls}", 0) for calls in DRIVER_CALLS)]


def _resident_kib() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE // 1024


def run(session: Session) -> Iterator[Figure | Note]:
    launches = 100 if session.driver is Driver.SIMULATED else 100_000 if session.quick else 10_000_000
    timer = call_case().timer()
    timer.timeit(launches // 100)
    counted_before = recorder.counters() if recorder.installed() else None
    resident_before = _resident_kib()
    timer.timeit(launches)
    yield Figure(GROWTH, _resident_kib() - resident_before, "KiB", session.label)
    if counted_before is None:
        yield Note(f"{launches:,} launches; driver calls are counted only on the do-nothing driver")
        return
    used = recorder.counters() - counted_before
    if used.launches != launches:
        raise AssertionError(f"{launches} calls made {used.launches} launches")
    for calls in ("launches", *DRIVER_CALLS):
        yield Figure(f"driver {calls}", getattr(used, calls), "calls", session.label)
