# The one writer of Info bytes. Values are already known to fit. A Packer takes them in registration
# order; a recipe has a blank that was packed so, and writes each value at its place in that.
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from .arithmetic cimport divisor_multiplier, divisor_shift
from .dtypes cimport C64, F32, F64, GROUP_COUNT, U32, U64, is_complex, size_shift


cdef struct InfoLayout:
    uint32_t groups[GROUP_COUNT]  # byte offsets, as are the next two
    uint64_t sized, dynamic
    uint64_t size
    uint64_t buffers, tensors, axes
    bint wide

cdef struct BufferPlace:
    uint32_t buffer_len, length, shape, strides  # in words from the start of Info

cdef struct Packer:
    char* out
    const InfoLayout* layout
    uint32_t* cursors  # apart from the rest, so that the compiler can keep those in registers
    char* sized  # where the next buffer's, tensor's and axis's first words go
    char* extended
    char* dynamic
    uint64_t axis


cdef inline uint64_t padded(uint64_t count, int code) noexcept nogil:
    """The bytes that `count` values take."""
    return ((count << size_shift(code)) + 7) & ~(<uint64_t>7)


cdef inline uint64_t sized_words(uint64_t buffers, uint64_t tensors) noexcept nogil:
    return 2 * buffers + 3 * tensors


cdef inline void place_metadata(
    InfoLayout* layout, uint64_t scalar_bytes, uint64_t buffers, uint64_t tensors, uint64_t axes
) noexcept nogil:
    cdef int word = U64 if layout.wide else U32
    layout.buffers, layout.tensors, layout.axes = buffers, tensors, axes
    layout.sized = scalar_bytes
    layout.dynamic = layout.sized + padded(sized_words(buffers, tensors), word)
    layout.size = layout.dynamic + padded(2 * axes, word)


cdef inline void start_packing(Packer* packer, const InfoLayout* layout, char* out, uint32_t* cursors) noexcept nogil:
    """`out` must be aligned to 8 bytes, and `cursors` have room for GROUP_COUNT."""
    packer.cursors = cursors
    packer.out = out
    packer.layout = layout
    packer.sized, packer.dynamic, packer.axis = out + layout.sized, out + layout.dynamic, 0
    packer.extended = packer.sized + (2 * layout.buffers << (2 + layout.wide))
    memcpy(packer.cursors, layout.groups, sizeof(layout.groups))
    memset(out, 0, layout.size)


cdef inline void write_bits(char* at, int group, uint64_t bits) noexcept nogil:
    cdef int shift = size_shift(group)
    if shift == 2:
        (<uint32_t*>at)[0] = <uint32_t>bits
    elif shift == 3:
        (<uint64_t*>at)[0] = bits
    elif shift == 1:
        (<uint16_t*>at)[0] = <uint16_t>bits
    else:
        (<uint8_t*>at)[0] = <uint8_t>bits


cdef inline void pack_bits(Packer* packer, int group, uint64_t bits) noexcept nogil:
    write_bits(packer.out + packer.cursors[group], group, bits)
    packer.cursors[group] += 1 << size_shift(group)


cdef inline int group_of(int code) noexcept nogil:
    return (F32 if code == C64 else F64) if is_complex(code) else code


cdef inline void write_scalar(char* at, int code, const uint64_t* bits) noexcept nogil:
    if is_complex(code):
        write_bits(at + (1 << size_shift(group_of(code))), group_of(code), bits[1])
    write_bits(at, group_of(code), bits[0])


cdef inline void write_divisor(char* at, char* shift_at, uint64_t divisor, bint wide) noexcept nogil:
    """Only a wide one's shift is in another group, at `shift_at`."""
    cdef uint32_t shift = divisor_shift(divisor)
    write_bits(at, U64 if wide else U32, divisor)
    write_bits(at + (4 << wide), U64 if wide else U32, divisor_multiplier(divisor, shift, wide) if divisor else 0)
    write_bits(shift_at if wide else at + 8, U32, shift)


ctypedef fused word_t:
    uint32_t
    uint64_t


cdef inline void write_axes(
    word_t* shape_at, word_t* strides_at, int rank, const int64_t* shape, const int64_t* strides
) noexcept nogil:
    cdef Py_ssize_t d
    if rank == 2:  # the commonest, without a loop
        shape_at[0], shape_at[1] = <word_t>shape[0], <word_t>shape[1]
        strides_at[0], strides_at[1] = <word_t>strides[0], <word_t>strides[1]
        return
    for d in range(rank):
        shape_at[d], strides_at[d] = <word_t>shape[d], <word_t>strides[d]


cdef inline void fill_buffer(
    word_t* info, const BufferPlace* place, uint64_t buffer_len, uint64_t length,
    int rank, const int64_t* shape, const int64_t* strides,
) noexcept nogil:
    info[place.buffer_len], info[place.length] = <word_t>buffer_len, <word_t>length
    write_axes(info + place.shape, info + place.strides, rank, shape, strides)


cdef inline void write_buffer(
    Packer* packer, word_t* sized, uint64_t buffer_len, uint64_t length,
    int rank, const int64_t* shape, const int64_t* strides,
) noexcept nogil:
    cdef word_t* extended = <word_t*>packer.extended
    cdef word_t* dynamic = <word_t*>packer.dynamic
    cdef uint64_t tensors = packer.layout.tensors, axes = packer.layout.axes, axis = packer.axis
    packer.sized = <char*>(sized + 1)
    sized[packer.layout.buffers] = <word_t>length
    sized[0] = <word_t>buffer_len
    if rank < 0:
        return
    packer.extended, packer.dynamic, packer.axis = <char*>(extended + 1), <char*>(dynamic + rank), axis + rank
    extended[0] = <word_t>rank
    extended[tensors] = <word_t>axis
    extended[2 * tensors] = <word_t>(axes + axis)
    write_axes(dynamic, dynamic + axes, rank, shape, strides)


cdef inline void pack_buffer(
    Packer* packer, bint wide, uint64_t buffer_len, uint64_t length,
    int rank, const int64_t* shape, const int64_t* strides,
) noexcept nogil:
    """A tensor, or with a rank of -1 a plain array. `wide` is the layout's: a constant leaves one branch."""
    if wide:
        write_buffer(packer, <uint64_t*>packer.sized, buffer_len, length, rank, shape, strides)
    else:
        write_buffer(packer, <uint32_t*>packer.sized, buffer_len, length, rank, shape, strides)
