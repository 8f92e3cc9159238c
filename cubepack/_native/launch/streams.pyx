"""Streams: the default one, the tools' work on one, and a launch whose arrays belong to several or were lent."""

from .driver cimport RelaxedCapture, check, driver, is_capturing
from ..arrays.group cimport reader_of_class
from ..arrays.readers cimport Loan, Reader
from ..arrays.view cimport View, is_written

import sys
from collections import deque

cdef enum:
    EVENT_DISABLE_TIMING = 2
    NOT_READY = 600
    LEGACY_STREAM = 1  # another name for stream 0

cdef object in_flight = deque()  # each launch's loans, after the event that says when it has run
cdef list captured_loans = []  # held for good, since a graph may be replayed at any time
cdef dict modules = sys.modules
cdef Reader cupy_reader = None


cpdef intptr_t default_stream(int device) except? -1:
    """For a launch whose arrays name none: CuPy's current stream if the program has imported CuPy, and else 0."""
    global cupy_reader
    if cupy_reader is None:
        cupy = modules.get("cupy")
        if cupy is None or not hasattr(cupy, "ndarray"):  # another thread may be importing it
            return 0
        cupy_reader = <Reader?>reader_of_class(cupy.ndarray)
    return cupy_reader.stream(device)


cdef class Stream:
    """Work on a stream, whose context must be current. An address may be the host's or a device's."""

    def __cinit__(self, size_t handle, str who):
        self.handle, self.who = <void*>handle, who

    def is_capturing(self):
        return is_capturing(self.handle)

    def copy(self, size_t target, size_t source, size_t size):
        cdef int status
        with nogil:
            status = driver.cuMemcpyAsync(target, source, size, self.handle)
        check(status, self.who)

    def fill(self, size_t target, unsigned char byte, size_t size):
        cdef int status
        with nogil:
            status = driver.cuMemsetD8Async(target, byte, size, self.handle)
        check(status, self.who)

    def synchronize(self):
        cdef int status
        with nogil:
            status = driver.cuStreamSynchronize(self.handle)
        check(status, self.who)

    def seconds(self, enqueue):
        """How long the device takes over what `enqueue()` puts on this stream. It waits for that."""
        cdef void* start = NULL
        cdef void* stop = NULL
        cdef float milliseconds = 0
        cdef int status
        try:
            check(driver.cuEventCreate(&start, 0) or driver.cuEventCreate(&stop, 0), self.who)
            check(driver.cuEventRecord(start, self.handle), self.who)
            enqueue()
            with nogil:
                status = driver.cuEventRecord(stop, self.handle) or driver.cuEventSynchronize(stop)
            check(status or driver.cuEventElapsedTime(&milliseconds, start, stop), self.who)
        finally:
            if start != NULL:
                driver.cuEventDestroy_v2(start)
            if stop != NULL:
                driver.cuEventDestroy_v2(stop)
        return milliseconds / 1e3


cdef class StreamOrder:
    """The launch waits for every array's stream, and every such stream then waits for the launch.

    If an array that can change names no stream, only the host can keep its producer's next work from coming too soon.
    """

    cdef int before(self, const Arrays* arrays, int device, str who) except -1:
        cdef const View* view
        cdef int k
        self.who = who
        self.loans = []
        streams = []
        for k in range(arrays.count):
            view = &arrays.views[k]
            stream = None
            if view.loan != NULL:
                self.loans.append(<Loan>view.loan)
                stream = (<Loan>view.loan).stream
                self.host_waits |= view.writable and (<Loan>view.loan).unordered
            if stream is None:
                stream = (<Reader>view.reader).stream(device)
            streams.insert(0 if is_written(view) else len(streams), 0 if stream == LEGACY_STREAM else stream)
        streams = list(dict.fromkeys(streams))
        # Captured work does not run now, and may not wait for work that does.
        captured = [stream for stream in streams if is_capturing(<void*><size_t>stream)]
        self.capturing = bool(captured)
        first, *self.others = captured or streams
        self.stream = <void*><size_t>first
        for stream in self.others:
            wait_for(self.stream, <void*><size_t>stream, who)
        return 0

    cdef int after(self) except -1:
        for stream in self.others:
            wait_for(<void*><size_t>stream, self.stream, self.who)
        if self.capturing:
            captured_loans.extend(self.loans)
        elif self.host_waits:
            with RelaxedCapture():
                Stream(<size_t>self.stream, self.who).synchronize()
            return_finished_loans()
        elif self.loans:
            return_finished_loans()
            in_flight.append((<size_t>recorded_event(self.stream, self.who), self.loans))
        return 0


cdef void* recorded_event(void* stream, who) except NULL:
    cdef void* event = NULL
    cdef int status
    with nogil:
        status = driver.cuEventCreate(&event, EVENT_DISABLE_TIMING) or driver.cuEventRecord(event, stream)
        if status and event != NULL:
            driver.cuEventDestroy_v2(event)
    check(status, who)
    return event


cdef int wait_for(void* waiting, void* working, who) except -1:
    cdef void* event = recorded_event(working, who)
    cdef int status
    with nogil:
        status = driver.cuStreamWaitEvent(waiting, event, 0)
        driver.cuEventDestroy_v2(event)  # the driver keeps it until it has fired
    return check(status, who)


cdef int return_finished_loans() except -1:
    if not in_flight:
        return 0
    with RelaxedCapture():  # for the query, and for a producer that frees its memory
        while in_flight and driver.cuEventQuery(<void*><size_t>in_flight[0][0]) != NOT_READY:
            driver.cuEventDestroy_v2(<void*><size_t>in_flight.popleft()[0])
    return 0
