"""Tensor maps: holding an array to the driver's rules, and encoding its map for a GPU or for the CPU."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from ..arrays.group cimport Arrays, add_array, reader_for, release_arrays, start_arrays, storage_for
from ..arrays.view cimport HOST, READS, UPDATES, words_of
from ..values.arithmetic cimport alloca, mul_overflows, unlikely
from ..values.dtypes cimport is_record, size_shift, type_name
from .driver cimport DriverMap, driver, enter_context, leave_context, status_text

from ...errors import BackendError, LaunchError
from .driver import driver_version

cnp.import_array()

cdef enum:
    COMPUTE_CAPABILITY_MAJOR = 75  # a CUdevice_attribute
    EXTENT_BITS = 32
    STRIDE_BITS = 40

# From compute capability 10.0, a bit of the map lets the hardware form addresses within a window of 128 KiB.
# Drivers before CUDA 13.2 set it for smaller arrays too, whose copies may then fault. CUTLASS clears it likewise.
cdef enum:
    WIDE_WINDOW_BIT = 21  # of the second word
    WIDE_WINDOW_BYTES = 128 << 10
    MENDED_DRIVER = 13020

cdef bint mends_window = False  # earlier devices ignore the bit
cdef dict contexts = {}  # by device


cdef class MapSpec:
    """The native half of `TensorMap`, whose `_driver_type(label, element, rank)` refuses a dtype or a rank."""

    def of(self, array, *, bint read_only=False):
        """An argument for a raw kernel's `CUtensorMap`: `k(grid, block, (spec.of(a), out))`.

        The kernel is taken to write the array, unless that is `read_only`.
        """
        cdef MappedArray mapped = MappedArray.__new__(MappedArray)
        if isinstance(array, cnp.ndarray) and not cnp.PyArray_ISWRITEABLE(array):
            read_only = True
        mapped.spec, mapped.array, mapped.read_only = self, array, read_only
        return mapped


@cython.final
cdef class MappedArray:
    """What `TensorMap.of` returns. Each launch reads the array afresh; `bytes()` of it is the map as it is now."""

    def __init__(self):
        raise TypeError("a MappedArray comes from a TensorMap's of()")

    def __bytes__(self):
        cdef Arrays arrays
        cdef PackedMap packed
        cdef const View* view
        label = "of(): array"
        start_arrays(&arrays, alloca(storage_for(1)), 1)
        try:
            view = add_array(&arrays, self.array, reader_for(self.array), label, READS if self.read_only else UPDATES)
            write_new_map(MapWriter(), <MapSpec?>self.spec, view, view.device, &packed)
        finally:
            release_arrays(&arrays)
        return (<char*>packed.bytes)[:MAP_BYTES]

    def __repr__(self):
        return f"{self.spec!r}.of(<{type(self.array).__name__}>)"


@cython.final
cdef class MapWriter:
    pass


def bytes_for_cpu(size_t parameter, label):
    """What the CPU reads in place of an intercepted launch's parameter of 128 bytes, which may be a GPU's map."""
    cdef const PackedMap* packed = <const PackedMap*>parameter
    if packed.described.tag == OPAQUE_MAP:
        raise ValueError(f"{label} is a CUtensorMap, which only a GPU can read; pass TensorMap(...).of(array)")
    return (<const char*>&packed.described if packed.described.tag == MAP_TAG else <const char*>packed)[:MAP_BYTES]


cdef int write_new_map(MapWriter writer, MapSpec spec, const View* view, int device, PackedMap* out) except -1:
    """Python may run, and with it other threads, so the writer changes only at the end."""
    describe(&out.described, spec, view)
    out.described.address = <uint64_t>view.pointer
    cdef Context context = context_of(view, device)
    point_at(out, view, context, True)
    cdef MapSpec _former = writer.spec  # freeing it may run Python too
    writer.spec, writer.device, writer.code, writer.rank = spec, device, view.code, view.rank
    writer.context, writer.written, writer.last = context, is_written(view), out[0]
    cdef int d
    for d in range(view.rank):
        writer.shape[d], writer.strides[d] = view.shape[d], view.strides[d]
    return 0


cdef int follow_array(MapWriter writer, const View* view) except -1:
    """For one that is like the last, at another address."""
    cdef PyObject* context = <PyObject*>writer.context
    return point_at(&writer.last, view, <Context>context, False)


cdef inline int64_t alignment_of(const HostMap* described) noexcept:
    return 32 if described.interleave == 32 else 16


cdef int admit(MapSpec spec, const View* view) except -1:
    cdef int d, number = spec._driver_type(<object>view.label, type_name(view.code), view.rank)
    for d in range(view.rank):
        spec.blank.box[d], spec.blank.steps[d] = spec.box[view.rank - 1 - d], spec.steps[view.rank - 1 - d]
    spec.blank.interleave, spec.blank.swizzle, spec.blank.nan_fill = spec.interleave, spec.swizzle, spec.nan_fill
    spec.blank.l2_promotion = (spec.l2_promotion // 64).bit_length()
    spec.blank.tag, spec.blank.rank = MAP_TAG, view.rank
    spec.types[view.code] = number + 1
    return 0


cdef int describe(HostMap* described, MapSpec spec, const View* view) except -1:
    """All but the address."""
    if is_record(view.code) or not spec.types[view.code] or view.rank != spec.blank.rank:
        admit(spec, view)
    described[0] = spec.blank
    described.type, described.read_only = <MapType>(spec.types[view.code] - 1), not is_written(view)
    cdef int d, axis, shift = size_shift(view.code), last = view.rank - 1
    cdef int64_t stride = 1 << shift, reach = stride, alignment = alignment_of(described)
    for axis in range(view.rank):
        if <uint64_t>(view.shape[axis] - 1) >> EXTENT_BITS:
            refuse_extent(view, axis)
    if view.strides[last] != 1 and view.shape[last] > 1:
        refuse_last_axis(view)
    for d in range(view.rank):
        axis = last - d
        if d and view.shape[axis] == 1:  # its own stride may be anything, and is never used
            stride = min(reach, (<int64_t>1 << STRIDE_BITS) - alignment) + alignment - 1 & -alignment
        elif d:
            stride = view.strides[axis] * (1 << shift)
            if stride < reach or stride & (alignment - 1) or stride >> STRIDE_BITS:
                refuse_stride(view, axis, alignment)
        described.extents[d], described.strides[d] = view.shape[axis], stride
        if view.shape[axis] > 1 and mul_overflows(stride, view.shape[axis], &reach):
            refuse_stride(view, axis, alignment)
    return 0


cdef int move_map(PackedMap* packed, const View* view, int device) except -1:
    return point_at(packed, view, context_of(view, device), False)


cdef inline int point_at(PackedMap* packed, const View* view, Context context, bint is_new) except -1:
    """A failure leaves a map that is not new as it was."""
    if unlikely(<size_t>view.pointer & (alignment_of(&packed.described) - 1)):
        refuse_address(view, alignment_of(&packed.described))
    if context is None:
        memcpy(packed.bytes, &packed.described, MAP_BYTES)
        (<HostMap*>packed.bytes).address = packed.described.address = <uint64_t>view.pointer
        return 0
    cdef PyObject* label = view.label  # Cython lends a local without counting a reference
    cdef bint pushed = enter_context(context, <object>label)
    cdef int status = encode_map(packed) if is_new else readdress(packed, <uint64_t>view.pointer)
    if pushed:
        leave_context()
    return refuse_encoding(view, status) if unlikely(status) else 0


cdef Context context_of(const View* view, int device):
    return None if device <= HOST or device != view.device else context_for_maps(device, <object>view.label)


cdef Context context_for_maps(int device, label):
    global mends_window
    context = contexts.get(device)
    if context is None:
        context = Context(device)
        major = context.attribute(COMPUTE_CAPABILITY_MAJOR)
        mends_window |= major >= 10 and driver_version() < MENDED_DRIVER
        if major < 9:
            raise BackendError(
                f"{label} has a tensor map, which needs compute capability 9.0, but the device is "
                f"{context.device_name()}"
            )
        contexts[device] = context
    return <Context>context


cdef int encode_map(PackedMap* packed) noexcept nogil:
    cdef const HostMap* described = &packed.described
    cdef DriverMap encoded
    cdef uint32_t box[MAX_MAP_RANK]
    cdef uint32_t steps[MAX_MAP_RANK]
    cdef int d, swizzle = 3 if described.swizzle == 128 else described.swizzle // 32
    for d in range(MAX_MAP_RANK):
        box[d], steps[d] = described.box[d], described.steps[d]
    cdef int status = driver.cuTensorMapEncodeTiled(
        &encoded, <int>described.type, described.rank, described.address, <const void*>described.extents,
        <const void*>&described.strides[1], box, steps, described.interleave // 16, swizzle, described.l2_promotion,
        described.nan_fill,
    )
    return status or keep(packed, &encoded, described.address)


cdef inline int readdress(PackedMap* packed, uint64_t address) noexcept nogil:
    cdef DriverMap encoded
    memcpy(&encoded, packed.bytes, MAP_BYTES)
    return driver.cuTensorMapReplaceAddress(&encoded, address) or keep(packed, &encoded, address)


cdef inline int keep(PackedMap* packed, const DriverMap* encoded, uint64_t address) noexcept nogil:
    memcpy(packed.bytes, encoded, MAP_BYTES)
    packed.described.address = address
    if mends_window and span_of(&packed.described) < WIDE_WINDOW_BYTES:
        packed.bytes[1] &= ~(<uint64_t>1 << WIDE_WINDOW_BIT)
    return 0


cdef uint64_t span_of(const HostMap* described) noexcept nogil:
    cdef uint64_t span = described.strides[0]
    cdef int d
    for d in range(described.rank):
        span += (described.extents[d] - 1) * described.strides[d]
    return span


cdef int refuse_encoding(const View* view, int status) except -1:
    raise LaunchError(
        f"{<object>view.label}, of shape {words_of(view.shape, view.rank)}, has a tensor map that the driver refuses: "
        f"{status_text(status)}"
    )


cdef int refuse_address(const View* view, int64_t alignment) except -1:
    cdef int64_t past = <size_t>view.pointer % alignment
    raise ValueError(
        f"{<object>view.label} starts {past} bytes past a multiple of {alignment}, but a tensor map must start at one; "
        f"a view that starts {(alignment - past) >> size_shift(view.code)} further along axis {view.rank - 1} would "
        "fit, or pass the whole array and add the offset to the copy's coordinates"
    )


cdef int refuse_extent(const View* view, int axis) except -1:
    raise ValueError(
        f"{<object>view.label} has {view.shape[axis]} elements along axis {axis}, but its tensor map takes 1 to "
        f"2^{<int>EXTENT_BITS}"
    )


cdef int refuse_last_axis(const View* view) except -1:
    raise ValueError(
        f"{<object>view.label} has a stride of {view.strides[view.rank - 1]} elements along axis {view.rank - 1}, but "
        f"a tensor map's last axis must have a stride of 1; {remedy_for_order(view)}"
    )


cdef int refuse_stride(const View* view, int axis, int64_t alignment) except -1:
    size = 1 << size_shift(view.code)
    shape, strides = words_of(view.shape, view.rank), words_of(view.strides, view.rank)
    stride, unit = strides[axis] * size, alignment // size
    reach = size * max([1] + [shape[d] * strides[d] for d in range(axis + 1, view.rank) if shape[d] > 1])
    if stride < reach:
        rule = f"at least the {reach} that the later axes cover; {remedy_for_order(view)}"
    elif stride % alignment:
        rule = (
            f"a multiple of {alignment}; {(strides[axis] + unit - 1) // unit * unit} elements would fit, so pad the "
            "array to that and pass a slice of it"
        )
    else:
        rule = f"less than 2^{<int>STRIDE_BITS}"
    raise ValueError(
        f"{<object>view.label} has a stride of {stride} bytes along axis {axis}, but its tensor map needs {rule}"
    )


cdef str remedy_for_order(const View* view):
    strides = words_of(view.strides, view.rank)
    order = tuple([axis for _, axis in sorted([(-stride, axis) for axis, stride in enumerate(strides)])])
    if min(strides) == 1 and order != tuple(range(view.rank)):
        return f"its axes in the order {order} would fit, as would a contiguous copy"
    return "a contiguous copy would fit"
