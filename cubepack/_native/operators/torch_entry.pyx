"""A torch operator's warm path: from its arguments, past autograd, to a call of the kernel.

There are two ways in. torch's dispatcher calls `autograd` and `implementation`. But converting the
arguments for it and back costs more than a launch, so the operator object calls an `Entry` first, which takes the
same steps itself whenever the dispatcher would have added none.

`values` is always a tuple with a value for each argument of the schema.
"""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_Index
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE, PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport uint64_t

from ..arrays.group cimport Arrays, add_array, reader_for, release_arrays, start_arrays, storage_for
from ..arrays.overlap cimport bounds_cross, check_overlap
from ..arrays.torch_abi cimport TorchAbi, cached_included_keys, dlsym, handle_of, word_at
from ..arrays.view cimport READS, READS_ELEMENT, WRITES, WRITES_ELEMENT, View
from ..launch.vectorcall cimport FastCallable, PySequence_Fast_ITEMS, PyVectorcall_NARGS, enable_vectorcall
from ..values.arithmetic cimport alloca

from inspect import Parameter


cdef extern from "Python.h":
    object PyObject_Vectorcall(object callable, PyObject** args, size_t count, PyObject* keywords)

cdef enum SchemaType:
    TENSOR
    SCALAR
    U64  # a Scalar too, since torch's integers are signed
    FLOAT
    INTEGER
    BOOL
    STRING
    AXES
    DTYPE

# The dispatch keys in which a thread's two sets differ from their defaults.
cdef struct ThreadKeys:
    uint64_t included, excluded

cdef dict SCHEMA_TYPES = {
    "Tensor": TENSOR, "Scalar": SCALAR, "u64": U64, "float": FLOAT, "int": INTEGER, "SymInt": INTEGER, "bool": BOOL,
    "str": STRING, "int[1]": AXES, "ScalarType": DTYPE,
}
cdef object REQUIRED = Parameter.empty
cdef object NOT_PLAIN = object()


@cython.final
cdef class Argument:
    """One argument of the schema. `place` is the kernel's, where `fallback` stands in for None."""

    cdef readonly str name, label
    cdef readonly object default
    cdef readonly bint is_tensor, is_written
    cdef object fallback
    cdef dict members  # of an enum, by name
    cdef SchemaType type
    cdef Py_ssize_t place
    cdef bint is_element, is_optional

    def __init__(self, str name not None, str label not None, str type not None, *, default, fallback,
                 Py_ssize_t place, dict members not None, bint is_written, bint is_element):
        self.name, self.label, self.type = name, label, <SchemaType><int>SCHEMA_TYPES[type.removesuffix("?")]
        self.is_tensor, self.is_optional = self.type == TENSOR, type.endswith("?")
        self.default, self.fallback, self.place, self.members = default, fallback, place, members
        self.is_written, self.is_element = is_written, is_element

    cpdef for_kernel(self, value):
        if value is None:
            return self.fallback
        if self.type == AXES:
            return tuple(value)
        if self.type != STRING:
            return value
        if value not in self.members:
            raise ValueError(f"{self.label} is {value!r}, but must be one of {', '.join(self.members)}")
        return self.members[value]


@cython.final
cdef class Torch:
    """What an operator asks of torch on each call. With no `abi`, every call goes through the dispatcher.

    `plain_keys` are the dispatch keys that add no step to a call, and `autograd_keys` those that turn autograd off
    when a thread excludes them.
    """

    cdef TorchAbi abi
    cdef object tensor, parameter, dtype, symbolic_int, is_grad_enabled, has_function_mode, set_eval_frame
    cdef dict forward_ad, profiler, library
    cdef uint64_t plain_keys, autograd_keys

    def __init__(self, torch, TorchAbi abi, plain_keys, autograd_keys):
        self.abi, self.plain_keys, self.autograd_keys = abi, plain_keys.raw_repr(), autograd_keys.raw_repr()
        self.tensor, self.parameter, self.symbolic_int = torch.Tensor, torch.nn.Parameter, torch.SymInt
        self.dtype = torch.dtype
        self.is_grad_enabled, self.has_function_mode = torch.is_grad_enabled, torch._C._is_torch_function_mode_enabled
        self.set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame
        self.forward_ad, self.profiler = vars(torch.autograd.forward_ad), vars(torch.autograd.profiler)
        self.library = vars(torch.library)
        with torch._C._ExcludeDispatchKeyGuard(autograd_keys):
            if abi is not None and not self.excludes_autograd():  # this torch keeps exclusions somewhere else
                self.abi = None

    cdef bint adds_no_step(self, keys) except -1:
        return <uint64_t>keys.raw_repr() & ~self.plain_keys == 0

    cdef const ThreadKeys* thread_keys(self) noexcept:
        cdef const uint64_t** words = &cached_included_keys
        if words[0] == NULL:
            words[0] = <const uint64_t*>dlsym(self.abi.library, self.abi.thread_keys_symbol)
        return <const ThreadKeys*>words[0]

    cdef bint excludes_autograd(self) noexcept:
        return self.thread_keys().excluded & self.autograd_keys != 0

    cdef bint thread_is_plain(self) except -1:
        """Autocast, a tracer, a transform and a dispatch mode each change the thread's keys."""
        if self.abi is None:
            return False
        cdef const ThreadKeys* keys = self.thread_keys()
        if (keys.included | keys.excluded) & ~(self.plain_keys | self.autograd_keys):
            return False
        return not (self.profiler["_is_profiler_enabled"] or self.has_function_mode())

    cdef bint is_plain_tensor(self, value) noexcept:
        """A dense CPU or CUDA one, and no subclass, wrapper or lazy view."""
        if type(value) is not self.tensor and type(value) is not self.parameter:
            return False
        return word_at(handle_of(self.abi, <PyObject*>value), self.abi.at.keys) & ~self.abi.keys.ordinary == 0

    cdef as_dispatched(self, Argument argument, value):
        """What the dispatcher would make of the value. NOT_PLAIN leaves that to it, and any refusal too."""
        cls = type(value)
        if value is None:
            return None if argument.is_optional else NOT_PLAIN
        if argument.type == TENSOR:
            is_plain = self.is_plain_tensor(value)
        elif argument.type == SCALAR or argument.type == U64:
            is_plain = cls is float or cls is bool or cls is complex or is_i64(value) or is_u64(value)
        elif argument.type == FLOAT:
            return value if cls is float else float(value) if is_i64(value) else NOT_PLAIN
        elif argument.type == DTYPE:
            is_plain = cls is self.dtype
        elif argument.type == AXES:
            value = list(value) if cls is list or cls is tuple else [value]
            is_plain = all([is_i64(axis) for axis in <list>value])
        else:
            is_plain = is_i64(value) if argument.type == INTEGER else cls is (bool if argument.type == BOOL else str)
        return value if is_plain else NOT_PLAIN


cdef bint is_i64(value) except -1:
    cdef int overflow = 0
    if type(value) is not int:
        return False
    PyLong_AsLongLongAndOverflow(value, &overflow)
    return not overflow


cdef bint is_u64(value) except -1:
    return type(value) is int and value >> 64 == 0


cdef class Operator:
    """The subclass has the cold steps: `redispatch(keys, values)` and `record_with_care(keys, values)`.

    The kernel is called with `template`, in which each argument takes its place, and whose last items go by
    `keywords`. `returned` picks from its outputs, or is None for them all.
    """

    cdef Torch torch
    cdef object kernel
    cdef tuple arguments, template, keywords, returned
    cdef dict places  # in the schema, by name
    cdef Py_ssize_t positional
    cdef bint writes_in_place, takes_u64
    cdef public object apply  # of the autograd.Function
    cdef public tuple saved_outputs  # their places among the results; None if there is no backward
    cdef public bint materializes
    cdef public tuple overrides  # how torch.library would list a kernel that is registered in place of ours

    def __init__(self, Torch torch not None, kernel, arguments, Py_ssize_t positional, template, keywords, returned):
        self.torch, self.kernel, self.positional = torch, kernel, positional
        self.arguments = tuple([<Argument?>argument for argument in arguments])
        self.template, self.keywords, self.returned = tuple(template), tuple(keywords), returned
        self.places = {argument.name: at for at, argument in enumerate(self.arguments)}
        self.writes_in_place = any([argument.is_written for argument in self.arguments])
        self.takes_u64 = any([(<Argument>argument).type == U64 for argument in self.arguments])

    cpdef tuple values_of(self, tuple args, dict kwargs):
        """The dispatcher passes by position all that it can, and leaves out what equals its default."""
        cdef Argument argument
        if len(args) == len(self.arguments):
            return args
        return args + tuple([kwargs.get(argument.name, argument.default) for argument in self.arguments[len(args):]])

    def implementation(self, /, *args, **kwargs):
        return self.launch(self.values_of(args, kwargs))

    def autograd(self, keys, /, *args, **kwargs):
        values = self.values_of(args, kwargs)
        if self.torch.adds_no_step(keys) and not self.is_overridden():
            keys = None
        return self.record(keys, values) if self.is_differentiated(values) else self.below_autograd(keys, values)

    def forward(self, context, tuple call, *tensors):
        """Of the autograd.Function."""
        cdef tuple values
        keys, values = call
        results = self.below_autograd(keys, values)
        if self.saved_outputs is None:
            return results
        if self.saved_outputs:
            outputs = results if type(results) is tuple else (results,)
            tensors += tuple([outputs[at] for at in self.saved_outputs])
        context.save_for_backward(*tensors)
        context.numbers = self.pick(values, False)
        if not self.materializes:
            context.set_materialize_grads(False)
        return results

    cpdef tuple pick(self, tuple values, bint tensors):
        """The tensor arguments, or else all the others."""
        return tuple([values[k] for k in range(len(values)) if (<Argument>self.arguments[k]).is_tensor == tensors])

    cdef bint is_overridden(self) except -1:
        cdef set registered = self.torch.library["_impls"]
        for name in self.overrides:
            if name in registered:
                return True
        return False

    cdef bint is_differentiated(self, tuple values) except -1:
        cdef Py_ssize_t k
        if self.torch.forward_ad["_current_level"] >= 0:  # in forward mode, no tensor need require grad
            return True
        if self.torch.is_grad_enabled():
            for k in range(len(values)):
                if (<Argument>self.arguments[k]).is_tensor and values[k] is not None and values[k].requires_grad:
                    return True
        return False

    cdef record(self, keys, tuple values):
        if keys is not None or self.writes_in_place:
            return self.record_with_care(keys, values)
        return self.apply((keys, values), *self.pick(values, True))

    cdef below_autograd(self, keys, tuple values):
        """`keys` is None if nothing lies between autograd and the device."""
        return self.launch(values) if keys is None else self.redispatch(keys, values)

    cdef launch(self, tuple values):
        cdef Argument argument
        cdef list passed = list(self.template)
        cdef Py_ssize_t k, named = len(self.keywords)
        if self.writes_in_place:
            values = with_inputs_apart(self.arguments, values)
        for k in range(len(values)):
            argument = <Argument>self.arguments[k]
            passed[argument.place] = argument.for_kernel(values[k])
        outputs = PyObject_Vectorcall(
            self.kernel, PySequence_Fast_ITEMS(passed), len(passed) - named, <PyObject*>self.keywords if named else NULL
        )
        if self.returned is None:
            return outputs
        results = tuple([outputs[at] for at in self.returned])
        return results[0] if len(results) == 1 else results or None

    cdef tuple plain_values(self, PyObject** args, Py_ssize_t count, PyObject* keywords):
        """None unless the call is well formed, and each argument plain."""
        cdef Py_ssize_t k, at, total = len(self.arguments)
        cdef PyObject** given = <PyObject**>alloca(total * sizeof(PyObject*))
        cdef Argument argument
        if count > self.positional:
            return None
        for k in range(total):
            given[k] = args[k] if k < count else NULL
        for k in range(0 if keywords == NULL else PyTuple_GET_SIZE(<tuple>keywords)):
            at = self.places.get(<object>PyTuple_GET_ITEM(<tuple>keywords, k), -1)
            if at < count:
                return None
            given[at] = args[count + k]
        cdef tuple values = PyTuple_New(total)
        for k in range(total):
            argument = <Argument>self.arguments[k]
            value = argument.default if given[k] == NULL else self.torch.as_dispatched(argument, <object>given[k])
            if value is NOT_PLAIN or value is REQUIRED:
                return None
            Py_INCREF(value)
            PyTuple_SET_ITEM(values, k, value)
        return values


cdef tuple with_inputs_apart(tuple arguments, tuple values):
    """Copies each input that the kernel would overwrite.

    To torch's compiler an operator reads all its inputs before it writes, so it drops a clone() that kept two apart.
    """
    cdef Py_ssize_t k, other, count = len(values)
    cdef View** views = <View**>alloca(count * sizeof(View*))
    cdef Argument argument
    cdef Arrays arrays
    start_arrays(&arrays, alloca(storage_for(count)), count)
    apart = values
    try:
        for k in range(count):
            argument, value = <Argument>arguments[k], values[k]
            views[k] = NULL
            if argument.is_tensor and value is not None:
                views[k] = add_array(&arrays, value, reader_for(value), argument.label, READS)
                if argument.is_written:
                    views[k].role = WRITES_ELEMENT if argument.is_element else WRITES
                elif argument.is_element:
                    views[k].role = READS_ELEMENT
        for k in range(count):
            for other in range(count if views[k] != NULL and views[k].role < WRITES else 0):
                if views[other] != NULL and views[other].role >= WRITES and overwrites(views[other], views[k]):
                    apart = (*apart[:k], values[k].clone(), *apart[k + 1:])
                    break
    finally:
        release_arrays(&arrays)
    return apart


cdef bint overwrites(const View* output, const View* other) except -1:
    cdef View views[2]
    cdef Arrays pair
    if not bounds_cross(output, other):
        return False
    start_arrays(&pair, views, 2)
    views[0], views[1], pair.count, pair.written = output[0], other[0], 2, 1
    try:
        check_overlap(&pair)
    except ValueError:
        return True
    return False


@cython.final
cdef class Entry(FastCallable):
    """Takes the place of `dispatcher`, the function by which an operator object calls torch's dispatcher."""

    cdef public Operator target
    cdef object dispatcher

    def __cinit__(self, dispatcher):
        self.vectorcall, self.dispatcher = enter, dispatcher

    def __hash__(self):
        return hash(self.dispatcher)  # which was the operator object's hash


enable_vectorcall(Entry)


cdef enter(PyObject* self, PyObject** args, size_t count, PyObject* keywords):
    cdef Operator target = <Operator?>(<Entry>self).target
    cdef Torch torch = target.torch
    tracer = torch.set_eval_frame(None)  # what arrays.dynamo.untraced does, without the cost of its call
    try:
        if target.takes_u64:
            given = with_indices(target, args, PyVectorcall_NARGS(count), () if keywords == NULL else <tuple>keywords)
            args, count = PySequence_Fast_ITEMS(given), PyVectorcall_NARGS(count)
        is_plain = torch.thread_is_plain() and not target.is_overridden()
        values = target.plain_values(args, PyVectorcall_NARGS(count), keywords) if is_plain else None
        if values is not None:
            if not target.is_differentiated(values):
                return target.launch(values)
            if not torch.excludes_autograd():
                return target.record(None, values)
        return PyObject_Vectorcall((<Entry>self).dispatcher, args, count, keywords)
    finally:
        if tracer is not None:
            torch.set_eval_frame(tracer)


cdef list with_indices(Operator target, PyObject** args, Py_ssize_t count, tuple keywords):
    """torch takes a NumPy integer for its own integers, but not for the Scalar that carries a u64."""
    cdef Py_ssize_t k, at
    given = [<object>args[k] for k in range(count + len(keywords))]
    for k, value in enumerate(given):
        at = k if k < count else target.places.get(keywords[k - count], -1)
        if 0 <= at < len(target.arguments) and (<Argument>target.arguments[at]).type == U64:
            if PyIndex_Check(value) and not isinstance(value, target.torch.symbolic_int):
                given[k] = PyNumber_Index(value)
    return given
