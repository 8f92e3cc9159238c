"""Several bound launches in one trip: a CUDA graph where that is possible, and else a native loop."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from ..arrays.group cimport announce_writes, device_name
from .bound cimport BoundLaunch, Prepared, run_prepared
from .cuda cimport CudaExecutable
from .driver cimport Context, KernelNode, check, driver, enter_context, is_capturing, leave_context
from .executable cimport is_special
from ..values.numbers cimport Number, integer_of, read_number
from ..arrays.readers cimport Reader
from ..arrays.view cimport NO_DEVICE


cdef int64_t count_of(repeat) except -1:
    cdef Number number
    read_number(repeat, &number, "Batch(): repeat")
    if integer_of(&number, "Batch(): repeat") < 0:
        raise ValueError(f"Batch(): repeat is {repeat}, but cannot be negative")
    return number.integer


@cython.final
cdef class Batch:
    """Bound launches that run in order, `repeat` times over, when the batch is called."""

    cdef readonly tuple launches
    cdef readonly int64_t repeat
    cdef list prepared  # what the graph was last given
    cdef Graph graph  # None if the launches cannot be one
    cdef bint replaying  # an executable graph is for one thread at a time

    def __cinit__(self, launches, repeat=1):
        self.launches = tuple(launches)
        self.repeat = count_of(repeat)
        for launch in self.launches:
            if not isinstance(launch, BoundLaunch):
                raise TypeError(f"Batch() takes what bind() returns, not {type(launch).__name__}")
        self.prepared = [(<BoundLaunch>launch).current() for launch in self.launches]
        check_devices(self.prepared)
        self.graph = graph_for(self.prepared)

    def __len__(self):
        return len(self.launches)

    def __call__(self, repeat=None):
        cdef int64_t rounds = self.repeat if repeat is None else count_of(repeat)
        if self.replaying:
            run_in_turn([(<BoundLaunch>launch).current() for launch in self.launches], rounds)
            return
        self.replaying = True
        try:
            self.catch_up()
            if self.graph is None or not self.graph.replay(self.prepared, rounds):
                run_in_turn(self.prepared, rounds)
        finally:
            self.replaying = False

    cdef int catch_up(self) except -1:
        """Takes in what `update` has changed since the last call."""
        cdef Py_ssize_t k
        cdef list latest = None
        for k in range(len(self.launches)):
            prepared = (<BoundLaunch>self.launches[k]).current()
            if prepared is not self.prepared[k]:
                if latest is None:
                    latest = self.prepared.copy()
                latest[k] = prepared
        if latest is not None:
            check_devices(latest)
            graph, self.graph = self.graph, None  # a failure below must not leave it half updated
            if graph is None or not (<Graph>graph).update(self.prepared, latest):
                graph = graph_for(latest)
            self.graph = graph
            self.prepared = latest
        return 0


cdef int check_devices(list launches) except -1:
    cdef Prepared prepared
    cdef int device = NO_DEVICE
    for prepared in launches:
        if prepared.arrays.count and device != NO_DEVICE and prepared.arrays.device != device:
            raise ValueError(
                f"Batch(): one launch is on {device_name(device)}, "
                f"but another is on {device_name(prepared.arrays.device)}"
            )
        if prepared.arrays.count:
            device = prepared.arrays.device
    return 0


cdef int run_in_turn(list launches, int64_t rounds) except -1:
    cdef int64_t _
    for _ in range(rounds if launches else 0):
        for prepared in launches:
            run_prepared(<Prepared>prepared)
            PyErr_CheckSignals()
    return 0


cdef bint fits_graph(Prepared prepared, Prepared first) noexcept:
    if not isinstance(prepared.executable, CudaExecutable):
        return False
    cdef CudaExecutable executable = <CudaExecutable>prepared.executable
    return (
        executable.watch is None and executable.python_route_sizes is None and not is_special(prepared.launch)
        and not prepared.arrays.mixed and prepared.arrays.reader == first.arrays.reader != NULL
        and prepared.arrays.device == first.arrays.device
    )


cdef Graph graph_for(list launches):
    working = [prepared for prepared in launches if (<Prepared>prepared).executable is not None]
    if working and all([fits_graph(prepared, working[0]) for prepared in working]):
        return Graph(working[0])
    return None


cdef void describe_node(KernelNode* node, Prepared prepared) noexcept:
    memset(node, 0, sizeof(KernelNode))
    node.function = (<CudaExecutable>prepared.executable).function
    memcpy(node.grid, prepared.launch.grid, sizeof(node.grid))
    memcpy(node.block, prepared.launch.block, sizeof(node.block))
    node.shared_bytes, node.params = prepared.launch.shared_bytes, prepared.launch.params


@cython.final
cdef class Graph:
    """A chain of kernel nodes, built at the first replay: no stream is ever captured for it."""

    cdef Context context
    cdef Reader reader
    cdef void* source  # kept, since its nodes are how the executable's are named
    cdef void* executable
    cdef vector[void*] nodes  # by launch; NULL for one with nothing to do

    def __cinit__(self, Prepared first not None):
        self.context = (<CudaExecutable?>first.executable).context
        self.reader = <Reader>first.arrays.reader

    def __dealloc__(self):
        self.destroy()

    cdef void destroy(self) noexcept:
        if self.executable != NULL:
            driver.cuGraphExecDestroy(self.executable)
        if self.source != NULL:
            driver.cuGraphDestroy(self.source)
        self.source = self.executable = NULL
        self.nodes.clear()

    cdef int build(self, list launches) except -1:
        cdef Prepared prepared
        cdef KernelNode description
        cdef void* previous = NULL
        cdef void* node
        cdef int status
        self.destroy()
        check(driver.cuGraphCreate(&self.source, 0), "Batch")
        for prepared in launches:
            node = NULL
            if prepared.executable is not None:
                describe_node(&description, prepared)
                with nogil:
                    status = driver.cuGraphAddKernelNode_v2(
                        &node, self.source, &previous if previous != NULL else NULL, previous != NULL,
                        &description,
                    )
                check(status, prepared.executable.name)
                previous = node
            self.nodes.push_back(node)
        with nogil:
            status = driver.cuGraphInstantiateWithFlags(&self.executable, self.source, 0)
        return check(status, "Batch")

    cdef bint update(self, list old, list new) except -1:
        """Changes nodes in place. False if the new launches need another graph, or none."""
        cdef Prepared before, after
        cdef KernelNode description
        cdef Py_ssize_t k
        cdef int status
        if self.executable == NULL:
            return False
        cdef bint pushed = enter_context(self.context, "Batch")
        try:
            for k in range(len(new)):
                before, after = old[k], new[k]
                if after is before or (before.executable is None and after.executable is None):
                    continue
                if before.executable is None or not fits_graph(after, before):
                    return False
                describe_node(&description, after)
                with nogil:
                    status = driver.cuGraphExecKernelNodeSetParams_v2(
                        self.executable, self.nodes[k], &description
                    )
                if status:
                    return False
            return True
        finally:
            if pushed:
                leave_context()

    cdef bint replay(self, list launches, int64_t rounds) except -1:
        """False, with nothing launched, if the stream is capturing: a graph cannot be launched then."""
        cdef bint pushed = enter_context(self.context, "Batch")
        cdef void* stream
        cdef int64_t _
        cdef int status
        try:
            stream = <void*>self.reader.stream(self.context.device)
            if is_capturing(stream):
                return False
            if self.executable == NULL:
                self.build(launches)
            if rounds and not self.reader.stable:
                for prepared in launches:
                    announce_writes((<Prepared>prepared).arrays)
            for _ in range(rounds):
                with nogil:
                    status = driver.cuGraphLaunch(self.executable, stream)
                check(status, "Batch")
                PyErr_CheckSignals()
            return True
        finally:
            if pushed:
                leave_context()
