"""Compiling ahead of time, seeing what is compiled and why, and kernels that have no source file."""

import logging
import shutil
import uuid

import numpy as np
import pytest

from cubepack import CompileError, Const, In, Kernel, Out, RawKernel, elementwise, f32, f64, kernel
from cubepack.backends.base import Unit
from cubepack.backends.cuda.nvrtc import compile_for_cuda, compile_for_target
from cubepack.backends.cuda.toolkit import toolkit
from cubepack.symbols import T

from .programs import run_python, with_driver

pytest.importorskip("cuda.bindings")

APPLICATION = """
from pathlib import Path
from cubepack import NEW, In, Out, Scalar, elementwise, f32, kernel
from cubepack.symbols import M, N, T

@elementwise(preamble='#include "gain.h"', include_dirs=[Path(__file__).parent])
def scale(a: Scalar[T], x: In[T], out: Out[T] = NEW):
    return "out = GAIN * a * x;"

@kernel(over="out")
def transpose(x: In[f32, M, N], out: Out[f32, N, M] = NEW):
    return Path("transpose.cu")
"""

BUILD = """
import sys, numpy as np
from application import scale, transpose
stand_in = np.empty((64, 64), "f4")
scale.compile(sys.argv[1] or None, 1.0, stand_in)
transpose.compile(sys.argv[1] or None, stand_in)
assert "cupy" not in sys.modules
"""

DEPLOY = """
import importlib, logging, sys, numpy as np
from application import scale, transpose
logging.basicConfig(stream=sys.stdout, format="%(message)s")
logging.getLogger("cubepack").setLevel("DEBUG")
x = importlib.import_module(sys.argv[1]).asarray(np.arange(6, dtype="f4").reshape(2, 3))
print(transpose(scale(2.0, x)).tolist())
"""

TWICE = """
from __future__ import annotations
from cubepack import In, Out, elementwise

def make(ty):
    @elementwise
    def twice(x: In[ty], out: Out[ty]) -> str:
        return "out = 2 * x;"
    return twice
"""


@kernel(over="out")
def halve(x: In[T], out: Out[T]):
    return "out[i] = x[i] / 2;"


def test_a_cache_filled_ahead_serves_a_moved_program_read_only(backend, tmp_path):
    built, moved, cache = tmp_path / "built", tmp_path / "moved", tmp_path / "cache"
    built.mkdir()
    (built / "application.py").write_text(APPLICATION)
    (built / "gain.h").write_text("#define GAIN 5\n")
    (built / "transpose.cu").write_text("auto [r, c] = pos; out(r, c) = x(c, r);")
    arch, library = "", "numpy"
    if backend.name != "cpu":
        import cupy

        arch, library = f"sm_{cupy.cuda.Device().compute_capability}", "cupy"
    run_python("-c", BUILD, arch, cwd=built, CUBEPACK_CACHE_DIR=cache, CUDA_VISIBLE_DEVICES="")
    shutil.move(built, moved)
    entries = sorted(cache.iterdir())
    for path in (*entries, cache):
        path.chmod(0o555)
    try:
        *log, values = run_python("-c", with_driver(DEPLOY), library, cwd=moved, CUBEPACK_CACHE_DIR=cache).splitlines()
    finally:
        cache.chmod(0o700)
    assert [line.split()[:2] for line in log] == [["loaded", "scale"], ["loaded", "transpose"]]
    assert sorted(cache.iterdir()) == entries
    if backend.executes:
        assert values == str([[0.0, 30.0], [10.0, 40.0], [20.0, 50.0]])


@pytest.mark.parametrize(("arch", "dtype"), [("sm_80", f32), ("sm_90a", f64)])
def test_a_variants_ptx_can_be_read(arch, dtype):
    x, out = np.ones(4, dtype), np.zeros(4, dtype)
    compiled = halve.compile(arch, x, out=out)
    assert f".target {arch}\n" in compiled.ptx
    assert f".entry {compiled.kernel.kernel_name}(" in compiled.ptx
    assert (".f64" in compiled.ptx) == (dtype is f64)
    assert compiled.binary.startswith(b"\x7fELF")
    assert not out.any()


def test_a_launch_uses_what_was_compiled_for_its_very_architecture(recorder, caplog):
    import cupy

    fill = Kernel("fill", {"out": Out[f32]}, f"out[i] = 1;  // {uuid.uuid4()}", over="out")
    fill.compile("sm_90a", stand_in := np.empty(4, f32))
    caplog.set_level(logging.INFO, "cubepack")
    fill(out := cupy.empty(4, f32))
    assert caplog.messages == []
    assert ".target sm_90a\n" in fill.compile(None, out).ptx
    assert ".target sm_90\n" in fill.compile("sm_90", stand_in).ptx


@pytest.mark.parametrize(
    ("target", "fitting", "others"),
    [("sm_100f", ["sm_100", "sm_103"], ["sm_120"]), ("sm_103f", ["sm_103"], ["sm_100"]), ("sm_100a", [], ["sm_103"])],
)
def test_a_familys_code_serves_the_devices_that_can_run_it(target, fitting, others):
    if toolkit().version < (12, 9):
        pytest.skip("this NVRTC has no families")
    unit = Unit("k", f"__global__ void k() {{}}  // {uuid.uuid4()}")
    ahead = compile_for_target(unit, target)
    assert [arch for arch in fitting + others if compile_for_cuda(unit, arch)[1] == ahead] == fitting


def test_a_kernel_that_needs_its_very_architecture_launches(recorder):
    import cupy

    fence, out = 'asm volatile("wgmma.fence.sync.aligned;");', cupy.empty(4, f32)
    generated = Kernel("generated", {"out": Out[f32]}, fence, grid=1, block=128)
    generated(out)
    RawKernel(f'extern "C" __global__ void raw(float*) {{ {fence} }}', "raw")((1,), (128,), (out,))
    assert [launch.name for launch in recorder.take_launches()] == ["generated", "raw"]
    assert ".target sm_90a\n" in generated.compile("sm_90", out).ptx


def test_an_error_that_only_the_very_architecture_reaches_is_shown():
    source = "#ifdef __CUDA_ARCH_FEAT_SM90_ALL\nint x = mistyped;\n#else\n#error needs more\n#endif"
    with pytest.raises(CompileError, match=r"(?s)for sm_90:.*needs more.*for sm_90a:.*mistyped"):
        compile_for_cuda(Unit("k", source), "sm_90")
    with pytest.raises(CompileError, match="mistyped") as caught:
        compile_for_cuda(Unit("k", "int x = mistyped;"), "sm_90")
    assert not hasattr(caught.value, "__notes__")


def test_with_no_architecture_the_arrays_decide(backend):
    x, out = backend.array(np.ones(4, f32)), backend.array(np.zeros(4, f32))
    assert (halve.compile(None, x, out).ptx is None) == (backend.name == "cpu")
    assert not backend.numpy(out).any()


def test_a_wrong_architecture_is_refused():
    x, out = np.ones(4, f32), np.zeros(4, f32)
    with pytest.raises(ValueError, match="named like 'sm_90', not 'H100'"):
        halve.compile("H100", x, out)
    with pytest.raises(CompileError, match=r"halve\(\) does not compile for sm_11"):
        halve.compile("sm_11", x, out)
    with pytest.raises(TypeError, match="takes an architecture"):
        halve.compile(x, out)


def test_each_compile_is_logged_with_its_reason(caplog):
    body = f"out[i] = K * x[i] + {uuid.uuid4().int % 2**62};"  # in no cache
    scale = Kernel("scale", {"x": In[T], "out": Out[T], "K": Const[int]}, body, over="out")
    caplog.set_level(logging.INFO, "cubepack")
    for shape, dtype, k in [(4, f32, 1), (9, f32, 1), (4, f64, 1), (4, f64, 2), ((2, 2), f64, 2)]:
        scale.compile("sm_90", np.ones(shape, dtype), np.ones(shape, dtype), k)
    assert all(message.startswith("compiled scale for sm_90 in ") for message in caplog.messages)
    first, *later = (message.partition(": ")[2] for message in caplog.messages)
    assert first.startswith("first use, with T = f32")
    assert later == [
        "T changed from f32 to f64",
        "K changed from 1 to 2",
        "x changed from rank 1 to rank 2, out changed from rank 1 to rank 2",
    ]


def test_a_kernel_can_be_defined_on_the_command_line():
    program = TWICE + "import numpy as np; out = np.zeros(2, 'f4'); make(np.float32)(3, out); print(out)"
    assert run_python("-c", program).strip() == "[6. 6.]"


def test_a_kernel_can_be_defined_by_exec_as_in_a_notebook(backend):
    cell, out = {}, np.zeros(2, f32)
    exec(compile(TWICE, "<cell 1>", "exec"), cell)
    backend.run(cell["make"](f32), np.ones(2, f32), out)
    assert out.tolist() == [2, 2]


def test_an_error_in_a_cell_points_at_the_cell():
    cell = {"elementwise": elementwise, "Out": Out, "f32": f32}
    exec(compile("@elementwise\ndef bad(out: Out[f32]):\n    return 'out = nil;'", "<cell 2>", "exec"), cell)
    with pytest.raises(CompileError, match=r"<cell 2>\W3\b"):
        cell["bad"].compile("sm_90", np.zeros(2, f32))
