"""Green and regular contexts on the recording driver, made by the calls that torch and PyCUDA make."""

import contextlib
import ctypes
from collections.abc import Iterator

from .recorder.library import loaded_library

_DEFAULT_STREAM = _NON_BLOCKING = 1


def _made(function: str, *args: object) -> int:
    handle = ctypes.c_size_t()
    assert getattr(loaded_library(), function)(ctypes.byref(handle), *args) == 0
    return handle.value


def current_context() -> int:
    return _made("cuCtxGetCurrent")


class GreenContext:
    """Under `with` it is current, as between `set_context()` and `pop_context()` of torch's."""

    def __init__(self, device: int = 0) -> None:
        self._green = ctypes.c_size_t(_made("cuGreenCtxCreate", None, device, _DEFAULT_STREAM))
        self.handle = _made("cuCtxFromGreenCtx", self._green)

    def __enter__(self) -> None:
        assert loaded_library().cuCtxPushCurrent_v2(ctypes.c_size_t(self.handle)) == 0

    def __exit__(self, *exception: object) -> None:
        assert _made("cuCtxPopCurrent_v2") == self.handle

    def new_stream(self) -> int:
        return _made("cuGreenCtxStreamCreate", self._green, _NON_BLOCKING, 0)

    def destroy(self) -> None:
        assert loaded_library().cuGreenCtxDestroy(self._green) == 0


@contextlib.contextmanager
def regular_context(device: int = 0) -> Iterator[None]:
    """Makes one current that shares no module with the primary context, as PyCUDA does."""
    handle = _made("cuCtxCreate_v2", 0, device)
    try:
        yield
    finally:
        assert _made("cuCtxPopCurrent_v2") == handle
