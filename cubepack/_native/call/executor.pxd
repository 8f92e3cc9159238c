from libc.stdint cimport int64_t, uint64_t

from ..arrays.group cimport Arrays
from ..arrays.view cimport SMALL
from ..launch.expression cimport Value
from ..values.arithmetic cimport unlikely
from .frame cimport Call, Options
from .recipe cimport Recipe
from .signature cimport Signature


# Reads the call's leaves, checks them, and leaves it packed for `submit`. `ahead` asks for CUDA code, wherever
# the arrays are.
cdef int execute(Call* call, Signature signature, const Options* options, bint ahead) except -1
# All of that which follows the reading, for a Steering to call.
cdef int plan_call(Call* call, Signature signature, const Options* options, int device) except -1


cdef inline bint has_key(const Call* call, Recipe recipe, size_t slots, int64_t device) noexcept:
    cdef const uint64_t* word = recipe.key.data()
    cdef const Value* value = call.values
    cdef size_t k
    for k in range(slots):
        if unlikely(word[k] != value.key):
            return False
        value += 1
    return word[slots] == <uint64_t>device


cdef inline bint are_plain(const Arrays* arrays) noexcept:
    """Whether they share a stream, and are too small to have a say in the address type."""
    return not arrays.mixed and arrays.magnitude < SMALL


cdef inline bint plan_suits_other_lengths(const Call* call, Signature signature, const Options* options) noexcept:
    """Whether `plan_call` read the arrays' extents only to measure the walk, to check overlap and to size the grid.

    `foreach` shares such a plan among members. A new step of the executor that reads an extent belongs in this list.
    """
    return (
        are_plain(&call.arrays) and not signature.has_requirements and not options.block.varies
        and (<Recipe>call.recipe).checks.empty() and (<Recipe>call.recipe).outputs.empty()
        and (<Recipe>call.recipe).shared.empty()
    )
