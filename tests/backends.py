"""Running one test on every back end.

Tests make NumPy arrays. `run` gives the kernel views with the same strides, alignment and aliasing on its
back end, and afterwards copies back whole allocations, so a write outside a view shows too.
"""

import ctypes
import dataclasses
import struct

import numpy as np

import cubepack

from . import recorder
from .producers import DLPackArray


class CpuBackend:
    name = "cpu"
    executes = True

    def run(self, function, /, *args, **kwargs):
        return function(*args, **kwargs)

    def array(self, values):
        """A copy on this back end, with the same strides."""
        return np.asarray(values)

    def numpy(self, array):
        return array


class DeviceBackend:
    name = "cuda"
    executes = True

    def run(self, function, /, *args, **kwargs):
        mirror = Mirror()
        try:
            return mirror.to_host(function(*mirror.to_device(args), **mirror.to_device(kwargs)))
        finally:
            mirror.copy_back()

    def array(self, values):
        return Mirror().to_device(np.asarray(values))

    def numpy(self, array):
        return Mirror().to_host(array)


class RecordedBackend(DeviceBackend):
    """Compiles with NVRTC and launches on the recording driver, where the parameters are checked against the
    cubin's own layout. That executes nothing, so the values come from a second run on the CPU."""

    name = "recorded"
    executes = False

    def run(self, function, /, *args, **kwargs):
        mirror = Mirror()
        device_args, device_kwargs = mirror.to_device(args), mirror.to_device(kwargs)
        recorder.take_launches()
        function(*device_args, **device_kwargs)
        launches = recorder.take_launches()
        if isinstance(function, cubepack.Kernel) and launches:
            (launch,) = launches
            lowered, info = (f(*device_args, **device_kwargs) for f in (function.lower, function.pack))
            buffers = len(lowered.inputs) + len(lowered.outputs)
            assert [len(arg) for arg in launch.args[:buffers]] == [8] * buffers
            assert list(launch.args[buffers:]) == ([info] if info else [])
            given = [pointer for (pointer,) in (struct.unpack("Q", arg) for arg in launch.args[:buffers])]
            assert sorted(p for p in given if p in mirror.pointers) == sorted(mirror.pointers)
            assert (launch.name, launch.block) == (lowered.kernel_name, lowered.cube_dim)
            assert launch.shared_bytes == lowered.shared_memory_size()
        return function(*args, **kwargs)


class Mirror:
    """Device copies of the allocations behind some NumPy arrays."""

    def __init__(self):
        self.copies = {}
        self.pointers = []

    def to_device(self, value):
        if isinstance(value, np.ndarray):
            return self._view(value)
        if isinstance(value, tuple | list):
            return type(value)(map(self.to_device, value))
        if isinstance(value, dict):
            return {name: self.to_device(entry) for name, entry in value.items()}
        if hasattr(value, "__cubepack_fields__"):
            return dataclasses.replace(value, **self.to_device(vars(value)))
        return value

    def to_host(self, value):
        if isinstance(value, tuple):
            return tuple(map(self.to_host, value))
        if not hasattr(value, "__cuda_array_interface__"):
            return value
        if not value.size:
            return np.empty(value.shape, value.dtype)
        # Byte for byte, so that no kernel of CuPy's is needed.
        reaches = [stride * (extent - 1) for extent, stride in zip(value.shape, value.strides, strict=True)]
        low = sum(reach for reach in reaches if reach < 0)
        raw = np.empty(sum(map(abs, reaches)) + value.itemsize, np.uint8)
        _synchronize()
        (value.data + low).copy_to_host(raw.ctypes.data, raw.size)
        return np.ndarray(value.shape, value.dtype, raw, -low, value.strides)

    def copy_back(self):
        _synchronize()
        for (start, size), (memory, owner) in self.copies.items():
            if size and owner.flags.writeable:
                memory.copy_to_host(ctypes.c_void_p(start), size)

    def _view(self, array):
        import cupy

        owner = array
        while isinstance(base := getattr(owner.base, "base", None), np.ndarray) or isinstance(owner.base, np.ndarray):
            owner = owner.base if isinstance(owner.base, np.ndarray) else base  # as_strided adds a holder
        start, end = np.lib.array_utils.byte_bounds(owner) if owner.size else (owner.ctypes.data,) * 2
        if (start, end - start) not in self.copies:
            memory = cupy.cuda.alloc(start % 256 + max(end - start, 1)) + start % 256
            memory.copy_from_host(ctypes.c_void_p(start), end - start)
            self.copies[start, end - start] = memory, owner
        memory = self.copies[start, end - start][0] + (array.ctypes.data - start)
        self.pointers.append(memory.ptr)
        if array.flags.writeable and _cupy_has(array.dtype):
            return cupy.ndarray(array.shape, array.dtype, memory, array.strides)
        # CuPy's arrays cannot be read-only, and lack some types.
        strides = [stride // array.itemsize for stride in array.strides]
        return DLPackArray(
            memory.ptr,
            array.shape,
            strides,
            array.dtype,
            (2, memory.device_id),
            memory,
            read_only=not array.flags.writeable,
        )


def _cupy_has(dtype):
    import cupy

    if dtype.type.__module__ == "numpy":
        return True
    return dtype.name == "bfloat16" and not cupy.__version__.startswith("13")


def _synchronize():
    import cupy

    cupy.cuda.get_current_stream().synchronize()
