"""What reaches the user of all that a compiler says."""

import inspect
import io
import shutil
import warnings

import numpy as np
import pytest

from cubepack import CompileError, In, Kernel, Out, RawKernel, RawModule, f32, kernel
from cubepack.backends import diagnostics
from cubepack.backends.base import Artifact, Unit
from cubepack.backends.cache import compiled
from cubepack.errors import CompileWarning
from cubepack.symbols import M, N, T


@pytest.fixture
def caught(monkeypatch):
    """The warnings, as in a process that has seen none."""
    monkeypatch.setattr(diagnostics, "_warned", set())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", CompileWarning)
        yield caught


def compile_on(backend, kernel, *args):
    kernel.compile(None, *map(backend.array, args))


def test_errors_in_templates_are_short_and_start_at_the_users_lines(backend):
    @kernel(grid=1)
    def wrong(x: In[f32, M, N], out: Out[f32, N]):
        return r"""
        out(0) = max(x, 2);
        atomicAdd(out(0), 1);
        """

    line = inspect.currentframe().f_lineno - 4
    with pytest.raises(CompileError) as raised:
        compile_on(backend, wrong, np.zeros((2, 2), f32), np.zeros(2, f32))
    _, first, code, advice, second, _, candidates = str(raised.value).splitlines()
    assert first.startswith(f"{__file__}:{line}: error: no ") and "Tensor<const f" in first
    assert (code.strip(), "an index for each axis" in advice) == ("out(0) = max(x, 2);", True)
    assert second.startswith(f"{__file__}:{line + 1}: error: no ") and "atomicAdd(int" in candidates
    assert len(raised.value.log.splitlines()) > 7


def test_an_error_inside_our_header_is_laid_at_the_line_that_caused_it(backend, tmp_path):
    (body := tmp_path / "body.cu").write_text("\nout(0, 1) = 2;")
    with pytest.raises(CompileError) as raised:
        compile_on(backend, Kernel("k", {"out": Out[f32, N]}, body, grid=1), np.zeros(2, f32))
    _, error, code = str(raised.value).splitlines()
    assert error.startswith(f"{body}:2: error: ") and "one index for each axis" in error
    assert code == "    out(0, 1) = 2;"


def test_an_error_in_the_users_template_names_its_use_and_the_rest_are_counted(backend):
    code = "template <class U> __device__ U half_of(U v) { return v.half; }\n__global__ void k() { half_of(1); }"
    device = "cpu" if backend.name == "cpu" else None
    with pytest.raises(CompileError, match=r"kernel.cu:1: error: .*\n.*v\.half.*\n  kernel.cu:2: used from here$"):
        RawKernel(code, "k").compile(device=device)
    with pytest.raises(CompileError, match="There are 5 lines with errors") as raised:
        RawKernel("__global__ void k() {\nv1;\nv2;\nv3;\nv4;\nv5;\n}", "k").compile(device=device)
    assert "v5" not in str(raised.value) and "v5" in raised.value.log


def test_a_warning_comes_once_at_the_users_line_for_all_variants(backend, caught):
    @kernel(over="out")
    def shifts(out: Out[T, N]):
        return "out(i) = 1 << 40;"

    line = inspect.currentframe().f_lineno - 2
    for dtype in (f32, np.float64, f32):
        compile_on(backend, shifts, np.zeros(2, dtype))
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, line)]
    assert str(caught[0].message).startswith("shifts(): ") and "shift count" in str(caught[0].message)


def test_a_raw_kernel_warns_once_and_logs_it(backend, caught):
    code = "__device__ int total;\n__global__ void k() { total += 1 << 40; }"
    for compilable in (RawKernel(code, "k"), RawModule(code=code)):
        compilable.compile(log := io.StringIO(), device="cpu" if backend.name == "cpu" else None)
        assert log.getvalue().count("shift count") == 1
    assert [(each.filename, each.lineno) for each in caught] == [("kernel.cu", 2)]
    assert "total += 1 << 40" in str(caught[0].message)


def replay(source, facts, **more):
    compiled(Unit("k", source, **more), "a test", repr(facts), (), lambda: Artifact(b"", facts))


def test_only_the_users_files_are_warned_of(caught, tmp_path):
    (header := tmp_path / "mine.h").write_text("int a;")
    other = shutil.copy(header, tmp_path.with_suffix(".h"))
    source = 'int b;\n#line 5 "/new/place/user.py"\nint c;\n#line 1 "<generated for k>"\nint d;\n'
    places = ["kernel.cpp:1", "<generated for k>:1", f"{other}:1", f"{header}:1", "/old/place/user.py:5"]
    facts = {"log": "\n".join(f"{place}:3: warning: odd" for place in places)}
    replay(source, {})  # as an older release filed it
    replay(source, facts, include_dirs=(str(tmp_path),), options=("-w",))
    assert not caught
    replay(source, facts, include_dirs=(str(tmp_path),))
    assert [(each.filename, each.lineno) for each in caught] == [(str(header), 1), ("/new/place/user.py", 5)]


def test_a_warning_that_is_an_error_stays_one(caught):
    warnings.simplefilter("error", CompileWarning)
    for _ in range(2):
        with pytest.raises(CompileWarning, match="odd"):
            replay('#line 1 "user.py"\nint a;\n', {"log": "user.py(1): warning #1-D: odd"})
