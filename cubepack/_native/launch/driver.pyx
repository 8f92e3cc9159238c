"""Opening the CUDA driver, its devices and their contexts, and the one place where its codes become exceptions."""

from ...errors import BackendError, LaunchError

cdef enum:
    RELAXED_CAPTURE = 2

# CUpointer_attribute, and CUmemorytype
cdef enum:
    MEMORY_TYPE = 2
    DEVICE_ORDINAL = 9
    HOST_MEMORY = 1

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


def driver_version():
    """Such as 12040, for a driver that supports CUDA 12.4."""
    cdef int version = 0
    open_driver()
    check(driver.cuDriverGetVersion(&version), "cuDriverGetVersion")
    return version


def device_count():
    cdef int count = 0
    open_driver()
    check(driver.cuDeviceGetCount(&count), "cuDeviceGetCount")
    return count


def current_device(int otherwise=0):
    """That of this thread's context, which is how CuPy and torch set theirs. The driver must be open."""
    cdef int device
    return device if opened and driver.cuCtxGetDevice(&device) == 0 else otherwise


def device_holding(size_t pointer):
    """None unless it is CUDA's memory. Pinned host memory is on every device, and so counts as the current one's."""
    cdef int attributes[2]
    cdef void* answers[2]
    cdef int memory_type = 0, device = 0
    attributes[0], attributes[1] = MEMORY_TYPE, DEVICE_ORDINAL
    answers[0] = &memory_type
    answers[1] = &device
    open_driver()
    check(driver.cuPointerGetAttributes(2, attributes, answers, pointer), "cuPointerGetAttributes")
    return None if not memory_type else current_device() if memory_type == HOST_MEMORY else device


cdef bint switch_context(Context context, void* current, who) except -1:
    cdef int device
    # A green context shares its primary context's modules and memory, but has a stream 0 of its own.
    if current != NULL and driver.cuCtxGetDevice(&device) == 0 and device == context.device and is_green(NULL):
        return False
    check(driver.cuCtxPushCurrent_v2(context.handle), who)
    # A thread with no context is on device 0, and keeps that one, as it would after a call to the runtime.
    # CuPy notes once for each thread that the context is there, and we may call it meanwhile.
    return current != NULL or context.device != 0


cdef class Context:
    """A device's primary context, which CuPy, torch and JAX use too. Under `with`, streams mean what they do to a
    launch: it is current, or else the green context of this device that already was."""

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
        cdef void* current = NULL
        if not enter_context(self, "cuCtxPushCurrent"):  # `__exit__` always pops, so always push
            driver.cuCtxGetCurrent(&current)
            check(driver.cuCtxPushCurrent_v2(current), "cuCtxPushCurrent")

    def __exit__(self, *exception):
        leave_context()

    def is_capturing(self, size_t stream):
        with self:
            return is_capturing(<void*>stream)

    def attribute(self, int number):
        """Of the device, by CUdevice_attribute."""
        cdef int value = 0
        check(driver.cuDeviceGetAttribute(&value, number, self.device), "cuDeviceGetAttribute")
        return value

    def device_name(self):
        cdef char name[256]
        check(driver.cuDeviceGetName(name, sizeof(name), self.device), "cuDeviceGetName")
        return (<bytes>name).decode(errors="replace")

    def synchronize(self, str who):
        """Waits for all work on the device, that of its green contexts too."""
        cdef int status
        check(driver.cuCtxPushCurrent_v2(self.handle), who)
        with nogil:
            status = driver.cuCtxSynchronize()
        leave_context()
        check(status, who)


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
