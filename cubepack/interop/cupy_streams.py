"""Finding CuPy's private routes to its current stream."""

import functools
import gc
import os
import threading
from importlib import import_module

from .._native.arrays.cupy_stream import CupyStream

_MODULE = "cupy_backends.cuda.stream"


@functools.cache
def cupy_stream() -> CupyStream | None:
    """None if CuPy exports no function with a known signature."""
    exported = getattr(import_module(_MODULE), "__pyx_capi__", {})
    for name, signature, takes_device in (
        ("get_stream_ptr", '"intptr_t (int)"', True),
        ("get_current_stream_ptr", '"intptr_t (void)"', False),
    ):
        if signature in repr(exported.get(name)):
            return CupyStream(exported[name], takes_device, _main_thread_tables)
    return None


def _main_thread_tables() -> list[list[int]]:
    # Any other thread loses its state as it ends, and may still launch from a finalizer.
    if threading.get_native_id() != os.getpid():
        return []
    # CuPy's thread-local has no name outside its C code. gevent's stand-in is per greenlet, and will not do.
    holders = [holder for holder in gc.get_referrers(threading.local) if type(holder).__module__ == "_thread"]
    states = [state for holder in holders if type(state := getattr(holder, "tls", None)).__module__ == _MODULE]
    return [field for field in gc.get_referents(*states) if type(field) is list]
