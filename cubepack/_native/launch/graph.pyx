"""A batch as a CUDA graph."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from ..arrays.group cimport announce_writes
from ..arrays.readers cimport Reader
from .bound cimport Prepared
from .driver cimport KernelNode, check, destroy_graph, driver, enter_context, is_capturing, leave_context


cdef struct NodeUpdate:
    void* node
    KernelNode description


cdef Replay graph_for(Context context, list launches):
    working = [prepared for prepared in launches if has_work(<Prepared>prepared)]
    cdef PyObject* reader = (<Prepared>working[0]).arrays.reader
    if reader == NULL:
        return None
    cdef Graph graph = Graph(context, <Reader>reader)
    return graph if all([graph.takes(<Prepared>prepared) for prepared in working]) else None


cdef inline bint has_work(Prepared prepared) noexcept:
    return prepared.executable is not None or prepared.arrays.needs


cdef void describe_node(KernelNode* node, Prepared prepared) noexcept:
    memset(node, 0, sizeof(KernelNode))
    node.function = prepared.executable.replay_handle(prepared.launch)
    memcpy(node.grid, prepared.launch.grid, sizeof(node.grid))
    memcpy(node.block, prepared.launch.block, sizeof(node.block))
    node.shared_bytes, node.params = prepared.launch.shared_bytes, prepared.launch.params


@cython.final
cdef class Graph(Replay):
    """A chain of kernel nodes, built at the first replay: no stream is ever captured for it."""

    cdef Context context
    cdef Reader reader
    cdef void* source  # kept, since its nodes are how the executable's are named
    cdef void* executable
    cdef vector[void*] nodes  # by launch; NULL for one with nothing to do

    def __cinit__(self, Context context not None, Reader reader not None):
        self.context, self.reader = context, reader

    def __dealloc__(self):
        self.destroy()

    cdef void destroy(self) noexcept:
        destroy_graph(self.source, self.executable)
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

    cdef bint takes(self, Prepared prepared) noexcept:
        return (
            prepared.arrays.reader == <PyObject*>self.reader and not prepared.arrays.mixed
            and prepared.arrays.device == self.context.device and not prepared.arrays.needs
            and prepared.executable.replay_handle(prepared.launch) != NULL
        )

    cdef bint update(self, list old, list new) except -1:
        """Changes nodes in place."""
        cdef Prepared after
        cdef vector[NodeUpdate] updates
        cdef NodeUpdate change
        cdef Py_ssize_t k
        cdef int status = 0
        if self.executable == NULL:
            return False
        for k in range(len(new)):
            after, change.node = <Prepared>new[k], self.nodes[k]
            if after is old[k] or (change.node == NULL and not has_work(after)):
                continue
            if change.node == NULL or after.executable is None or not self.takes(after):
                return False
            describe_node(&change.description, after)
            updates.push_back(change)
        cdef bint pushed = enter_context(self.context, "Batch")
        with nogil:
            for change in updates:
                status = status or driver.cuGraphExecKernelNodeSetParams_v2(
                    self.executable, change.node, &change.description
                )
        if pushed:
            leave_context()
        return status == 0

    cdef bint run(self, list launches, int64_t rounds) except -1:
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
