"""Every kernel of the examples and the manual compiles for sm_75, sm_80, sm_90 and this NVRTC's newest."""

import ast
import re

import numpy as np
import pytest

from cubepack import bf16, conv, f16

from .everywhere import Watcher
from .programs import ROOT, run_python, with_driver
from .test_manual import GUIDES, NEEDS_GPU, PAGES, script_of

pytestmark = pytest.mark.slow

pytest.importorskip("cuda.bindings")

SCRIPTS = {page.name: script_of(page) for page in PAGES if page.name not in GUIDES} | {
    example.name: example.read_text() for example in sorted((ROOT / "examples").glob("*.py"))
}
# These scripts need torch, JAX or Dask. Their kernels are taken out, and called like this.
CALLS_WITHOUT_LIBRARIES = {
    "interop.md": "axpy(2.0, x.T, x[0]); axpy(2.0, x, x)",
    "torch_custom_op.py": "swish_forward(1.5, x.T, out); swish_backward(1.5, x, x, out)",
    "operators.md": "axpy(2.0, x, x); exp_and_sign(x)",
    "tutorial.md": "draft(x); hasty(x); softmax(x)",
    "torch_operator.py": "swish_forward(x.T, 1.5); swish_backward(x, x, 1.5); sum_of_squares(x, axis=0)",
    "torch_training.py": "rmsnorm_forward(x, x[0], 0); rmsnorm_backward(x, x, x[0], x[1]); adam(*x, 1, 1)",
    "dask_stencil.py": "laplace(x)",
}
# These have inline PTX that older or newer cards lack.
ARCHITECTURES = {"mma_gemm.py": ["sm_80", "sm_90"], "hopper_gemm.py": ["sm_90"]}


def kernels_of(script):
    def wanted(node):
        if isinstance(node, ast.FunctionDef):
            return any(re.match(r"(kernel|elementwise|reduction)\b", ast.unparse(each)) for each in node.decorator_list)
        return isinstance(node, ast.ImportFrom) and node.module.startswith("cubepack")

    return "\n".join(ast.unparse(node) for node in ast.parse(script).body if wanted(node))


@pytest.mark.parametrize("name", [name for name, script in SCRIPTS.items() if "cubepack" in script])
def test_its_kernels_compile(name, tmp_path):
    script = SCRIPTS[name]
    if calls := CALLS_WITHOUT_LIBRARIES.get(name):
        script = f"{kernels_of(script)}\nimport numpy\nx, out = numpy.ones((2, 4, 4), 'f4')\n{calls}"
    (path := tmp_path / "script.py").write_text(script)
    program = f"""
import sys
sys.path.append("examples")
from tests import everywhere
if only := {ARCHITECTURES.get(name)}:
    everywhere.architectures = lambda: only
everywhere.run_script({str(path)!r})"""
    printed = run_python("-c", with_driver(program) if name == NEEDS_GPU else program)
    assert re.search(r"(?m)^compiled: \w", printed)


@pytest.mark.parametrize("dtype", [f16, bf16])
def test_convolution_on_tensor_cores_compiles(dtype):
    watcher = Watcher()
    with watcher.watching_conv():
        conv.forward(np.ones((1, 3, 3, 2), dtype), np.ones((2, 1, 1, 2), dtype))
    assert watcher.names() == {"forward"}
