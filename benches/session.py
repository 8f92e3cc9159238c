"""What a run measures on, and how long it may take."""

import enum
import os
from dataclasses import dataclass

from tests import recorder

CPU = "CPU"
STAND_IN = "stand-in driver"


class Driver(enum.Enum):
    REAL = enum.auto()
    DO_NOTHING = enum.auto()
    SIMULATED = enum.auto()  # gpusim, where a launch may run its kernel on the host


@dataclass(frozen=True)
class Session:
    driver: Driver
    label: str  # for figures that involve the driver
    quick: bool

    def synchronize(self) -> None:
        import cupy

        cupy.cuda.runtime.deviceSynchronize()

    @property
    def runs_kernels(self) -> bool:
        return self.driver is not Driver.DO_NOTHING and os.environ.get("GPUSIM") != "null"


def open_session(quick: bool) -> Session:
    """Choose the driver. This must come before CuPy is imported."""
    if "GPUSIM" in os.environ:
        return Session(Driver.SIMULATED, STAND_IN, quick=True)
    if not recorder.device_answers():
        recorder.install(devices=1, record=False)
        return Session(Driver.DO_NOTHING, STAND_IN, quick)
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    return Session(Driver.REAL, f"real GPU ({card})", quick)
