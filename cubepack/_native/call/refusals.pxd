from libc.stdint cimport int64_t

from ..launch.expression cimport Expression
from .frame cimport Call
from .recipe cimport Recipe
from .signature cimport Signature


cdef int refuse_extent(const Call* call, Recipe recipe) except -1
cdef int refuse_requirement(const Call* call, Expression requirement) except -1
cdef int refuse_no_geometry(Signature signature) except -1
cdef int refuse_u32(const Call* call, Signature signature, int64_t longest) except -1
