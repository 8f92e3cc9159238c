# How a reduction's work is dealt out to blocks. It depends on sizes alone, so that the bits of a result do too.
from libc.stdint cimport int64_t


# A block takes a `tile` of outputs, and one of `splits` parts of what they reduce.
cdef struct Shares:
    int64_t tile, splits

cdef enum:
    GPU_THREADS = 256  # as in cuda/reduction.h
    GPU_BLOCKS = 1024  # enough to fill the largest cards
    LOADS_AT_ONCE = 4
    LEAST_STEPS = 16  # for each thread of a split
    CPU_BLOCKS = 64
    CPU_ELEMENTS = 1 << 17  # for each block
    CPU_COLUMNS = 2048  # side by side, so that whole pages are read


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept:
    return a // b + (a % b != 0)


cdef inline Shares gpu_shares(int64_t outputs, int64_t count, bint columns, int width) noexcept:
    """The block's threads are `across` the outputs by `along` the reduced axes. Neighbours read neighbours."""
    cdef int64_t across = 1, along = 1
    cdef Shares shares
    if columns:
        outputs //= width
        while across < GPU_THREADS and (
            across < min(outputs, 32)  # a warp's worth
            or across * LOADS_AT_ONCE * GPU_BLOCKS <= outputs  # there are blocks to spare
            or (across < outputs and across * count < LOADS_AT_ONCE * GPU_THREADS)  # there is little to reduce
        ):
            across *= 2
        along, shares.tile = GPU_THREADS // across, across * width
    else:
        count //= width
        # Eight neighbouring elements fill a sector of memory, if they are f32.
        while along < GPU_THREADS and (along * LOADS_AT_ONCE < count or (along < count and along * width < 8)):
            along *= 2
        across = shares.tile = GPU_THREADS // along
    shares.splits = 1
    if count >= 4 * LEAST_STEPS * along:  # else a workspace costs more than it saves
        shares.splits = min(GPU_BLOCKS // ceil_div(outputs, across), count // (LEAST_STEPS * along), 32 * along) or 1
    return shares


cdef inline Shares cpu_shares(int64_t outputs, int64_t count, bint columns) noexcept:
    cdef Shares shares
    shares.tile = min(max(CPU_ELEMENTS // max(count, 1), <int64_t>(CPU_COLUMNS if columns else 1)), outputs)
    shares.splits = min(ceil_div(CPU_BLOCKS, ceil_div(outputs, shares.tile)), shares.tile * count // CPU_ELEMENTS) or 1
    return shares
