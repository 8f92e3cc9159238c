import os

import pytest

import cubepack
from cubepack.backends.cuda import nvcc

from .. import recorder as recording_driver
from ..conftest import CUDA


@pytest.fixture(params=[("cubepack", "cpu"), ("cubepack", "cuda"), ("cupy", "cuda")], ids="-".join)
def both(request):
    """(library, array module, get_global's keywords), wherever kernels execute."""
    library, device = request.param
    if device == "cpu":
        import numpy

        return cubepack, numpy, {"device": "cpu"}
    if CUDA == "recorded":
        pytest.skip("no CUDA device answers")
    import cupy

    return (cupy if library == "cupy" else cubepack), cupy, {}


@pytest.fixture
def launched(recorder):
    """Makes a call, and returns the one launch that the driver saw."""

    def launched(function, *args, **kwargs):
        recording_driver.take_launches()
        function(*args, **kwargs)
        (launch,) = recording_driver.take_launches()
        return launch

    return launched


@pytest.fixture(scope="module", autouse=True)
def runnable_cubins():
    """gpusim executes only PTX. Its scope covers the fixtures that compile."""
    original = nvcc.compile_to_cubin
    with pytest.MonkeyPatch.context() as patch:
        if "GPUSIM" in os.environ:
            patch.setattr(
                nvcc,
                "compile_to_cubin",
                lambda *args: (it := original(*args))._replace(facts={**it.facts, "from_ptx": True}),
            )
        yield
