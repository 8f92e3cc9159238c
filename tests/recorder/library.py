"""Loads the driver into this process, and controls it."""

import contextlib
import ctypes
import functools
import os
import subprocess
import sys
from collections.abc import Iterator

from .build import built_library
from .cupy_runtime import redirect_cupy_runtime

_PROBE = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
raise SystemExit(driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or count.value == 0)
"""

_library: ctypes.CDLL | None = None
_settings: tuple[int, bool] | None = None


@functools.cache
def device_answers() -> bool:
    """Whether another libcuda offers a device. A child asks, since a library cannot be surely unloaded."""
    return subprocess.run([sys.executable, "-S", "-c", _PROBE], capture_output=True).returncode == 0


def install(devices: int = 2, record: bool = True) -> None:
    """Become this process's libcuda. With `record=False` a launch only bumps a counter."""
    global _library, _settings
    if _settings is not None:
        if _settings != (devices, record):
            raise RuntimeError(f"the recorder is already installed with (devices, record) = {_settings}")
        return
    if sys.modules.get("cupy") or _libcuda_is_loaded():
        raise RuntimeError("install the recorder before CuPy is imported or another libcuda is loaded")
    library = ctypes.CDLL(str(built_library()))
    library.recorder_configure(devices, record)
    library.recorder_counter.restype = ctypes.c_uint64
    for name in ("last_launch", "take_launches", "take_last_replay", "take_stream_events"):
        getattr(library, f"recorder_{name}").restype = ctypes.c_char_p
    redirect_cupy_runtime(library)
    _library, _settings = library, (devices, record)


def installed() -> bool:
    return _library is not None


def loaded_library() -> ctypes.CDLL:
    if _library is None:
        raise RuntimeError("the recorder is not installed")
    return _library


def set_attribute(attribute: int, value: int) -> int:
    """Override a `CUdevice_attribute` on every device. Returns the former value, to restore it with."""
    former: int = loaded_library().recorder_set_attribute(int(attribute), value)
    if former < 0:
        raise ValueError(f"there is no device attribute {attribute}")
    return former


def fail_next_launch(code: int) -> None:
    """Make the next launch of a kernel or a graph, or addition of a memset node, return this `CUresult`."""
    loaded_library().recorder_fail_next_launch(int(code))


@contextlib.contextmanager
def busy() -> Iterator[None]:
    """Meanwhile no event has fired, as if the device were still at work."""
    loaded_library().recorder_hold_events(1)
    try:
        yield
    finally:
        loaded_library().recorder_hold_events(0)


def _libcuda_is_loaded() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return True
