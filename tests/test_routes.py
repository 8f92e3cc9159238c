"""Reading CuPy's arrays by its public API, and what is said when a piece of the stack is missing."""

import json
import re

import pytest

from .programs import run_python, with_driver

pytest.importorskip("cupy")

LAUNCHES = """
import json, cupy, numpy as np
from cubepack import Batch, LaunchError, f32, i32
from cubepack.interop.cupy_arrays import uses_public_api
from tests import recorder
from tests.backends import Mirror
from tests.test_devices import add, copy, number

values = np.arange(12, dtype=f32).reshape(3, 4)
views = [Mirror().to_device(view) for view in (values, values.T, values[::-1, 1::2])]
x, numbers = cupy.asarray(np.zeros(4, i32)), cupy.empty(4, i32)
with cupy.cuda.Stream() as stream:
    outputs = [copy(view) for view in views]
    Batch([add.bind(3, x)], repeat=2)()
    add.using(checked=True)(1, x)
    number.using(cooperative=True)(numbers)
    stream.synchronize()
report = {"public": uses_public_api()}
try:
    number.using(grid=100_000, cooperative=True)(cupy.empty(100_000, i32))
except LaunchError as error:
    report["too large"] = str(error)
if recorder.installed():
    pointers = [array.data.ptr.to_bytes(8, "little") for array in (*views, *outputs, x, numbers)]
    report["seen"] = [
        [n.name, n.grid, n.block, n.cooperative, n.stream == stream.ptr, n.args[-1].hex()]
        + [pointers.index(arg) for arg in n.args[:-1]]
        for n in recorder.take_launches()
    ]
    recorder.fail_next_launch(719)
    try:
        add(1, x)
    except LaunchError as error:
        report["error"] = str(error)
else:
    report["seen"] = [array.get().tolist() for array in (*outputs, x, numbers)]
print(json.dumps(report))
"""

# As if a later CuPy had moved a field: the samples are not where the struct is expected to be.
MOVED_STRUCT = """
import cupy, unittest.mock
from cubepack.interop.cupy_arrays import cupy_reader

class Moved(cupy.ndarray):
    strides = property(lambda self: super().strides[::-1])

with unittest.mock.patch("cupy.ndarray", Moved):
    cupy_reader()
"""

MISSING = """
import sys, numpy as np
sys.modules.update(dict.fromkeys({hidden!r}))
from cubepack import BackendError, Kernel, Out, f32
from tests.producers import DLPackArray
fill = Kernel("fill", {{"out": Out[f32]}}, "out[i] = 1;", over="out")
on_host, on_device = np.zeros(2, f32), DLPackArray(4096, (2,), None, f32, (2, 0), None)
try:
    {call}
except BackendError as error:
    print(error)
"""


def test_every_route_gives_the_same_launches(cuda):
    fast = json.loads(run_python("-c", with_driver(LAUNCHES), CUBEPACK_PUBLIC_API_ONLY=0))
    asked = json.loads(run_python("-c", with_driver(LAUNCHES), CUBEPACK_PUBLIC_API_ONLY=1))
    forced = json.loads(run_python("-c", with_driver(MOVED_STRUCT + LAUNCHES), CUBEPACK_PUBLIC_API_ONLY=0))
    assert [fast["public"], asked["public"], forced["public"]] == [False, True, True]
    assert fast["seen"] == asked["seen"] == forced["seen"]
    assert "COOPERATIVE_LAUNCH_TOO_LARGE" in asked["too large"]
    if cuda.executes:
        assert fast["seen"][2:] == [[[9, 11], [5, 7], [1, 3]], [7] * 4, [0, 1, 2, 3]]
    else:
        assert len(fast["seen"]) == 7
        assert asked["error"].startswith("add(): CUDA_ERROR_LAUNCH_FAILED")


def test_a_missing_nvrtc_says_what_to_install():
    program = MISSING.format(hidden=["cuda.bindings.nvrtc"], call="fill.compile('sm_90', on_host)")
    assert re.search("NVRTC could not be loaded .*nvrtc13", run_python("-c", program))


def test_a_missing_driver_says_what_to_install(recorder):
    printed = run_python("-c", MISSING.format(hidden=[], call="fill(on_device)"))
    assert re.search("install NVIDIA's driver|it needs a GPU", printed)


def test_a_missing_compiler_says_what_to_install(tmp_path):
    program = MISSING.format(hidden=[], call="fill(on_host)")
    assert "install g++" in run_python("-c", program, PATH=tmp_path, CXX="", CUBEPACK_CACHE_DIR=tmp_path)


def test_importing_and_defining_import_no_array_library():
    program = """
import sys, cubepack
cubepack.Kernel("fill", {"out": cubepack.Out[cubepack.f32]}, "out[i] = 1;", over="out")
print(*{"cupy", "cupy_backends", "cuda.bindings", "torch", "jax", "ml_dtypes"} & sys.modules.keys())
"""
    assert run_python("-c", program).split() == []
