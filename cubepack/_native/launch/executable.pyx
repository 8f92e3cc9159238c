"""What a back end gives the launcher: compiled code, loaded and ready to run."""

cimport cython

from ..arrays.group cimport announce_writes
from ..arrays.readers cimport Reader
from ..arrays.view cimport HOST, View, is_written, words_of
from ..values.dtypes cimport item_size
from ..values.limits cimport MAX_THREADS

from contextvars import ContextVar

cdef object innermost = ContextVar("cubepack_interception", default=None)
cdef object everywhere = None


cdef class Replay:
    """A batch's launches in a form that the back end starts as a whole."""

    cdef bint run(self, list launches, int64_t rounds) except -1:
        raise NotImplementedError

    cdef bint update(self, list old, list new) except -1:
        raise NotImplementedError


cdef class Executable:
    """Back ends subclass this in Python for the cold decisions.

    `allow(threads, shared_bytes, cluster, cooperative)` readies or refuses a launch that is out of the ordinary.
    `cluster` counts its blocks, and is 0 if there is none.
    `watch(stream)`, if set, gives a context manager that surrounds each launch.
    """

    def __cinit__(self):
        self.threads_ready = MAX_THREADS

    def borrow(self, variables):
        """For good, since a launch with no GIL may be reading them. Each is (own address, home address, size)."""
        if self.borrowed.empty():
            for own, home, size in variables:
                self.borrowed.push_back(Borrowed(own, home, size))

    cdef int run(self, const Launch* launch, const Arrays* arrays) except -1:
        raise NotImplementedError

    cdef int admit(self, const Launch* launch) except -1:
        self.allow(block_size(launch), launch.shared_bytes, cluster_size(launch), launch.cooperative)
        return 0

    cdef Replay replay_for(self, list launches):
        return None

    cdef void* replay_handle(self, const Launch* launch) noexcept:
        return NULL


cdef int tell_of(Executable executable) except -1:
    (<object>observer).see_executable(executable)
    return 0


@cython.final
cdef class InterceptedLaunch:
    """A launch that is checked and packed. Its addresses hold only until the interceptor returns."""

    cdef readonly Executable executable
    cdef readonly size_t params  # the address of one pointer to each parameter's bytes
    cdef readonly tuple grid, block
    cdef readonly int64_t shared_bytes
    cdef readonly tuple cluster  # zeros if there is none
    cdef readonly bint cooperative, pdl
    cdef readonly list arrays  # a dict for each, with the fields of the sanitizer's `Argument`
    cdef readonly set streams


@cython.final
cdef class Interception:
    """While it is open, the launches of this thread or task go to `interceptor` and not to their back end.

    That is called with an `InterceptedLaunch`.
    """

    cdef object interceptor, token
    cdef Interception outer

    def __init__(self, interceptor):
        self.interceptor = interceptor

    def __enter__(self):
        global open_interceptions
        if self.token is not None:
            raise RuntimeError("this block is already open; call sanitize() once for each `with`")
        self.outer = innermost.get()
        self.token = innermost.set(self)
        open_interceptions += 1

    def __exit__(self, *exception):
        global open_interceptions
        token, self.token = self.token, None
        if token is not None:
            open_interceptions -= 1
            innermost.reset(token)


def intercept_everywhere(interceptor):
    """For good, and in every thread."""
    global everywhere, open_interceptions
    everywhere = interceptor
    open_interceptions += 1


def launches_are_intercepted():
    return is_intercepted()


cdef current_interceptor():
    cdef Interception block = innermost.get()
    while block is not None and block.token is None:  # a task may outlive the block that it was started in
        block = block.outer
    return everywhere if block is None else block.interceptor


cdef int submit_with_care(Executable executable, const Launch* launch, const Arrays* arrays) except -1:
    if arrays.unstable:
        announce_writes(arrays)
    interceptor = current_interceptor() if open_interceptions else None
    if interceptor is None:
        return executable.run(launch, arrays)
    cdef InterceptedLaunch described = InterceptedLaunch.__new__(InterceptedLaunch)
    described.executable, described.params = executable, <size_t>launch.params
    described.grid = launch.grid[0], launch.grid[1], launch.grid[2]
    described.block = launch.block[0], launch.block[1], launch.block[2]
    described.cluster = tuple([launch.cluster[d] if launch.cluster[0] else 0 for d in range(3)])
    described.shared_bytes, described.cooperative, described.pdl = launch.shared_bytes, launch.cooperative, launch.pdl
    described.arrays, described.streams = described_views(arrays), streams_of(arrays)
    (<Arrays*>arrays).unwritten = 0
    interceptor(described)
    return 0


cdef list described_views(const Arrays* arrays):
    cdef const View* view
    cdef int k
    described = []
    for k in range(arrays.count):
        view = &arrays.views[k]
        if view.label != NULL:  # else it stands for a raw launch's stream
            described.append({
                "name": (<str>view.label).rpartition("(): ")[2],
                "source": <object>view.source,
                "pointer": <size_t>view.pointer,
                "shape": words_of(view.shape, view.rank),
                "strides": tuple([stride * item_size(view.code) for stride in words_of(view.strides, view.rank)]),
                "item_size": item_size(view.code),
                "writable": view.writable,
                "is_input": not is_written(view),
                "unwritten": k < 32 and arrays.unwritten >> k & 1 != 0,
            })
    return described


cdef set streams_of(const Arrays* arrays):
    cdef int k
    streams = set()
    if arrays.count and arrays.device > HOST:
        streams.add((<Reader>arrays.reader).stream(arrays.device))
        for k in range(arrays.count):
            streams.add((<Reader>arrays.views[k].reader).stream(arrays.device))
    return streams
