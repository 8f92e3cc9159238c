"""`foreach`: reading and checking every member of some lists, before any is launched.

A member goes through the whole executor, unless it is like the one that last did in all but its arrays' addresses
and length. Then it takes only two of the executor's steps, reading the arrays and measuring the walk. If those give
the same key and strides, the other answers stand: `plan_suits_other_lengths` says of which calls that is true.
"""

cimport cython
from cpython.iterator cimport PyIter_Check
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_SIZE
from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from ..arrays.group cimport Arrays, allocate, announce_writes, release_arrays, start_arrays
from ..arrays.overlap cimport check_overlap
from ..arrays.twins cimport Kind, add_twin, kind_of
from ..arrays.view cimport READS_ELEMENT, View
from ..launch.executable cimport is_empty, is_special
from ..launch.expression cimport Value
from ..launch.observer cimport observer
from ..launch.vectorcall cimport PySequence_Fast_ITEMS
from ..values.arithmetic cimport likely, unlikely
from ..values.limits cimport MAX_RANK
from .arguments cimport read_array
from .broadcast cimport is_flat_like
from .executor cimport are_plain, execute, plan_suits_other_lengths
from .frame cimport Call
from .members cimport Member, Members, MemberPlan, arrays_of
from .recipe cimport Recipe, Variant
from .signature cimport ELEMENT, Slot, finish_call, start_call
from .tables cimport launch_members
from .walks cimport Walk

cdef enum:
    KEPT_VIEWS = 1 << 15  # storage for more is not kept from call to call

cdef Members spare = None

# Where one slot's argument is for each member, and what it was for the model.
cdef struct Column:
    PyObject** leaves  # NULL if all members have the model's
    PyObject* model

cdef struct ArrayColumn:
    Column column
    const Slot* slot
    uint64_t key
    int64_t stride  # along the walk's one axis: 1, or 0 for one element that is repeated
    Kind kind


cdef run_foreach(Signature signature, const Options* options, tuple args, dict kwargs):
    global spare
    if not signature.is_elementwise:
        raise TypeError(f"{signature.name}() has no foreach(), which is only for @elementwise kernels")
    if unlikely(observer != NULL):
        held = <object>observer  # another thread may end the export meanwhile
        held.see_foreach(signature)
    cdef Members members = Members() if spare is None else spare
    cdef Lists lists = Lists.__new__(Lists)
    spare = None
    try:
        lists.start(signature, options, members, args, kwargs)
        lists.read()
        launch_members(members)
    finally:
        members.clear()
        if members.views.size() <= KEPT_VIEWS:
            spare = members
    return None if not lists.outputs else lists.outputs[0] if len(lists.outputs) == 1 else lists.outputs


@cython.final
@cython.internal
cdef class Lists:
    cdef Signature signature
    cdef const Options* options
    cdef Members members
    cdef Call* call
    cdef list given  # with each list copied to a tuple, since reading an array may run the user's code
    cdef tuple keywords, outputs
    cdef Py_ssize_t positional, count
    cdef vector[PyObject*] arguments  # those of the member that is going through the executor
    cdef vector[Py_ssize_t] listed  # the places in `given` that hold lists
    cdef vector[Column] columns  # one for each of the signature's slots
    # The model is the last member to go through the executor, if others may share its plan.
    cdef bint has_model
    cdef vector[ArrayColumn] arrays
    cdef bint is_flat  # none of its arrays is one element repeated
    cdef list dtypes  # keeps those of the kinds alive
    cdef vector[Column] others  # the listed slots that are not arrays

    def __dealloc__(self):
        PyMem_Free(self.call)

    cdef int start(
        self, Signature signature, const Options* options, Members members, tuple args, dict kwargs
    ) except -1:
        cdef Py_ssize_t k
        self.signature, self.options, self.members = signature, options, members
        self.positional, self.keywords, self.given = len(args), tuple(kwargs), [*args, *kwargs.values()]
        for k in range(len(self.given)):
            if isinstance(self.given[k], (list, tuple)):
                self.given[k] = tuple(self.given[k])
                self.listed.push_back(k)
            elif PyIter_Check(self.given[k]):
                raise TypeError(f"{signature.name}(): {self.name_of(k)} is an iterator; give foreach() list(...) of it")
            self.arguments.push_back(<PyObject*>self.given[k])
        if self.listed.empty():
            raise TypeError(f"{signature.name}(): foreach() needs a list or a tuple for at least one argument")
        self.count = len(self.given[self.listed[0]])
        for k in self.listed:
            if len(self.given[k]) != self.count:
                raise ValueError(
                    f"{signature.name}(): {self.name_of(k)} is a list of {len(self.given[k])}, "
                    f"but {self.name_of(self.listed[0])} is a list of {self.count}"
                )
        self.outputs = tuple([[] for _ in range(signature.returned.size())])
        self.call = <Call*>allocate(signature.frame_bytes)
        members.views.resize(max(members.views.size(), self.count * signature.array_count))
        return 0

    cdef name_of(self, Py_ssize_t k):
        if k >= self.positional:
            return self.keywords[k - self.positional]
        return self.signature.parameter_names[k] if k < self.signature.positional else f"argument {k}"

    cdef int read(self) except -1:
        cdef Py_ssize_t place = 0
        cdef vector[int] suspects
        cdef Arrays arrays
        cdef int member
        if self.count == 0 and not self.signature.has_structs:
            self.check_names()
        try:
            while place < self.count:
                if not (self.has_model and self.add_like_model(place)):
                    self.add_executed(place)
                place += 1
            self.members.find_dependencies(<size_t><void*>self.signature, suspects)
            for member in suspects:
                place, arrays = self.members.places[member], arrays_of(self.members, &self.members.members[member])
                check_overlap(&arrays)
        except Exception as error:
            name_member(error, place)
            raise
        return 0

    cdef int check_names(self) except -1:
        start_call(self.call, self.signature, NULL)
        try:
            self.signature.gather(self.call.leaves, self.arguments.data(), self.positional, <PyObject*>self.keywords)
        finally:
            finish_call(self.call, self.signature, True)
        return 0

    cdef inline int start_views(self) except -1:
        """Has the call read its arrays into the members' storage."""
        cdef Py_ssize_t words = 2 * MAX_RANK * self.signature.array_count
        if unlikely(self.members.end_words - self.members.free_words < words):
            self.members.next_chunk(words)
        start_arrays(&self.call.arrays, self.members.views.data() + self.members.view_count, 0)
        self.call.arrays.free_words = self.members.free_words
        return 0

    cdef inline int add(self, Py_ssize_t place, bint own_plan) except -1:
        """The members take over the call's views."""
        cdef Arrays* arrays = &self.call.arrays
        self.members.places.push_back(place)
        self.members.members.push_back(
            Member(arrays.views, self.call.space.size, self.members.plans.size() - 1, -1, -1, own_plan)
        )
        self.members.view_count += arrays.count
        self.members.free_words = arrays.free_words
        arrays.count = 0
        return 0

    cdef int add_executed(self, Py_ssize_t place) except -1:
        cdef Call* call = self.call
        cdef Py_ssize_t k
        for k in self.listed:
            self.arguments[k] = PySequence_Fast_ITEMS(self.given[k])[place]
        start_call(call, self.signature, NULL)
        try:
            self.start_views()
            self.signature.gather(call.leaves, self.arguments.data(), self.positional, <PyObject*>self.keywords)
            execute(call, self.signature, self.options, False)
            for k in range(len(self.outputs)):
                (<list>self.outputs[k]).append(<object>call.leaves[self.signature.returned[k]])
            self.has_model = False
            if not is_empty(&call.launch):
                self.add_plan()
                self.take_as_model()
                self.members.has_loans |= call.arrays.mixed
                self.add(place, True)
                for k in range(<Py_ssize_t>self.signature.slot_count):
                    self.members.owned.push_back(call.leaves[k])
                    call.leaves[k] = NULL
            elif call.arrays.needs:
                announce_writes(&call.arrays)
        finally:
            finish_call(call, self.signature, True)
        return 0

    cdef int add_plan(self) except -1:
        cdef const Call* call = self.call
        cdef Variant variant = <Variant>call.variant
        cdef vector[uint64_t]* words = &self.members.words
        cdef MemberPlan plan = MemberPlan(
            call.launch, call.arrays, call.variant, NULL, words.size(), variant.buffers.size(), variant.size // 8
        )
        cdef size_t k
        if not self.options.has_grid and not is_special(&call.launch) and not call.arrays.needs:
            tables = variant.tables  # the variant keeps them alive
            if tables is not None:
                plan.tables = <PyObject*>tables
        for k in range(plan.buffers):
            words.push_back((<const uint64_t*>call.launch.params[k])[0])
        words.insert(words.end(), <const uint64_t*>call.info, <const uint64_t*>call.info + plan.info_words)
        self.members.plans.push_back(plan)
        return 0

    cdef int take_as_model(self) except -1:
        """Unless its plan is for it alone, or an array is not walked element by element or as one repeated."""
        cdef const Call* call = self.call
        cdef const Slot* slot
        cdef const View* view
        cdef Column column
        cdef Kind kind
        cdef int64_t stride
        cdef size_t k
        if self.members.plans.back().tables == NULL or not plan_suits_other_lengths(call, self.signature, self.options):
            return 0
        if self.columns.empty() and not self.find_columns():
            return 0
        self.arrays.clear()
        self.others.clear()
        self.is_flat, self.dtypes = True, []
        for k in range(self.signature.slot_count):
            slot, view, column = &self.signature.slots[k], call.values[k].view, self.columns[k]
            column.model = call.leaves[k]
            if view == NULL:
                if column.leaves != NULL:
                    self.others.push_back(column)
                continue
            if slot.kind != ELEMENT:
                return 0
            stride = call.space.strides[(view - call.arrays.views) * MAX_RANK]
            if stride != 1 and (stride != 0 or view.role != READS_ELEMENT):
                return 0
            kind = kind_of(view)
            if slot.is_arranged:
                kind.cls = NULL
            elif kind.cls != NULL:
                self.dtypes.append(<object>kind.dtype)
            self.is_flat &= stride == 1
            self.arrays.push_back(ArrayColumn(column, slot, call.values[k].key, stride, kind))
        self.has_model = True
        return 0

    cdef bint find_columns(self) except -1:
        """False if a list holds structs, whose fields are in no list."""
        cdef Py_ssize_t k, at
        self.columns.resize(self.signature.slot_count)
        for k in self.listed:
            at = self.signature.places[self.name_of(k)]
            if self.signature.shapes[at] is not None:
                self.columns.clear()
                return False
            self.columns[self.signature.first_slots[at]] = Column(PySequence_Fast_ITEMS(self.given[k]), NULL)
        return True

    cdef inline bint add_like_model(self, Py_ssize_t place) except -1:
        """False, with nothing added, if the member needs the executor."""
        cdef const Column* other = self.others.data()
        cdef const Column* end = other + self.others.size()
        cdef bint alike = False
        cdef Py_ssize_t k
        while other != end:
            if other.leaves[place] != other.model:
                return False
            other += 1
        self.start_views()
        try:
            alike = self.reads_like_model(place)
        finally:
            if unlikely(not alike):
                release_arrays(&self.call.arrays)
        if unlikely(not alike):
            return False
        for k in range(PyTuple_GET_SIZE(self.outputs)):
            (<list>self.outputs[k]).append(self.output_at(k, place))
        self.add(place, False)
        return True

    cdef output_at(self, Py_ssize_t k, Py_ssize_t place):
        cdef const Column* column = &self.columns[self.signature.returned[k]]
        return self.outputs[k][-1] if column.leaves == NULL else <object>column.leaves[place]

    cdef inline bint reads_like_model(self, Py_ssize_t place) except -1:
        cdef Call* call = self.call
        cdef const ArrayColumn* first = self.arrays.data()
        cdef const ArrayColumn* end = first + self.arrays.size()
        cdef const ArrayColumn* array = first
        cdef const MemberPlan* plan = &self.members.plans.back()
        cdef View* lead = call.arrays.views
        cdef View* view = lead
        cdef PyObject* leaf
        cdef Value value
        cdef bint flat = self.is_flat
        while array != end:
            leaf = array.column.leaves[place] if likely(array.column.leaves != NULL) else array.column.model
            if unlikely(not (flat and view != lead and add_twin(&call.arrays, view, lead, &array.kind, leaf))):
                read_array(call, array.slot, &value, leaf, view)
                if unlikely(value.key != array.key):
                    return False
                flat = flat and (lead.contiguous if view == lead else is_flat_like(view, lead, lead.rank))
                if unlikely(lead.reader != plan.arrays.reader):
                    return False
            array, view = array + 1, view + 1
        if unlikely(call.arrays.device != plan.arrays.device or not are_plain(&call.arrays)):
            return False
        if likely(flat):
            call.space.size = lead.size
            return lead.size != 0
        cdef PyObject* walk = <PyObject*>self.signature.walk
        if (<Walk>walk).measure(call, (<Recipe>call.recipe).lanes) == 0 or call.space.rank != 1:
            return False
        cdef const int64_t* stride = call.space.strides
        array = first
        while array != end:
            if unlikely(stride[0] != array.stride):
                return False
            array, stride = array + 1, stride + MAX_RANK
        return True


cdef int name_member(error, Py_ssize_t place) except -1:
    where = f"in member {place} of foreach"
    if type(error) in (TypeError, ValueError, OverflowError) and len(error.args) == 1:
        error.args = (f"{error} ({where})",)
    else:
        error.add_note(where)
    return 0
