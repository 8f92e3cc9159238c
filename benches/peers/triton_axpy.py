"""Triton, with its strides and grid prebuilt."""

import os
from typing import Any

import cupy
import triton
import triton.language as tl
from triton.backends.nvidia.driver import CudaDriver

from tests import recorder
from tests.recorder.build import built_library

from ..operands import BLOCK, axpy_operands
from ..timing import Case


@triton.jit
def axpy(a, x, y, out, rows, cols, x_row, x_col, y_row, y_col, out_row, out_col, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    r, c = i // cols, i % cols
    inside = r < rows
    value = a * tl.load(x + r * x_row + c * x_col, inside) + tl.load(y + r * y_row + c * y_col, inside)
    tl.store(out + r * out_row + c * out_col, value, inside)


class Tensor:
    """The least that Triton takes as a tensor, so that a CUDA build of torch is not needed."""

    dtype = tl.float32

    def __init__(self, array: Any) -> None:
        self.array = array
        self.data_ptr = array.data.ptr.__int__


def _driver_without_torch() -> CudaDriver:
    if recorder.installed():
        os.environ["TRITON_LIBCUDA_PATH"] = str(built_library().parent)
    driver, device = CudaDriver(), cupy.cuda.Device()
    capability = divmod(int(device.compute_capability), 10)
    driver.get_current_device = device.id.__int__
    driver.get_current_stream = lambda device: 0
    driver.get_device_capability = lambda device: capability
    return driver


def cases() -> list[Case]:
    triton.runtime.driver.set_active(_driver_without_torch())
    arrays = axpy_operands(cupy)
    strides = [stride // array.itemsize for array in arrays.values() for stride in array.strides]
    literals = ", ".join(map(str, [*arrays["out"].shape, *strides, BLOCK]))
    names = {name: Tensor(array) for name, array in arrays.items()}
    launcher = axpy[(arrays["out"].size // BLOCK,)]
    return [Case("Triton, strides prebuilt", f"axpy(2.0, x, y, out, {literals})", {"axpy": launcher, **names})]
