# The one writer of Info bytes. Callers give values in registration order, already known to fit.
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

cdef struct Packer:
    char* out
    const InfoLayout* layout
    uint32_t cursors[GROUP_COUNT]
    uint64_t buffer, tensor, axis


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


cdef inline void start_packing(Packer* packer, const InfoLayout* layout, char* out) noexcept nogil:
    """`out` must be aligned to 8 bytes."""
    packer.out = out
    packer.layout = layout
    packer.buffer = packer.tensor = packer.axis = 0
    memcpy(packer.cursors, layout.groups, sizeof(packer.cursors))
    memset(out, 0, layout.size)


cdef inline void pack_bits(Packer* packer, int group, uint64_t bits) noexcept nogil:
    cdef char* at = packer.out + packer.cursors[group]
    cdef int shift = size_shift(group)
    packer.cursors[group] += 1 << shift
    if shift == 2:
        (<uint32_t*>at)[0] = <uint32_t>bits
    elif shift == 3:
        (<uint64_t*>at)[0] = bits
    elif shift == 1:
        (<uint16_t*>at)[0] = <uint16_t>bits
    else:
        (<uint8_t*>at)[0] = <uint8_t>bits


cdef inline int group_of(int code) noexcept nogil:
    return (F32 if code == C64 else F64) if is_complex(code) else code


cdef inline void pack_scalar(Packer* packer, int code, const uint64_t* bits) noexcept nogil:
    pack_bits(packer, group_of(code), bits[0])
    if is_complex(code):
        pack_bits(packer, group_of(code), bits[1])


cdef inline void pack_divisor(Packer* packer, uint64_t divisor, bint wide) noexcept nogil:
    cdef uint32_t shift = divisor_shift(divisor)
    pack_bits(packer, U64 if wide else U32, divisor)
    pack_bits(packer, U64 if wide else U32, divisor_multiplier(divisor, shift, wide) if divisor else 0)
    pack_bits(packer, U32, shift)


ctypedef fused word_t:
    uint32_t
    uint64_t


cdef inline void write_buffer(
    Packer* packer, word_t* sized, uint64_t buffer_len, uint64_t length,
    int rank, const int64_t* shape, const int64_t* strides,
) noexcept nogil:
    cdef uint64_t buffers = packer.layout.buffers, tensors = packer.layout.tensors
    cdef uint64_t axes = packer.layout.axes, axis = packer.axis
    cdef word_t* extended = sized + 2 * buffers + packer.tensor
    cdef word_t* dynamic = <word_t*>(packer.out + packer.layout.dynamic) + axis
    cdef int d
    sized += packer.buffer
    packer.buffer += 1
    sized[0] = <word_t>buffer_len
    sized[buffers] = <word_t>length
    if rank < 0:
        return
    packer.tensor += 1
    packer.axis = axis + rank
    extended[0] = <word_t>rank
    extended[tensors] = <word_t>axis
    extended[2 * tensors] = <word_t>(axes + axis)
    for d in range(rank):
        dynamic[d] = <word_t>shape[d]
        dynamic[axes + d] = <word_t>strides[d]


cdef inline void pack_buffer(
    Packer* packer, uint64_t buffer_len, uint64_t length,
    int rank, const int64_t* shape, const int64_t* strides,
) noexcept nogil:
    """A tensor, or with a rank of -1 a plain array."""
    cdef char* sized = packer.out + packer.layout.sized
    if packer.layout.wide:
        write_buffer(packer, <uint64_t*>sized, buffer_len, length, rank, shape, strides)
    else:
        write_buffer(packer, <uint32_t*>sized, buffer_len, length, rank, shape, strides)
