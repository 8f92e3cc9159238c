"""Which route a kernel takes to the CPU, and that every kind of kernel can take the PTX route."""

import numpy as np
import pytest

import cubepack
from cubepack import BackendError, CompileError, In, Kernel, Out, RawModule, elementwise, f32, i32, reduction
from cubepack.symbols import N

from ..programs import run_python

pytestmark = pytest.mark.cpu

LANE = 'int lane; asm("mov.u32 %0, %%laneid;" : "=r"(lane)); out(UNIT_POS) = lane;'
BY_ROUTE = "#ifdef CUBEPACK_CPU\nout(UNIT_POS) = 1;\n#else\nout(UNIT_POS) = 2;\n#endif"


@pytest.fixture(autouse=True)
def ptx_route(monkeypatch):
    monkeypatch.delenv("CUBEPACK_PTX", raising=False)


def kernel_of(body, **options):
    return Kernel("k", {"out": Out[i32, N]}, body, grid=1, block=4, **options)


def outcome_of(kernel):
    kernel(out := np.zeros(4, i32))
    (route,) = (line.split()[1] for line in kernel.explain(out).splitlines() if line.split()[0] == "route")
    return route, out.tolist()


def test_the_source_route_comes_first_and_a_variable_forces_the_other(monkeypatch):
    assert outcome_of(kernel_of(BY_ROUTE)) == ("source", [1] * 4)
    monkeypatch.setenv("CUBEPACK_PTX", "1")
    assert outcome_of(kernel_of(BY_ROUTE)) == ("PTX", [2] * 4)


@pytest.mark.parametrize("body", [LANE, "__prof_trigger(0); out(UNIT_POS) = UNIT_POS;"])
def test_what_the_host_compiler_refuses_takes_the_ptx_route(body):
    assert outcome_of(kernel_of(body)) == ("PTX", [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("\nout(0) = mistake;", r"k>:2: error: .mistake. was not declared|undeclared identifier 'mistake'"),
        (
            'float x; asm("" : "=f"(x)); __cvta_generic_to_shared(&x);\nout(0) = mistake;',
            r'k>:2: error: identifier "mistake" is undefined',
        ),
        ("#ifdef CUBEPACK_CPU\nout(0) = mistake;\n#endif", "k>:2: error: .*mistake"),
        ('\nasm("mov.u32 }");', r"k>:2: error: in PTX, expected"),
        ("\nout(0) = tex2D<float>(out(1), 1, 1);", r"k>:2: error: the CPU cannot run `tex\.2d"),
        (
            '\nasm volatile("tcgen05.wait::ld.sync.aligned;");',
            r"k>:2: error: the CPU cannot run `tcgen05.wait.*\n +asm",
        ),
    ],
)
def test_an_error_names_the_users_line(body, message):
    with pytest.raises(CompileError, match=message):
        kernel_of(body)(np.zeros(4, i32))


def test_with_no_nvrtc_the_error_says_what_to_install(monkeypatch):
    def missing():
        raise BackendError("no NVRTC")

    monkeypatch.setattr("cubepack.backends.cpu.ptx.nvrtc.toolkit", missing)
    with pytest.raises(
        BackendError, match=r"(?s)k\(\) takes the PTX route.*cubepack\[nvrtc13\].*because of inline PTX"
    ):
        kernel_of(LANE)(np.zeros(4, i32))
    with pytest.raises(CompileError, match="mistake"):
        kernel_of("mistake;")(np.zeros(4, i32))


MODULE = r"""
__device__ int counter = 5;
__global__ void count() { ++counter; }
__global__ void fetch(int* out) { asm("mov.u32 %0, %1;" : "=r"(*out) : "r"(counter)); }
__global__ void blackwell() { asm volatile("tcgen05.wait::st.sync.aligned;"); }
"""


def test_a_modules_kernels_take_one_route_and_share_its_variables(monkeypatch):
    monkeypatch.setattr("cubepack.raw.programs.gpu_in_use", lambda: None)  # else it would be compiled for that GPU too
    module, out = RawModule(code=MODULE), np.zeros(1, i32)
    module.get_global("counter", device="cpu").view(i32)[0] = 10
    module.get_function("count")((1,), (1,), (), device="cpu")
    module.get_function("fetch")((1,), (1,), (out,))
    assert out[0] == 11
    with pytest.raises(CompileError, match=r"kernel\.cu:5: error: the CPU cannot run `tcgen05"):
        module.get_function("blackwell")((1,), (1,), (), device="cpu")
    with pytest.raises(TypeError, match="must be an array of int32"):
        module.get_function("fetch")((1,), (1,), (np.zeros(1, f32),))


DOUBLED = '__device__ float doubled(float x) { asm("add.f32 %0, %0, %0;" : "+f"(x)); return x; }'


@pytest.mark.parametrize("forced", ["0", "1"])
def test_walks_run_whether_they_were_planned_for_the_cpu_or_for_a_gpu(monkeypatch, forced):
    monkeypatch.setenv("CUBEPACK_PTX", forced)

    @elementwise(preamble=DOUBLED)
    def shifted(x: In[f32], out: Out[f32] = cubepack.NEW) -> str:
        return "out = doubled(x) + i;"

    @reduction(identity="0", combine="a + b", preamble=DOUBLED)
    def total(x: In[f32], out: Out[f32] = cubepack.NEW) -> str:
        return "doubled(x)"

    x = np.arange(70 * 90, dtype=f32).reshape(70, 90) % 7
    places = np.arange(x.size).reshape(x.shape)
    np.testing.assert_array_equal(shifted(x), 2 * x + places)
    np.testing.assert_array_equal(shifted(x.T, np.empty((90, 70), f32)), 2 * x.T + places.reshape(90, 70))
    np.testing.assert_array_equal(total(x, axis=0), 2 * x.sum(0))
    assert total(x) == 2 * x.sum()


def test_a_checked_kernel_reports_its_bad_index():
    with pytest.raises(IndexError, match=r"\(4,\)"):
        kernel_of(LANE + "out(lane + 1) = 0;", checked=True)(np.zeros(4, i32))


PROGRAM = f"""
import logging, sys
import numpy as np, cubepack
from cubepack.symbols import N

logging.basicConfig(level=logging.INFO, stream=sys.stdout)
k = cubepack.Kernel("k", {{"out": cubepack.Out[cubepack.i32, N]}}, {LANE!r}, grid=1, block=4)
fetch = cubepack.RawKernel({MODULE!r}, "fetch")

def run():
    k(out := np.zeros(4, np.int32))
    fetch((1,), (1,), (out,))
    print(out)
"""


def test_the_next_process_compiles_nothing_and_a_bundle_needs_no_compiler(tmp_path):
    bundle = str(tmp_path / "k.cubepack")
    run_python("-c", PROGRAM + f"run()\nwith cubepack.export({bundle!r}, targets=['cpu']): run()")
    assert run_python("-c", PROGRAM + "run()") == "[5 1 2 3]\n"
    bare = f"import os; os.environ['CXX'] = 'absent'; sys.modules['cuda'] = None; cubepack.load({bundle!r}); run()"
    assert run_python("-c", PROGRAM + bare) == "[5 1 2 3]\n"
