"""Three kernels written from the manual alone, and the mistakes that were made on the way."""

import pickle

import numpy as np
import pytest

import cubepack
from cubepack import NEW, Const, In, Kernel, Out, bool_, f16, f32, i64, kernel
from cubepack.symbols import D, H, K, M, N, T, W


@kernel(grid="M", block=64, axes={"K": "k"}, require="k <= N", preamble="struct Entry { Acc<T> value; Index at; };")
def top_k(x: In[T, M, N], k: int, values: Out[T, M, K] = NEW, indices: Out[i64, M, K] = NEW) -> str:
    return """
    auto before = [](Entry a, Entry b) { return a.value > b.value || (a.value == b.value && a.at < b.at); };
    auto first = [&](Entry a, Entry b) { return b.at < 0 || (a.at >= 0 && before(a, b)) ? a : b; };
    Entry taken{};
    for (Index place = 0; place < K; ++place) {
        Entry best{0, -1};
        for (Index c = UNIT_POS; c < N; c += CUBE_DIM) {
            const Entry entry{x(CUBE_POS, c), c};
            if (place == 0 || before(taken, entry)) best = first(best, entry);
        }
        taken = block_reduce(best, first);
        if (UNIT_POS == 0) values(CUBE_POS, place) = taken.value, indices(CUBE_POS, place) = taken.at;
    }
    """


@kernel(grid="M", block="WIDTH", shared={"sums": ("Acc<T>", "WIDTH"), "closed": (bool_, "WIDTH")})
def segmented_scan(x: In[T, M, N], starts: In[bool_, M, N], out: Out[T, M, N] = NEW, WIDTH: Const[int] = 64) -> str:
    return """
    const Index t = UNIT_POS;
    Acc<T> carry = 0;
    for (Index c = t; c - t < N; c += WIDTH) {
        Acc<T> sum = c < N ? Acc<T>(x(CUBE_POS, c)) : 0;
        bool started = c < N && starts(CUBE_POS, c);
        for (Index gap = 1; gap < WIDTH; gap *= 2) {
            sums[t] = sum, closed[t] = started;
            __syncthreads();
            if (t >= gap && !started) sum += sums[t - gap], started = closed[t - gap];
            __syncthreads();
        }
        if (!started) sum += carry;
        if (c < N) out(CUBE_POS, c) = sum;
        carry = block_reduce(sum, [](auto, auto last) { return last; });
    }
    """


@kernel(
    grid=("cdiv(W, B)", "cdiv(H, B)", "cdiv(D, B)"),
    block=("B", "B", "B"),
    shared={"tile": ("T", "B + 2", "B + 2", "B + 2")},
)
def laplacian(u: In[T, D, H, W], out: Out[T, D, H, W] = NEW, B: Const[int] = 4) -> str:
    return """
    constexpr int side = B + 2;
    for (Index n = UNIT_POS; n < side * side * side; n += CUBE_DIM) {
        const Index a = n / (side * side), b = n / side % side, c = n % side;
        const Index z = CUBE_POS_Z * B + a - 1, y = CUBE_POS_Y * B + b - 1, x = CUBE_POS_X * B + c - 1;
        tile[a][b][c] = 0 <= z && z < D && 0 <= y && y < H && 0 <= x && x < W ? u(z, y, x) : T(0);
    }
    __syncthreads();
    if (ABSOLUTE_POS_Z >= D || ABSOLUTE_POS_Y >= H || ABSOLUTE_POS_X >= W) return;
    const Index a = UNIT_POS_Z + 1, b = UNIT_POS_Y + 1, c = UNIT_POS_X + 1;
    out(ABSOLUTE_POS_Z, ABSOLUTE_POS_Y, ABSOLUTE_POS_X) = tile[a - 1][b][c] + tile[a + 1][b][c] + tile[a][b - 1][c]
        + tile[a][b + 1][c] + tile[a][b][c - 1] + tile[a][b][c + 1] - 6 * tile[a][b][c];
    """


def integers(limit, *shape):
    return np.random.default_rng(0).integers(0, limit, shape)


def top_k_case():
    x = integers(30, 3, 150).astype(f32) - 40  # with ties, and all below the value of an empty entry
    indices = np.argsort(-x, axis=1, kind="stable")[:, :9]
    return top_k, (x, 9), (np.take_along_axis(x, indices, axis=1), indices)


def segmented_scan_case():
    x = integers(500, 3, 150).astype(f16)  # sums pass 2048, so they are exact only if shared memory holds f32
    starts = np.zeros(x.shape, bool)
    starts[1, [0, 5, 6, 63, 64, 149]] = starts[2, [40, 130]] = True
    rows = zip(x.astype(f32), starts, strict=True)
    sums = [np.concatenate([*map(np.cumsum, np.split(row, np.flatnonzero(at)))]) for row, at in rows]
    return segmented_scan, (x, starts), np.array(sums, f16)


def laplacian_case():
    u = integers(100, 9, 6, 5).astype(f32).T  # no extent is whole tiles
    neighbours = sum(np.roll(np.pad(u, 1), step, axis) for step in (-1, 1) for axis in range(3))
    return laplacian, (u,), neighbours[1:-1, 1:-1, 1:-1] - 6 * u


each_case = pytest.mark.parametrize("case", [top_k_case, segmented_scan_case, laplacian_case])


@each_case
def test_it_matches_numpy(backend, case):
    function, args, expected = case()
    np.testing.assert_equal(backend.run(function, *args), expected)


@pytest.mark.cpu
@each_case
def test_it_is_clean_under_the_sanitizer(case):
    function, args, expected = case()
    with cubepack.sanitize():
        np.testing.assert_equal(function(*args), expected)


@each_case
def test_it_compiles_with_no_gpu(case):
    pytest.importorskip("cuda.bindings")
    function, args, _ = case()
    compiled = function.compile("sm_90", *args)
    assert ".target sm_90" in compiled.ptx and compiled.spill_bytes == 0


@pytest.mark.cpu
def test_a_shared_array_of_accumulators_is_wide_after_pickling():
    _, args, _ = segmented_scan_case()
    copy = pickle.loads(pickle.dumps(segmented_scan))
    assert copy.lower(*args).shared_memory_size() == 64 * (4 + 1)


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": N}, 'grid has the type variable N; write it as a string, "N"'),
        ({"over": (N, N)}, "over has the type variable N"),
        ({"axes": {N: "3"}}, "axes has the type variable N"),
        ({"shared": {"tile": (T, N)}}, "shared array tile has the type variable N"),
        ({"shared": 1024}, "shared must be a dict, such as"),
        ({"shared": {"tile": ("float", 8)}}, """'float', which .*; use "T", "Acc<T>", f32"""),
        ({"shared": {"tile": ("Acc<U>", 8)}}, "'Acc<U>', which is no element type"),
    ],
)
def test_a_mistaken_option_says_what_to_write(options, message):
    with pytest.raises(TypeError, match=rf"^first\(\): .*{message}"):
        Kernel("first", {"x": In[T, N]}, "", **options)


@pytest.mark.cpu
def test_a_forgotten_element_type_is_pointed_out():
    with pytest.raises(ValueError, match="must have rank 1; M comes first in its annotation, so it is the element"):
        Kernel("first", {"x": In[M, N]}, "", grid=1)(np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"must have rank 1$"):
        Kernel("first", {"x": In[T, N]}, "", grid=1)(np.ones((2, 3)))
