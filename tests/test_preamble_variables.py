"""A kernel's `__device__` variables keep their values from one variant to the next."""

import numpy as np
import pytest

from cubepack import NEW, Batch, Const, In, Kernel, Out, elementwise, f32, i32, kernel
from cubepack.codegen.variables import written_variable
from cubepack.symbols import T


@pytest.fixture
def backend(backend):
    if not backend.executes:
        pytest.skip("the values must come from one device")
    return backend


@pytest.mark.parametrize(
    "declaration",
    [
        "__device__ int calls;",
        "namespace { __device__ int calls = 0; }",
        "#define COUNTER(n) __device__ int n\nCOUNTER(calls);",
    ],
)
def test_a_counter_goes_on_through_a_crop_and_another_dtype(backend, declaration):
    @elementwise(preamble=declaration)
    def count(x: In[T], out: Out[i32] = NEW) -> str:
        return "out = atomicAdd(&calls, 1);"

    whole, floats = backend.array(np.zeros((4, 4), i32)), backend.array(np.zeros((4, 4), f32))
    first = int(backend.numpy(count(whole)).min())
    tickets = [backend.numpy(count(x)).ravel() for x in (whole[:, :3], whole, floats, floats, whole[:, :3])]
    assert sorted(np.concatenate(tickets) - first) == list(range(16, 88))


def test_bound_launches_and_batches_share_a_static_in_the_body(backend):
    @kernel(grid=1, block=1)
    def step(out: Out[i32], by: Const[int]) -> str:
        return "static __device__ int total; out[0] = total += by;"

    out = backend.array(np.zeros(1, i32))
    one, ten = step.bind(out, 1), step.bind(out, 10)
    ones, both = Batch([one, one]), Batch([one, ten])
    ones()
    first, totals = int(backend.numpy(out)[0]), []
    for launch in (ones, ten, ones, ones, both, both, one):
        launch()
        totals.append(int(backend.numpy(out)[0]) - first)
    assert totals == [2, 12, 14, 16, 27, 38, 39]


@pytest.mark.parametrize("preamble", ["__device__ T total;", "#define SUM(n) __device__ T n##tal\nSUM(to);"])
def test_a_variable_of_a_type_variable_is_one_for_each_type(backend, preamble):
    sums = Kernel("sums", {"out": Out[T]}, "out[0] = total += 1;", preamble=preamble, grid=1, block=1)
    ints, floats = backend.array(np.zeros(1, i32)), backend.array(np.zeros(1, f32))
    for out in (ints, floats, ints, floats):
        sums(out)
    assert backend.numpy(ints)[0] == backend.numpy(floats)[0] == 2


def test_a_table_that_a_macro_fills_from_a_constant_is_one_for_each_value(backend):
    preamble = "#define TABLE(n) __device__ int n[2] = {K, 2 * K}\nTABLE(table);"
    read = Kernel("read", {"out": Out[i32], "K": Const[int]}, "out[0] = table[1];", preamble=preamble, grid=1, block=1)
    for constant in (1, 10):
        read(out := backend.array(np.zeros(1, i32)), constant)
        assert backend.numpy(out)[0] == 2 * constant


@pytest.mark.parametrize(
    ("use", "is_written"),
    [
        ("out = t[x & 1] * 2;", False),
        ("if (t[k[0]] == 1) out = 0;", False),
        ("t[0] += 1;", True),
        ("++t[0];", True),
        ("atomicAdd(t + 1, 1);", True),
        ("atomicAdd(&t[1], 1);", True),
        ("swap(t[0], t[1]);", True),
        ("int& r = t[0];", True),
    ],
)
def test_only_a_table_that_may_be_written_is_carried_over(use, is_written):
    assert bool(written_variable("t", f"__device__ int t[] = {{1, 2}};\n{use}")) == is_written


@pytest.mark.gpu
def test_a_captured_graph_shares_them_at_each_replay():
    cupy = pytest.importorskip("cupy")

    @kernel(grid=1, block=1, preamble="__device__ int total;")
    def captured(out: Out[i32], by: Const[int]) -> str:
        return "out[0] = total += by;"

    with cupy.cuda.Stream() as stream:
        out = cupy.zeros(1, i32)
        captured(out, 1)
        captured(out, 10)
        stream.begin_capture()
        captured(out, 10)
        captured(out, 1)
        graph = stream.end_capture()
        graph.launch()
        captured(out, 1)
        graph.launch()
        assert out.get()[0] == 34


@pytest.mark.gpu
def test_a_graph_of_the_last_variant_to_run_shares_them_too():
    cupy = pytest.importorskip("cupy")

    @kernel(grid=1, block=1, preamble="__device__ int total;")
    def captured_alone(out: Out[i32], by: Const[int]) -> str:
        return "out[0] = total += by;"

    with cupy.cuda.Stream() as stream:
        out = cupy.zeros(1, i32)
        captured_alone(out, 1)
        stream.begin_capture()
        captured_alone(out, 1)
        graph = stream.end_capture()
        tens = Batch([captured_alone.bind(out, 10)] * 2)
        for launch in (tens, graph.launch, tens, graph.launch):
            launch()
        assert out.get()[0] == 43
