"""Opening the CUDA driver, its primary contexts, and the one place where its codes become exceptions."""

from ...errors import BackendError, LaunchError

cdef enum:
    RELAXED_CAPTURE = 2

cdef bint opened = False


cdef int raise_status(int status, who) except -1:
    raise LaunchError(f"{who}(): {status_text(status)}")


cdef str status_text(int status):
    cdef const char* name = NULL
    cdef const char* text = NULL
    driver.cuGetErrorName(status, &name)
    driver.cuGetErrorString(status, &text)
    if name == NULL or text == NULL:
        return f"CUDA error {status}"
    return f"{name.decode()}: {text.decode(errors='replace')}"


def open_driver():
    global opened
    cdef const char* problem
    cdef int status
    if not opened:
        problem = load_driver(&driver)
        if problem != NULL:
            raise BackendError(
                f"the CUDA driver could not be loaded ({problem.decode(errors='replace')}); "
                "install NVIDIA's driver, release 525 or later, or pass NumPy arrays to run on the CPU"
            )
        opened = True
    with nogil:
        status = driver.cuInit(0)
    if status:
        raise BackendError(
            f"the CUDA driver did not start ({status_text(status)}); it needs a GPU, "
            "and a process that was not forked after CUDA was first used"
        )


cdef class Context:
    """A device's primary context, which CuPy and torch use too. `with` makes it current for a while."""

    def __init__(self, int device):
        cdef int handle = 0, status
        open_driver()
        self.device = device
        with nogil:
            status = driver.cuDeviceGet(&handle, device)
            status = status or driver.cuDevicePrimaryCtxRetain(&self.handle, handle)
        if status:
            raise BackendError(f"CUDA device {device} cannot be used ({status_text(status)})")

    def __enter__(self):
        if not enter_context(self, "cuCtxPushCurrent"):  # `__exit__` always pops, so always push
            check(driver.cuCtxPushCurrent_v2(self.handle), "cuCtxPushCurrent")

    def __exit__(self, *exception):
        leave_context()

    def is_capturing(self, size_t stream):
        with self:
            return is_capturing(<void*>stream)


cdef class RelaxedCapture:
    """Under `with`, this thread may wait, query and free without breaking a capture on some other stream."""

    def __enter__(self):
        self.mode = RELAXED_CAPTURE
        driver.cuThreadExchangeStreamCaptureMode(&self.mode)

    def __exit__(self, *exception):
        driver.cuThreadExchangeStreamCaptureMode(&self.mode)


cdef void destroy_graph(void* source, void* executable) noexcept:
    """Either handle may be NULL. The collector can drop a graph in the midst of a capture, which must survive it."""
    cdef int mode = RELAXED_CAPTURE
    if source == NULL and executable == NULL:
        return
    driver.cuThreadExchangeStreamCaptureMode(&mode)
    if executable != NULL:
        driver.cuGraphExecDestroy(executable)
    if source != NULL:
        driver.cuGraphDestroy(source)
    driver.cuThreadExchangeStreamCaptureMode(&mode)
