"""Foreign arrays whose every field a test can set."""

import ctypes as c

import numpy as np

_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}
_FLOAT8_CODES = {"float8_e4m3fn": 10, "float8_e5m2": 12, "float8_e8m0fnu": 14}

_new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))


class _Managed(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("manager", c.c_void_p * 2),
        ("flags", c.c_uint64),
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class DLPackArray:
    """`strides` are in elements, or None. `streams` lists the stream of each export."""

    def __init__(self, pointer, shape, strides, dtype, device, owner, read_only=False, byte_offset=0):
        self.shape, self.dtype = tuple(shape), (dtype := np.dtype(dtype))
        self.owner, self.device, self.streams = owner, device, []
        self.managed = _Managed(
            version=(1, 1),
            flags=int(read_only),
            data=pointer,
            device=device,
            ndim=len(shape),
            code=_FLOAT8_CODES.get(dtype.name) or _CODES[dtype.name.rstrip("0123456789")],
            bits=8 * dtype.itemsize,
            lanes=1,
            shape=(c.c_int64 * len(shape))(*shape),
            strides=None if strides is None else (c.c_int64 * len(shape))(*strides),
            byte_offset=byte_offset,
        )

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        self.streams.append(stream)
        return _new_capsule(c.addressof(self.managed), b"dltensor_versioned", None)


class OldDLPackArray(DLPackArray):
    """From before DLPack 1.0: it takes only `stream`, and its capsule has no version or flags."""

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return _new_capsule(c.addressof(self.managed) + _Managed.data.offset, b"dltensor", None)


class OrderingDLPackArray(DLPackArray):
    """Makes the stream that it is given wait for one of its own, as a real producer does."""

    def __init__(self, *args, **fields):
        import cupy

        super().__init__(*args, **fields)
        self.stream, self.wait = cupy.cuda.Stream(non_blocking=True), cupy.cuda.runtime.streamWaitEvent

    def __dlpack__(self, *, stream=None, **options):
        if stream != -1:
            event = self.stream.record()
            self.wait(stream or 0, event.ptr)
        return super().__dlpack__(stream=stream, **options)


class InterfaceArray:
    """Offers only the CUDA array interface: that of a CuPy array, with no stream, and then `fields`."""

    def __init__(self, owner, **fields):
        self.owner = owner
        self.__cuda_array_interface__ = {**owner.__cuda_array_interface__, "stream": None, **fields}
