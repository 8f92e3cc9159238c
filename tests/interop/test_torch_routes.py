"""The same tensors by the slower routes, each in a process of its own since a route is chosen once."""

from ..programs import run_python

TESTS = "import pytest; raise SystemExit(pytest.main(['-q', 'tests/interop/test_torch.py']))"


def test_a_torch_with_no_exchange_api():
    run_python("-c", f"import torch; del torch.Tensor.__dlpack_c_exchange_api__; {TESTS}")


def test_public_api_only():
    run_python("-c", TESTS, CUBEPACK_PUBLIC_API_ONLY=1)


def test_a_first_call_inside_a_mode_learns_nothing_wrong():
    first_call = """
import torch
from tests.interop.test_torch import double
x = torch.ones(2)
with torch.inference_mode(), torch.device("meta"):
    torch.func.functionalize(lambda: double(x))()
"""
    run_python("-c", first_call + TESTS)
