"""A source for nvcc means what it would to nvcc, whichever compiler takes it."""

import numpy as np
import pytest

from cubepack import RawKernel
from cubepack.backends.cuda.nvcc import find_nvcc
from cubepack.backends.raw_units import written_of
from cubepack.backends.revisions import fault_in
from cubepack.codegen.raw_source import RawSource

from ..backends import CpuBackend

STORE = 'extern "C" __global__ void store(int* y) { *y = VALUE; }'


def stored(backend, code, *options):
    y = np.zeros(1, "i4")
    backend.run(RawKernel(f"{code}\n{STORE}", "store", options, backend="nvcc"), (1,), (1,), (y,))
    return y[0]


@pytest.mark.parametrize(
    "options",
    [("-Xcompiler", "-DVALUE=2"), ("--compiler-options=-fPIC,-D,VALUE=2 -O2",), ("-DOTHER=1,VALUE=2",)],
)
def test_macros_arrive_however_they_are_given(backend, options):
    assert stored(backend, "#ifndef VALUE\n#define VALUE 1\n#endif", *options) == 2


def test_an_edit_in_a_folder_for_the_hosts_compiler_is_seen(backend, tmp_path):
    for value in (2, 3):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}\n")
        assert stored(backend, "#include <value.h>", "-Xcompiler", f"-I{tmp_path}") == value


def test_a_static_initializer_of_the_host_does_not_run(tmp_path):
    mark = tmp_path / "mark"
    code = f'#include <stdio.h>\nstatic FILE* file = fopen("{mark}", "w");'
    assert stored(CpuBackend(), code, "-DVALUE=2") == 2
    assert not mark.exists()


@pytest.mark.skipif(not find_nvcc(), reason="needs nvcc")
def test_a_static_initializer_does_not_set_a_device_variable(backend):
    code = "__device__ int VALUE = 2;\nstruct Setup { Setup() { VALUE = 3; } } setup;"
    assert stored(backend, code) == 2


@pytest.mark.parametrize(("option", "is_refused"), [("-fPIC,-DVALUE=2", True), ("-fPIC", False)])
def test_an_earlier_releases_code_is_refused_if_it_lost_a_macro(option, is_refused):
    source = RawSource(STORE, ("-Xcompiler", option, "-DOTHER"), (), False, "nvcc")
    assert bool(fault_in(0, False, written_of(source), ("module",), {"log": ""})) == is_refused
