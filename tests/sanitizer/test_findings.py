"""Each kind of finding, with its lines."""

import numpy as np
import pytest

import cubepack
from cubepack import NEW, In, InOut, Out, SanitizerError, elementwise, f32, i32, kernel, u8, u32
from cubepack.backends.cpu.compiler import is_clang
from cubepack.symbols import M, N

from .cases import Cases

pytestmark = [pytest.mark.slow, pytest.mark.cpu]

# name: (kind, blocks, words of the message, body). The lines to blame are marked.
WRONG = {
    "read after write": ("race", 1, "shared memory, s[0]", "s[t] = t; // one\n if (t) x[t] = s[t - 1]; // two"),
    "write after read": ("race", 1, "s[1]", "s[t] = t; // one\n x[t] = s[(t + 1) % 64]; // two"),
    "second barrier": (
        "race", 1, "No barrier",
        "s[t] = t; __syncthreads();\n x[t] = s[63 - t]; // one\n s[t] = x[t]; // two",
    ),
    "the last reader writes": ("race", 1, "x[0]", "y[t] = x[0]; // one\n if (t == 63) x[0] = 1; // two"),
    "syncwarp between warps": (
        "race", 1, "s[", "s[t] = t; // one\n __syncwarp();\n x[t] = s[t ^ 32]; // two",
    ),
    "syncwarp of half a warp": (
        "race", 1, "s[",
        "s[t] = t; // one\n __syncwarp(t % 32 < 16 ? 0xffff : 0xffff0000);\n x[t] = s[t ^ 16]; // two",
    ),
    "a reader in another warp": (
        "race", 1, "x[0]", "if (t < 33) y[t] = x[0]; // one\n __syncwarp();\n if (t == 0) x[0] = 1; // two",
    ),
    "lockstep": (
        "race", 1, "s[",
        "volatile int* v = s; v[t] = t; __syncthreads();\n if (t < 16) v[t] += v[t + 1]; // one two",
    ),
    "a shuffle as a fence": (
        "race", 1, "s[", "s[t] = t; // one\n int from = __shfl_xor_sync(~0u, t, 1);\n x[t] = s[from]; // two",
    ),
    "a vote as a fence": ("race", 1, "s[", "s[t] = t; // one\n if (__any_sync(~0u, n)) x[t] = s[t ^ 1]; // two"),
    "a fence as a wait": (
        "race", 1, "a fence waits for nobody",
        "volatile int* v = s; v[t] = 1; __syncthreads(); for (int gap = n / 2; gap; gap /= 2) { __threadfence_block();"
        "\n if (t < gap) v[t] += v[t + gap]; // one two\n }",
    ),
    "a fence as a wait between warps": (
        "race", 1, "a fence waits for nobody",
        "volatile int* v = y; __threadfence();\n v[t] = t; // one\n __threadfence();\n"
        "if (t > 31) x[t] = v[t - 32]; // two",
    ),
    "an unread atomic": (
        "race", 3, "whose result is used",
        "if (t == 0) x[b] = 1, __threadfence(), atomicAdd(y, 1); // one\n if (t == 0 && b == 2) y[1] = x[0]; // two",
    ),
    "an unread atomic of floats": (
        "race", 3, "whose result is used",
        "if (t == 0) x[b] = 1, __threadfence(), atomicAdd((float*)y, 1.0f); // one\n"
        "if (t == 0 && b == 2) y[1] = x[0]; // two",
    ),
    "a reset with no ticket": (
        "race", 3, "[0]", "if (t == 0) __threadfence(), atomicAdd(y, 1); // one\n if (t == 0 && b == 2) *y = 0; // two",
    ),
    "a reset that does not wait for the ticket": (
        "race", 1, "[0]", "if (t < 2) x[t] = atomicAdd(y, 1); // one\n if (t == 2) *y = 0; // two",
    ),
    "a count that is read too soon": (
        "race", 1, "[0]", "x[t] = atomicAdd(y, 1); // one\n if (t == 63) y[1] = y[0]; // two",
    ),
    "a missing wait": (
        "race", 1, "no wait for it",
        "__pipeline_memcpy_async(s + t, y + t, 4); // one\n __pipeline_commit(); __syncthreads();\n"
        "x[t] = s[t]; // two",
    ),
    "a missing commit": (
        "race", 1, "no wait for it",
        "__pipeline_memcpy_async(s + t, y + t, 4); // one\n __pipeline_wait_prior(0);\n x[t] = s[t]; // two",
    ),
    "a wait that is too loose": (
        "race", 1, "after[0]",
        "__pipeline_memcpy_async(s + t, y + t, 4); __pipeline_commit();\n"
        "__pipeline_memcpy_async(after + t, y + t, 4); // one\n"
        "__pipeline_commit(); __pipeline_wait_prior(1); x[t] = s[t];\n x[t] += after[t]; // two",
    ),
    "a wait with no barrier": (
        "race", 1, "No barrier",
        "__pipeline_memcpy_async(s + t, y + t, 4); // one\n __pipeline_commit(); __syncthreads();"
        "__pipeline_wait_prior(0);\n if (t) x[t] = s[t - 1]; // two",
    ),
    "a copy over what is being read": (
        "race", 1, "No barrier",
        "s[t] = t; __syncthreads();\n if (t < 63) x[t] = s[t + 1]; // one\n"
        "__pipeline_memcpy_async(s + t, y + t, 4); // two\n __pipeline_commit(); __pipeline_wait_prior(0);",
    ),
    "a source that changes under its copy": (
        "race", 1, "no wait for it",
        "__pipeline_memcpy_async(s + t, y + t, 4); // one\n __pipeline_commit();\n y[t] = 1; // two\n"
        "__pipeline_wait_prior(0); x[t] = s[t];",
    ),
    "a group's missing wait": (
        "race", 1, "no wait for it",
        "cg::memcpy_async(cg::this_thread_block(), s, y, 256); // one\n __syncthreads();\n x[t] = s[t]; // two",
    ),
    "a copy from outside": (
        "out-of-bounds", 1, "args[1] (int*) + 256", "__pipeline_memcpy_async(s + t, x + 256 + t, 4); // one",
    ),
    "between blocks": (
        "race", 2, "different blocks", "if (b == 0) x[t] = 1; // one\n __syncthreads();\n if (b) y[t] = x[t]; // two",
    ),
    "different values": ("race", 1, "global memory, args[1] (int*)[0]", "x[0] = t; // one two"),
    "the same last value": ("race", 1, "[0]", "if (t == 0) *(volatile int*)x = 2;\n if (t < 2) x[0] = 1; // one two"),
    "one byte of a word": ("race", 1, "[0]", "if (t == 0) x[0] = 1; // one\n if (t == 1) y[0] = ((char*)x)[3]; // two"),
    "plain against atomic": ("race", 1, "s[0]", "if (t == 0) s[0] = 0; // one\n atomicAdd(s, 1); // two"),
    "atomic against plain": ("race", 1, "[0]", "atomicAdd(x, 1); // one\n if (t == 63) y[0] = x[0]; // two"),
    "a lock with no fence": (
        "race", 1, "[0]", "while (atomicCAS(y, 0, 1));\n x[0] += 1; // one two\n atomicExch(y, 0);",
    ),
    "a fence for the block only": (
        "race", 2, "different blocks",
        "if (t + b == 0) x[0] = 1, __threadfence_block(), atomicAdd(y, 1); // one\n"
        "if (b && !t && atomicAdd(y, 0)) y[1] = x[0]; // two",
    ),
    "a write after the fence": (
        "race", 2, "different blocks",
        "if (t + b == 0) __threadfence(), x[0] = 1, atomicAdd(y, 1); // one\n"
        "if (b && !t && atomicAdd(y, 0)) y[1] = x[0]; // two",
    ),
    "a variable": ("race", 1, "global memory, counter", "counter += 1; // one two"),
    "memcpy": ("race", 1, "[1]", "if (t < 2) memcpy(x + t + 1, x + t, n / 8); // one two"),
    "into the next argument": ("out-of-bounds", 1, "args[1] (int*) + 256", "x[256 + t] = 1; // one"),
    "before an argument": ("out-of-bounds", 1, "args[2] (int*) + -1", "y[t - 1] = 1; // one"),
    "far away": ("out-of-bounds", 1, "args[1] (int*) + 320000000", "x[n * 10000000] = 1; // one"),
    "across the end": ("out-of-bounds", 1, "8 bytes", "memset(x + 255, 1, n / 4); // one"),
    "null": ("out-of-bounds", 1, "no argument", "*(int*)size_t(n - 32) = 1; // one"),
    "a shared array": ("out-of-bounds", 1, "index 64", "after[t] = 0;\n s[t + 1] = 1; // one"),
    "a shared pointer": ("out-of-bounds", 1, "shared memory, s[64]", "int* p = s + 1;\n p[t] = 1; // one"),
    "dynamic shared memory": (
        "out-of-bounds", 1, "has 128 bytes", "extern __shared__ int dynamic[];\n dynamic[t] = 1; // one",
    ),
    "a pointer to a variable": ("out-of-bounds", 1, "table[4]", "const int* p = table;\n x[t] = p[t]; // one"),
    "a local array": ("out-of-bounds", 1, "index 4", "int own[4] = {};\n own[t] = 1; // one\n x[t] = own[n % 4];"),
    "an atomic": ("out-of-bounds", 1, "+ 256", "atomicAdd(x + 256, 1); // one"),
    "a vector": ("misaligned", 1, "multiple of 16", "((int4*)(x + 1))[0] = make_int4(1, 1, 1, 1); // one"),
    "a member": ("misaligned", 1, "multiple of", "x[t] = ((long2*)(y + 1))->x; // one"),
    "a shared vector": ("misaligned", 1, "multiple of 8", "int2 v = *(int2*)(s + 1); // one\n x[t] = v.x;"),
    "never written": ("uninitialized", 1, "s[32]", "if (t < 32) s[t] = 1;\n x[t] = s[t]; // one"),
    "written by another block": (
        "uninitialized", 2, "block (1, 0, 0)", "if (!b) s[t] = 1;\n x[t + 64 * b] = s[t]; // one",
    ),
    "a sum never cleared": ("uninitialized", 1, "after[0]", "atomicAdd(after, 1); // one"),
    "two barriers": ("barrier", 1, "different", "if (t < n) __syncthreads(); // one\n else __syncthreads(); // two"),
    "two on a line": ("barrier", 1, "different", "if (t < n) __syncthreads(); else __syncthreads(); // one two"),
    "part of a block": ("barrier", 1, "only part", "if (t < n) __syncthreads(); // one\n x[t] = 1;"),
    "a return from another function": (
        "barrier", 1, "only part", "if (t < n) __syncthreads(); // one\n mark(x + t, n);",
    ),
    "a lane that passes by": ("barrier", 1, "lane 16", "if (t % n < 16) x[t] = __shfl_sync(~0u, t, 0); // one"),
    "a lane that waits elsewhere": (
        "barrier", 1, "never comes", "if (t < 16) __syncwarp(); // one\n __syncthreads(); // two",
    ),
    "a lane outside its mask": ("barrier", 1, "leaves out lane 1", "__syncwarp(1); // one"),
    "division": ("arithmetic", 1, "division by zero", "x[t] = 7 / t; // one"),
    "remainder": ("arithmetic", 1, "division by zero", "x[t] = 7 % (n - 32); // one"),
    "a negative shift": ("arithmetic", 1, "shift by -1", "x[t] = t >> (31 - n); // one"),
}  # fmt: skip

WORDS_IN_PTX = {"across the end": "+ 256", "a shared array": "s[64]"}  # it has no types, and memset is a loop
# What each level cannot see, as the manual lists it.
UNSEEN_IN_PTX = {"a local array", "a shared vector", "two on a line", "a negative shift"}
UNSEEN = {
    "source": set(),
    "debug": UNSEEN_IN_PTX | {"a vector"},
    "optimized": UNSEEN_IN_PTX | {"part of a block", "a return from another function", "a lane that passes by"},
}

wrong = Cases(
    {name: case[-1] for name, case in WRONG.items()} | {"trap": "__trap();", "nothing": "x[t] = t;"},
    before="""
    #include <cooperative_groups.h>
    #include <cooperative_groups/memcpy_async.h>
    #include <cuda_pipeline.h>
    namespace cg = cooperative_groups;
    __device__ int counter; __device__ int table[4] = {1, 2, 3, 4};
    __device__ void mark(int* at, int n) { if (n) return; *at = 1; }
    """,
)


@pytest.mark.parametrize(
    ("route", "name"), [(key, name) for key in UNSEEN for name in WRONG if name not in UNSEEN[key]]
)
def test_each_mistake_is_found_at_its_lines(name, route):
    if name.endswith("vector") and route == "source" and is_clang():
        pytest.skip("clang++ does not check the alignment of a struct that is copied whole")
    if name.startswith(("an unread atomic", "a reset with no")) and route == "source" and is_clang():
        pytest.skip("clang++ is not optimizing, and so keeps every atomic's result")
    kind, blocks, words, body = WRONG[name]
    first, *others = wrong.findings(name, route, blocks=blocks, shared_mem=128)
    assert (first.kind, first.route) == (kind, "source" if route == "source" else "ptx")
    assert route == "source" or f"at the {route} level" in first.message
    assert (WORDS_IN_PTX.get(name, words) if route != "source" else words) in first.message
    assert wrong.marks(first) == {word for word in ("one", "two") if f" {word}" in body}
    assert not others
    if kind in ("out-of-bounds", "misaligned"):
        assert not wrong.memory[1].any()
    assert wrong.run("nothing", route, shared_mem=128)[0, 5] == 5


def test_other_failures_stay_what_they_were():
    with pytest.raises(cubepack.LaunchError, match=r"cases\(\): __trap") as caught:
        wrong.run("trap", shared_mem=128)
    assert not isinstance(caught.value, SanitizerError)


@kernel(grid=1, block=4, shared={"first": (f32, 4), "second": (f32, "M")})
def generated(which: int, x: InOut[f32, M, N], out: Out[f32, M] = NEW) -> str:
    return r"""
    const int t = threadIdx.x;
    first[t] = second[t] = t;
    if (which == 0) x(t, 0) = first[t] + first[3 - t];
    if (which == 1) x(0, N) = 1;
    if (which == 2) first[7 + t] = 1;
    if (which == 3) (first + 0)[7] = 1;
    if (which == 4) x.data()[1] = 1;
    if (which == 5) out(t) += 1;
    if (which == 6) x.data()[-1] = 1;
    """


@pytest.mark.parametrize(
    ("which", "kind", "words"),
    [
        (1, "out-of-bounds", "index (0, 3) is out of bounds for x with shape (4, 3)"),
        (2, "out-of-bounds", "index (7,) is out of bounds for first"),
        (3, "out-of-bounds", "shared memory, first[7]"),
        (4, "out-of-bounds", "x has shape (4, 3) and strides (6, 2)"),
        (5, "uninitialized", "global memory, out[0]"),
        (6, "out-of-bounds", "x + -1"),
    ],
)
@pytest.mark.parametrize("route", ["source", "ptx"])
def test_a_decorated_kernel_is_blamed_at_its_python_line(which, kind, words, route):
    memory = np.zeros((4, 6), f32)
    with pytest.raises(SanitizerError) as caught, cubepack.sanitize(ptx=route == "ptx"):
        generated(which, memory[:, ::2])
    (finding,) = caught.value.findings
    ((file, line),) = finding.locations
    assert (finding.kind, file) == (kind, __file__)
    assert words in finding.message
    with open(file) as source:
        assert f"if (which == {which})" in source.readlines()[line - 1]
    assert not memory.any()


def test_an_output_that_is_passed_may_be_read():
    out = np.ones(4, f32)
    with cubepack.sanitize():
        generated(5, np.zeros((4, 3), f32), out)
    assert out.tolist() == [2] * 4


def test_the_report_of_a_race():
    with pytest.raises(SanitizerError) as caught, cubepack.sanitize():
        generated(0, np.zeros((4, 3), f32))
    write, read = caught.value.findings[0].locations
    assert str(caught.value) == (
        "generated(): race on shared memory, first[2]\n"
        f"  write  thread (2, 0, 0) of block (0, 0, 0)   test_findings.py:{write.line}   first[t] = second[t] = t;\n"
        f"  read   thread (1, 0, 0) of block (0, 0, 0)   test_findings.py:{read.line}   "
        "if (which == 0) x(t, 0) = first[t] + first[3 - t];\n"
        "  No barrier lies between them."
    )


@elementwise
def convert(bits: In[u32], small: In[f32], large: In[f32], out: Out[i32] = NEW) -> str:
    return "out = ((1u << bits) - 1) ^ u8(small) ^ i32(large);"


@pytest.mark.parametrize(
    ("values", "words"),
    [((32, 1, 1), "shift by 32"), ((1, -2, 1), "cast of -2"), ((1, 1, 3e9), "cast of 3e+09"), ((1, 1, np.nan), "nan")],
)
def test_arithmetic_on_which_a_gpu_and_a_cpu_disagree(values, words):
    arrays = [np.array([1] * 300 + [value], dtype) for value, dtype in zip(values, (u32, f32, f32), strict=True)]
    with cubepack.sanitize():
        assert convert(*(each[:300] for each in arrays)).astype(u8).tolist() == [1] * 300
        with pytest.raises(SanitizerError, match=r"thread \(44, 0, 0\) of block \(1, 0, 0\)") as caught:
            convert(*arrays)
    assert [(each.kind, words in each.message) for each in caught.value.findings] == [("arithmetic", True)]
