"""Loading code on a device, and finding its kernels and variables.

All of it happens in the primary context, which outlasts the green contexts that share its modules.
"""

cimport cython

from .driver cimport Context, check, driver, leave_context, status_text

from ...errors import BackendError, LaunchError

cdef enum:
    INVALID_VALUE = 1
    NOT_FOUND = 500


@cython.final
cdef class Module:
    """A cubin, a fatbin or PTX. It is never unloaded, since a graph may use it."""

    cdef readonly Context context
    cdef readonly size_t handle

    def __cinit__(self, Context context not None, bytes image not None, str who):
        cdef const char* code = image  # with the NUL after it that PTX needs
        cdef int status
        self.context = context
        check(driver.cuCtxPushCurrent_v2(context.handle), who)
        with nogil:
            status = driver.cuModuleLoadData(<void**>&self.handle, code)
        leave_context()
        if status:
            raise LaunchError(f"{who}() could not be loaded on CUDA device {context.device}: {status_text(status)}")

    def function(self, str symbol):
        """None if it has no such kernel."""
        cdef Function function = Function.__new__(Function)
        cdef bytes encoded = symbol.encode()
        cdef const char* name = encoded
        cdef int status
        function.context, function.symbol = self.context, symbol
        check(driver.cuCtxPushCurrent_v2(self.context.handle), symbol)
        with nogil:  # a driver that loads lazily does so now
            status = driver.cuModuleGetFunction(<void**>&function.handle, <void*>self.handle, name)
        leave_context()
        if status == NOT_FOUND or "\0" in symbol:
            return None
        check(status, symbol)
        return function

    def variable(self, str symbol):
        """Its address and size, or None if it has no such variable."""
        cdef bytes encoded = symbol.encode()
        cdef const char* name = encoded
        cdef size_t address = 0, size = 0
        cdef int status
        check(driver.cuCtxPushCurrent_v2(self.context.handle), "get_global")
        with nogil:
            status = driver.cuModuleGetGlobal_v2(&address, &size, <void*>self.handle, name)
        leave_context()
        if status == NOT_FOUND or "\0" in symbol:
            return None
        check(status, "get_global")
        return address, size


@cython.final
cdef class Function:
    """A kernel of a Module. Attributes go by CUfunction_attribute."""

    cdef Context context
    cdef readonly size_t handle
    cdef str symbol

    def __init__(self):
        raise TypeError("a Function comes from a Module")

    cdef int enter(self) except -1:
        return check(driver.cuCtxPushCurrent_v2((<Context?>self.context).handle), self.symbol)

    cdef int leave(self, int status) except -1:
        leave_context()
        return check(status, self.symbol)

    def attribute(self, int number):
        cdef int value = 0
        self.enter()
        self.leave(driver.cuFuncGetAttribute(&value, number, <void*>self.handle))
        return value

    def set_attribute(self, int number, int value):
        self.enter()
        self.leave(driver.cuFuncSetAttribute(<void*>self.handle, number, value))

    def blocks_per_multiprocessor(self, int threads, size_t shared_bytes):
        cdef int blocks = 0
        self.enter()
        self.leave(
            driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, <void*>self.handle, threads, shared_bytes)
        )
        return blocks

    def parameter_sizes(self):
        cdef size_t offset, size = 0
        cdef int status = 0
        if driver.cuFuncGetParamInfo == NULL:
            raise BackendError(
                f"{self.symbol}(): checking the arguments of a kernel from a file needs driver 550 (CUDA 12.4)"
            )
        sizes = []
        while True:
            self.enter()
            status = driver.cuFuncGetParamInfo(<void*>self.handle, len(sizes), &offset, &size)
            self.leave(0 if status == INVALID_VALUE else status)
            if status:  # past the last
                return tuple(sizes)
            sizes.append(size)
