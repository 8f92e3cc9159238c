"""KernelLauncher: arguments registered one by one, then launched with a ComputeKernel."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcmp
from libcpp.vector cimport vector

from ..values.arithmetic cimport alloca
from ..arrays.group cimport (
    Arrays,
    add_array,
    allocate,
    check_vectors,
    device_name,
    reader_for,
    release_arrays,
    start_arrays,
    storage_for,
)
from ..values.builder cimport InfoBuilder
from ..values.dtypes cimport GROUP_COUNT, size_shift, type_code, type_name
from ..launch.executable cimport Executable, Launch, is_empty, submit
from ..launch.geometry cimport (
    Extents,
    check_parameter_bytes,
    read_extents,
    set_block,
    set_grid,
    thread_count,
    threads_fit_u32,
)
from ..launch.tensor_maps cimport MapSpec, MapWriter, PackedMap, write_map
from ..values.info cimport Info, SizedInfoField, is_wide
from ..arrays.overlap cimport check_overlap
from ..values.packer cimport InfoLayout, Packer, pack_buffer, start_packing
from ..arrays.view cimport HOST, NO_DEVICE, READS, UPDATES, WRITES, Role, View, words_of

import numpy as np

cdef object attach_target = None


def set_target_maker(maker):
    """`maker(compute_kernel)` returns its LaunchTarget, and keeps that as its `_target`."""
    global attach_target
    attach_target = maker


cdef struct Buffer:
    int width  # of a vector
    bint is_tensor

cdef struct Expected:
    int code, width, rank, row_alignment
    Role role


cdef class LaunchTarget:
    """What a launcher must know of a ComputeKernel.

    The subclass's `check_device(device, described)` refuses one of another dialect, and `build(device)` loads it.
    """

    cdef str name
    cdef Info info
    cdef bint wide
    cdef uint32_t counts[GROUP_COUNT]
    cdef vector[Expected] buffers
    cdef list labels
    cdef list maps  # (the buffer's position, its spec, a MapWriter)
    cdef size_t map_count
    cdef Launch launch
    cdef dict executables

    def __init__(self, str name, Info info not None, bindings, block, shared_bytes, parameter_bytes):
        cdef Extents extents
        cdef SizedInfoField field
        check_parameter_bytes(name, parameter_bytes)
        self.name, self.info = name, info
        self.wide = is_wide(info.address_type)
        for field in info.fields:
            self.counts[field.code] = field.size
        self.labels, self.maps = [], []
        for label, item, rank, row_alignment, access, spec in bindings:
            if spec is not None:
                self.maps.append((len(self.labels), <MapSpec?>spec, MapWriter()))
                self.map_count += 1
            self.labels.append(f"{name}(): {label}")
            self.buffers.push_back(Expected(
                type_code(item.elem), item.vectorization, -1 if rank is None else rank, row_alignment,
                READS if access == "In" else WRITES if access == "Out" else UPDATES,
            ))
        read_extents(&extents, block, name, "cube_dim")
        set_block(&self.launch, extents.constants, name)
        self.launch.shared_bytes = shared_bytes
        self.executables = {}


@cython.final
cdef class KernelLauncher:
    """Holds arguments in registration order. They stay registered after `pack` and `launch`.

    For example:

        launcher = KernelLauncher(AddressType.U32)
        launcher.register_array(out)
        launcher.launch(compute_kernel, cube_count=1)
    """

    cdef InfoBuilder scalars
    cdef list sources
    cdef vector[Buffer] buffers
    cdef uint64_t tensors
    cdef tuple maps  # (the buffer's position, its spec)

    def __cinit__(self, address_type):
        self.scalars = InfoBuilder.__new__(InfoBuilder)
        self.scalars.wide = is_wide(address_type)
        self.sources, self.maps = [], ()

    @property
    def address_type(self):
        return self.scalars.address_type

    @property
    def info(self):
        return self.scalars.describe(self.buffers.size(), self.tensors)

    def register_scalar(self, value, ty):
        self.scalars.add_scalar(value, ty, "register_scalar(): value")

    def register_array(self, array, int vectorization=1):
        """A contiguous array, of which the kernel sees the length but no shape."""
        self.add_buffer(array, Buffer(vectorization, False), "register_array(): array")

    def register_tensor(self, array, int vectorization=1):
        self.add_buffer(array, Buffer(vectorization, True), "register_tensor(): array")

    def register_tensor_map(self, array, MapSpec spec not None, int vectorization=1):
        """A tensor that also has a tensor map, for a `Binding` with the same `tensor_map`."""
        label = "register_tensor_map(): array"
        check_map(array, spec, label)
        self.add_buffer(array, Buffer(vectorization, True), label)
        self.maps += ((len(self.sources) - 1, spec),)

    def register(self, argument):
        """Anything with a `register(launcher)` method. If that fails, nothing of it stays registered."""
        if not hasattr(argument, "register"):
            raise TypeError(f"register(): {type(argument).__name__} has no register(launcher) method")
        cdef KernelLauncher before = self.__copy__()
        try:
            argument.register(self)
        except BaseException:
            self.take(before)
            raise

    def pack(self):
        """The Info bytes."""
        return self.use(None, None)[1]

    def cupy_args(self):
        """The arguments with which a `cupy.RawKernel` runs `str(compute_kernel)`."""
        pointers, info = self.use(None, None)
        values = [info] * bool(info) + [bytes(spec.of(self.sources[k], read_only=True)) for k, spec in self.maps]
        return (*map(np.uint64, pointers), *[np.frombuffer(value, f"V{len(value)}") for value in values])

    def launch(self, compute_kernel, cube_count):
        """`cube_count` is the grid: an int, or one to three."""
        target = getattr(compute_kernel, "_target", None) or attach_target(compute_kernel)
        self.use(<LaunchTarget?>target, cube_count)

    def __copy__(self):
        cdef KernelLauncher twin = KernelLauncher(self.address_type)
        twin.take(self)
        return twin

    def __eq__(self, other):
        if not isinstance(other, KernelLauncher):
            return NotImplemented
        cdef KernelLauncher twin = <KernelLauncher>other
        return self.info == twin.info and self.maps == twin.maps and self.use(None, None) == twin.use(None, None)

    def __repr__(self):
        return f"<KernelLauncher of {self.info!r}>"

    cdef int take(self, KernelLauncher other) except -1:
        self.scalars, self.sources = other.scalars.__copy__(), other.sources.copy()
        self.buffers, self.tensors, self.maps = other.buffers, other.tensors, other.maps
        return 0

    cdef int add_buffer(self, source, Buffer buffer, label) except -1:
        cdef Arrays arrays
        if buffer.width < 1 or buffer.width & (buffer.width - 1):
            raise ValueError(f"{label} has a vectorization of {buffer.width}, which is not a power of two")
        start_arrays(&arrays, alloca(storage_for(1)), 1)
        try:
            read_buffer(&arrays, source, buffer, self.scalars.wide, label, READS)
        finally:
            release_arrays(&arrays)
        self.sources.append(source)
        self.buffers.push_back(buffer)
        self.tensors += buffer.is_tensor
        return 0

    cdef use(self, LaunchTarget target, cube_count):
        """Launches, or with no target returns the pointers and Info. Arrays are read afresh either way."""
        cdef Arrays arrays
        cdef size_t k, count = self.buffers.size(), size = storage_for(count)
        cdef list sources = self.sources  # the views borrow from it, and a failed `register` replaces it
        if target is not None:
            self.check_counts(target)
        cdef void* storage = alloca(size) if count <= 32 else allocate(size)
        start_arrays(&arrays, storage, count)
        try:
            for k in range(count):
                self.check_unchanged(sources, count)
                read_buffer(
                    &arrays, sources[k], self.buffers[k], self.scalars.wide,
                    "pack(): an array" if target is None else target.labels[k],
                    READS if target is None else target.buffers[k].role,
                )
            self.check_unchanged(sources, count)
            if target is None:
                return self.packed(&arrays)
            return self.run(target, &arrays, cube_count, sources)
        finally:
            release_arrays(&arrays)
            if count > 32:
                PyMem_Free(storage)

    cdef int check_unchanged(self, list sources, size_t count) except -1:
        if self.sources is not sources or self.buffers.size() != count:
            raise ValueError("the launcher was changed while it read its arrays")
        return 0

    cdef int check_counts(self, LaunchTarget target) except -1:
        if self.buffers.size() != target.buffers.size():
            raise TypeError(
                f"{target.name}() takes {target.buffers.size()} buffers, but {self.buffers.size()} are registered"
            )
        if self.scalars.wide != target.wide or memcmp(self.scalars.counts, target.counts, sizeof(target.counts)):
            raise TypeError(f"{target.name}() takes {target.info!r}, but the launcher holds {self.info!r}")
        return 0

    cdef int check_maps(self, LaunchTarget target) except -1:
        if self.maps == tuple([entry[:2] for entry in target.maps]):
            return 0
        given, expected = dict(self.maps), dict([entry[:2] for entry in target.maps])
        k = min([k for k in {*given, *expected} if given.get(k) != expected.get(k)])
        raise TypeError(
            f"{target.labels[k]} must be registered with {expected.get(k, 'no tensor map')}, "
            f"not with {given.get(k, 'none')}"
        )

    cdef void lay_out(self, InfoLayout* layout, const Arrays* arrays) noexcept:
        cdef uint64_t axes = 0
        cdef int k
        for k in range(arrays.count):
            axes += arrays.views[k].rank if self.buffers[k].is_tensor else 0
        self.scalars.lay_out(layout, arrays.count, self.tensors, axes)

    cdef void write(self, const InfoLayout* layout, const Arrays* arrays, char* out) noexcept:
        cdef Packer packer
        cdef uint32_t cursors[GROUP_COUNT]
        cdef const View* view
        cdef int k, width
        start_packing(&packer, layout, out, cursors)
        self.scalars.pack_scalars(&packer)
        for k in range(arrays.count):
            view, width = &arrays.views[k], self.buffers[k].width
            pack_buffer(
                &packer, layout.wide, view.span // width, view.size // width,
                view.rank if self.buffers[k].is_tensor else -1, view.shape, view.strides,
            )

    cdef tuple packed(self, const Arrays* arrays):
        cdef InfoLayout layout
        self.lay_out(&layout, arrays)
        cdef vector[uint64_t] words = vector[uint64_t](layout.size // 8 + 1)
        self.write(&layout, arrays, <char*>words.data())
        return [<size_t>arrays.views[k].pointer for k in range(arrays.count)], (<char*>words.data())[:layout.size]

    cdef run(self, LaunchTarget target, Arrays* arrays, cube_count, list sources):
        cdef Launch launch = target.launch
        cdef InfoLayout layout
        cdef Extents grid
        cdef int64_t longest = 0
        cdef int k
        read_extents(&grid, cube_count, target.name, "cube_count")
        self.check_unchanged(sources, arrays.count)
        set_grid(&launch, grid.constants, target.name)
        for k in range(arrays.count):
            check_binding(&arrays.views[k], self.buffers[k], &target.buffers[k])
            longest = max(longest, arrays.views[k].size)
        if target.map_count or self.maps:
            self.check_maps(target)
        check_overlap(arrays)
        if not target.wide and not threads_fit_u32(&launch, longest):
            raise OverflowError(
                f"{target.name}(): a length of {longest} plus {thread_count(&launch)} threads "
                "does not fit the address type U32, whose limit is 2^31 - 1"
            )
        executable = target.executables.get(arrays.device)
        if executable is None and arrays.device != NO_DEVICE:
            target.check_device(arrays.device, device_name(arrays.device))
        if is_empty(&launch):
            return
        if executable is None:
            executable = target.build(None if arrays.device == NO_DEVICE else arrays.device)
            if arrays.device != NO_DEVICE:  # else it follows the current device
                executable = target.executables.setdefault(arrays.device, executable)
        cdef size_t count = arrays.count + 1 + target.map_count
        cdef PackedMap* packed = NULL
        if target.map_count:
            packed = <PackedMap*>alloca(target.map_count * sizeof(PackedMap))
            write_maps(target, arrays, packed)
        self.check_unchanged(sources, arrays.count)  # Python has run since, and with it other threads
        self.check_counts(target)
        self.lay_out(&layout, arrays)
        launch.params = <void**>alloca(count * sizeof(void*) + layout.size)
        for k in range(arrays.count):
            launch.params[k] = &arrays.views[k].pointer
        launch.params[arrays.count] = launch.params + count
        for k in range(<int>target.map_count):
            launch.params[arrays.count + 1 + k] = packed + k
        self.write(&layout, arrays, <char*>launch.params[arrays.count])
        submit(<Executable?>executable, &launch, arrays)


cdef int read_buffer(Arrays* arrays, source, Buffer buffer, bint wide, label, Role role) except -1:
    cdef const View* view = add_array(arrays, source, reader_for(source), label, role)
    if not buffer.is_tensor and not view.contiguous:
        raise ValueError(f"{label} is not contiguous, and the kernel would not see its strides; use register_tensor")
    if not wide and view.magnitude >> 31:
        raise OverflowError(
            f"{label}, with shape {words_of(view.shape, view.rank)} and strides "
            f"{words_of(view.strides, view.rank)}, does not fit the address type U32, whose limit is 2^31 - 1"
        )
    return check_vectors(view, buffer.width) if buffer.width > 1 else 0


cdef int check_map(source, MapSpec spec, label) except -1:
    cdef Arrays arrays
    cdef PackedMap unused
    start_arrays(&arrays, alloca(storage_for(1)), 1)
    try:
        if add_array(&arrays, source, reader_for(source), label, READS).size:  # an empty one may never be launched
            write_map(MapWriter(), spec, arrays.views, HOST, &unused)
    finally:
        release_arrays(&arrays)
    return 0


cdef int write_maps(LaunchTarget target, const Arrays* arrays, PackedMap* packed) except -1:
    for position, spec, writer in target.maps:
        write_map(<MapWriter>writer, <MapSpec>spec, &arrays.views[<int>position], arrays.device, packed)
        packed += 1
    return 0


cdef str described(int code, int width, int rank):
    item = type_name(code) + (f"x{width}" if width > 1 else "")
    return f"an array of {item}" if rank < 0 else f"a tensor of {item} with rank {rank}"


cdef int check_binding(const View* view, Buffer buffer, const Expected* expected) except -1:
    cdef int rank = view.rank if buffer.is_tensor else -1
    if view.code != expected.code or buffer.width != expected.width or rank != expected.rank:
        error = ValueError if view.code == expected.code and min(rank, expected.rank) >= 0 else TypeError
        raise error(
            f"{<object>view.label} must be {described(expected.code, expected.width, expected.rank)}, "
            f"not {described(view.code, buffer.width, rank)}"
        )
    if expected.row_alignment and view.size > 1:
        if view.strides[view.rank - 1] != 1 or <size_t>view.pointer % expected.row_alignment:
            raise ValueError(
                f"{<object>view.label} must have contiguous rows aligned to {expected.row_alignment} bytes"
            )
        if view.rank > 1:
            check_vectors(view, expected.row_alignment >> size_shift(view.code))
    return 0
