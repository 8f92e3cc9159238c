"""What a newcomer gets wrong in launching from a .cu file, and what the error then says."""

from pathlib import Path

import numpy as np
import pytest

from cubepack import CompileError, Global, InOut, RawKernel, RawModule, f32, kernel
from cubepack.symbols import N

FILL = "__global__ void fill(float* x) { *x = VALUE; }\n"


def fill(backend, code, options=()):
    x = np.zeros(1, f32)
    backend.run(RawKernel(code, "fill", options), (1,), (1,), (x,))
    return x[0]


def test_a_source_file_is_not_taken_for_a_compiled_one():
    with pytest.raises(ValueError, match=r"fill.cu is source; give code=Path\(file\).read_text\(\)"):
        RawModule(path="fill.cu")
    with pytest.raises(TypeError, match=r"not PosixPath; give code=Path\(file\).read_text\(\)"):
        RawModule(code=Path("fill.cu"))


def test_a_files_name_is_not_its_text(backend):
    @kernel(grid=1, block=1)
    def named(x: InOut[f32, N]) -> Global:
        return Global("my kernels/fill.cu", "fill(x)")

    with pytest.raises(CompileError, match="only a file's name"):
        backend.run(named, np.zeros(1, f32))
    with pytest.raises(CompileError, match="only a file's name"):
        fill(backend, "my kernels/fill.cu")


def test_a_missing_neighbour_names_the_option_that_finds_it(backend, tmp_path):
    (tmp_path / "value.h").write_text("#define VALUE 7\n")
    code = f'#include "value.h"\n{FILL}'
    with pytest.raises(CompileError, match=r'folder of value.h with options=\["-Ifolder"\]'):
        fill(backend, code)
    assert fill(backend, code, [f"-I{tmp_path}"]) == 7


def test_a_librarys_header_names_its_package(backend):
    with pytest.raises(CompileError, match=r"`pip install nvidia-cublas` has cublas_absent\.h"):
        fill(backend, f"#include <cublas_absent.h>\n{FILL}")


def test_another_mistake_gets_no_advice(backend):
    with pytest.raises(CompileError, match="VALUE") as caught:
        fill(backend, f"{FILL}// from fill.cu")
    assert "Global" not in str(caught.value)


TEMPLATE = "template <class Number>\n__global__ void __launch_bounds__(32) fill(Number* x) { *x = 7; }"


def test_a_template_asks_for_its_arguments(backend):
    @kernel(grid=1, block=1)
    def deduced(x: InOut[f32, N]) -> Global:
        return Global(TEMPLATE, "fill(x)")

    with pytest.raises(CompileError, match="fill is a template"):
        backend.run(deduced, np.zeros(1, f32))
    with pytest.raises(CompileError, match=r"fill is a template.*fill<\.\.\.>"):
        fill(backend, TEMPLATE)
    with pytest.raises(CompileError, match="fill is a template"):
        RawModule(code=TEMPLATE).get_function("fill").compile(arch="sm_90")
    with pytest.raises(CompileError) as caught:
        fill(backend, TEMPLATE.replace("fill", "refill"))
    assert "is a template" not in str(caught.value)
