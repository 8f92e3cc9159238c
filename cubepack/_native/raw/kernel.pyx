"""A raw kernel's call, `k(grid, block, args)`: on the stack, or kept on the heap for `bind`."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..values.arithmetic cimport alloca
from ..arrays.group cimport Arrays, allocate, device_name, release_arrays, start_arrays, storage_for
from ..launch.bound cimport Prepared, bind_prepared
from ..launch.executable cimport Executable, Launch, ready_for, submit
from ..launch.geometry cimport Extents, read_extents, read_plain_extents, set_block, set_cluster, set_grid
from ..values.numbers cimport Number, integer_of, read_number
from .arguments cimport RawSignature, is_whole_struct
from .map_arguments cimport copy_of_driver_map, is_driver_map
from .memory cimport redirect
from .records cimport is_ctypes_record
from .slot cimport POINTER, STRIDED, RawSlot
from ..launch.vectorcall cimport FastCallable, PyVectorcall_NARGS, enable_vectorcall
from ..arrays.view cimport HOST, NO_DEVICE

cnp.import_array()

cdef enum:
    STACK_BYTES = 65536  # a call with more pointers than fit, about 50, borrows from the heap

cdef enum:
    GRID, BLOCK, ARGS, SHARED_MEM, STREAM, DEVICE, CLUSTER, PDL
    INPUT_COUNT
    POSITIONAL_COUNT = 4

cdef tuple INPUT_NAMES = ("grid", "block", "args", "shared_mem", "stream", "device", "cluster", "pdl")

cdef struct RawCall:
    Arrays arrays
    Launch launch
    PyObject* executable  # borrowed from the kernel


cdef class RawDispatcher(FastCallable):
    """`cubepack.RawKernel` adds the cold methods.

    `_load(device)` returns the executable and its parameters. `_likely_device(args)` says where to learn
    those first, and `_device_getter()` returns a function that gives the device of a call with no arrays.
    `_write_finder()` returns RawSignature's `may_write`.
    """

    cdef readonly str name
    cdef readonly bint enable_cooperative_groups
    cdef readonly RawSignature _signature  # None until something is loaded
    cdef dict executables  # by device
    cdef Executable latest
    cdef int latest_device
    cdef object current_device

    def __cinit__(self):
        self.vectorcall = call_raw
        self.executables = {}
        self.latest_device = NO_DEVICE

    def _configure(self, str name not None, bint cooperative):
        if self.name is not None:
            raise TypeError("a kernel cannot be initialized twice")
        self.name, self.enable_cooperative_groups = name, cooperative

    cpdef Executable _executable(self, int device):
        executable = self.executables.get(device)
        if executable is None:
            executable, parameters = self._load(device)
            signature = RawSignature(self.name, parameters, self._write_finder())
            if self._signature is None:  # never replaced, since calls borrow from it
                self._signature = signature
            executable = self.executables.setdefault(device, executable)
        return <Executable?>executable

    def bind(self, grid, block, args, shared_mem=0, *, stream=None, device=None, cluster=None, pdl=False):
        """Checks, compiles and packs now. Calling the result launches: `step = k.bind(grid, block, args); step()`."""
        return bind_prepared(PreparedRaw(self, [grid, block, args, shared_mem, stream, device, cluster, pdl]))


enable_vectorcall(RawDispatcher)


cpdef int device_number(device, who) except? -1:
    """Of a `device=` argument."""
    if isinstance(device, str) and device == "cpu":
        return HOST
    if type(device) is not int or not 0 <= device < 1024:
        raise ValueError(f"{who}(): device must be 'cpu' or a CUDA device's number, not {device!r}")
    return device


cdef int gather(PyObject** inputs, str who, PyObject** given, Py_ssize_t count, PyObject* keywords) except -1:
    cdef Py_ssize_t k, place
    if count > POSITIONAL_COUNT:
        raise TypeError(f"{who}() takes (grid, block, args, shared_mem), not {count} positional values")
    cdef bint is_whole = keywords == NULL and count > ARGS
    for k in range(INPUT_COUNT):
        inputs[k] = given[k] if k < count else <PyObject*>None if is_whole else NULL
    if is_whole:
        return 0
    if keywords != NULL:
        for k, name in enumerate(<tuple>keywords):
            place = place_of(name, who)
            if inputs[place] != NULL:
                raise TypeError(f"{who}() got {name} twice")
            inputs[place] = given[count + k]
    for k in range(count, INPUT_COUNT):
        if inputs[k] == NULL:
            if k <= ARGS:
                raise TypeError(f"{who}() takes (grid, block, args), but {INPUT_NAMES[k]} is missing")
            inputs[k] = <PyObject*>None
    return 0


cdef Py_ssize_t place_of(name, who) except -1:
    cdef Py_ssize_t k
    for k in range(INPUT_COUNT):
        if INPUT_NAMES[k] is name:
            return k
    if name not in INPUT_NAMES:
        raise TypeError(f"{who}() has no argument {name!r}; it takes {', '.join(INPUT_NAMES)}")
    return INPUT_NAMES.index(name)


cdef inline tuple as_tuple(args, who):
    if type(args) is tuple:
        return <tuple>args
    if not isinstance(args, (tuple, list)) and (hasattr(args, "shape") or not hasattr(args, "__iter__")):
        raise TypeError(f"{who}(): args must be a tuple, not {type(args).__name__}")
    return tuple(args)


cdef inline RawSignature signature_of(RawDispatcher kernel, tuple args, device):
    if kernel._signature is None:
        if kernel.name is None:
            raise TypeError("this kernel was never initialized")
        first = kernel._likely_device(args) if device is None else device_number(device, kernel.name)
        kernel._executable(first)
    return kernel._signature


cdef inline size_t storage_of(RawSignature signature) noexcept:
    """The parameters' bytes, a pointer to each, and the views, with one to spare for a stream."""
    return (
        signature.packed_bytes + signature.slots.size() * sizeof(void*)
        + storage_for(signature.pointer_count + 1)
    )


cdef inline void start_call(RawCall* call, RawSignature signature, char* storage) noexcept:
    memset(&call.launch, 0, sizeof(Launch))
    call.launch.params = <void**>(storage + signature.packed_bytes)
    start_arrays(&call.arrays, call.launch.params + signature.slots.size(), signature.pointer_count + 1)


cdef inline int read_geometry(Extents* extents, given, str who, str what) except -1:
    """As in CuPy, an extent of 0 means 1: `n // 256` blocks of a grid-stride loop still do the work."""
    cdef int d
    if not read_plain_extents(extents, <PyObject*>given):
        read_extents(extents, given, who, what)
    for d in range(3):
        extents.constants[d] += extents.constants[d] == 0
    return 0


cdef int64_t shared_bytes_of(given, str who) except -1:
    cdef Number number
    if type(given) is int and 0 <= given < 1 << 30:
        return given
    label = f"{who}(): shared_mem"
    read_number(given, &number, label)
    if integer_of(&number, label) < 0:
        raise ValueError(f"{label} is {given}, but cannot be negative")
    return number.integer


cdef int choose_device(RawDispatcher kernel, const Arrays* arrays, device) except? -1:
    cdef int number
    if device is None:
        if kernel.current_device is None:
            kernel.current_device = kernel._device_getter()
        return kernel.current_device()
    number = device_number(device, kernel.name)
    if arrays.count and number != arrays.device:
        raise ValueError(
            f"{kernel.name}(): device is {device!r}, but the arrays are on {device_name(arrays.device)}"
        )
    return number


cdef inline int resolve(
    RawCall* call, RawDispatcher kernel, PyObject** inputs, tuple args, char* storage
) except -1:
    cdef Extents extents
    cdef int device
    read_geometry(&extents, <object>inputs[GRID], kernel.name, "grid")
    set_grid(&call.launch, extents.constants, kernel.name)
    read_geometry(&extents, <object>inputs[BLOCK], kernel.name, "block")
    set_block(&call.launch, extents.constants, kernel.name)
    if inputs[SHARED_MEM] != <PyObject*>None:
        call.launch.shared_bytes = shared_bytes_of(<object>inputs[SHARED_MEM], kernel.name)
    if inputs[CLUSTER] != <PyObject*>None:
        read_extents(&extents, <object>inputs[CLUSTER], kernel.name, "cluster")
        set_cluster(&call.launch, extents.constants, kernel.name)
    if inputs[PDL] != <PyObject*>None:
        call.launch.pdl = <object>inputs[PDL]
    kernel._signature.pack(args, &call.arrays, call.launch.params, storage)
    device = call.arrays.device
    if device == NO_DEVICE or inputs[DEVICE] != <PyObject*>None:
        device = choose_device(kernel, &call.arrays, <object>inputs[DEVICE])
    if device != kernel.latest_device:
        kernel.latest = kernel._executable(device)
        kernel.latest_device = device
    call.executable = <PyObject*>kernel.latest
    # On the CPU a wait for the whole grid does not compile, and nothing else needs the promise.
    call.launch.cooperative = kernel.enable_cooperative_groups and kernel.latest.syncs_grid
    return 0


cdef call_raw(PyObject* self, PyObject** given, size_t count, PyObject* keywords):
    cdef RawDispatcher kernel = <RawDispatcher>self
    cdef PyObject* inputs[INPUT_COUNT]
    cdef RawCall call
    gather(inputs, kernel.name, given, PyVectorcall_NARGS(count), keywords)
    cdef tuple args = as_tuple(<object>inputs[ARGS], kernel.name)
    cdef RawSignature signature = signature_of(kernel, args, <object>inputs[DEVICE])
    cdef size_t size = storage_of(signature)
    cdef char* storage = <char*>(alloca(size) if size <= STACK_BYTES else allocate(size))
    start_call(&call, signature, storage)
    try:
        resolve(&call, kernel, inputs, args, storage)
        if inputs[STREAM] != <PyObject*>None:
            _kept = redirect(&call.arrays, <object>inputs[STREAM], kernel.name)
        submit(<Executable>call.executable, &call.launch, &call.arrays)
    finally:
        release_arrays(&call.arrays)
        if size > STACK_BYTES:
            PyMem_Free(storage)


@cython.final
@cython.no_gc_clear
cdef class PreparedRaw(Prepared):
    cdef RawDispatcher kernel
    cdef tuple inputs
    cdef object stream_reader
    cdef RawCall call
    cdef char* storage

    def __cinit__(self, RawDispatcher kernel not None, list given not None):
        cdef PyObject* inputs[INPUT_COUNT]
        cdef tuple args = as_tuple(given[ARGS], kernel.name)
        cdef RawSignature signature = signature_of(kernel, args, given[DEVICE])
        cdef int k
        self.kernel = kernel
        given[ARGS] = args = with_values_copied(args, signature)
        self.inputs = tuple([tuple(each) if type(each) is list else each for each in given])
        for k in range(INPUT_COUNT):
            inputs[k] = <PyObject*>self.inputs[k]
        self.storage = <char*>allocate(storage_of(signature))
        start_call(&self.call, signature, self.storage)
        self.launch, self.arrays = &self.call.launch, &self.call.arrays
        resolve(&self.call, kernel, inputs, args, self.storage)
        if given[STREAM] is not None:
            self.stream_reader = redirect(&self.call.arrays, given[STREAM], kernel.name)
        self.executable = <Executable>self.call.executable
        ready_for(self.executable, self.launch)

    def __dealloc__(self):
        release_arrays(&self.call.arrays)
        PyMem_Free(self.storage)

    cdef Prepared updated(self, tuple names, PyObject** arguments):
        cdef dict changes = {name: <object>arguments[k] for k, name in enumerate(names)}
        cdef list inputs = list(self.inputs)
        for key, value in changes.items():
            if isinstance(key, str):
                inputs[place_of(key, self.kernel.name)] = value
        cdef list args = list(as_tuple(inputs[ARGS], self.kernel.name))
        for key, value in changes.items():
            if isinstance(key, str):
                continue
            if key not in range(len(args)):
                raise TypeError(f"{self.kernel.name}() has no args[{key!r}] to update")
            args[key] = value
        inputs[ARGS] = args
        return PreparedRaw(self.kernel, inputs)


cdef tuple with_values_copied(tuple args, RawSignature signature):
    """An update packs everything again, and must not pick up what was done to a record meanwhile."""
    cdef list kept = list(args)
    cdef const RawSlot* slot
    cdef size_t k
    for k in range(min(<size_t>len(args), signature.slots.size())):
        slot = &signature.slots[k]
        if slot.kind == POINTER or (slot.kind == STRIDED and not is_whole_struct(slot, args[k])):
            continue
        if isinstance(args[k], (cnp.ndarray, cnp.flexible)):
            kept[k] = args[k].copy()
        elif is_ctypes_record(args[k]):
            kept[k] = type(args[k]).from_buffer_copy(args[k])
        elif slot.map_writer != NULL and is_driver_map(args[k]):
            kept[k] = copy_of_driver_map(args[k])
    return tuple(kept)
