"""Names and paths that C++ or a command line could trip over."""

import numpy as np
import pytest

from cubepack import CompileError, Const, In, Kernel, Out, Scalar, f32, i32

BUILT_INS = """i pos info min max exp Index Acc Vector f32 i32 i64 bool_ threadIdx blockIdx blockDim gridDim
warpSize ABSOLUTE_POS UNIT_POS_X dim3 size_t std printf NAN INFINITY NULL M_PI errno linux unix self args
kwargs größe 数 _x""".split()  # noqa: SIM905


@pytest.mark.parametrize("geometry", [{"over": ("i", "pos")}, {"grid": "i", "block": "pos"}], ids=["over", "grid"])
def test_parameters_may_be_named_like_built_ins_and_macros(backend, geometry):
    kinds = [Scalar[i32], Const[int], In[i32]]
    params = {name: kinds[k % 3] for k, name in enumerate(BUILT_INS)}
    values = {name: np.array([k], i32) if k % 3 == 2 else max(k, 1) for k, name in enumerate(BUILT_INS)}
    body = "".join(f"out[{k}] = {name}{'[0]' * (k % 3 == 2)};\n" for k, name in enumerate(BUILT_INS))
    out = np.zeros(len(BUILT_INS), i32)
    backend.run(Kernel("ядро", {**params, "out": Out[i32]}, body, **geometry), out=out, **values)
    assert out.tolist() == [1, *range(1, len(BUILT_INS))]


@pytest.mark.parametrize("name", ["int", "this", "a b", "1a", "", "x;", "__x", "cubepack_info", "a\0"], ids=ascii)
def test_a_name_that_cannot_be_declared_is_refused(name):
    with pytest.raises(ValueError, match=r"k\(\): the parameter"):
        Kernel("k", {name: int}, "", grid=1)


@pytest.fixture
def odd_folder(tmp_path):
    (folder := tmp_path / 'it\'s a "naïve" $HOME; `x` \\n %s').mkdir()
    return folder


def test_a_path_may_hold_spaces_and_quotes(backend, odd_folder, monkeypatch):
    monkeypatch.setenv("CUBEPACK_CACHE_DIR", str(odd_folder / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(odd_folder))
    (odd_folder / "two words.h").write_text(f"#define VALUE 7  // {odd_folder}")
    (odd_folder / "my body.cu").write_text("out[i] = VALUE;  // ünï", encoding="utf-8")
    options = {"preamble": '#include "two words.h"', "include_dirs": [odd_folder], "over": "out"}
    out = np.zeros(2, f32)
    backend.run(Kernel('a "b" \\', {"out": Out[f32]}, odd_folder / "my body.cu", **options), out)
    assert out.tolist() == [7, 7]
    assert any((odd_folder / "cache").iterdir())


def test_a_compile_error_points_into_such_a_path(backend, odd_folder):
    (body := odd_folder / "bad body.cu").write_text("\n\nout[i] = undeclared;")
    with pytest.raises(CompileError, match=r"naïve.*bad body\.cu[:(]3\b"):
        backend.run(Kernel("k", {"out": Out[f32]}, body, over="out"), np.zeros(2, f32))
