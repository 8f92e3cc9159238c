"""What native code knows of the torch in this process. interop/torch_internals.py finds it out, and checks it."""

cimport cython
from libc.string cimport memset

from ..values.dtypes cimport UNSUPPORTED

from ..values.dtypes import TYPE_NAMES

FUNCTIONS = tuple([
    f"aoti_torch_{name}" for name in (
        "get_data_ptr get_dim get_sizes get_strides get_dtype get_device_index grad_mode_is_enabled "
        "device_type_cpu device_type_cuda empty_strided delete_tensor_object"
    ).split()
])


@cython.final
cdef class TorchAbi:
    """`library` is from dlopen, and has the FUNCTIONS. `types` has torch's number for each of our type names.

    One of `to_python` and `old_wrap` is the address of the function that makes a Python tensor, and the other is 0.
    `requires_grad` is that of TensorImpl's method, or 0.
    """

    def __cinit__(self, size_t library, Offsets offsets, Keys keys, bytes thread_keys_symbol not None, dict types,
                  size_t to_python, size_t old_wrap, size_t requires_grad):
        cdef Py_ssize_t k
        self.library, self.at, self.keys, self.thread_keys_symbol = <void*>library, offsets, keys, thread_keys_symbol
        for k, name in enumerate(FUNCTIONS):
            symbol = name.encode()
            (<void**>&self.call)[k] = dlsym(self.library, symbol)
            if (<void**>&self.call)[k] == NULL:
                raise LookupError(f"torch has no {name}")
        (<size_t*>&self.to_python)[0], self.old_wrap = to_python, <OldWrap>old_wrap
        self.requires_grad = <RequiresGrad>requires_grad
        memset(self.our_types, UNSUPPORTED, sizeof(self.our_types))
        for k, name in enumerate(TYPE_NAMES):
            self.torch_types[k] = types[name]
            self.our_types[<unsigned char>self.torch_types[k]] = k

    @property
    def allocates(self):
        return self.to_python != NULL or self.old_wrap != NULL
