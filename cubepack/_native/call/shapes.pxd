# The rules that give an output its shape, each written once for two kinds of extents. A call has C integers. An
# operator that is being traced has a list, in which a symbol's comparisons say whether they are known to hold.
from libc.stdint cimport int64_t, uint64_t

ctypedef int64_t* Words

ctypedef fused Shape:
    Words
    list


cdef inline bint broadcast_into(Shape shape, int rank, Shape other, int other_rank) except -1:
    """Widens `shape`, which starts as ones, by NumPy's rules. False if `other` does not fit it."""
    cdef int d, at
    for d in range(other_rank):
        at = rank - other_rank + d
        if shape[at] == 1:
            shape[at] = other[d]
        elif other[d] != 1 and other[d] != shape[at]:
            return False
    return True


cdef inline int reduce_into(Shape result, Shape shape, int rank, uint64_t going, bint keepdims) except -1:
    """Bit d of `going` stands for axis d. Returns the rank of `result`, which may be `shape` itself."""
    cdef int d, kept = 0
    for d in range(rank):
        if not going >> d & 1:
            result[kept] = shape[d]
        elif keepdims:
            result[kept] = 1
        else:
            continue
        kept += 1
    return kept


cdef inline bint order_like(Shape shape, Shape strides, int rank, int64_t* order) except -1:
    """Lists the axes by falling stride; false if that is C order. An axis whose stride says nothing keeps its place."""
    cdef uint64_t moving = 0
    cdef bint moved = False, empty = False
    cdef int d, earlier
    for d in range(rank):
        order[d] = d
        if shape[d] == 0:
            empty = True
        elif not (shape[d] == 1 or strides[d] == 0):
            moving |= <uint64_t>1 << d
    for d in range(0 if empty else rank):
        for earlier in range(d if moving >> d & 1 else 0):
            if moving >> earlier & 1 and abs(strides[order[earlier]]) < abs(strides[order[d]]):
                order[earlier], order[d], moved = order[d], order[earlier], True
    return moved
