"""The kernel object: a call on the stack, or one kept on the heap for `bind` and for inspection."""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.tuple cimport PyTuple_GET_ITEM

from ..values.arithmetic cimport alloca
from ..arrays.group cimport allocate, release_arrays
from ..launch.bound cimport Prepared, bind_prepared
from .call cimport (
    AUTOMATIC,
    FORCE_U32,
    FORCE_U64,
    Call,
    Options,
    call_storage,
    finish_call,
    outputs_of,
    pack,
    packed_storage,
    resolve,
    start_call,
)
from ..launch.executable cimport is_empty, ready_for, submit
from ..launch.expression cimport Expression
from ..launch.geometry cimport read_extents, read_plain_extents
from ..values.info cimport is_wide
from .shortcut cimport remember_shortcut, take_shortcut
from .signature cimport Plan, Signature, Variant
from ..launch.vectorcall cimport FastCallable, PyVectorcall_NARGS, enable_vectorcall


cdef extern from "Python.h":
    PyObject** PySequence_Fast_ITEMS(sequence)
    Py_ssize_t Py_REFCNT(PyObject* instance)

cdef enum:
    STACK_BYTES = 65536  # a call with more arrays than fit, about 50, borrows from the heap


cdef class Dispatcher(FastCallable):
    """A signature with launch options. `cubepack.Kernel` adds the cold methods."""

    cdef readonly Signature _signature
    cdef readonly dict _settings  # the options as given; see `_geometry`
    cdef readonly tuple _geometry  # from k[grid, block]; it overrides `_settings`
    cdef Options options
    cdef tuple expressions  # what `options` points to
    cdef Dispatcher twin  # the last result of k[grid, block]

    def __cinit__(self):
        self.vectorcall = call_kernel

    def _configure(self, Signature signature not None, dict settings, grid, block, cluster, address_type,
                   bint checked, bint cooperative):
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
        self.options.checked, self.options.cooperative = checked, cooperative
        self._signature, self._settings = signature, settings

    def __getitem__(self, geometry):
        """`k[grid, block]` is `k.using(grid=grid, block=block)`."""
        if type(geometry) is not tuple or len(<tuple>geometry) != 2:
            raise TypeError(f"{signature_of(self).name}[grid, block] takes a grid and a block")
        if self.twin is not None and same_pair(self.twin._geometry, <tuple>geometry):
            return self.twin
        return with_geometry(self, <tuple>geometry)

    def bind(self, /, *args, **kwargs):
        """Checks, compiles and packs now. Calling the result launches."""
        cdef PreparedCall prepared = self._prepare(args, kwargs, False)
        prepared.load()
        return bind_prepared(prepared)

    def _prepare(self, tuple args, dict kwargs, bint ahead):
        cdef PreparedCall prepared = PreparedCall(self)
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
    cdef Dispatcher twin = <Dispatcher?>type(kernel).__new__(type(kernel))
    twin._signature, twin._settings = signature_of(kernel), kernel._settings
    twin.options, twin.expressions = kernel.options, kernel.expressions
    twin.options.has_grid = True
    kernel.twin = twin
    return twin


cdef inline Signature signature_of(Dispatcher kernel):
    if kernel._signature is None:
        raise TypeError("this kernel was never initialized")
    return kernel._signature


cdef call_kernel(PyObject* self, PyObject** args, size_t count, PyObject* keywords):
    cdef PyObject* signature = <PyObject*>(<Dispatcher>self)._signature  # it is set only once
    if (
        signature != <PyObject*>None and (<Signature>signature).shortcut != NULL
        and is_plain(<Signature>signature, args, count, keywords)
        and take_shortcut(<Signature>signature, &(<Dispatcher>self).options, args)
    ):
        return None
    return call_in_general(self, args, count, keywords)


cdef inline bint is_plain(Signature signature, PyObject** args, size_t count, PyObject* keywords) noexcept:
    return PyVectorcall_NARGS(count) == signature.plain_count and keywords == NULL and args != NULL


cdef call_in_general(PyObject* self, PyObject** args, size_t count, PyObject* keywords):
    cdef Signature signature = signature_of(<Dispatcher>self)
    cdef Call call
    cdef size_t size = call_storage(signature)
    cdef void* storage = alloca(size) if size <= STACK_BYTES else allocate(size)
    cdef bint plain = is_plain(signature, args, count, keywords)
    start_call(&call, signature, storage, args if plain else NULL)
    try:
        if not plain:
            signature.gather(call.leaves, args, PyVectorcall_NARGS(count), keywords)
            if signature.shortcut != NULL and take_shortcut(signature, &(<Dispatcher>self).options, call.leaves):
                return outputs_of(&call, signature) if signature.returned else None
        signature.general_calls += 1
        resolve(&call, signature, &(<Dispatcher>self).options, False)
        pack(&call, signature, alloca(packed_storage(&call)))
        if not is_empty(&call.launch):
            if (<Variant>call.variant).executable is None:
                (<Variant>call.variant).load()
            submit((<Variant>call.variant).executable, &call.launch, &call.arrays)
        if signature.may_shortcut and not (<Dispatcher>self).options.checked:
            remember_shortcut(&call, signature)
        return outputs_of(&call, signature) if not plain and signature.returned else None
    finally:
        if plain:
            release_arrays(&call.arrays)
        else:
            finish_call(&call, signature)
        if size > STACK_BYTES:
            PyMem_Free(storage)


@cython.final
@cython.no_gc_clear
cdef class PreparedCall(Prepared):
    cdef Dispatcher kernel
    cdef Signature signature
    cdef Call call
    cdef void* storage
    cdef void* packed
    cdef tuple leaves  # owns the call's leaves once it is complete, where the cycle collector sees them

    def __cinit__(self, Dispatcher kernel not None):
        self.kernel, self.signature = kernel, signature_of(kernel)
        self.storage = allocate(call_storage(self.signature))
        start_call(&self.call, self.signature, self.storage, NULL)
        self.launch, self.arrays = &self.call.launch, &self.call.arrays

    def __dealloc__(self):
        if self.leaves is not None:
            release_arrays(&self.call.arrays)
        elif self.storage != NULL:
            finish_call(&self.call, self.signature)
        PyMem_Free(self.storage)
        PyMem_Free(self.packed)

    cdef int complete(self, bint ahead) except -1:
        resolve(&self.call, self.signature, &self.kernel.options, ahead)
        self.packed = allocate(packed_storage(&self.call))
        pack(&self.call, self.signature, self.packed)
        self.result = outputs_of(&self.call, self.signature)
        self.leaves = tuple([<object>self.call.leaves[k] for k in range(self.signature.slot_count)])
        for leaf in self.leaves:
            Py_DECREF(leaf)
        return 0

    cdef int load(self) except -1:
        cdef Variant variant = <Variant>self.call.variant
        if is_empty(self.launch):
            return 0
        if variant.executable is None:
            variant.load()
        self.executable = variant.executable
        ready_for(self.executable, self.launch)
        return 0

    cdef Prepared updated(self, dict changes):
        cdef PreparedCall fresh = PreparedCall(self.kernel)
        cdef size_t k
        for k in range(self.signature.slot_count):
            Py_INCREF(<object>self.call.leaves[k])
            fresh.call.leaves[k] = self.call.leaves[k]
        for name, argument in changes.items():
            if name not in self.signature.parameter_names:
                raise TypeError(f"{self.signature.name}() has no parameter {name!r} to update")
            self.signature.flatten(fresh.call.leaves, self.signature.parameter_names.index(name), argument)
        fresh.complete(False)
        fresh.load()
        return fresh

    def snapshot(self):
        """(variant, grid, block, rows of each shared array, Info's bytes)"""
        cdef Variant variant = <Variant?>self.call.variant
        rows = []
        for entry in (<Plan>self.call.plan).shared:
            rows.append((<Expression>entry[0]).evaluate(&self.call.scope))
        info = (<char*>self.packed)[:variant.layout.size]
        return variant, tuple(self.call.launch.grid), tuple(self.call.launch.block), rows, info
