"""Finding the way to torch's stable C functions, and to the few facts that they do not give.

They take a handle, which a Python tensor holds. They cannot raise a version, nor tell whether a tensor is lazily
conjugated, has a place in autograd or is being traced. Python's ways to ask each cost a large part of a call, so
those are read from torch's structs, at the place where sample tensors agree with what Python says of them.
"""

import ctypes
import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._native.arrays.torch_abi import TorchAbi

_TENSOR_STRUCT_BYTES = 192  # the largest TensorImpl of any release
_COUNTER_STRUCT_BYTES = 20
_THREAD_KEYS = "_ZN3c104impl26raw_local_dispatch_key_setE"  # thread-local; it starts with the keys that are included
_REQUIRES_GRAD = "_ZNK3c1010TensorImpl13requires_gradEv"  # only saves time: a view is asked at each call
_E8M0 = 44  # its ScalarType, which is older than the C function that gives it
_TO_PYTHON = "torch_tensor_to_pyobject"
_OLD_WRAP = "_Z16THPVariable_WrapRKN2at10TensorBaseE"  # the same, in the releases before 2.14


def find_abi(torch: Any, dtype_names: Mapping[str, str]) -> TorchAbi:
    """Raises AttributeError, LookupError, OSError, RuntimeError or TypeError if this torch is not as expected."""
    library = ctypes.CDLL(torch._C.__file__)
    types = {
        ours: _E8M0 if ours == "e8m0" else library[f"aoti_torch_dtype_{theirs}"]()
        for ours, theirs in dtype_names.items()
    }
    # The first call may come inside a mode or a transform, which must neither see the samples nor wrap them.
    with (
        torch._C._DisableTorchDispatch(),
        torch._C.DisableTorchFunction(),
        torch._C._DisableFuncTorch(),
        torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(torch._C._parse_dispatch_key("Tracer"))),
        torch.inference_mode(False),
    ):
        offsets, keys = _offsets(torch), _keys(torch, library)
    to_python = _address_of(library, _TO_PYTHON)
    old_wrap = 0 if to_python else _address_of(library, _OLD_WRAP)
    requires_grad = _address_of(library, _REQUIRES_GRAD)
    return TorchAbi(library._handle, offsets, keys, _THREAD_KEYS.encode(), types, to_python, old_wrap, requires_grad)


def _address_of(library: ctypes.CDLL, symbol: str) -> int:
    return ctypes.c_size_t.from_buffer(library[symbol]).value if hasattr(library, symbol) else 0


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _first(what: str, offsets: Iterable[int], fits: Callable[[int], bool]) -> int:
    for offset in filter(fits, offsets):
        return offset
    raise LookupError(f"{what} was not found in torch's structs")


def _offsets(torch: Any) -> dict[str, int]:
    def field(what: str, fits: Callable[[Callable[[Any], int]], bool]) -> int:
        """`fits` is given a function that reads one word of a tensor's TensorImpl."""
        words = range(8, _TENSOR_STRUCT_BYTES, 8)
        return _first(what, words, lambda offset: fits(lambda tensor: _word(tensor._cdata + offset)))

    new = functools.partial(torch.empty, 1, device="cpu")
    plain, tracked, wave = new(), new(requires_grad=True), new(dtype=torch.complex64)
    kinds = wave, wave.conj(), torch._neg_view(wave), torch.empty(1, device="meta")
    sharing, not_sharing = plain.detach(), plain.data  # the version counter; both share the storage
    with torch.inference_mode():
        unversioned = new()
    in_object = range(object.__basicsize__, torch._C.TensorBase.__basicsize__, 8)
    handle = _first("the handle", in_object, lambda offset: _word(id(plain) + offset) == plain._cdata)
    keys = field("the key set", lambda of: all(of(each) == torch._C._dispatch_keys(each).raw_repr() for each in kinds))
    autograd = field("the autograd state", lambda of: of(plain) == of(not_sharing) == 0 != of(tracked))
    counter = field("the counter", lambda of: of(unversioned) == 0 != of(plain) == of(sharing) != of(not_sharing))
    for _ in range(7):  # more than either of its reference counts
        torch.autograd.graph.increment_version(plain)
    start, halves = _word(plain._cdata + counter), range(8, _COUNTER_STRUCT_BYTES, 4)
    version = _first("the version", halves, lambda at: ctypes.c_uint32.from_address(start + at).value == plain._version)
    return {"handle": handle, "keys": keys, "autograd": autograd, "counter": counter, "version": version}


def _keys(torch: Any, library: ctypes.CDLL) -> dict[str, int]:
    def key_set(*names: str) -> int:
        each = (torch._C.DispatchKeySet(torch._C._parse_dispatch_key(name)).raw_repr() for name in names)
        return functools.reduce(operator.or_, each, 0)

    on_cpu = torch._C._dispatch_keys(torch.empty(1, device="cpu")).raw_repr()
    # A ROCm build calls its GPUs CUDA's too, and their tensors must go on to be refused.
    cuda = 0 if torch.version.hip else key_set("CUDA", "AutogradCUDA", "AutocastCUDA") & ~on_cpu
    watching = key_set("Tracer", "Python", "PreDispatch")
    included = ctypes.c_uint64.in_dll(library, _THREAD_KEYS)
    with torch._C._IncludeDispatchKeyGuard(torch._C._parse_dispatch_key("PreDispatch")):
        if not included.value & key_set("PreDispatch"):
            raise LookupError("torch keeps a thread's dispatch keys in another way")
    return {"ordinary": on_cpu | cuda, "cuda": cuda, "watching": watching}
