import os

import pytest

from cubepack import LaunchError


@pytest.fixture(autouse=True)
def ptx_route(monkeypatch):
    monkeypatch.setenv("CUBEPACK_PTX", "1")


@pytest.fixture
def spins(backend):
    if backend.name == "cuda" and "GPUSIM" in os.environ:
        pytest.skip("this driver only stands in for a card, and may never run the thread that another spins on")


@pytest.fixture
def run(backend):
    """Runs on each back end. A driver that only stands in for a card lacks some instructions, and says so."""

    def run(function, /, *args, **kwargs):
        try:
            return backend.run(function, *args, **kwargs)
        except LaunchError as error:
            if backend.name == "cuda" and "CUDA_ERROR_NOT_SUPPORTED" in str(error):
                pytest.skip("this driver lacks an instruction")
            raise

    return run
