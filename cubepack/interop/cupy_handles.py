"""What a raw module hands out, as the objects that CuPy's own would."""

from typing import Any

from ..errors import BackendError
from .cupy_package import cupy_module


def cupy_module_over(handle: int) -> Any:
    """A `cupy.cuda.Module` for one that is loaded. It must be kept for good, since dropping it unloads that."""
    module = cupy_module().cuda.Module()
    module.ptr = handle
    return module


class DeviceBytes:
    """Stands for a `cupy.cuda.MemoryPointer` where there is no CuPy. `torch.as_tensor` views it as u8."""

    def __init__(self, address: int, size: int, device: int) -> None:
        self.ptr, self.device_id = address, device
        self.__cuda_array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, False)}


def memory_at(address: int, size: int, device: int, owner: object) -> Any:
    try:
        cuda = cupy_module().cuda
    except BackendError:
        return DeviceBytes(address, size, device)
    return cuda.MemoryPointer(cuda.UnownedMemory(address, size, owner, device), 0)
