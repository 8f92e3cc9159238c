"""Threads that wait for each other with no barrier, calls, and what a driver supplies."""

import numpy as np
import pytest

from cubepack import LaunchError, RawModule, i32

SOURCE = r"""
__global__ void warp_sum(int* x) {
    __shared__ volatile int v[64];
    int t = threadIdx.x;
    v[t] = x[t];
    __syncthreads();
    if (t >= 32) return;
    for (int gap = 32; gap; gap /= 2)
        if (t < gap) v[t] += v[t + gap];
    x[t] = v[0];
}

__device__ __noinline__ void add_from(volatile int* v, int gap) { v[threadIdx.x] += v[threadIdx.x - gap]; }

__global__ void warp_scan(int* x) {
    __shared__ int v[32];
    ((volatile int*)v)[threadIdx.x] = x[threadIdx.x];
    #pragma unroll 1
    for (int gap = 1; gap < 32; gap *= 2)
        if (threadIdx.x >= gap) add_from(v, gap);
    x[threadIdx.x] = ((volatile int*)v)[31 - threadIdx.x];
}

// Each thread waits for the one after it.
template <bool atomic> __global__ void relay(int* x) {
    __shared__ int turn;
    if (threadIdx.x == 0) turn = blockDim.x - 1;
    __syncthreads();
    while ((atomic ? atomicAdd(&turn, 0) : *(volatile int*)&turn) != threadIdx.x) {}
    x[threadIdx.x] = ++x[blockDim.x];
    __threadfence_block();
    atomicSub(&turn, 1);
}

struct Shape { virtual __device__ int area() const = 0; };
struct Square : Shape { int side; __device__ int area() const override { return side * side; } };
struct Line : Shape { __device__ int area() const override { return -1; } };
struct Wide { short low; double values[5]; };
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ Wide doubled(Wide given, int at) { given.values[at] *= 2; return given; }
__device__ __noinline__ int area_of(const Shape* shape) { return shape->area(); }
__device__ __noinline__ void leave_if(bool wanted) { if (wanted) asm volatile("exit;"); }
__constant__ int limits[4];
__device__ int (*table[])(int) = {fibonacci, nullptr};

__global__ void calls(int* x) {
    int t = threadIdx.x, *own = x + 5 * t, local[16];
    Square square; Line line;
    square.side = t;
    for (int k = 0; k < 16; ++k) local[k] = k * k;
    own[0] = table[x[4]](t + 5);
    own[1] = doubled({1, {1, 2, 3, 4, 5}}, t).values[2];
    own[2] = area_of(t % 2 ? (Shape*)&square : &line);
    leave_if(t == 3);
    own[3] = local[own[0] % 16] + __isLocal(local) + 2 * __isGlobal(x) + 4 * __isShared(x) + 8 * __isConstant(x)
           + 16 * !__isConstant(limits + t) + 32 * __isGridConstant(x);
}

__global__ void heap(int* x) {
    __shared__ int* block;
    if (threadIdx.x == 0) block = (int*)malloc(4 * blockDim.x);
    __syncthreads();
    block[threadIdx.x] = 3 * threadIdx.x;
    __syncthreads();
    x[threadIdx.x] = block[threadIdx.x ^ 1];
    __syncthreads();
    if (threadIdx.x == 0) free(block);
}

__global__ void prints(int* x) {
    *x = printf("%d|%5.2f|%s|%lld|%c|%*u|%#hx|100%%\n", -7, 2.5f, "text", -(1ll << 40), 'c', 4, 9u, 255);
}

__global__ void asserts(int* x) { assert(x[threadIdx.x] == 0); }

// Its variable lies after the first in one kernel, and first in the other.
__device__ __noinline__ int* common() { __shared__ int values[2]; return values; }
template <int padding> __global__ void shares(int* x) {
    __shared__ int own[padding];
    extern __shared__ int dynamic[];
    own[*x] = 1, common()[*x] = 20, dynamic[*x] = 300;
    __syncthreads();
    *x = own[0] + common()[0] + dynamic[0];
}

__global__ void late_copy(const int* from, int* x) {
    __shared__ int slot;
    slot = 1;
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group; cp.async.wait_group 1;"
                 ::"r"(unsigned(__cvta_generic_to_shared(&slot))), "l"(from) : "memory");
    x[0] = slot;
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    x[1] = slot;
}
"""


@pytest.fixture(scope="module")
def kernels():
    names = ["relay<true>", "relay<false>", "shares<1>", "shares<100>"]
    return RawModule(code=SOURCE, name_expressions=names).get_function


@pytest.mark.cpu
def test_warp_code_that_relies_on_volatile_runs_in_step(kernels):
    x = np.arange(64, dtype=i32) ** 2
    total, sums = x.sum(), x[:32].cumsum()
    kernels("warp_scan")((1,), (32,), (scanned := x[:32].copy(),))
    kernels("warp_sum")((1,), (64,), (x,))
    assert x[:32].tolist() == [total] * 32 and scanned.tolist() == sums[::-1].tolist()


@pytest.mark.parametrize("name", ["relay<true>", "relay<false>"])
def test_a_thread_that_spins_lets_the_others_run(spins, run, kernels, name):
    x = np.zeros(71, i32)
    run(kernels(name), (1,), (70,), (x,))
    assert x.tolist() == [*range(70, 0, -1), 70]


def test_recursion_pointers_to_functions_structs_by_value_and_local_arrays(run, kernels):
    x = np.zeros((4, 5), i32)
    run(kernels("calls"), (1,), (4,), (x,))
    assert x[:, :4].tolist() == [[5, 3, -1, 28], [8, 3, 1, 67], [13, 6, -1, 172], [21, 3, 9, 0]]


def test_malloc_and_free(run, kernels):
    run(kernels("heap"), (1,), (4,), (x := np.zeros(4, i32),))
    assert x.tolist() == [3, 0, 9, 6]


def test_printf_gives_the_number_of_its_arguments(run, kernels, capfd):
    run(kernels("prints"), (1,), (1,), (x := np.zeros(1, i32),))
    assert capfd.readouterr().out == "-7| 2.50|text|-1099511627776|c|   9|0xff|100%\n" and x[0] >= 7


@pytest.mark.cpu
def test_a_failed_assertion_names_its_line_and_thread(kernels):
    line = SOURCE[: SOURCE.index("assert(x")].count("\n") + 1
    with pytest.raises(LaunchError, match=rf"kernel.cu:{line}: assertion .* failed, in block .* thread \(2, 0, 0\)"):
        kernels("asserts")((1,), (4,), (i32([0, 0, 1, 0]),))


@pytest.mark.parametrize("name", ["shares<1>", "shares<100>"])
def test_each_kernel_has_its_own_layout_of_shared_memory(run, kernels, name):
    run(kernels(name), (1,), (1,), (x := np.zeros(1, i32),), shared_mem=4)
    assert x[0] == 321


@pytest.mark.cpu
def test_a_copy_completes_as_late_as_it_may(kernels):
    kernels("late_copy")((1,), (1,), (i32([5]), x := np.zeros(2, i32)))
    assert x.tolist() == [1, 5]
