"""torch's tensors. The native reader takes the ordinary ones; the rest are read or refused here."""

import ctypes
import functools
from importlib import import_module
from typing import Any

from .._native.arrays.allocators import TorchAllocator
from .._native.arrays.readers import Loan
from .._native.arrays.torch import TorchReader
from ..elements import dtype_named
from ..switches import is_on

TORCH_NAMES = {
    "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2", "f16": "float16", "bf16": "bfloat16", "f32": "float32",
    "f64": "float64", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64", "u8": "uint8",
    "u16": "uint16", "u32": "uint32", "u64": "uint64", "bool_": "bool", "c64": "complex64",
    "c128": "complex128",
}  # fmt: skip
_SHORT_NAMES = {f"torch.{long}": short for short, long in TORCH_NAMES.items()}
_BUMP_VERSION = "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE"  # takes a const at::Tensor&
_DESCRIBE = "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor"  # and this a DLTensor* too


def type_of(tensor: Any) -> str | None:
    """The short name of its dtype, if that is an element type."""
    return _SHORT_NAMES.get(str(tensor.dtype))


class _Reader(TorchReader):
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        exchange_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        raise_version = self._raise_versions
        if exchange_api is not None:  # the public function only wraps this one, and takes twice as long
            raise_version = getattr(torch._C, "_increment_version", raise_version)
        super().__init__(
            TorchAllocator(torch.empty, lambda name: getattr(torch, TORCH_NAMES[name])),
            exchange_api,
            torch.Tensor.is_neg,
            torch.Tensor.is_conj,
            torch.is_grad_enabled,
            raise_version,
        )
        if exchange_api is not None and not is_on("CUBEPACK_PUBLIC_API_ONLY"):
            self._find_direct_routes()

    def _raise_versions(self, tensors: tuple[Any, ...]) -> None:
        for tensor in tensors:
            if not tensor.is_inference():  # it has no version, and an older torch would raise
                self.torch.autograd.graph.increment_version(tensor)

    def _find_direct_routes(self) -> None:
        torch = self.torch
        try:
            with (
                torch._C._DisableTorchDispatch(),
                torch._C.DisableTorchFunction(),
                torch.inference_mode(False),
            ):
                plain = torch.empty(1, dtype=torch.complex64, device="cpu")
                tensors = plain, plain.conj(), torch._neg_view(plain), torch.empty(1, device="meta")
                keys = [torch._C._dispatch_keys(tensor).raw_repr() for tensor in tensors]
                samples, lazy_keys = list(zip(tensors, keys, strict=True)), (keys[1] | keys[2]) & ~keys[0]
                if len(set(keys)) == len(keys) and self.find_dispatch_keys(samples, lazy_keys):
                    pair = [torch.empty(1, device="cpu", requires_grad=tracked) for tracked in (False, True)]
                    self.find_autograd_state(pair[0], pair[1], self._address_of(_BUMP_VERSION))
                    self.find_description(torch.empty(3, 4, device="cpu")[1:].T, self._address_of(_DESCRIBE))
        except (AttributeError, OSError, RuntimeError):  # a later torch may change what is private
            pass

    def _address_of(self, symbol: str) -> int:
        return ctypes.c_size_t.from_buffer(ctypes.CDLL(self.torch._C.__file__)[symbol]).value

    def current_stream(self, device: int) -> int:
        return int(self.torch.cuda.current_stream(device).cuda_stream)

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
def torch_reader() -> TorchReader:
    return _Reader(import_module("torch"))
