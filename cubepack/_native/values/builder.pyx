"""Packing Info from plain numbers, with no arrays at hand."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memset

from .dtypes cimport I32, I64, U32, U64, dtype_of, is_complex, scalar_code
from .info cimport Metadata, ScalarKernelArg, address_type_of, is_wide
from .limits cimport MAX_RANK
from .numbers cimport SIGNED, Number, encode_number, read_number
from .packer cimport group_of, pack_bits, pack_buffer, padded, place_metadata, start_packing


cdef uint64_t word_of(value, bint wide, bint may_be_negative, label) except? 1:
    cdef Number number
    cdef uint64_t bits[2]
    read_number(value, &number, label)
    if may_be_negative and number.kind == SIGNED and number.integer < 0:
        encode_number(&number, I64 if wide else I32, bits, label)
    else:
        encode_number(&number, U64 if wide else U32, bits, label)
    return bits[0]


cdef class InfoBuilder:
    """Collects scalars and buffer metadata in registration order. A refused call adds nothing.

    For example:

        builder = InfoBuilder(AddressType.U32)
        builder.push_scalar(2.0, f32)
        info_bytes = builder.finish()
    """

    def __init__(self, address_type):
        self.wide = is_wide(address_type)

    @property
    def address_type(self):
        return address_type_of(self.wide)

    def push_scalar(self, value, ty):
        self.add_scalar(value, ty, "push_scalar(): value")

    def register_array(self, buffer_len, len):
        self.buffers.push_back(PendingBuffer(
            word_of(buffer_len, self.wide, False, "register_array(): buffer_len"),
            word_of(len, self.wide, False, "register_array(): len"),
            -1,
        ))

    def register_tensor(self, buffer_len, len, shape, strides):
        cdef tuple extents = tuple(shape), steps = tuple(strides)
        cdef Py_ssize_t d, rank = extents.__len__()
        cdef int64_t words[2 * MAX_RANK]
        if rank != steps.__len__():
            raise ValueError(f"register_tensor(): shape has {rank} axes, but strides has {steps.__len__()}")
        if rank > MAX_RANK:
            raise ValueError(f"register_tensor(): the rank is {rank}, but the limit is {MAX_RANK}")
        for d in range(rank):
            words[d] = word_of(extents[d], self.wide, False, "register_tensor(): an extent")
            words[rank + d] = word_of(steps[d], self.wide, True, "register_tensor(): a stride")
        self.buffers.push_back(PendingBuffer(
            word_of(buffer_len, self.wide, False, "register_tensor(): buffer_len"),
            word_of(len, self.wide, False, "register_tensor(): len"),
            rank,
        ))
        self.extents.insert(self.extents.end(), &words[0], &words[0] + 2 * rank)

    @property
    def info(self):
        """The layout of what `finish` would return."""
        return self.describe(self.buffers.size(), tensor_count(self))

    def finish(self):
        """Returns the bytes, and empties the builder."""
        cdef InfoLayout layout
        cdef Packer packer
        cdef uint32_t cursors[GROUP_COUNT]
        cdef PendingBuffer entry
        cdef int axes
        cdef const int64_t* shape = self.extents.data()
        self.lay_out(&layout, self.buffers.size(), tensor_count(self), self.extents.size() // 2)
        packed = PyBytes_FromStringAndSize(NULL, layout.size)
        start_packing(&packer, &layout, PyBytes_AS_STRING(packed), cursors)
        self.pack_scalars(&packer)
        for entry in self.buffers:
            axes = max(entry.rank, 0)
            pack_buffer(&packer, self.wide, entry.buffer_len, entry.length, entry.rank, shape, shape + axes)
            shape += 2 * axes
        self.scalars.clear()
        self.buffers.clear()
        self.extents.clear()
        memset(self.counts, 0, sizeof(self.counts))
        return packed

    def __copy__(self):
        cdef InfoBuilder twin = InfoBuilder(self.address_type)
        twin.counts, twin.scalars = self.counts, self.scalars
        twin.buffers, twin.extents = self.buffers, self.extents
        return twin

    def __deepcopy__(self, memo):
        return self.__copy__()

    def __eq__(self, other):
        if not isinstance(other, InfoBuilder):
            return NotImplemented
        return self.info == other.info and self.__copy__().finish() == other.__copy__().finish()

    def __repr__(self):
        return f"<InfoBuilder of {self.info!r}>"

    cdef int add_scalar(self, value, ty, label) except -1:
        cdef int part, code = scalar_code(ty)
        cdef Number number
        cdef uint64_t bits[2]
        read_number(value, &number, label)
        encode_number(&number, code, bits, label)
        for part in range(1 + is_complex(code)):
            self.scalars.push_back(PendingScalar(group_of(code), bits[part]))
            self.counts[group_of(code)] += 1
        return 0

    cdef Info describe(self, uint64_t buffers, uint64_t tensors):
        groups = [
            ScalarKernelArg(dtype_of(code), self.counts[code])
            for code in range(GROUP_COUNT) if self.counts[code]
        ]
        return Info(groups, Metadata(buffers, tensors), self.address_type)

    cdef void lay_out(self, InfoLayout* layout, uint64_t buffers, uint64_t tensors, uint64_t axes) noexcept:
        cdef uint64_t offset = 0
        cdef int code
        for code in range(GROUP_COUNT):
            layout.groups[code] = offset
            offset += padded(self.counts[code], code)
        layout.wide = self.wide
        place_metadata(layout, offset, buffers, tensors, axes)

    cdef void pack_scalars(self, Packer* packer) noexcept:
        cdef PendingScalar scalar
        for scalar in self.scalars:
            pack_bits(packer, scalar.group, scalar.bits)


cdef uint64_t tensor_count(InfoBuilder builder) noexcept:
    cdef uint64_t count = 0
    cdef PendingBuffer entry
    for entry in builder.buffers:
        count += entry.rank >= 0
    return count
