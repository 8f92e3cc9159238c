"""The kernel object: its launch options, and a call on the stack."""

from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM

from ..arrays.group cimport allocate, announce_writes
from ..launch.bound cimport bind_prepared
from ..launch.executable cimport Executable, is_empty, submit
from ..launch.geometry cimport read_extents, read_plain_extents
from ..launch.vectorcall cimport PySequence_Fast_ITEMS, PyVectorcall_NARGS, enable_vectorcall
from ..values.arithmetic cimport alloca, likely
from ..values.info cimport is_wide
from .executor cimport execute
from .foreach cimport run_foreach
from .frame cimport AUTOMATIC, EXACT_BOUND, FORCE_U32, FORCE_U64, NO_BOUND, ROUNDED_BOUND, Call
from .outputs cimport outputs_of
from .prepared cimport PreparedCall, start_prepared
from .recipe cimport CHECKED, PDL, Variant
from .signature cimport finish_call, start_call


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject* instance)

cdef enum:
    STACK_BYTES = 65536  # a call with more arrays than fit, about 50, borrows from the heap


cdef class Dispatcher(FastCallable):
    """A signature with launch options. `cubepack.Kernel` adds the cold methods."""

    def __cinit__(self):
        self.vectorcall = call_kernel

    def _configure(self, Signature signature not None, dict settings, grid, block, cluster, address_type,
                   bint checked, bint cooperative, bint pdl, bint knows_block, bint has_min_blocks):
        if self._signature is not None:
            raise TypeError("a kernel cannot be initialized twice")
        self.expressions = grid, block, cluster
        self.options.has_grid, self.options.has_cluster = grid is not None, cluster is not None
        read_extents(&self.options.grid, 1 if grid is None else grid, signature.name, "grid")
        read_extents(&self.options.block, block, signature.name, "block")
        read_extents(&self.options.cluster, 1 if cluster is None else cluster, signature.name, "cluster")
        if address_type is None:
            self.options.address = AUTOMATIC
        else:
            self.options.address = FORCE_U64 if is_wide(address_type) else FORCE_U32
        self.options.cooperative, self.options.pdl = cooperative, pdl
        self.options.form = CHECKED * checked | PDL * pdl
        self.options.bound = EXACT_BOUND if has_min_blocks else ROUNDED_BOUND if knows_block else NO_BOUND
        self._signature, self._settings = signature, settings

    def _steer(self, Steering steering not None):
        if self._steering is not None:
            raise TypeError("a kernel cannot be initialized twice")
        self._steering, self.options.steering = steering, <PyObject*>steering

    def __getitem__(self, geometry):
        """`k[grid, block]` is `k.using(grid=grid, block=block)`."""
        if type(geometry) is not tuple or len(<tuple>geometry) != 2:
            raise TypeError(f"{signature_of(self).name}[grid, block] takes a grid and a block")
        if self.twin is not None and same_pair(self.twin._geometry, <tuple>geometry):
            return self.twin
        return with_geometry(self, <tuple>geometry)

    def bind(self, /, *args, **kwargs):
        """Checks, compiles and packs now. Calling the result launches: `step = k.bind(x, out); step()`."""
        cdef PreparedCall prepared = self._prepare(args, kwargs, False)
        prepared.load()
        return bind_prepared(prepared)

    def foreach(self, /, *args, **kwargs):
        """Calls an elementwise kernel on each member of some lists, in few launches: `axpy.foreach(2, xs, ys)`.

        An argument that is not a list goes to every call. Outputs that a call returns come back as lists.
        """
        return run_foreach(signature_of(self), &self.options, args, kwargs)

    def _prepare(self, tuple args, dict kwargs, bint ahead):
        cdef PreparedCall prepared = start_prepared(signature_of(self), self, &self.options)
        cdef tuple names = tuple(kwargs), values = args + tuple(kwargs.values())
        prepared.signature.gather(prepared.call.leaves, PySequence_Fast_ITEMS(values), len(args), <PyObject*>names)
        prepared.complete(ahead)
        return prepared


enable_vectorcall(Dispatcher)


cdef inline bint same_pair(tuple a, tuple b) noexcept:
    return PyTuple_GET_ITEM(a, 0) == PyTuple_GET_ITEM(b, 0) and PyTuple_GET_ITEM(a, 1) == PyTuple_GET_ITEM(b, 1)


cdef with_geometry(Dispatcher kernel, tuple geometry):
    cdef PyObject* grid = PyTuple_GET_ITEM(geometry, 0)
    cdef PyObject* block = PyTuple_GET_ITEM(geometry, 1)
    cdef Dispatcher twin = spare_twin(kernel)
    twin.options.known_block.threads = 0
    if read_plain_extents(&twin.options.grid, grid) and read_plain_extents(&twin.options.block, block):
        twin._geometry = geometry
        return twin
    kernel.twin = None
    return kernel.using(grid=<object>grid, block=<object>block)


cdef inline Dispatcher spare_twin(Dispatcher kernel):
    """Reuses the last one if nobody else holds it, as after `k[grid, block](...)`: a new one costs far more."""
    if kernel.twin is not None and Py_REFCNT(<PyObject*>kernel.twin) == 1:
        return kernel.twin
    return new_twin(kernel)


cdef Dispatcher new_twin(Dispatcher kernel):
    if signature_of(kernel).walk.sets_geometry:
        raise TypeError(f"{kernel._signature.name}() is a reduction, which chooses its own grid and block")
    cdef Dispatcher twin = <Dispatcher?>type(kernel).__new__(type(kernel))
    twin._signature, twin._settings = signature_of(kernel), kernel._settings
    twin.options, twin.expressions, twin._steering = kernel.options, kernel.expressions, kernel._steering
    twin.options.has_grid = True
    kernel.twin = twin
    return twin


cdef inline Signature signature_of(Dispatcher kernel):
    if kernel._signature is None:
        raise TypeError("this kernel was never initialized")
    return kernel._signature


cdef call_kernel(PyObject* self, PyObject** args, size_t count, PyObject* keywords):
    cdef PyObject* signature = <PyObject*>(<Dispatcher>self)._signature  # it is set only once
    if signature == <PyObject*>None:
        signature_of(<Dispatcher>self)
    cdef const Options* options = &(<Dispatcher>self).options
    cdef size_t size = (<Signature>signature).frame_bytes
    cdef Py_ssize_t given = PyVectorcall_NARGS(count)
    cdef bint is_plain = given == (<Signature>signature).plain_count and keywords == NULL and args != NULL
    if likely(is_plain and size <= STACK_BYTES):  # the arguments are the leaves as they stand
        return call_in(<Call*>alloca(size), <Signature>signature, options, args, args, given, NULL, True)
    return bind_and_call(<Signature>signature, options, args, given, keywords)


cdef bind_and_call(Signature signature, const Options* options, PyObject** args, Py_ssize_t count, PyObject* keywords):
    cdef size_t size = signature.frame_bytes
    cdef Call* call = <Call*>(alloca(size) if size <= STACK_BYTES else allocate(size))
    try:
        return call_in(call, signature, options, <PyObject**>(call + 1), args, count, keywords, signature.borrows)
    finally:
        if size > STACK_BYTES:
            PyMem_Free(call)


cdef inline call_in(
    Call* call, Signature signature, const Options* options, PyObject** leaves, PyObject** args, Py_ssize_t count,
    PyObject* keywords, bint borrows,
):
    start_call(call, signature, leaves if borrows else NULL)
    try:
        if not borrows:
            signature.gather(leaves, args, count, keywords)
        elif leaves != args:
            signature.match(leaves, args, count, keywords)
        execute(call, signature, options, False)
        if likely(not is_empty(&call.launch)):
            launch(call, call.variant)
        elif call.arrays.needs:
            announce_writes(&call.arrays)
        return None if borrows else outputs_of(call, signature)
    finally:
        finish_call(call, signature, not borrows)


cdef inline int launch(const Call* call, PyObject* variant) except -1:
    if (<Variant>variant).executable is None:
        (<Variant>variant).load()
    cdef PyObject* executable = <PyObject*>(<Variant>variant).executable  # the variant never lets go of it
    return submit(<Executable>executable, &call.launch, &call.arrays)
