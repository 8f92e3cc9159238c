"""torch's CUDA tensors in a process that cannot import CuPy, and under a green context.

A CPU build of torch wraps the driver's memory in a CUDA tensor through its exchange API, but has no streams.
"""

import pytest
import torch

from ..programs import run_python, with_driver

PROGRAM = """
import ctypes as c, types, numpy as np, torch
from tests import recorder
from tests.other_contexts import GreenContext
from tests.without_cupy import add, lent, total

get_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
table = (c.c_void_p * 7).from_address(get_pointer(torch.Tensor.__dlpack_c_exchange_api__, b"dlpack_exchange_api"))
arrays = x, out = lent(np.ones(8)), lent(0)
tensors = c.py_object(), c.py_object()
for array, tensor in zip(arrays, tensors):
    c.PYFUNCTYPE(c.c_int, c.c_void_p, c.c_void_p)(table[4])(c.byref(array.managed), c.byref(tensor))
x, out = (tensor.value for tensor in tensors)
assert x.is_cuda
torch.Tensor.__dlpack_c_exchange_api__ = None
torch.cuda.current_stream = lambda device: types.SimpleNamespace(cuda_stream=0)

with (green := GreenContext()):
    add.autotune({"block": (32, 64)})(1, x)
    add.time(1, x)
    total(x, out)
    launches = recorder.take_launches()
assert {(each.name, each.context) for each in launches} == {("add", green.handle), ("total", green.handle)}
assert x._version == out._version == 1
"""


@pytest.mark.skipif(not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"), reason="this torch has no exchange API")
def test_torchs_tensors_need_no_cupy_and_follow_a_green_context(recorder):
    run_python("-c", "import sys; sys.modules.update(cupy=None, cupy_backends=None)\n" + with_driver(PROGRAM))
