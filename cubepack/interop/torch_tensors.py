"""torch's tensors. The native reader takes the ordinary ones; the rest are read or refused here."""

import functools
from importlib import import_module
from typing import Any

from .._native.arrays.dynamo import untraced
from .._native.arrays.readers import Loan
from .._native.arrays.torch import TorchReader
from .._native.arrays.torch_allocator import TorchAllocator
from ..elements import dtype_named
from ..lazy_imports import importing
from ..switches import is_on
from .torch_internals import find_abi

TORCH_NAMES = {
    "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2", "f16": "float16", "bf16": "bfloat16", "f32": "float32",
    "f64": "float64", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64", "u8": "uint8",
    "u16": "uint16", "u32": "uint32", "u64": "uint64", "bool_": "bool", "c64": "complex64",
    "c128": "complex128", "e8m0": "float8_e8m0fnu",
}  # fmt: skip
_SHORT_NAMES = {f"torch.{long}": short for short, long in TORCH_NAMES.items()}


def type_of(tensor: Any) -> str | None:
    """The short name of its dtype, if that is an element type."""
    return _SHORT_NAMES.get(str(tensor.dtype))


class _Reader(TorchReader):
    def __init__(self, torch: Any) -> None:
        with importing:
            from . import torch_autograd

        self.torch, self.why_public, abi = torch, "CUBEPACK_PUBLIC_API_ONLY is set", None
        if not is_on("CUBEPACK_PUBLIC_API_ONLY"):
            try:
                abi = find_abi(torch, TORCH_NAMES)
            except (AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
                self.why_public = str(error)  # a later torch may change what is private
        allocator = TorchAllocator(abi, torch.empty_strided, lambda name: getattr(torch, TORCH_NAMES[name]))
        raise_versions = self._raise_versions
        if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):  # from then on, the public function only wraps this one
            raise_versions = getattr(torch._C, "_increment_version", raise_versions)
        super().__init__(torch, abi, allocator, raise_versions)
        self.check_output = untraced(torch_autograd.check_output)
        self.check_untraced = untraced(torch_autograd.check_untraced)
        self.tell_autograd = untraced(torch_autograd.tell_autograd)

    def route(self) -> str:
        """How tensors are read and made, in words."""
        if self.abi is not None:
            return "native route, on its stable C ABI" + ("" if self.abi.allocates else "; outputs by its Python API")
        way = "DLPack's C exchange API" if self.has_exchange_api else "attributes"
        return f"public API route, by {way}, since {self.why_public}"

    @untraced
    def _raise_versions(self, tensors: tuple[Any, ...]) -> None:
        for tensor in tensors:
            if not tensor.is_inference():  # it has no version, and an older torch would raise
                self.torch.autograd.graph.increment_version(tensor)

    @untraced
    def current_stream(self, device: int) -> int:
        return int(self.torch.cuda.current_stream(device).cuda_stream)

    @untraced
    def describe(self, tensor: Any, label: str) -> Loan:
        if cause := self._refusal(tensor):
            raise TypeError(f"{label} {cause}")
        if tensor.is_conj() or tensor.is_neg():
            kind, remedy = ("conjugate", "resolve_conj") if tensor.is_conj() else ("negated", "resolve_neg")
            raise ValueError(f"{label} is a lazily {kind} view, whose memory holds other values; call .{remedy}()")
        dtype = dtype_named(_SHORT_NAMES[str(tensor.dtype)])
        strides = [stride * dtype.itemsize for stride in tensor.stride()]
        device = -1 if tensor.device.type == "cpu" else tensor.device.index
        return Loan(tensor.data_ptr(), tensor.shape, strides, dtype, device, True)

    def _refusal(self, tensor: Any) -> str | None:
        if any(cls.__name__ == "FakeTensor" for cls in type(tensor).__mro__):
            return "is a fake tensor, which has no memory; under torch.compile, call the kernel's torch_op"
        if tensor.is_meta:
            return "is a meta tensor, which has no memory"
        if tensor.is_nested:
            return "is a nested tensor, which has no single shape"
        if tensor.layout is not self.torch.strided:
            return f"is a sparse or opaque tensor ({tensor.layout}); call .to_dense()"
        if tensor.device.type not in ("cpu", "cuda") or (self.torch.version.hip and tensor.is_cuda):
            return f"is on {tensor.device}, which is neither the CPU nor an NVIDIA GPU"
        if not type_of(tensor):
            return f"has dtype {tensor.dtype}, which is not an element type"
        try:
            has_memory = not tensor.numel() or tensor.untyped_storage().data_ptr()
        except RuntimeError:
            has_memory = False
        if has_memory:
            return None
        if type(tensor) is self.torch.Tensor and self.torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            return "is wrapped by a torch.func transform such as vmap; call the kernel's torch_op"
        return f"is a {type(tensor).__name__} with no memory of its own: a wrapper, or its storage was freed"


@functools.cache
def torch_reader() -> _Reader:
    return _Reader(import_module("torch"))
