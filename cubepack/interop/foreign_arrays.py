"""Any other producer, by DLPack or the CUDA array interface. Its launches go to the default stream,
unless the array names one of its own."""

import functools
from typing import Any

import numpy as np

from .._native.arrays.dlpack import borrow_capsule, dlpack_device
from .._native.arrays.readers import Loan, Reader
from .._native.launch.driver import Context, current_device, device_holding, open_driver
from .._native.launch.streams import default_stream

_LEGACY_STREAM = 1  # both protocols forbid calling it 0
_NO_ORDERING = -1  # the `stream=` that asks a DLPack producer not to synchronize
# Their capsules are of the old kind, which cannot say that the array must not change.
_IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "tensorflow")
# They take -1 for a stream's handle. Given no stream, they wait on the host until the array is ready.
_XLA_LIBRARIES = ("jax", "jaxlib")

_context = functools.cache(Context)


def _interface_if_any(array: Any) -> Any:
    try:
        return array.__cuda_array_interface__
    except Exception:  # producers raise all sorts for a type that only DLPack can describe
        return None


def _stream_of(interface: Any, label: str) -> int | None:
    stream: int | None = interface.get("stream")
    if stream is not None and (not isinstance(stream, int) or stream <= 0):
        raise ValueError(f"{label} names the stream {stream!r}, which the CUDA array interface forbids")
    return stream


def _capsule_of(array: Any, **stream: int) -> Any:
    try:
        return array.__dlpack__(**stream, max_version=(1, 1), copy=False)
    except TypeError:  # the protocol's way of telling that a producer predates these arguments
        return array.__dlpack__(**stream)


class ForeignReader(Reader):
    def __init__(self) -> None:
        super().__init__(None, False)

    def current_stream(self, device: int) -> int:
        open_driver()
        return default_stream(device)

    def describe(self, array: Any, label: str) -> Loan:
        if hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__"):
            try:
                return self._from_dlpack(array, label)
            except Exception as error:
                if label not in str(error):
                    error.add_note(f"while reading {label} by DLPack")
                raise
        if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
            return self._from_interface(array, interface, label)
        raise TypeError(
            f"{label} must be an array, not {type(array).__name__}: "
            "it has neither __dlpack__ nor __cuda_array_interface__"
        )

    def _from_dlpack(self, array: Any, label: str) -> Loan:
        device_type, device_id = array.__dlpack_device__()
        device = dlpack_device(device_type, device_id, label)
        libraries = {cls.__module__.partition(".")[0] for cls in type(array).__mro__}
        immutable = not libraries.isdisjoint(_IMMUTABLE_LIBRARIES)
        stream = own_stream = None
        if device >= 0:
            # DLPack only makes our stream wait for the producer's. Given its name, it can wait for ours too.
            if not immutable and (interface := _interface_if_any(array)):
                own_stream, immutable = _stream_of(interface, label), bool(interface["data"][1])
            current = self.current_stream(device) or _LEGACY_STREAM
            stream = own_stream or current
            # The producer would make it wait for work outside the capture, which ends that in failure.
            if any(_context(device).is_capturing(each) for each in {stream, current} - {_LEGACY_STREAM}):
                stream = _NO_ORDERING if libraries.isdisjoint(_XLA_LIBRARIES) else None
        unordered = own_stream is None
        try:
            capsule = _capsule_of(array) if stream is None else _capsule_of(array, stream=stream)
        except Exception:  # there is no agreed error for a producer that takes no stream; TensorFlow's is RuntimeError
            if stream is None:
                raise
            capsule = _capsule_of(array)
            if stream != _NO_ORDERING:  # by the protocol, it has now ordered its work before the legacy stream's
                own_stream = own_stream or _LEGACY_STREAM
        loan = borrow_capsule(capsule, label, immutable, device, own_stream)
        loan.unordered = unordered
        return loan

    def _from_interface(self, array: Any, interface: Any, label: str) -> Loan:
        try:
            (pointer, read_only), shape = interface["data"], tuple(interface["shape"])
            dtype = np.dtype(interface["typestr"])
        except (KeyError, TypeError, ValueError) as error:
            raise TypeError(f"{label} has a malformed __cuda_array_interface__: {error!r}") from error
        stream = _stream_of(interface, label)
        if interface.get("mask") is not None:
            raise TypeError(f"{label} has a mask, which a kernel would ignore")
        open_driver()
        device = device_holding(pointer) if pointer and 0 not in shape else current_device()  # an empty one is on none
        if device is None:
            raise ValueError(f"{label} claims to be a CUDA array, but its address {pointer:#x} is not CUDA memory")
        loan = Loan(pointer, shape, interface.get("strides"), dtype, device, not read_only, stream, keepalive=array)
        loan.unordered = stream is None
        return loan
