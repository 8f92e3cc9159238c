"""Recipes: the flat tables from which the executor checks and packs a call. Python subclasses write them.

Which variant a call needs is known only once it has been checked, so the variants of one key share the checks.
"""

cimport cython
from libc.string cimport memcpy

from ..launch.geometry cimport check_parameter_bytes
from ..launch.tensor_maps cimport MAP_BYTES, MapSpec, MapWriter
from ..values.dtypes cimport type_code

cdef tuple NUMBER_FORMS = ("scalar", "divisor", "layout", "arguments", "maps", "axis")


cdef class Variant:
    """One piece of generated code, and where its values go in Info. The subclass's `build()` loads it.

    `blank` is Info with only the words that never change.
    """

    def __init__(self, str name, bytes blank not None, bint wide, buffers, numbers, maps=()):
        cdef BufferForm stored
        cdef BufferPlace place
        self.size, self.buffer_count, self.wide, self.retired = len(blank), len(buffers), wide, []
        check_parameter_bytes(name, 8 * len(buffers) + self.size + MAP_BYTES * len(maps))
        self.blank.resize(max(self.size, <size_t>SHORT_INFO) // 8 + 1)
        memcpy(self.blank.data(), <const char*>blank, self.size)
        for slot, width, walked, buffer_len, length, shape, strides in buffers:
            place = BufferPlace(buffer_len, length, shape, strides)
            stored = AS_WALKED if walked else AS_VECTORS if width > 1 else AS_IT_IS
            self.buffers.push_back(BufferStep(slot * sizeof(Value), stored, width.bit_length() - 1, place))
        for form, slot, dtype, at, shift_at in numbers:
            self.numbers.push_back(
                NumberStep(<NumberForm><int>NUMBER_FORMS.index(form), slot, type_code(dtype), at, shift_at)
            )
        self.kept = [(<MapSpec?>spec, MapWriter()) for _, spec in maps]
        for (slot, _), (spec, writer) in zip(maps, self.kept):
            position = self.buffer_count + 1 + self.maps.size()
            self.maps.push_back(MapStep(slot, position, <PyObject*>spec, <PyObject*>writer))
        if maps:  # as a step among the numbers, they cost a call without maps not even a test
            self.numbers.push_back(NumberStep(AS_MAPS, 0, 0, 0, 0))

    def unload(self):
        """Has the next call build it again."""
        self.retired.append(self.executable)  # another thread may be running it
        self.executable = None

    cdef int load(self) except -1:
        cdef Executable built = <Executable?>self.build()
        if self.executable is None:  # another thread may be running the one already here
            self.executable = built
        return 0


@cython.no_gc_clear
cdef class Recipe:
    """What to check and allocate for one key: the dtypes, ranks, constants and device.

    The subclass's `choose(wide, checked, threads, one_axis, walk_form, pdl)` gives a Variant and its walk's form.
    Its `mismatch(check, got, expected)` and `miscomputed(axis, got, expected)` make errors.
    """

    def __init__(self, axes, computed, checks, outputs, shared, int lanes):
        self.lanes, self.kept = lanes, []
        for slot, first, count in axes:
            self.axes.push_back(AxisSource(slot, first, count))
        for expression, axis in computed:
            self.kept.append(expression)
            self.computed.push_back(ComputedAxis(<PyObject*>expression, axis))
        following = None  # the check that would join the last run
        for (slot, axis), (other_slot, other_axis) in checks:
            self.checks.push_back(ExtentCheck(Extent(slot, axis), Extent(other_slot, other_axis)))
            if following == (slot, axis, other_slot, other_axis):
                self.runs.back().more, following = 1, None
            else:
                self.runs.push_back(ExtentRun(slot * sizeof(Value), other_slot * sizeof(Value), axis, other_axis, 0))
                following = (slot, axis + 1, other_slot, other_axis + 1) if other_slot >= 0 else None
        for slot, dtype, shape in outputs:
            self.outputs.push_back(
                NewArray(slot, type_code(dtype), self.extents.size(), -1 if shape is None else len(shape))
            )
            for source, axis in shape or ():
                self.extents.push_back(Extent(source, axis))
        for rows, row_bytes, alignment in shared:
            self.kept.append(rows)
            self.shared.push_back(SharedArray(<PyObject*>rows, row_bytes, alignment))
