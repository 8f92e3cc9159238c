"""The errors for the executor's checks. It says which one failed, and these say why."""

from ..arrays.view cimport View, words_of
from ..launch.geometry cimport thread_count
from ..values.layout_values cimport LayoutValues
from .recipe cimport extent_in
from .signature cimport LAYOUT


cdef int refuse_extent(const Call* call, Recipe recipe) except -1:
    cdef size_t k
    for k in range(recipe.checks.size()):
        got = extent_in(call.values, &recipe.checks[k].got)
        expected = extent_in(call.values, &recipe.checks[k].expected)
        if got != expected:
            raise recipe.mismatch(k, got, expected)
    raise AssertionError("the extents agree")


cdef int refuse_requirement(const Call* call, Expression requirement) except -1:
    raise ValueError(f"{requirement.label} does not hold, with {requirement.shown_values(&call.scope)}")


cdef int refuse_no_geometry(Signature signature) except -1:
    raise TypeError(f"{signature.name}() has no geometry: give it over= or grid=, or call it as k[grid, block]")


cdef int refuse_u32(const Call* call, Signature signature, int64_t longest) except -1:
    cdef const View* view
    cdef size_t k
    cause = f"{signature.name}(): a length of {longest} plus {thread_count(&call.launch)} threads"
    for k in range(signature.slot_count):
        view = call.values[k].view
        if view != NULL and view.magnitude >> 31:
            cause = (
                f"{<object>view.label}, with shape {words_of(view.shape, view.rank)} "
                f"and strides {words_of(view.strides, view.rank)},"
            )
        elif signature.slots[k].kind == LAYOUT and (<LayoutValues>call.leaves[k]).magnitude >> 31:
            cause = <object>signature.slots[k].label
    raise OverflowError(f"{cause} does not fit the address type U32, whose limit is 2^31 - 1")
