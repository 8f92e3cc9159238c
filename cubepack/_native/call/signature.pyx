"""What a kernel knows before a call: its Signature, a Plan for each key, and a Plan's Variants.

Python subclasses fill these in, on the cold path.
"""

cimport cython
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.string cimport memset

from ..values.arithmetic cimport alloca
from ..values.dtypes cimport type_code
from ..launch.expression cimport Expression
from ..launch.geometry cimport check_parameter_bytes
from ..values.info cimport Info
from ..arrays.view cimport READS, READS_ELEMENT, UPDATES, WRITES, WRITES_ELEMENT

from inspect import Parameter


cdef class NewOutput:
    """As an output's default, asks for it to be allocated."""

    def __repr__(self):
        return "NEW"

    def __reduce__(self):
        return "NEW"

    @property
    def __module__(self):
        return "cubepack"


NEW = NewOutput()
new_marker = <PyObject*>NEW

cdef object REQUIRED = Parameter.empty
cdef tuple KINDS = ("tensor", "element", "scalar", "divisor", "layout", "int", "bool", "float", "enum")
cdef dict ROLES = {
    ("tensor", "In"): READS, ("tensor", "InOut"): UPDATES, ("tensor", "Out"): WRITES,
    ("element", "In"): READS_ELEMENT, ("element", "InOut"): WRITES_ELEMENT, ("element", "Out"): WRITES_ELEMENT,
}


cdef class StructShape:
    def __init__(self, cls, str label, names, fields):
        self.cls, self.label, self.names, self.fields = cls, label, tuple(names), tuple(fields)


cdef class Variant:
    """One piece of generated code. The subclass's `build()` compiles and loads it."""

    def __init__(self, str name, Info info, buffers, axes):
        info.lay_out(&self.layout, axes)
        check_parameter_bytes(name, 8 * buffers + self.layout.size)

    cdef int load(self) except -1:
        cdef Executable built = <Executable?>self.build()
        if self.executable is None:  # another thread may be running the one already here
            self.executable = built
        return 0


cdef class Plan:
    """The checks and recipes for one key: the dtypes, ranks, constants and device.

    `allocations` are (slot, shape), each extent as (slot, axis) or (-1, literal); shape is None in
    @elementwise. `shared` holds (Expression for the rows, bytes in a row, alignment). The subclass's
    `variant(wide, checked, vectorized, rank)` makes a Variant, and `mismatch(check, got, expected)` an error.
    """

    def __init__(self, axes, checks, dtypes, allocations, shared, int lanes):
        for slot, first, count in axes:
            self.axes.push_back(AxisSource(slot, first, count))
        for slot, axis, other_slot, other_axis in checks:
            self.checks.push_back(ExtentCheck(slot, axis, other_slot, other_axis))
        self.codes = [-1 if dtype is None else type_code(dtype) for dtype in dtypes]
        self.allocations, self.shared, self.lanes = tuple(allocations), tuple(shared), lanes
        self.allocates, self.has_shared = bool(self.allocations), bool(self.shared)
        self.variants = []


@cython.no_gc_clear
cdef class Signature:
    """The subclass's `plan(device, facts)` makes the Plan for a key not met before."""

    def __init__(self, str name, parameters, shapes, first_slots, slots, bint elementwise, over, requirements):
        cdef Slot slot
        self.may_shortcut = not elementwise
        self.name = name
        self.parameter_names = tuple([parameter.name for parameter in parameters])
        self.defaults = tuple([parameter.default for parameter in parameters])
        self.keywords = {p.name: at for at, p in enumerate(parameters) if p.kind != p.POSITIONAL_ONLY}
        self.positional = sum([p.kind != p.KEYWORD_ONLY for p in parameters])
        self.shapes = tuple(shapes)
        self.has_structs = any([shape is not None for shape in shapes])
        self.first_slots = first_slots
        self.kept = []
        for spec in slots:
            label = f"{name}(): {spec.path}"
            self.kept += [label, spec.cls]
            slot.kind = <SlotKind><int>KINDS.index(spec.kind)
            slot.role = ROLES.get((spec.kind, spec.access), READS)
            slot.order = ord(spec.order) if spec.order else 0
            slot.width, slot.optional = spec.width, spec.optional
            slot.may_allocate, slot.keyed_by_type = spec.may_allocate, spec.keyed_by_type
            slot.label, slot.cls = <PyObject*>label, <PyObject*>self.kept[-1]
            slot.is_arranged = slot.order or slot.width > 1
            self.slots.push_back(slot)
            self.may_shortcut &= not slot.is_arranged and slot.kind != LAYOUT
            self.array_count += slot.kind <= ELEMENT
        self.returned = tuple([at for at, spec in enumerate(slots) if spec.may_allocate])
        self.elementwise = elementwise
        self.over = None if over is None else tuple(over)
        self.requirements = tuple(requirements)
        self.has_requirements = bool(self.requirements)
        self.over_slot = (<Expression?>self.over[0]).size_slot() if self.over and len(self.over) == 1 else -1
        self.plans = WordTable()
        self.slot_count = self.slots.size()
        self.last_key.resize(self.slot_count + 1)
        plain = self.positional == len(parameters) and not self.has_structs and not self.returned
        self.plain_count = self.positional if plain else -1

    cdef int gather(self, PyObject** leaves, PyObject** args, Py_ssize_t count, PyObject* keywords) except -1:
        """Binds a vectorcall's arguments as Python does, and stores a new reference for each slot."""
        cdef Py_ssize_t k, total = len(self.parameter_names)
        cdef PyObject** bound = args
        if count != total or count > self.positional or keywords != NULL:
            bound = <PyObject**>alloca(total * sizeof(PyObject*))
            bind_by_name(self, bound, args, count, () if keywords == NULL else <tuple>keywords)
        if self.has_structs:
            for k in range(total):
                self.flatten(leaves, k, <object>bound[k])
        else:
            for k in range(total):
                Py_INCREF(<object>bound[k])
                leaves[k] = bound[k]
        return 0

    cdef int flatten(self, PyObject** leaves, Py_ssize_t parameter, argument) except -1:
        spread(leaves + self.first_slots[parameter], self.shapes[parameter], argument)
        return 0


cdef PyObject** spread(PyObject** leaves, StructShape shape, argument) except NULL:
    cdef Py_ssize_t k
    cdef PyObject* replaced
    if shape is None:
        Py_INCREF(argument)
        replaced, leaves[0] = leaves[0], <PyObject*>argument
        Py_XDECREF(replaced)
        return leaves + 1
    if not isinstance(argument, shape.cls):
        raise TypeError(f"{shape.label} must be a {shape.cls.__name__}, not {type(argument).__name__}")
    for k in range(len(shape.names)):
        leaves = spread(leaves, <StructShape>shape.fields[k], getattr(argument, shape.names[k]))
    return leaves


cdef int bind_by_name(
    Signature signature, PyObject** bound, PyObject** args, Py_ssize_t count, tuple keywords
) except -1:
    cdef Py_ssize_t k, at, total = len(signature.parameter_names)
    if count > signature.positional:
        raise TypeError(
            f"{signature.name}() takes {signature.positional} positional arguments but {count} were given"
        )
    memset(bound, 0, total * sizeof(PyObject*))
    for k in range(count):
        bound[k] = args[k]
    for k in range(len(keywords)):
        at = signature.keywords.get(keywords[k], -1)
        if at < 0:
            raise TypeError(f"{signature.name}() got an unexpected keyword argument {keywords[k]!r}")
        if bound[at] != NULL:
            raise TypeError(f"{signature.name}() got multiple values for argument {keywords[k]!r}")
        bound[at] = args[count + k]
    for k in range(count, total):
        if bound[k] == NULL:
            bound[k] = <PyObject*>signature.defaults[k]
            if <object>bound[k] is REQUIRED:
                raise TypeError(f"{signature.name}() missing required argument {signature.parameter_names[k]!r}")
    return 0
