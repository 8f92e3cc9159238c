from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from "arithmetic.h" nogil:
    bint add_overflows(int64_t a, int64_t b, int64_t* out)
    bint sub_overflows(int64_t a, int64_t b, int64_t* out)
    bint mul_overflows(int64_t a, int64_t b, int64_t* out)
    uint64_t magnitude_of(int64_t value)
    uint32_t divisor_shift(uint64_t divisor)
    uint64_t divisor_multiplier(uint64_t divisor, uint32_t shift, bint wide)


cdef extern from "<alloca.h>" nogil:
    void* alloca(size_t size)


# The hot loops are short of registers, and these say which side of a branch should have them.
cdef extern from * nogil:
    """
    #define assume(condition) ((condition) ? (void)0 : __builtin_unreachable())
    """
    void assume(bint condition)
    bint likely(bint condition)
    bint unlikely(bint condition)
