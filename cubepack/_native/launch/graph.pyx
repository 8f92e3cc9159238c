"""A batch as a CUDA graph."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy, memset
from libcpp.vector cimport vector

from ..arrays.group cimport Arrays, announce_writes
from ..arrays.readers cimport Reader
from ..arrays.view cimport View
from .bound cimport Prepared, own_workspaces
from .driver cimport (
    GraphEdge,
    KernelNode,
    MemsetNode,
    check,
    destroy_graph,
    driver,
    enter_context,
    is_capturing,
    is_green,
    leave_context,
)
from .executable cimport is_replayable

cdef enum:
    NOT_SUPPORTED = 801
    PROGRAMMATIC_PORT = 1
    PROGRAMMATIC_DEPENDENCY = 1
    PER_THREAD_STREAM = 2  # one handle, but another stream in each thread

# A kernel, or the clearing of an array ahead of one. The description that is not in use holds zeros.
cdef struct Node:
    void* handle
    PyObject* name  # of the kernel; NULL if the node clears
    bint starts_early  # before the kernel ahead of it has ended
    KernelNode kernel
    MemsetNode clearing


cdef Replay graph_for(Context context, list launches):
    working = [prepared for prepared in launches if has_work(<Prepared>prepared)]
    cdef PyObject* reader = (<Prepared>working[0]).arrays.reader
    if reader == NULL:
        return None
    cdef Graph graph = Graph(context, <Reader>reader)
    return graph if all([graph.takes(<Prepared>prepared) for prepared in working]) else None


cdef inline bint has_work(Prepared prepared) noexcept:
    return prepared.executable is not None or prepared.arrays.needs


cdef bint clears_whole_ranges(const Arrays* arrays) noexcept:
    """A node clears a range of bytes, but a torch output can be given gaps after it was allocated."""
    cdef int k
    for k in range(arrays.count if arrays.needs else 0):
        if arrays.views[k].cleared and arrays.views[k].span != arrays.views[k].size:
            return False
    return True


cdef int describe_nodes(vector[Node]& nodes, Prepared prepared) except -1:
    """Appends one for each array that the launch clears, and then one for its kernel."""
    cdef const View* view
    cdef Node node
    cdef int k
    for k in range(prepared.arrays.count if prepared.arrays.needs else 0):
        view = &prepared.arrays.views[k]
        if view.cleared:
            memset(&node, 0, sizeof(Node))
            node.clearing.start, node.clearing.width = view.start, view.stop - view.start
            node.clearing.element_bytes = node.clearing.height = 1
            nodes.push_back(node)
    if prepared.executable is not None:
        memset(&node, 0, sizeof(Node))
        node.name = <PyObject*>prepared.executable.name
        node.kernel.function = prepared.executable.replay_handle(prepared.launch)
        memcpy(node.kernel.grid, prepared.launch.grid, sizeof(node.kernel.grid))
        memcpy(node.kernel.block, prepared.launch.block, sizeof(node.kernel.block))
        node.kernel.shared_bytes, node.kernel.params = prepared.launch.shared_bytes, prepared.launch.params
        node.starts_early = (
            prepared.launch.pdl and prepared.executable.starts_early and driver.cuGraphAddDependencies_v2 != NULL
            and not nodes.empty() and nodes.back().name != NULL  # such an edge joins only kernels
        )
        nodes.push_back(node)
    return 0


cdef int announce_rounds(list launches, int64_t rounds) except -1:
    """Tells the arrays' library of the writes, and leaves the clearing to the graph's nodes.

    What autograd records in one round may reach an earlier launch in the next, and so on through them all.
    """
    cdef Arrays uncleared
    cdef bint recorded
    cdef int64_t _
    for _ in range(min(rounds, len(launches))):
        recorded = False
        for prepared in launches:
            uncleared = (<Prepared>prepared).arrays[0]
            uncleared.needs = 0
            recorded |= announce_writes(&uncleared)
        if not recorded:
            break
    return 0


@cython.final
cdef class Graph(Replay):
    """A chain of kernel and memset nodes, built at the first replay: no stream is ever captured for it.

    Its reductions keep their workspaces from one replay to the next, which the driver runs in turn. But a library
    hands freed memory to the next work on the stream that allocated it, so a replay on another stream takes new ones.
    """

    cdef Context context
    cdef Reader reader
    cdef void* source  # kept, since its nodes are how the executable's are named
    cdef void* executable
    cdef vector[Node] nodes
    cdef list launches  # that the nodes describe, and point into
    cdef dict copies  # of those that need a workspace, each with one of this graph's own
    cdef tuple home  # the stream, and for the per-thread stream the thread, where the workspaces were allocated
    cdef bint up_to_date, unsupported

    def __cinit__(self, Context context not None, Reader reader not None):
        self.context, self.reader, self.copies = context, reader, {}

    def __dealloc__(self):
        self.destroy()

    cdef void destroy(self) noexcept:
        destroy_graph(self.source, self.executable)
        self.source = self.executable = NULL
        self.nodes.clear()

    cdef bint takes(self, Prepared prepared) noexcept:
        return not has_work(prepared) or (
            prepared.arrays.reader == <PyObject*>self.reader and not prepared.arrays.mixed
            and prepared.arrays.device == self.context.device and clears_whole_ranges(prepared.arrays)
            and (prepared.executable is None or prepared.executable.replay_handle(prepared.launch) != NULL)
        )

    cdef bint update(self, list old, list new) except -1:
        """The nodes change at the next replay, which knows the stream, and is not being captured."""
        cdef Py_ssize_t k
        self.up_to_date = False
        for k in range(len(new)):
            if new[k] is not old[k] and not self.takes(<Prepared>new[k]):
                return False
        return True

    cdef bint run(self, list launches, int64_t rounds) except -1:
        """False, with nothing launched, if the stream is capturing, where a graph cannot be launched, or is a green
        context's: a node runs in the context where it was made, whatever the stream."""
        for prepared in launches:  # another of a kernel's variants may have taken over its variables
            if (<Prepared>prepared).executable is not None and not is_replayable((<Prepared>prepared).executable):
                return False
        cdef bint pushed = enter_context(self.context, "Batch")
        cdef void* stream
        cdef int64_t _
        cdef int status
        try:
            stream = <void*>self.reader.stream(self.context.device)
            if self.unsupported or is_capturing(stream) or is_green(stream):
                return False
            if not self.up_to_date or (self.copies and self.home != home_of(stream)):
                if not self.catch_up(launches, home_of(stream)):
                    return False
            if not self.reader.stable:
                announce_rounds(launches, rounds)
            for _ in range(rounds):
                with nogil:
                    status = driver.cuGraphLaunch(self.executable, stream)
                check(status, "Batch")
                PyErr_CheckSignals()
            return True
        finally:
            if pushed:
                leave_context()

    cdef bint catch_up(self, list launches, tuple home) except -1:
        """Makes the nodes describe these launches. False if they cannot."""
        cdef vector[Node] nodes
        cdef dict copies = own_workspaces(launches, self.copies if home == self.home else {})
        self.up_to_date = False
        for copy in copies.values():
            if not self.takes(<Prepared>copy):  # it has read its arrays again
                return False
        nodes.reserve(self.nodes.size())
        for prepared in launches:
            describe_nodes(nodes, <Prepared>(copies.get(prepared, prepared) if copies else prepared))
        if nodes.empty() or not (self.change_in_place(nodes) or self.build(nodes)):
            return False
        self.nodes.swap(nodes)
        self.launches, self.copies, self.home, self.up_to_date = launches, copies, home, True
        return True

    cdef bint change_in_place(self, vector[Node]& nodes) noexcept:
        """False if the graph must be built again. The driver may refuse a clearing of another size, for one."""
        cdef const Node* old
        cdef Node* new
        cdef size_t k
        cdef int status = 0
        if nodes.size() != self.nodes.size():
            return False
        with nogil:
            for k in range(nodes.size()):
                old, new = &self.nodes[k], &nodes[k]
                new.handle = old.handle
                if status or (new.name == NULL) != (old.name == NULL) or new.starts_early != old.starts_early:
                    return False
                # A Prepared never changes, so a node with the same `params` address has the same bytes.
                if memcmp(&new.kernel, &old.kernel, sizeof(KernelNode)):
                    status = driver.cuGraphExecKernelNodeSetParams_v2(self.executable, new.handle, &new.kernel)
                elif memcmp(&new.clearing, &old.clearing, sizeof(MemsetNode)):
                    status = driver.cuGraphExecMemsetNodeSetParams(
                        self.executable, new.handle, &new.clearing, self.context.handle
                    )
        return status == 0

    cdef bint build(self, vector[Node]& nodes) except -1:
        """False if the driver has no such nodes, which leaves the batch to plain launches."""
        cdef Node* node
        cdef void** previous = NULL
        cdef size_t k
        cdef int status
        self.destroy()
        check(driver.cuGraphCreate(&self.source, 0), "Batch")
        for k in range(nodes.size()):
            node = &nodes[k]
            with nogil:
                if node.starts_early:
                    status = add_early_node(self.source, node, previous)
                elif node.name != NULL:
                    status = driver.cuGraphAddKernelNode_v2(&node.handle, self.source, previous, k > 0, &node.kernel)
                else:
                    status = driver.cuGraphAddMemsetNode(
                        &node.handle, self.source, previous, k > 0, &node.clearing, self.context.handle
                    )
            if status == NOT_SUPPORTED:
                self.unsupported = True
                return False
            check(status, "Batch" if node.name == NULL else <object>node.name)
            previous = &node.handle
        with nogil:
            status = driver.cuGraphInstantiateWithFlags(&self.executable, self.source, 0)
        check(status, "Batch")
        return True


cdef int add_early_node(void* graph, Node* node, void** previous) noexcept nogil:
    cdef GraphEdge edge
    memset(&edge, 0, sizeof(edge))
    edge.from_port, edge.type = PROGRAMMATIC_PORT, PROGRAMMATIC_DEPENDENCY
    cdef int status = driver.cuGraphAddKernelNode_v2(&node.handle, graph, NULL, 0, &node.kernel)
    return status or driver.cuGraphAddDependencies_v2(graph, previous, &node.handle, &edge, 1)


cdef inline tuple home_of(void* stream):
    return <size_t>stream, PyThread_get_thread_ident() if <size_t>stream == PER_THREAD_STREAM else 0
