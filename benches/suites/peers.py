"""Strided 2-D axpy beside tvm-ffi, Triton, numba-cuda and Warp"""

import importlib
import importlib.util
from collections.abc import Iterator

from ..results import Figure, Note, Target
from ..session import Driver, Session
from ..timing import Case, time_launches, time_on_host
from . import cpu, launch

TARGETS: list[Target] = []

PACKAGES = ("tvm_ffi", "triton", "numba_cuda", "warp")


def run(session: Session) -> Iterator[Figure | Note]:
    on_device: list[Case] = []
    on_host: list[Case] = []
    for package in PACKAGES:
        if importlib.util.find_spec(package) is None:
            yield Note(f"{package} is not installed")
            continue
        try:
            peer = importlib.import_module(f"..peers.{package}_axpy", __package__)
            # Warp links its own CUDA runtime, which needs a real driver.
            needs_host = package == "warp" and session.driver is not Driver.REAL
            cases = [] if needs_host else peer.cases()
            host_cases = peer.host_cases() if needs_host or package == "tvm_ffi" else []
            for case in (*cases, *host_cases):
                case.timer().timeit(1)
        except Exception as error:  # a peer that cannot run here must not cost the others their figures
            yield Note(f"{package} could not run: {error!r}")
        else:
            on_device += cases
            on_host += host_cases
    if on_device:
        yield from time_launches(session, [launch.call_case(), *on_device])
    if on_host:
        yield from time_on_host(session, [*cpu.own_cases(), *on_host])
