"""The steps of a call that evaluate the kernel's expressions."""

from libc.stdint cimport INT64_MAX

from ..values.arithmetic cimport add_overflows, mul_overflows
from ..launch.expression cimport Expression


cdef int check_requirements(const Call* call, Signature signature) except -1:
    cdef Expression requirement
    for requirement in signature.requirements:
        if not requirement.evaluate(&call.scope):
            raise ValueError(f"{requirement.label} does not hold, with {requirement.shown_values(&call.scope)}")
    return 0


cdef inline int64_t extent_of(const Call* call, Expression expression) except -1:
    cdef int64_t extent = expression.evaluate(&call.scope)
    return extent if extent >= 0 else refuse_negative(call, expression, extent)


cdef int refuse_negative(const Call* call, Expression expression, int64_t extent) except -1:
    raise ValueError(
        f"{expression.label} is {extent}, but cannot be negative; {expression.shown_values(&call.scope)}"
    )


cdef int64_t count_over(const Call* call, Signature signature) except -1:
    cdef tuple expressions = signature.over
    cdef int64_t product = 1
    cdef Py_ssize_t k
    for k in range(len(expressions)):
        if mul_overflows(product, extent_of(call, <Expression>expressions[k]), &product):
            raise OverflowError(f"{(<Expression>expressions[k]).label} takes the element count past 64 bits")
    return product


cdef int refuse_no_geometry(Signature signature) except -1:
    raise TypeError(f"{signature.name}() has no geometry: give it over= or grid=, or call it as k[grid, block]")


cdef int64_t shared_bytes(const Call* call, Plan plan) except -1:
    cdef int64_t total = 0, size = 0, row_bytes, alignment
    for rows, row_bytes, alignment in plan.shared:
        if (
            add_overflows(total, (alignment - total % alignment) % alignment, &total)
            or mul_overflows(extent_of(call, <Expression>rows), row_bytes, &size)
            or add_overflows(total, size, &total)
        ):
            return INT64_MAX
    return total
