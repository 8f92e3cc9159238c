"""Picks the CUDA driver for the run: a device's if one answers, and else the recording one."""

import atexit
import os
import shutil
import tempfile

import pytest

from . import recorder as recording_driver
from .backends import CpuBackend, DeviceBackend, RecordedBackend

if "CUBEPACK_CACHE_DIR" not in os.environ:
    os.environ["CUBEPACK_CACHE_DIR"] = tempfile.mkdtemp(prefix="cubepack-tests-")
    atexit.register(shutil.rmtree, os.environ["CUBEPACK_CACHE_DIR"], ignore_errors=True)

HAS_DEVICE = recording_driver.device_answers()
if not HAS_DEVICE:
    recording_driver.install()

CUDA = pytest.param("cuda", marks=pytest.mark.gpu) if HAS_DEVICE else "recorded"
BACKENDS = {"cpu": CpuBackend, "cuda": DeviceBackend, "recorded": RecordedBackend}


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_DEVICE:
        pytest.skip("no CUDA device answers")


@pytest.fixture(params=[pytest.param("cpu", marks=pytest.mark.cpu), CUDA])
def backend(request):
    """Each back end in turn."""
    return BACKENDS[request.param]()


@pytest.fixture(params=[CUDA])
def cuda(request):
    """The CUDA back end alone, whether or not it executes kernels."""
    return BACKENDS[request.param]()


@pytest.fixture
def recorder():
    """The recording driver, with its logs emptied."""
    if HAS_DEVICE:
        pytest.skip("a device answers, so the recording driver is not in use")
    recording_driver.take_launches()
    recording_driver.take_stream_events()
    return recording_driver
