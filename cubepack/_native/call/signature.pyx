"""What a kernel knows before a call: how to bind its arguments, how to read each, and its recipes so far."""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE

from ..arrays.group cimport storage_for
from ..arrays.view cimport READS, READS_ELEMENT, UPDATES, WRITES, WRITES_ELEMENT
from ..launch.tensor_maps cimport PackedMap
from ..values.arithmetic cimport alloca
from ..values.dtypes cimport CODE_BITS

from inspect import Parameter


@cython.final
cdef class NewOutput:
    """As an output's default, asks for it to be allocated: `out: Out[T, N] = NEW`.

    `NEW` is in C order and not cleared. `ZEROS` is cleared before each launch, and so suits `InOut`.
    `NEW_LIKE` has its axes in the order in which the first array input has them in memory.

        counts: InOut[i32, K] = ZEROS
        out: Out[T] = NEW_LIKE
    """

    def __init__(self, str name not None):
        self.name, self.cleared, self.like_input = name, name == "ZEROS", name == "NEW_LIKE"

    def __repr__(self):
        return self.name

    def __reduce__(self):
        return self.name

    @property
    def __module__(self):
        return "cubepack"


NEW, ZEROS, NEW_LIKE = map(NewOutput, ("NEW", "ZEROS", "NEW_LIKE"))

cdef object REQUIRED = Parameter.empty
cdef tuple KINDS = tuple("tensor element scalar divisor layout int bool float enum dtype walk".split())
cdef dict ROLES = {
    ("tensor", "In"): READS, ("tensor", "InOut"): UPDATES, ("tensor", "Out"): WRITES,
    ("element", "In"): READS_ELEMENT, ("element", "InOut"): WRITES_ELEMENT, ("element", "Out"): WRITES_ELEMENT,
}


cdef class StructShape:
    def __init__(self, cls, str label, names, fields):
        self.cls, self.label, self.names, self.fields = cls, label, tuple(names), tuple(fields)


@cython.no_gc_clear
cdef class Signature:
    """The subclass's `recipe(device, facts)` makes the Recipe for a key not met before."""

    def __init__(self, str name, parameters, shapes, first_slots, slots, Walk walk not None, requirements,
                 bint computes_axes):
        cdef Slot slot
        self.name = name
        self.parameter_names = tuple([parameter.name for parameter in parameters])
        self.defaults = tuple([parameter.default for parameter in parameters])
        self.places = {p.name: at for at, p in enumerate(parameters)}
        self.positional = sum([p.kind != p.KEYWORD_ONLY for p in parameters])
        self.positional_only = sum([p.kind == p.POSITIONAL_ONLY for p in parameters])
        self.shapes = tuple(shapes)
        self.has_structs = any([shape is not None for shape in shapes])
        self.first_slots = first_slots
        self.kept = []
        for spec in slots:
            label = f"{name}(): {spec.path}"
            self.kept += [label, spec.cls]
            slot.kind = <SlotKind><int>KINDS.index(spec.kind)
            slot.role = WRITES if spec.exclusive else ROLES.get((spec.kind, spec.access), READS)
            slot.is_input = spec.access in ("In", "InOut")
            slot.order = ord(spec.order) if spec.order else 0
            slot.width, slot.optional = spec.width, spec.optional
            slot.may_allocate, slot.keyed_by_type = spec.may_allocate, spec.keyed_by_type
            slot.label, slot.cls = <PyObject*>label, <PyObject*>self.kept[-1]
            slot.is_arranged = slot.order or slot.width > 1
            slot.may_be_missing = slot.optional or slot.may_allocate
            slot.rank_weight = (slot.kind == TENSOR) << CODE_BITS
            self.slots.push_back(slot)
            self.array_count += slot.kind <= ELEMENT or spec.is_workspace
        self.returned = [at for at, spec in enumerate(slots) if spec.may_allocate]
        self.walk, self.requirements, self.recipes = walk, tuple(requirements), WordTable()
        self.has_requirements = computes_axes or bool(self.requirements)
        self.slot_count = self.slots.size()
        self.frame.values = sizeof(Call) + 8 * self.slot_count  # after the leaves
        self.frame.params = self.frame.values + sizeof(Value) * self.slot_count
        map_count = sum([spec.tensor_map is not None for spec in slots])
        self.frame.maps = self.frame.params + 8 * (self.array_count + 1 + map_count)
        self.frame.strides = self.frame.maps + sizeof(PackedMap) * map_count
        self.frame.views = self.frame.strides + 8 * self.array_count * walk.words_per_array
        self.frame.words = self.frame.views + sizeof(View) * self.array_count
        self.frame_bytes = self.frame.views + storage_for(self.array_count)
        self.borrows = not self.has_structs and self.returned.empty() and not any([s.is_workspace for s in slots])
        self.plain_count = self.positional if self.borrows and self.positional == len(parameters) else -1

    def __dealloc__(self):
        for frame in self.spare_frames:
            PyMem_Free(frame)

    cdef int match(self, PyObject** bound, PyObject** args, Py_ssize_t count, PyObject* keywords) except -1:
        """Binds a vectorcall's arguments as Python does, and stores a borrowed reference for each parameter."""
        cdef Py_ssize_t k, at, total = PyTuple_GET_SIZE(self.parameter_names)
        if count > self.positional:
            raise TypeError(f"{self.name}() takes {self.positional} positional arguments but {count} were given")
        for k in range(total):
            bound[k] = args[k] if k < count else NULL
        for k in range(0 if keywords == NULL else PyTuple_GET_SIZE(<tuple>keywords)):
            name = (<tuple>keywords)[k]
            at = self.places.get(name, -1)
            if at < self.positional_only:
                raise TypeError(f"{self.name}() got an unexpected keyword argument {name!r}")
            if bound[at] != NULL:
                raise TypeError(f"{self.name}() got multiple values for argument {name!r}")
            bound[at] = args[count + k]
        for k in range(count, total):
            if bound[k] == NULL:
                bound[k] = PyTuple_GET_ITEM(self.defaults, k)
                if bound[k] == <PyObject*>REQUIRED:
                    raise TypeError(f"{self.name}() missing required argument {self.parameter_names[k]!r}")
        return 0

    cdef int gather(self, PyObject** leaves, PyObject** args, Py_ssize_t count, PyObject* keywords) except -1:
        """The same, but stores a new reference for each slot."""
        cdef Py_ssize_t k, total = len(self.parameter_names)
        cdef PyObject** bound = args
        if count != total or count > self.positional or keywords != NULL:
            bound = <PyObject**>alloca(total * sizeof(PyObject*))
            self.match(bound, args, count, keywords)
        if self.has_structs:
            for k in range(total):
                spread(leaves + self.first_slots[k], self.shapes[k], <object>bound[k])
        else:
            for k in range(total):
                Py_INCREF(<object>bound[k])
                leaves[k] = bound[k]
        return 0

    cdef int replace(self, PyObject** leaves, name, argument) except -1:
        cdef PyObject* place = PyDict_GetItemWithError(self.places, name)
        if place == NULL:
            raise TypeError(f"{self.name}() has no parameter {name!r} to update")
        cdef Py_ssize_t at = <object>place
        cdef PyObject* shape = PyTuple_GET_ITEM(self.shapes, at)
        spread(leaves + self.first_slots[at], <StructShape>shape, argument)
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
