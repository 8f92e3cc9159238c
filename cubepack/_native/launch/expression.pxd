from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from ..values.numbers cimport Number
from ..arrays.view cimport View


# One argument, or one field of a struct argument, once read.
cdef struct Value:
    Number number
    View* view  # NULL unless it is an array
    uint64_t key  # what it adds to the key of its call

# An axis is the product of `count` extents of a slot's array, or 0 if `slot` is negative.
cdef struct AxisSource:
    int slot, first, count

cdef struct Scope:
    const Value* values
    const AxisSource* axes

cdef struct Node:
    int operation
    int64_t left, right  # other nodes; in a leaf, `left` is the operand


cdef class Expression:
    cdef vector[Node] nodes  # the root is last
    cdef readonly str label
    cdef tuple names

    cdef int64_t evaluate(self, const Scope* scope) except? -1
    cdef int size_slot(self) noexcept  # the slot if it is just an array's .size, else -1
    cdef str shown_values(self, const Scope* scope)

cdef int refuse_negative(Expression expression, const Scope* scope, int64_t extent) except -1


cdef inline int64_t extent_of(Expression expression, const Scope* scope) except -1:
    cdef int64_t extent = expression.evaluate(scope)
    return extent if extent >= 0 else refuse_negative(expression, scope, extent)


cdef inline int64_t axis_value(const Scope* scope, int64_t axis) noexcept:
    cdef const AxisSource* source = &scope.axes[axis]
    cdef int64_t product = source.slot >= 0
    cdef int d
    for d in range(source.count):
        product *= scope.values[source.slot].view.shape[source.first + d]
    return product
