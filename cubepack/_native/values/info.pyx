"""Where each part of Info lies. The packer and the code generator both work from this.

    | scalars, a group per type | buffer_len, len, rank, shape at, strides at | shapes, strides |
                                  sized metadata                                dynamic metadata
"""

from libc.string cimport memset

from .dtypes cimport U32, U64, dtype_of, is_complex, scalar_code, size_shift, type_name
from .packer cimport padded, place_metadata, sized_words

import operator
from enum import Enum

AddressType = Enum("AddressType", {"U32": "u32", "U64": "u64"}, module="cubepack")
AddressType.__doc__ = "The width of Info's words, and of `Index`: `k.using(address_type=AddressType.U64)`."

cdef object NARROW = AddressType.U32, WIDE = AddressType.U64


cdef bint is_wide(address_type) except -1:
    if address_type is not NARROW and address_type is not WIDE:
        raise TypeError(f"address_type must be AddressType.U32 or AddressType.U64, not {address_type!r}")
    return address_type is WIDE


cdef address_type_of(bint wide):
    return WIDE if wide else NARROW


cdef uint64_t count_of(value, str name, int bits) except? 1:
    value = operator.index(value)
    if value < 0:
        raise ValueError(f"{name} is {value}, but cannot be negative")
    if value.bit_length() > bits:
        raise OverflowError(f"{name} must be below 2^{bits}")
    return value


cdef class Record:
    """An immutable value, defined by its constructor's arguments."""

    def _arguments(self):
        raise NotImplementedError

    def __eq__(self, other):
        return self._arguments() == other._arguments() if type(other) is type(self) else NotImplemented

    def __hash__(self):
        return hash(self._arguments())

    def __repr__(self):
        return f"{type(self).__name__}({', '.join(map(repr, self._arguments()))})"

    def __reduce__(self):
        return type(self), self._arguments()


cdef class ScalarKernelArg(Record):
    """A group in Info, of `count` scalars of one type: `ScalarKernelArg(f32, 2)`."""

    def __init__(self, ty, count):
        self.code = scalar_code(ty)
        self.count = count_of(count, "count", 32)
        if is_complex(self.code):
            raise TypeError(f"{type_name(self.code)} has no scalar group: count each value as two floats")

    @property
    def ty(self):
        return dtype_of(self.code)

    def _arguments(self):
        return self.ty, self.count


cdef class SizedInfoField(Record):
    """`size` values of one type, `offset` bytes into Info: `SizedInfoField(f32, 3, 0).padded_size()`."""

    def __init__(self, ty, size, offset):
        self.code = scalar_code(ty)
        self.size = count_of(size, "size", 48)
        self.offset = count_of(offset, "offset", 56)

    @property
    def ty(self):
        return dtype_of(self.code)

    def padded_size(self):
        """`size`, rounded up to fill whole 8 bytes."""
        return padded(self.size, self.code) >> size_shift(self.code)

    def _arguments(self):
        return self.ty, self.size, self.offset


cdef class Metadata(Record):
    """Word positions in the sized metadata of `num_meta` buffers, `num_extended_meta` of them tensors.

    For example, `Metadata(2, 1).len_index(0)`.
    """

    def __init__(self, num_meta=0, num_extended_meta=0):
        self.num_meta = count_of(num_meta, "num_meta", 32)
        self.num_extended_meta = count_of(num_extended_meta, "num_extended_meta", 32)
        if self.num_extended_meta > self.num_meta:
            raise ValueError(f"{num_extended_meta} tensors cannot be among {num_meta} buffers")

    def static_len(self):
        return sized_words(self.num_meta, self.num_extended_meta)

    def buffer_len_index(self, n):
        return checked_index(n, self.num_meta, "buffer")

    def len_index(self, n):
        return self.num_meta + self.buffer_len_index(n)

    def rank_index(self, n):
        return 2 * self.num_meta + checked_index(n, self.num_extended_meta, "tensor")

    def shape_offset_index(self, n):
        return self.num_extended_meta + self.rank_index(n)

    def stride_offset_index(self, n):
        return self.num_extended_meta + self.shape_offset_index(n)

    def _arguments(self):
        return self.num_meta, self.num_extended_meta


cdef checked_index(index, count, str noun):
    index = operator.index(index)
    if not 0 <= index < count:
        raise IndexError(f"there is no {noun} {index} among {count}")
    return index


cdef class Info(Record):
    """The fields of the struct that a kernel takes by value. Scalar groups keep the order given.

    For example, `Info([ScalarKernelArg(f32, 1)], Metadata(2, 1), AddressType.U32)`.
    """

    def __init__(self, scalars=(), Metadata metadata=None, address_type=NARROW):
        cdef int word = U64 if is_wide(address_type) else U32
        cdef uint64_t offset = 0
        cdef ScalarKernelArg group
        self.groups = tuple(scalars)
        self.metadata = Metadata() if metadata is None else metadata
        self.address_type = address_type
        fields = []
        for entry in self.groups:
            if not isinstance(entry, ScalarKernelArg):
                raise TypeError(f"scalars must hold ScalarKernelArg, not {type(entry).__name__}")
            group = entry
            fields.append(SizedInfoField(group.ty, group.count, offset))
            offset += padded(group.count, group.code)
        self.fields = tuple(fields)
        words = self.metadata.static_len()
        self.sized_meta = SizedInfoField(dtype_of(word), words, offset) if words else None
        self.dynamic_meta_offset = offset + padded(words, word)

    @property
    def scalars(self):
        return list(self.fields)

    @property
    def has_dynamic_meta(self):
        return self.metadata.num_extended_meta > 0

    def has_info(self):
        return self.dynamic_meta_offset > 0

    def _arguments(self):
        return self.groups, self.metadata, self.address_type

    cdef int lay_out(self, InfoLayout* layout, uint64_t axes) except -1:
        cdef SizedInfoField field
        cdef uint64_t end = 0
        memset(layout, 0, sizeof(InfoLayout))
        for field in self.fields:
            layout.groups[field.code] = field.offset
            end = field.offset + padded(field.size, field.code)
        layout.wide = is_wide(self.address_type)
        place_metadata(layout, end, self.metadata.num_meta, self.metadata.num_extended_meta, axes)
        return 0
