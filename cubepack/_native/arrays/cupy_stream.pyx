"""CuPy's current stream. Its function for that takes a third of a bound launch, all of it to find the
thread's table of streams, so that table is kept where it can be."""

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer

ctypedef intptr_t (*StreamOnDevice)(int) except? -1
ctypedef intptr_t (*StreamOnCurrentDevice)() except? -1

cdef enum:
    MADE_UP_STREAM = 0x7000_0000


cdef class CupyStream:
    """`capsule` is CuPy's C function, which may or may not take the device. `find_tables()` gives lists that
    may be the calling thread's table, and that last until the interpreter shuts down."""

    def __init__(self, capsule, bint takes_device, find_tables):
        self.function = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
        self.takes_device, self.find_tables = takes_device, find_tables

    @property
    def reads_table(self):
        """Whether this thread's launches do."""
        return has_table(self)

    cdef intptr_t ask_and_learn(self, int device) except? -1:
        cdef intptr_t stream = ask(self, device)  # which also sets up the thread's table
        if self.find_tables is not None and not Py_IsFinalizing():
            adopt_table(self, device)
        return stream


cdef inline intptr_t ask(CupyStream self, int device) except? -1:
    if self.takes_device:
        return (<StreamOnDevice>self.function)(device)
    return (<StreamOnCurrentDevice>self.function)()


cdef int adopt_table(CupyStream self, int device) except -1:
    """Takes the list that CuPy's function is seen to read. No Python code runs while an entry is changed."""
    cdef list table
    find_tables, self.find_tables = self.find_tables, None
    for table in find_tables():
        if device >= len(table) or type(table[device]) is not int:
            continue
        entry = table[device]
        try:
            table[device] = MADE_UP_STREAM
            if ask(self, device) == MADE_UP_STREAM:
                table[device] = 0
                self.default_stream = ask(self, device)
                self.table, self.thread = table, PyThreadState_Get().id
        finally:
            table[device] = entry
    return 0
