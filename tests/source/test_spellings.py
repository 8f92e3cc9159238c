"""Code means what the compiler says it does, however it is spelled."""

import numpy as np
import pytest

from cubepack import (
    NEW,
    CompileError,
    CompileWarning,
    Const,
    In,
    InOut,
    Kernel,
    Out,
    RawKernel,
    bf16,
    elementwise,
    f32,
    i32,
    reduction,
)
from cubepack.codegen.guesses import guess, settling_guesses
from cubepack.codegen.text import portable, tokens
from cubepack.kernels.interface import Handle
from cubepack.symbols import M, N

pytestmark = pytest.mark.slow


def value_of(backend, body, preamble="", **options):
    """What the body leaves in `r`, in each thread of a block of 4."""
    out = np.zeros(4, f32)
    params = {"out": Out[f32, N], "SIZE": Const[int]}
    code = f"{body}\nout(UNIT_POS) = r;"
    backend.run(Kernel("k", params, code, preamble=preamble, grid=1, block=4, **options), out, 3)
    return out.tolist()[0]


METHOD = "struct Tally { float n; __device__ float block_sum(float v) const { return n + v; } };"


@pytest.mark.parametrize(
    ("preamble", "body", "expected"),
    [
        (METHOD, "float r = Tally{10}.block_sum(1) + block_sum(1.f);", 15),
        ("namespace mine { __device__ int block_sum(int) { return 9; } }", "float r = block_sum(1);", 4),
        ("#define OWN(f) __device__ int f(int) { return 9; }\nOWN(block_sum)", "float r = block_sum(1.0);", 9),
        ("#define OWN(f) __device__ int block_##f(int) { return 9; }\nOWN(sum)", "float r = block_sum(1.0);", 9),
        ("#define OVER(s) s##_sum\n#define UINT(n) uint##n##_t", "float r = OVER(warp)(UINT(8)(257));", 4),
        ("enum { A, CUBE_COUNT, B };", "float r = CUBE_COUNT + CUBE_DIM;", 5),
        ("struct Holder { typedef float uint16_t; };", "float r = uint16_t(65537);", 1),
        ("struct Root { __device__ int sqrt(int) { return 1; } };", "float r = sqrt(16) + Root().sqrt(9);", 5),
        ("", "{ int half = 2; out(UNIT_POS) = half; } half h = 1.5f; float r = h * 2;", 3),
        ("__device__ Index half(Index n) { return n / 2; }", "float r = half(9);", 4),
        ("template <int SIZE> constexpr int twice = 2 * SIZE;\nconstexpr int six = twice<SIZE>;", "float r = six;", 6),
        ("#define OWN(name) constexpr int name = 8;\nOWN(SIZE) constexpr int own = SIZE;", "float r = own + SIZE;", 11),
        ("", 'const char* s = R"(\nfloat block_sum(float) {} " /* )"; float r = block_sum(s[1]); /* */', 4 * ord("f")),
    ],
)
def test_a_name_means_the_users_own_or_else_the_built_in(backend, preamble, body, expected):
    assert value_of(backend, body, preamble) == expected


def test_a_raw_kernel_with_a_method_named_like_a_built_in(backend):
    source = METHOD + "__global__ void k(float* out) { out[threadIdx.x] = Tally{10}.block_sum(1) + block_sum(1.f); }"
    backend.run(RawKernel(source, "k"), (1,), (4,), (out := np.zeros(4, f32),))
    assert out.tolist() == [15] * 4


def test_names_that_only_a_header_uses(backend, tmp_path):
    (tmp_path / "near.h").write_text("__device__ float rounded(float v) { return __half2float(f16(v)); }")
    (tmp_path / "far.h").write_text(f"// {'.' * 400_000}\n__device__ float all() {{ return block_sum(uint8_t(1)); }}")
    preamble = '#include "near.h"\n#include "far.h"'
    assert value_of(backend, "float r = rounded(2049) + all();", preamble, include_dirs=[tmp_path]) == 2052


@pytest.mark.parametrize(
    ("text", "body"),
    [
        ("float seven() { return 7; }", "float r = seven();"),
        (
            "namespace ours = cubepack; out(UNIT_POS) = ours::larger(7, SIZE);",
            "float r = out(UNIT_POS);",
        ),
    ],
)
def test_an_include_goes_where_it_compiles(backend, tmp_path, text, body):
    (tmp_path / "part.h").write_text(text)
    assert value_of(backend, f'#include "part.h"\n{body}', include_dirs=[tmp_path]) == 7


@pytest.mark.cpu
def test_the_error_is_the_users_own_and_not_a_wrong_guess():
    body = "uint32_t n = block_sum(1);\nout(0) = n + misspelt;"
    with pytest.raises(CompileError, match="misspelt") as caught:
        Kernel("k", {"out": Out[f32, N]}, body, preamble=METHOD, grid=1)(np.zeros(1, f32))
    assert "block_sum" not in str(caught.value)


@pytest.mark.cpu
def test_an_error_that_names_no_guess_costs_one_compile():
    attempts = []

    @settling_guesses
    def failing(source, options):
        attempts.append(source)
        raise CompileError("a.cu(1): error: misspelt is undefined")

    with pytest.raises(CompileError):
        failing(f"{guess('one', True, '')}\n{guess('two', False, '')}", ())
    assert len(attempts) == 1


@pytest.mark.cpu
def test_a_raw_string_is_not_code(capfd):
    assert tokens('a R"x(i )" \n b)x" c LR"(d)" BAR"e"') == ["a", "c", "BAR"]
    assert portable('größe R"(\ngröße)"') == 'gr\\U000000f6\\U000000dfe R"(\ngröße)"'
    body = 'tile[0] = 1; printf(R"(\ntile[9] "é" %d\n)", tile[0]);'
    Kernel("k", {"out": Out[i32]}, body, grid=1, block=1, shared={"tile": (i32, 1)}, checked=True)(np.zeros(1, i32))
    assert capfd.readouterr().out == '\ntile[9] "é" 1\n'


@pytest.mark.parametrize("rows", [4, "N"])
def test_a_parameter_named_like_a_shared_array_leaves_its_checks_on(backend, rows):
    body = r"""
    int far[9] = {};
    const auto last = [](const int* tile) { return tile[8]; };
    const auto again = [&](int* const tile) { return tile[8]; };
    { int tile[9] = {}; tile[8] = last(far) + again(far); far[0] = tile[8]; }
    tile[k] = far[0];"""
    params = {"out": Out[i32, N], "k": int}
    poke = Kernel("poke", params, body, grid=1, block=1, shared={"tile": (i32, rows)}, checked=True)
    backend.run(poke, np.zeros(4, i32), 3)
    with pytest.raises(IndexError, match=r"\(4,\) is out of bounds for tile"):
        backend.run(poke, np.zeros(4, i32), 4)


def test_a_body_that_the_checks_cannot_read_runs_with_a_warning(backend):
    body = "float r; { Vector<float, 2> tile[2] = {}; r = tile[1][0] + 5; }"
    with pytest.warns(CompileWarning, match="cannot be checked"):
        assert value_of(backend, body, shared={"tile": (f32, 1)}, checked=True) == 5


@pytest.mark.parametrize(
    ("body", "preamble"),
    [
        ("out[r, c] = x[r, c];", ""),
        ("out(r, c) = x[row(r), c];", "__device__ Index row(Index r) { return r; }"),
        ("out(r, c) = x[AT];", "#define AT r, c"),
        ("out(r, c) = x.data()[r, c];", ""),
        ("tile[r, c] = 1;", ""),
        ("out(r, c) = corner(x);", '#include "corner.h"'),
    ],
)
def test_a_comma_in_a_subscript_is_refused(backend, tmp_path, body, preamble):
    (tmp_path / "corner.h").write_text("template <class X> __device__ float corner(X x) { return x[1, 1]; }")
    params = {"x": In[f32, M, N], "out": Out[f32, M, N]}
    options = {"preamble": preamble, "include_dirs": [tmp_path], "options": ["-w"]}
    options |= {"shared": {"tile": (f32, 4)}, "checked": "tile" in body}
    function = Kernel("k", params, f"Index r = 1, c = 0; {body}", grid=1, **options)
    with pytest.raises(CompileError, match=r":\d+: error: .*write x\(r, c\)"):
        function(*map(backend.array, np.zeros((2, 2, 2), f32)))


def test_other_commas_in_brackets_are_left_alone(backend):
    preamble = "template <int A, int B> constexpr int sum = A + B;"
    body = "int a[sum<1, 2>] = {4, 5, 6}, k = 0; float r = a[sum<1, 1>] + a[(++k, k)]; r += [k, r] { return k + r; }();"
    assert value_of(backend, body, preamble) == 23


def test_shared_arrays_start_on_sixteen_bytes(backend):
    shared = {"a": ("f32", 3), "b": (bf16, 64, 64), "c": ("u8", "N + 1"), "d": ("f32", 4)}
    body = "float r = u64(b) % 16 + u64(c) % 16 + u64(d) % 16 + ((char*)d - (char*)a);"
    assert value_of(backend, body, shared=shared) == 16 + 8192 + 16
    lowered = Kernel("k", {"out": Out[f32, N]}, "", grid=1, shared=shared).lower(np.zeros(4, f32))
    assert lowered.shared_memory_size() == 16 + 8192 + 16 + 16


def test_a_reduction_is_refused_only_if_it_reaches_a_collective(backend):
    def summing(expression):
        def total(x: In[f32], out: Out[f32] = NEW):
            return expression

        preamble = METHOD + "__device__ float across(float v) { return warp_sum(v); }"
        return reduction(combine="a + b", identity="0", preamble=preamble)(total)

    assert backend.run(summing("Tally{1}.block_sum(x)"), np.ones(3, f32)) == 6
    with pytest.raises(CompileError, match="cannot_call_a_collective"):
        backend.run(summing("across(x)"), np.ones(3, f32))


def test_a_reduction_sees_the_index_in_a_file_that_it_includes(backend, tmp_path):
    (tmp_path / "weight.inc").write_text("* i")

    @reduction(combine="a + b", identity="0", include_dirs=[tmp_path])
    def moment(x: In[f32], out: Out[f32] = NEW):
        return 'x\n#include "weight.inc"'

    x = np.arange(6, dtype=f32).reshape(2, 3).T
    assert backend.run(moment, x) == x.ravel() @ np.arange(6)


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("body", "preamble", "reads"),
    [
        ("out += 1;  // i", "#include <cmath>\n__device__ int f(int i) { return i; }", False),
        ('printf(R"(\n" i blockIdx )");', "#define TWICE(v) (2 * (v))", False),
        ("out += i;", "", True),
        ("out += ABSOLUTE_POS;", "", True),
        ("out += HERE;", "#define HERE \\\n  i", True),
        ("out += AXIS(thread).x;", "#define AXIS(of) of##Idx", True),
        ("out += lane();", '#include "lane.h"', True),
        ("out += lane();", "#include HEADER", True),
        ('int t; asm("mov.u32 %0, %%tid.x;" : "=r"(t)); out += t;', "", True),
    ],
)
def test_code_that_may_read_its_position_is_noticed(tmp_path, body, preamble, reads):
    (tmp_path / "lane.h").write_text("__device__ int lane() { return threadIdx.x % 32; }")

    def step(out: InOut[f32]):
        return body

    assert Handle(elementwise(step, preamble=preamble, include_dirs=[tmp_path])).may_read_position == reads
