"""The same tensors by the slower routes, each in a process of its own since a route is chosen once."""

from cubepack.interop.torch_tensors import torch_reader

from ..programs import run_python

FILES = "tests/interop/test_torch.py tests/interop/test_torch_gradients.py"
TESTS = f"import pytest; raise SystemExit(pytest.main('-q {FILES} -k'.split() + ['not compiled_graphs']))"
ROUTE = "from cubepack.interop.torch_tensors import torch_reader; route = torch_reader().route()"


def test_this_torch_takes_the_native_route():
    assert torch_reader().route() == "native route, on its stable C ABI"
    assert "native route, on its stable C ABI" in run_python("-m", "cubepack")


def test_a_torch_with_no_exchange_api():
    remove = "import torch; torch.Tensor.__dlpack_c_exchange_api__ = None"
    run_python("-c", f"{remove}; {ROUTE}; assert 'by attributes' in route; {TESTS}", CUBEPACK_PUBLIC_API_ONLY=1)


def test_public_api_only():
    run_python("-c", f"{ROUTE}; assert route.startswith('public API'); {TESTS}", CUBEPACK_PUBLIC_API_ONLY=1)


def test_a_torch_that_has_changed_is_read_by_its_public_api_and_says_why():
    change = "import torch; del torch._C._dispatch_keys"
    run_python("-c", f"{change}; {ROUTE}; assert route.startswith('public API') and '_dispatch_keys' in route")


def test_a_first_call_inside_a_mode_learns_nothing_wrong():
    first_call = """
import torch
from tests.interop.test_torch import double
x = torch.ones(2)
with torch.inference_mode(), torch.device("meta"):
    torch.func.functionalize(lambda: double(x))()
"""
    run_python("-c", f"{first_call}{ROUTE}; assert route.startswith('native'); {TESTS}")
