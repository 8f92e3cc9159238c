"""The run-time half of layouts and divisors."""

from .arithmetic cimport divisor_multiplier, divisor_shift, magnitude_of
from .dtypes cimport dtype_of, type_code, type_name
from .info cimport Record
from .numbers cimport Number, divisor_of, read_number


cdef class LayoutValues:
    """A layout's scalars as (value, is it a divisor), ready to pack at either address type."""

    def __init__(self, uint64_t key, values, int64_t length, int64_t reach):
        if self.key:
            raise TypeError("a layout cannot be initialized twice")
        self.length = length
        self.magnitude = magnitude_of(reach)
        self.values = [{"value": value, "divides": divides} for value, divides in values]
        for entry in self.values:
            self.magnitude |= magnitude_of(entry.value)
        self.key = key

    @property
    def _needs_u64(self):
        return self.magnitude >> 31 != 0


cdef class FastDivmodArgs(Record):
    """The constants that turn division by `divisor` into a multiplication and a shift.

    For example, `FastDivmodArgs(7, u32).multiplier`.
    """

    cdef int code
    cdef readonly uint64_t divisor, multiplier, shift_right

    def __init__(self, divisor, ty):
        cdef Number number
        self.code = type_code(ty)
        if self.code != U32 and self.code != U64:
            raise TypeError(f"FastDivmodArgs(): ty must be u32 or u64, not {type_name(self.code)}")
        read_number(divisor, &number, "FastDivmodArgs(): divisor")
        self.divisor = divisor_of(&number, self.code, "FastDivmodArgs(): divisor")
        self.shift_right = divisor_shift(self.divisor)
        self.multiplier = divisor_multiplier(self.divisor, self.shift_right, self.code == U64)

    @property
    def ty(self):
        return dtype_of(self.code)

    def register(self, launcher):
        launcher.register_scalar(self.divisor, self.ty)
        launcher.register_scalar(self.multiplier, self.ty)
        launcher.register_scalar(self.shift_right, dtype_of(U32))

    def __index__(self):
        return self.divisor

    def _arguments(self):
        return self.divisor, self.ty
