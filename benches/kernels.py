"""The cubepack kernels under test."""

from cubepack import Const, In, Out, Scalar, elementwise, kernel
from cubepack.symbols import K, M, N, T


@kernel(over="out")
def axpy(a: Scalar[T], x: In[T, M, N], y: In[T, M, N], out: Out[T, M, N]) -> str:
    return "auto [r, c] = pos; out(r, c) = a * x(r, c) + y(r, c);"


@elementwise
def elementwise_axpy(a: Scalar[T], x: In[T], y: In[T], out: Out[T]) -> str:
    return "out = a * x + y;"


@elementwise
def elementwise_add(x: In[T], y: In[T], out: Out[T]) -> str:
    return "out = x + y;"


@kernel(over="out")
def add_any_rank(x: In[T], y: In[T], out: Out[T]) -> str:
    return "out[i] = x[i] + y[i];"


@kernel(over="out")
def add_constant(x: In[T, M, N], out: Out[T, M, N], STEP: Const[int]) -> str:
    return "auto [r, c] = pos; out(r, c) = x(r, c) + STEP;"


@kernel(grid=("cdiv(N, TILE)", "cdiv(M, TILE)"), block=("TILE", "TILE"))
def matmul(a: In[T, M, K], b: In[T, K, N], c: Out[T, M, N], TILE: Const[int] = 16) -> str:
    return r"""
    __shared__ T tile_a[TILE][TILE], tile_b[TILE][TILE];
    const Index tx = UNIT_POS_X, ty = UNIT_POS_Y, col = ABSOLUTE_POS_X, row = ABSOLUTE_POS_Y;
    T total = 0;
    for (Index start = 0; start < K; start += TILE) {
        tile_a[ty][tx] = row < M && start + tx < K ? a(row, start + tx) : T(0);
        tile_b[ty][tx] = start + ty < K && col < N ? b(start + ty, col) : T(0);
        __syncthreads();
        for (int k = 0; k < TILE; ++k) total += tile_a[ty][k] * tile_b[k][tx];
        __syncthreads();
    }
    if (row < M && col < N) c(row, col) = total;
    """
