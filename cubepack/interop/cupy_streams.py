"""CuPy's current stream. Asking CuPy for it would take a quarter of a bound launch, so its own list is read."""

import functools
import gc
import threading
from importlib import import_module

from ..extras import cupy_module

_PER_THREAD_STREAM = 2


class CurrentStreams(threading.local):
    """Each thread's, by device."""

    def __init__(self) -> None:
        self._cuda = cupy_module().cuda

    def pointer(self, device: int) -> int:
        return int(self._cuda.get_current_stream(device).ptr)

    def table(self) -> list[int] | None:
        """The list of pointers that CuPy updates in place, or None if no list is seen to follow the stream."""
        if "_table" not in vars(self):
            self._table = self._find_table()
        return self._table

    def _find_table(self) -> list[int] | None:
        current, device = self._cuda.get_current_stream(), self._cuda.runtime.getDevice()
        current.use()  # changes nothing, but makes CuPy set up this thread's state
        fields = gc.get_referents(*(holder.tls for holder in _state_holders()))
        tables = [field for field in fields if type(field) is list and len(field) > device]
        try:
            for probe in (self._cuda.Stream.ptds, self._cuda.Stream.null):
                probe.use()
                tables = [table for table in tables if table[device] == probe.ptr]
        finally:
            current.use()
        return tables[0] if len(tables) == 1 else None


def default_stream() -> int:
    """What CuPy launches on when a table holds 0."""
    per_thread = import_module("cupy_backends.cuda.stream").get_default_stream_ptr() == _PER_THREAD_STREAM
    return _PER_THREAD_STREAM if per_thread else 0


@functools.cache
def _state_holders() -> list[threading.local]:
    """CuPy's thread-local has no name outside its C code. gevent's stand-in is per greenlet, and will not do."""
    return [
        holder
        for holder in gc.get_referrers(threading.local)
        if type(holder).__module__ == "_thread"
        and type(getattr(holder, "tls", None)).__module__ == "cupy_backends.cuda.stream"
    ]
