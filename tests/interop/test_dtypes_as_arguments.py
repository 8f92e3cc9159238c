"""`DType[U]` and e8m0 with torch's and JAX's types, bare and in operators."""

import numpy as np
import pytest

from cubepack import NEW, DType, In, Out, bf16, elementwise, f16
from cubepack.symbols import T, U


@elementwise
def cast(x: In[T], out: Out[U] = NEW, dtype: DType[U] = f16):
    return "out = x;"


def test_torchs_types_are_taken():
    torch = pytest.importorskip("torch")
    x = torch.tensor([1.0, 4.0])
    for dtype in (torch.bfloat16, torch.bool, torch.int64, torch.float8_e4m3fn, torch.float8_e8m0fnu) * 2:
        y = cast(x, dtype=dtype)
        assert y.dtype == dtype
        assert cast(y, dtype=torch.float32).tolist() == x.to(dtype).float().tolist()
    assert cast(x.numpy(), dtype=torch.bfloat16).dtype == bf16
    with pytest.raises(TypeError, match=r"dtype must be an element type.*not torch.qint8"):
        cast(x, dtype=torch.qint8)


def test_a_torch_operator_takes_one_eagerly_under_autograd_and_compiled():
    torch = pytest.importorskip("torch")
    operator = cast.torch_op("dtype_arguments::cast", backward=lambda grad, x, dtype: (grad.to(x.dtype),))
    x = torch.tensor([1.0, 4.0], requires_grad=True)
    for call in (
        operator,
        torch.ops.dtype_arguments.cast,
        torch.compile(operator, backend="aot_eager", fullgraph=True),
    ):
        assert [call(x).dtype, call(x, dtype=torch.float64).dtype] == [torch.float16, torch.float64]
        assert torch.autograd.grad(call(x, torch.bfloat16).sum(), x)[0].tolist() == [1, 1]
    torch.library.opcheck(torch.ops.dtype_arguments.cast.default, (x, torch.bfloat16))


def test_a_jax_operator_takes_one():
    jax = pytest.importorskip("jax")
    x, operator = jax.numpy.array([1.0, 4.0]), jax.jit(cast.jax_op(), static_argnames="dtype")
    assert operator(x).dtype == f16
    for dtype in (jax.numpy.bfloat16, jax.numpy.float8_e8m0fnu, np.int32):
        np.testing.assert_array_equal(operator(x, dtype=dtype), np.array([1, 4], dtype), strict=True)
