"""Runs plain CUDA source on the CPU runtime, through ctypes."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from cubepack.cpu.compiler import compile_library, find_compiler

CSRC = Path(__file__).parents[2] / "csrc"
_SHIM = """
#include "cpu_runtime.h"
extern "C" int run(CpuJob* job, int (*stop)(), char* text, size_t size) {
    return cpu_run(job, stop, text, size);
}
"""


class _Job(ctypes.Structure):
    _fields_ = (
        ("entry", ctypes.c_void_p),
        ("uses_fibers", ctypes.c_bool),
        ("params", ctypes.POINTER(ctypes.c_void_p)),
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("shared_bytes", ctypes.c_uint32),
    )


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="cubepack-test-")


@functools.cache
def _runtime():
    sources = [path for path in CSRC.glob("*.cpp") if path.name != "driver.cpp"]
    output = Path(_folder().name, "runtime.so")
    flags = ["-std=c++17", "-O2", "-fPIC", "-shared", "-pthread", f"-I{CSRC}", "-o", output]
    subprocess.run([*find_compiler(), *flags, *sources, "-xc++", "-"], input=_SHIM, text=True, check=True)
    return ctypes.CDLL(str(output))


@functools.cache
def _load(source, name):
    unit = f'#include "cubepack/cpu/builtins.h"\n{source}\nCUBEPACK_EXPORT_THREADS(test_entry, {name})\n'
    library = compile_library(unit, (), ())
    with tempfile.NamedTemporaryFile(dir=_folder().name, suffix=".so", delete=False) as file:
        file.write(library.binary)
    return ctypes.cast(ctypes.CDLL(file.name).test_entry, ctypes.c_void_p), library.uses_fibers


def launch(source, name, grid, block, args, shared_mem=0):
    """Runs a kernel on NumPy arrays, in place, and NumPy scalars. A failed launch is a RuntimeError."""
    values = [np.array(a.ctypes.data, np.uintp) if isinstance(a, np.ndarray) else np.array(a) for a in args]
    params = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    job = _Job(*_load(source, name), params, (*grid, 1, 1)[:3], (*block, 1, 1)[:3], shared_mem)
    message = ctypes.create_string_buffer(1024)
    if _runtime().run(ctypes.byref(job), None, message, ctypes.c_size_t(len(message))):
        raise RuntimeError(message.value.decode())
