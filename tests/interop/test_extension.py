"""examples/extension: an unedited torch extension behind two signatures."""

import importlib
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import torch

import cubepack
from cubepack.backends.cuda import nvcc

from ..programs import ROOT

pytestmark = pytest.mark.skipif(not nvcc.find_nvcc(), reason="there is no nvcc")
EXAMPLE = ROOT / "examples" / "extension"


@pytest.fixture(scope="module")
def package():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        return importlib.import_module("l2norm")


def rows(dtype, **options):
    return torch.randn(70, 3, dtype=dtype, generator=torch.Generator().manual_seed(0)).T.requires_grad_(**options)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_it_matches_torch_on_a_view_and_is_clean(package, dtype):
    x, reference = rows(dtype), rows(dtype)
    with cubepack.sanitize():
        (y := package.l2norm(x)).sum().backward()
    (expected := torch.nn.functional.normalize(reference)).sum().backward()
    torch.testing.assert_close((y, x.grad), (expected, reference.grad), atol=2e-3, rtol=2e-3)


def test_it_passes_torchs_checks_and_compiles(package):
    x = rows(torch.float64)
    assert torch.autograd.gradcheck(package.l2norm, (x[:, :5].detach().requires_grad_(),))
    torch.library.opcheck(torch.ops.l2norm.forward, (x, 1e-6))
    compiled = torch.compile(lambda x: package.l2norm(2 * x).sin().sum(), fullgraph=True, backend="aot_eager")
    expected = torch.autograd.grad(torch.nn.functional.normalize(x).sin().sum(), x)
    torch.testing.assert_close(torch.autograd.grad(compiled(x), x), expected)


def test_torchs_types_are_checked(package):
    with pytest.raises(OverflowError, match="32-bit indices"):
        package.kernels.forward.bind(torch.ones(1, 1).expand(1, 2**31), 0.0, torch.empty(1, 2**31))
    assert "c10::Half" in package.kernels.forward.explain(torch.ones(1, 1, dtype=torch.float16), 0.0)


def test_its_wheel_is_pure_python_and_needs_no_compiler(package, tmp_path):
    def python(*arguments, **environment):
        paths = os.pathsep.join([str(tmp_path / "installed"), str(ROOT)])
        environment = {**os.environ, "PYTHONPATH": paths, **environment}
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)

    shutil.copytree(EXAMPLE, tmp_path / "project")
    python("project/export.py", "cpu", "sm_90")
    python("-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", "./project")
    (wheel,) = tmp_path.glob("l2norm-1.0-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")
    script = """if True:
        import sys, torch
        sys.modules["cuda"] = None
        from l2norm import l2norm
        x = torch.tensor([[3.0, 4.0]], requires_grad=True)
        (y := l2norm(x))[0, 0].backward()
        torch.testing.assert_close((y, x.grad), (x.detach() / 5, torch.tensor([[0.128, -0.096]])))
    """
    python("-c", script, PATH="", CXX="", CUBEPACK_CACHE_DIR=str(tmp_path / "empty"))
