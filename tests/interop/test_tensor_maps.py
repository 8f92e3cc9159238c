"""Tensor maps on torch's tensors and JAX's arrays, in operators too."""

from typing import Annotated

import jax
import numpy as np
import pytest
import torch

from cubepack import NEW, In, Out, RawKernel, TensorMap, f32, kernel
from cubepack.symbols import M, N

from ..tensor_maps import RAW_SOURCE, Seen, seen_by_recorder
from .test_xla_handler import plan_for, xla  # noqa: F401

SPEC = TensorMap((8, 16))
VALUES = np.arange(5 * 24, dtype=f32).reshape(5, 24)


@kernel(grid=1, block=1)
def doubled(x: Annotated[In[f32, M, N], SPEC], out: Annotated[Out[f32, M, N], SPEC] = NEW) -> str:
    """It knows its arrays only from the CPU's maps, whose words 1 to 3 are the address and the extents."""
    return """
    const auto from = reinterpret_cast<const u64*>(x.map()), to = reinterpret_cast<const u64*>(out.map());
    for (u64 k = 0; k < from[2] * from[3]; ++k)
        reinterpret_cast<float*>(to[1])[k] = 2 * reinterpret_cast<const float*>(from[1])[k];
    """


def test_a_torch_operator_has_the_maps_of_each_call():
    op = doubled.torch_op("cubepack_tests::doubled_by_maps")
    compiled = torch.compile(lambda x: op(op(x)), backend="aot_eager", fullgraph=True)
    for rows in (5, 3):
        x = torch.tensor(VALUES[:rows])
        assert torch.equal(doubled(x), 2 * x) and torch.equal(op(x), 2 * x) and torch.equal(compiled(x), 4 * x)
    with pytest.raises(ValueError, match=r"doubled\(\): x has a stride of 24 bytes along axis 0"):
        op(torch.zeros(4, 6))


def test_autograd_takes_a_raw_kernels_map_as_a_write_unless_it_is_read_only():
    show, x, words = RawKernel(RAW_SOURCE, "show"), torch.tensor(VALUES), np.zeros(16, "u8")
    show(1, 16, (SPEC.of(x, read_only=True), words))
    assert (x._version, words[1]) == (0, x.data_ptr())
    show(1, 16, (SPEC.of(x), words))
    assert x._version == 1


def test_a_jax_operator_has_maps_of_xlas_buffers():
    op = doubled.jax_op()
    twice = jax.jit(lambda x: op(op(x)))
    for values in (VALUES, VALUES + 1):
        np.testing.assert_array_equal(twice(values), 4 * values)
    with pytest.raises(ValueError, match=r"doubled\(\): x has a stride of 24 bytes along axis 0"):
        twice(np.zeros((4, 6), f32))


def test_on_a_gpu_xlas_handler_has_the_driver_encode_them(xla, recorder):  # noqa: F811
    import cupy

    plan = plan_for(doubled.jax_op(), VALUES, devices=(0, 1))
    with cupy.cuda.Device(1):
        arrays = [cupy.asarray(VALUES) for _ in range(2)]
    assert xla(plan, *arrays, device=1) is None
    maps = recorder.last_launch().args[-2:]
    assert [*map(seen_by_recorder, maps)] == [Seen(x.data.ptr, (5, 24), (96,), (8, 16), (1, 1), "f32") for x in arrays]
    assert [recorder.decoded_map(each).device for each in maps] == [1, 1]
