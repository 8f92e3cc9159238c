# Reading an array that lies in memory just as another does, whose measurements then serve for both.
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ..values.arithmetic cimport unlikely
from ..values.dtypes cimport code_of_dtype, is_record, size_shift
from .fields cimport Fields
from .group cimport Arrays
from .readers cimport ArrayStruct, Reader, read_fields
from .view cimport Role, View, is_written


# What some arrays have in common with one that was read in full.
cdef struct Kind:
    PyObject* cls  # NULL if its arrays must all be read in full
    PyObject* dtype
    PyObject* label
    ArrayStruct array_struct
    Role role
    int code, shift


cdef inline Kind kind_of(const View* view) noexcept:
    """The caller must keep the view's source alive, and the kind's dtype."""
    cdef Kind kind = Kind(
        NULL, NULL, view.label, (<Reader>view.reader).array_struct, view.role, view.code, size_shift(view.code)
    )
    cdef Fields fields
    if not is_record(view.code) and read_fields(&fields, kind.array_struct, view.source):
        if code_of_dtype(<object>fields.dtype) == view.code:
            kind.cls, kind.dtype = <PyObject*>view.source.ob_type, fields.dtype
    return kind


cdef inline bint add_twin(Arrays* arrays, View* view, const View* twin, const Kind* kind, PyObject* source) noexcept:
    """Does what `read_into` would, given a contiguous `twin` with the kind's reader. False if it has done nothing."""
    cdef Fields fields
    cdef int64_t differences = 0
    cdef int d
    if unlikely(<PyObject*>source.ob_type != kind.cls or not read_fields(&fields, kind.array_struct, source)):
        return False
    if unlikely(fields.dtype != kind.dtype or fields.rank != twin.rank or fields.device != twin.device):
        return False
    for d in range(fields.rank):
        differences |= (fields.shape[d] ^ twin.shape[d]) | (fields.strides[d] ^ <size_t>twin.strides[d] << kind.shift)
    if unlikely(differences | <size_t>fields.pointer & ((1 << kind.shift) - 1)):
        return False
    view[0] = twin[0]
    view.pointer, view.source, view.label = fields.pointer, source, kind.label
    view.code, view.role, view.writable = kind.code, kind.role, fields.writable
    view.start, view.stop = <size_t>fields.pointer, <size_t>fields.pointer + (<size_t>twin.span << kind.shift)
    if unlikely(is_written(view) and not fields.writable):
        return False
    arrays.count += 1
    arrays.written += is_written(view)
    return True
