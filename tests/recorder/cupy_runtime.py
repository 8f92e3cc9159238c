"""Points CuPy's runtime wrappers at the recorder.

CuPy's wheel links the CUDA runtime statically, and that runtime needs the real driver's private tables.
CuPy's other modules reach the wrappers through capsules, which they read when imported, or by Python name.
"""

import ctypes
import importlib
import importlib.util
import re
from collections.abc import Callable
from typing import Any

_C_TYPES = {
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "intptr_t": ctypes.c_ssize_t,
    "size_t": ctypes.c_size_t,
    "float": ctypes.c_float,
}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_set_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)


def redirect_cupy_runtime(library: ctypes.CDLL) -> None:
    if importlib.util.find_spec("cupy_backends") is None:
        return
    runtime = importlib.import_module("cupy_backends.cuda.api.runtime")
    for name, capsule in runtime.__pyx_capi__.items():
        replacement = getattr(library, f"cupy_{name}", None)
        if replacement is None:
            continue
        address = ctypes.cast(replacement, ctypes.c_void_p).value
        _set_capsule_pointer(capsule, address)
        if hasattr(runtime, name):
            setattr(runtime, name, _python_callable(address, _capsule_name(capsule).decode()))


def _python_callable(address: int | None, signature: str) -> Callable[..., Any]:
    """Wrap a function by its capsule's name, such as `intptr_t (size_t, int __pyx_skip_dispatch)`."""
    result, parameters = re.split(r" ?\(", signature, maxsplit=1)
    required = parameters.partition("int __pyx_skip_dispatch")[0].split(", ")[:-1]
    result_type = ctypes.py_object if result.endswith("*") else _C_TYPES[result]
    prototype = ctypes.PYFUNCTYPE(result_type, *(_C_TYPES[name] for name in required), ctypes.c_int, ctypes.c_void_p)
    function = prototype(address)
    # The optional arguments are flags and modes, which keep their defaults.
    return lambda *args, **optional: function(*args[: len(required)], 0, None)
