import numpy as np

from cubepack import In, Out, Scalar, e4m3, elementwise
from cubepack.symbols import T


@elementwise
def axpy(a: Scalar[T], x: In[T], y: In[T], out: Out[T]):
    return "out = a * x + y;"


def test_axpy(backend):
    for ty in (np.float32, e4m3):
        x, out = np.arange(6).astype(ty).reshape(2, 3), np.zeros((3, 2), ty)
        backend.run(axpy, 2.0, x[::-1], np.broadcast_to(x[0], (2, 3)), out.T)
        assert out.T.astype("f4").tolist() == [[6, 9, 12], [0, 3, 6]]
