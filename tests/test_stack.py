"""The Makefile names the CUDA stack that it installed. These show that it is the one in use, and whole."""

import os
import re
import sysconfig
from pathlib import Path

import pytest

from .programs import run_python

STACK = os.environ.get("CUBEPACK_TEST_STACK")
WHEELS = Path(sysconfig.get_path("purelib")).resolve()

pytestmark = pytest.mark.skipif(not STACK, reason="CUBEPACK_TEST_STACK names no stack")


@pytest.fixture(scope="module")
def found():
    """What cubepack reports in a process where nothing else has loaded NVRTC."""
    program = """
import runpy
runpy.run_module("cubepack", run_name="__main__")
print(open("/proc/self/maps").read())"""
    printed = run_python("-c", program)
    version, folders = re.search(r"(?m)^NVRTC +([\d.]+); headers in (.*)", printed).groups()
    return version, folders.split(", "), set(re.findall(r"/.*libnvrtc\.so.*", printed))


def test_nvrtc_is_the_wheel_of_that_version(found):
    version, _, (library,) = found
    expected = STACK.split(".")[:2]
    assert version.split(".")[: len(expected)] == expected
    assert Path(library).is_relative_to(WHEELS)


@pytest.mark.parametrize("header", ["cuda_fp16.h", "mma.h", "crt/mma.h", "cuda/std/type_traits", "nv/target"])
def test_no_system_toolkit_stands_in_for_a_missing_wheel(found, header):
    _, folders, _ = found
    copies = [path.resolve() for folder in folders if (path := Path(folder, header)).is_file()]
    assert copies and copies[0].is_relative_to(WHEELS)
